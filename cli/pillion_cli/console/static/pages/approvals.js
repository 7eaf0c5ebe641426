// Held calls: the list, and the page on which one is decided.

import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { section, waitingCalls } from "../lib/live.js";
import { href } from "../lib/router.js";
import { badge, stateBadge } from "../ui/badges.js";
import { decision, timeLeft } from "../ui/decision.js";
import { card, heading, link, named } from "../ui/layout.js";
import { empty, notices, whenListed } from "../ui/states.js";
import { table } from "../ui/table.js";

const pathOf = (call) => ["approvals", call.namespace, call.name];
const CALL = ["Call", (call) => named(link(pathOf(call), call.tool), `on ${call.server}`), "main"];
const FROM = [
  "From",
  (call) => named(call.pod, [call.namespace, call.user].filter(Boolean).join(" · ")),
];

export function approvalsPage() {
  const id = (call) => call.uid;
  // A list has no Approve button, because nobody should approve arguments that they have not seen.
  const open = (call) =>
    h(
      "a.button.small.primary",
      { href: href(pathOf(call)), "aria-label": `Decide: ${call.tool}` },
      "Decide",
    );
  const waiting = table(
    "Waiting calls",
    [
      CALL,
      FROM,
      ["Time", (call) => badge("waiting", timeLeft(call)), "number"],
      ["Action", open, "number"],
    ],
    { id },
  );
  const settled = table(
    "Settled calls",
    [
      CALL,
      FROM,
      ["Outcome", (call) => stateBadge(call.phase)],
      ["By", (call) => call.decidedBy, "wide"],
      ["Asked", (call) => ago(call.createdAt), "number"],
    ],
    { id, size: 20 },
  );
  return () => {
    const all = section("approvals")?.toSorted((a, b) => a.createdAt.localeCompare(b.createdAt));
    const past = (all ?? []).filter((call) => call.phase !== "Pending").reverse();
    const none = empty(
      "approvals",
      "No call is waiting",
      "A call that an `approval` gate holds appears here at once.",
    );
    return [
      heading("Approvals", {
        about: "Calls that wait for a person. An approval sends those arguments once.",
      }),
      notices("approvals"),
      card("Waiting", null, whenListed("approvals", all && waitingCalls(all), none, waiting)),
      past.length > 0 && card("Settled", null, settled(past)),
    ];
  };
}

export function approvalPage(visit, namespace, name) {
  const next = () => {
    const other = waitingCalls(section("approvals")).find((call) => call.name !== name);
    const [parts, label] = other
      ? [pathOf(other), "Next waiting call"]
      : [[], "Back to the overview"];
    return h("a.button.small", { href: href(parts) }, label);
  };
  const call = decision(visit, namespace, name, next);
  return () => [
    heading("Held call", { trail: [["Approvals", ["approvals"]]], about: name }),
    call(),
  ];
}

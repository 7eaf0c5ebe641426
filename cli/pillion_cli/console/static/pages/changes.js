// Pinned tools that changed: the list of servers, and one server's changes as diffs to accept.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { section } from "../lib/live.js";
import { redraw } from "../lib/redraw.js";
import { href } from "../lib/router.js";
import { Action } from "../lib/visit.js";
import { announce } from "../ui/announce.js";
import { badge } from "../ui/badges.js";
import { diff } from "../ui/diff.js";
import { button, card, heading, link, named, padded } from "../ui/layout.js";
import { empty, failure, notices, whenListed, whenLoaded } from "../ui/states.js";
import { table } from "../ui/table.js";

const AT_ONCE = 10;

const noChanges = () =>
  empty(
    "changes",
    "No change is waiting",
    "When a server with `tools.pin` changes a tool, the tool is withheld and shown here.",
  );

/** Each server that has changes, with the names of those tools. */
export function changedServers() {
  const changes = section("changes");
  if (!changes) return null;
  const groups = Map.groupBy(changes, (change) => `${change.namespace}/${change.server}`);
  return [...groups.values()].map((group) => ({
    namespace: group[0].namespace,
    name: group[0].server,
    tools: group.map((change) => change.tool),
  }));
}

export function changesPage() {
  const pathOf = (row) => ["changes", row.namespace, row.name];
  const open = (row) =>
    h(
      "a.button.small.primary",
      { href: href(pathOf(row)), "aria-label": `Review: ${row.name}` },
      "Review",
    );
  const list = table("Changed servers", [
    ["Server", (row) => named(link(pathOf(row), row.name), row.namespace), "main"],
    ["Tools", (row) => h("span.mono.clamp", {}, row.tools.slice(0, 20).join(", "))],
    ["Withheld", (row) => badge("warning", count(row.tools.length, "tool")), "number"],
    ["Action", open, "number"],
  ]);
  return () => [
    heading("Changes", {
      about:
        "Tools of pinned servers that are new or different, and withheld until you accept them.",
    }),
    notices("changes"),
    card(null, null, whenListed("changes", changedServers(), noChanges(), list)),
  ];
}

export function changePage(visit, namespace, server) {
  const path = ["servers", namespace, server, "changes"];
  const changes = visit.load(path, { every: 3000 });
  // By tool, the version on the screen. A newer one replaces it only when the person asks.
  const reviews = new Map();
  let limit = AT_ONCE;

  const review = (change) => {
    reviews.set(change.tool, { change, action: new Action(), lines: diff(change.lines) });
  };

  function reviewCard({ change, action, lines }, latest) {
    const { tool, digest, approvedDigest } = change;
    const isCurrent = latest?.digest === digest && latest?.approvedDigest === approvedDigest;
    const isAccepted = Boolean(action.result);
    const accept = () =>
      action.run(async () => {
        await post(path, { tool, digest, approvedDigest });
        announce(`Accepted ${tool}`);
        return true;
      });
    const showLatest = () => {
      review(latest);
      redraw();
    };
    const isOff = !isCurrent || isAccepted || action.isBusy || Boolean(change.problem);
    const state = isAccepted
      ? badge("ok", "Accepted")
      : badge("warning", approvedDigest ? "Changed" : "New tool");
    const isReplaced = latest && !isCurrent;
    const hasGone = !latest && !isAccepted && !action.isBusy;
    const remark =
      (hasGone && "This change no longer waits.") ||
      (isAccepted && "Pods get this version in a few seconds.") ||
      (change.problem ?? "A model reads all of this, so look for instructions in it.");
    // News goes in the row of the button, so that it does not move the cards below.
    const news = [
      h("span.field-problem.grow", { role: "alert" }, "This tool has changed again."),
      button("Show the new version", showLatest),
    ];
    return card(
      tool,
      state,
      lines,
      h(
        "div.card-foot",
        {},
        isReplaced ? news : h("span.note.grow", {}, remark),
        button("Accept", accept, { kind: "primary", isOff, "aria-label": `Accept ${tool}` }),
      ),
      action.error && padded(failure(action.error)),
    );
  }

  function show(waiting) {
    const latest = new Map(waiting.map((change) => [change.tool, change]));
    const unseen = waiting.filter((change) => !reviews.has(change.tool));
    unseen.splice(0, Math.max(0, limit - reviews.size)).forEach(review);
    const showMore = () => {
      limit += AT_ONCE;
      redraw();
    };
    return [
      [...reviews].map(([tool, each]) => reviewCard(each, latest.get(tool))),
      !reviews.size && card(null, null, noChanges()),
      unseen.length > 0 && button(`Show more (${count(unseen.length, "change")} left)`, showMore),
    ];
  }

  return () => [
    heading(`Changes on ${server}`, {
      trail: [["Changes", ["changes"]]],
      about: "Accepting pins exactly the version that is shown. Until then, no pod gets the tool.",
      actions: h("a.button", { href: href(["servers", namespace, server]) }, "Open the server"),
    }),
    whenLoaded(changes, show),
  ];
}

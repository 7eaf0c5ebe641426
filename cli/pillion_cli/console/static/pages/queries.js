// Queries: the list, and one Query with its input and answer.

import { h } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { live, section, waitingCalls } from "../lib/live.js";
import { href } from "../lib/router.js";
import { stateBadge, toneOf } from "../ui/badges.js";
import { grouped, searchBox, searched, toolbar } from "../ui/filters.js";
import { card, facts, heading, link, named, padded } from "../ui/layout.js";
import { callout, empty, notices, whenListed, whenLoaded } from "../ui/states.js";
import { table } from "../ui/table.js";

export function queriesPage() {
  const name = (query) =>
    named(
      link(["queries", query.namespace, query.name], query.name),
      h("span.clamp", {}, query.input),
    );
  const list = table("Queries", [
    ["Query", name, "main"],
    ["Target", (query) => query.target],
    ["Phase", (query) => stateBadge(query.phase), "tight"],
    ["Duration", (query) => query.duration, "number"],
    ["Created", (query) => ago(query.createdAt), "number"],
  ]);
  const show = (queries) => {
    const found = searched(queries, (each) => [each.namespace, each.name, each.target, each.input]);
    const [choice, rows] = grouped(found, {
      Running: (query) => toneOf(query.phase) === "waiting",
      Failed: (query) => toneOf(query.phase) === "failure",
    });
    const newestFirst = rows.toSorted((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
    return [toolbar(searchBox("Search Queries"), choice), list(newestFirst)];
  };
  const none = empty("queries", "No Queries", "Ask an Agent something with `pillion query`.");
  return () => [
    heading("Queries", { about: "What Agents were asked, and what they answered." }),
    notices("queries"),
    card(null, null, whenListed("queries", section("queries"), none, show)),
  ];
}

export function queryPage(visit, namespace, name) {
  const detail = visit.load(["queries", namespace, name], { every: 2000 });
  const heldCall = (call) =>
    callout("waiting", `${call.tool} on ${call.server} waits for approval.`, {
      action: h("a.button.small", { href: href(["approvals", namespace, call.name]) }, "Decide"),
    });
  const show = ({ query, input, response }) => [
    query.message && toneOf(query.phase) !== "ok" && callout(toneOf(query.phase), query.message),
    waitingCalls(live.approvals)
      .filter((call) => call.namespace === namespace && call.query === name)
      .map(heldCall),
    card(
      null,
      null,
      padded(
        facts([
          ["Namespace", namespace],
          ["Target", query.target],
          ["Created", ago(query.createdAt)],
          ["Duration", query.duration],
          ["Usage", query.tokens !== null && count(query.tokens, "token")],
        ]),
      ),
    ),
    card("Input", null, padded(h("p.lines", {}, input))),
    card(
      "Answer",
      null,
      response ? padded(h("p.lines", {}, response)) : empty("queries", "There is no answer"),
    ),
  ];
  return () => [
    heading(name, {
      trail: [["Queries", ["queries"]]],
      beside: detail.data && stateBadge(detail.data.query.phase),
    }),
    whenLoaded(detail, show),
  ];
}

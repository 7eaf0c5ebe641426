// Draws callers on the left, servers on the right, and a line for each connection.
// Every node has the same height, so the lines are placed without measuring anything.

import { h } from "../lib/dom.js";
import { redraw } from "../lib/redraw.js";
import { HEALTH } from "./badges.js";
import { icon } from "./icons.js";

/** Gives the function that describes a picture. The node that is pointed at stands out. */
export function graph() {
  let chosen = null;
  const choose = (value) => () => {
    chosen = value;
    redraw();
  };

  return (name, callers, servers) => {
    const rows = Math.max(callers.length, servers.length);
    const middle = (nodes, index) => (rows - nodes.length) / 2 + index + 0.5;
    const places = new Map(servers.map((server, index) => [server.id, index]));
    const starts = new Map(callers.map((caller, index) => [caller.id, index]));
    const edges = callers.flatMap((caller, index) =>
      caller.servers
        .filter((id) => places.has(id))
        .map((id) => ({
          caller,
          server: servers[places.get(id)],
          from: middle(callers, starts.get(caller.under) ?? index),
          to: middle(servers, places.get(id)),
        })),
    );
    const focus = chosen?.name === name ? chosen.id : null;
    const touches = (edge, id) => edge.caller.id === id || edge.server.id === id;
    const lit = edges.filter((edge) => touches(edge, focus));

    // Lines of one look share one path, so a dense picture is still a few elements.
    const lines = (kind, some) => {
      const curves = some.map(({ from, to }) => `M0 ${from}C.5 ${from} .5 ${to} 1 ${to}`);
      const d = [...new Set(curves)].join("");
      return d && h("path", { class: kind, d });
    };
    const node = (verb, other) => (each) => {
      const partners = edges
        .filter((edge) => touches(edge, each.id))
        .map((edge) => edge[other].name);
      const isDim = focus && focus !== each.id && !lit.some((edge) => touches(edge, each.id));
      const [on, off] = [choose({ name, id: each.id }), choose(null)];
      const events = { onpointerenter: on, onfocus: on, onpointerleave: off, onblur: off };
      return h(
        "li",
        { key: each.id, class: starts.has(each.under) ? "under" : null },
        h(
          "a.node",
          {
            href: each.href,
            class: isDim ? "dim" : null,
            title: `${each.name}: ${each.note}`,
            ...events,
          },
          icon(each.symbol),
          h("span.grow", {}, h("span.name", {}, each.name), h("span.note", {}, each.note)),
          h("span.health", { class: each.health }, icon(each.health)),
          h(
            "span.unseen",
            {},
            `${HEALTH[each.health]}. ${verb} ${partners.join(", ") || "nothing drawn here"}.`,
          ),
        ),
      );
    };
    const isBroken = (edge) => edge.server.health === "failure";
    return h(
      "div.graph",
      { class: focus && "focused", vars: { rows } },
      h("ul", { "aria-label": "Agents and pods" }, callers.map(node("Reaches", "server"))),
      h(
        "svg",
        { viewBox: `0 0 1 ${rows}`, preserveAspectRatio: "none", "aria-hidden": true },
        lines(
          "plain",
          edges.filter((edge) => !isBroken(edge)),
        ),
        lines("broken", edges.filter(isBroken)),
        lines("lit", lit),
      ),
      h("ul", { "aria-label": "Servers" }, servers.map(node("Reached by", "caller"))),
    );
  };
}

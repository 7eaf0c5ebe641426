// The table of finished calls, which several pages show.

import { h } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { stateBadge } from "./badges.js";
import { link, named } from "./layout.js";
import { empty } from "./states.js";
import { table } from "./table.js";

export const CALLS_EVERY_MS = 3000;

export function callTable({ size, hasPod = true } = {}) {
  const pod = (call) => link(["pods", call.namespace, call.pod], call.pod);
  const columns = [
    [
      "Time",
      (call) => h("time.note", { datetime: call.at, title: call.at }, clock(call.at)),
      "tight",
    ],
    ["Call", what, "main"],
    hasPod && ["Pod", pod, "roomy"],
    ["Outcome", (call) => stateBadge(call.outcome), "tight"],
    ["Duration", (call) => took(call), "number"],
  ];
  const id = (call) => `${call.at} ${call.namespace} ${call.pod} ${call.tool}`;
  return table("Calls", columns.filter(Boolean), { id, size });
}

function what({ tool, server, reason }) {
  const name = [tool, server && h("span.note", {}, ` on ${server}`)];
  return named(name, reason && h("span.clamp", { title: reason }, reason));
}

function took({ durationMs, attempts, heldMs }) {
  return [
    duration(durationMs),
    attempts > 1 && h("div.note", {}, `${attempts} attempts`),
    heldMs !== null && h("div.note", {}, `held ${duration(heldMs)}`),
  ];
}

export function noCalls(problems) {
  return problems.length
    ? empty("calls", "No calls could be read")
    : empty("calls", "No calls yet", "A call appears here when it ends.");
}

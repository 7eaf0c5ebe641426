// The table of finished calls, which several pages show.

import { h } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { stateBadge } from "./badges.js";
import { link } from "./layout.js";
import { empty } from "./states.js";
import { table } from "./table.js";

export const CALLS_EVERY_MS = 3000;

export function callTable({ size, hasPod = true } = {}) {
  const pod = (call) => link(["pods", call.namespace, call.pod], call.pod);
  const columns = [
    ["Time", (call) => h("time.note", { datetime: call.at, title: call.at }, clock(call.at)), "tight"],
    ["Tool", (call) => h("span.mono", {}, call.tool), "main"],
    ["Server", (call) => call.server],
    hasPod && ["Pod", pod],
    ["Outcome", (call) => stateBadge(call.outcome), "tight"],
    ["Duration", (call) => duration(call.durationMs), "number"],
  ];
  const id = (call) => `${call.at} ${call.namespace} ${call.pod} ${call.tool}`;
  return table("Calls", columns.filter(Boolean), { id, size });
}

export function noCalls(problems) {
  return problems.length
    ? empty("calls", "No calls could be read")
    : empty("calls", "No calls yet", "A call appears here when it ends.");
}

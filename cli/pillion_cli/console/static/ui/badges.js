// Small labels of state. Each has words and a shape, so none depends on colour alone.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { icon } from "./icons.js";

export const SEVERITY = { failure: 0, warning: 1, unknown: 2, ok: 3 };
export const HEALTH = { ok: "Healthy", warning: "Warning", failure: "Failing", unknown: "Unknown" };

const TONES = {
  ok: ["ok", "success", "task", "done", "ready", "approved", "used", "authorized"],
  waiting: ["pending", "running", "connecting", "provisioning", "queued"],
  warning: [
    "refused",
    "denied",
    "withheld",
    "approval_timeout",
    "timedout",
    "lapsed",
    "required",
    "input-required",
  ],
  failure: ["error", "failed", "tool_error", "protocol_error", "timeout", "unreachable"],
};
const POLICIES = {
  approval: "Needs approval",
  rules: "Has rules",
  fixed: "Fixed arguments",
  filtered: "Result filtered",
};

export function badge(tone, label = HEALTH[tone]) {
  return h("span.badge", { class: tone }, icon(tone), label);
}

export function toneOf(state) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(state.toLowerCase())) ?? "unknown";
}

/** A phase, an outcome or any other one-word state. */
export function stateBadge(state) {
  return badge(toneOf(state), state === "ok" ? "OK" : words(state));
}

export function tag(label, tone) {
  return h("span.tag", { class: tone }, label);
}

export function toolTags(tool) {
  return h(
    "span.tags",
    {},
    tool.readOnly
      ? tag("Read-only")
      : tool.destructive
        ? tag("Destructive", "failure")
        : tag("Writes"),
    tool.policy.map((each) => tag(POLICIES[each] ?? each, "waiting")),
  );
}

export function worstFirst(rows, key = "health") {
  return rows.toSorted((a, b) => SEVERITY[a[key]] - SEVERITY[b[key]]);
}

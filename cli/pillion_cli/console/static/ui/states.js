// What stands in for content that is loading, empty, forbidden or out of date.

import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { icon } from "./icons.js";
import { prose } from "./layout.js";

const NOTICES = {
  forbidden: ["unknown", "lock"],
  absent: ["unknown", "unknown"],
  stale: ["warning", "warning"],
  disconnected: ["failure", "failure"],
};

export function loading() {
  const bars = [1, 2, 3].map(() => h("div.skeleton"));
  return h("div.padded.stack", { role: "status" }, h("span.unseen", {}, "Loading…"), bars);
}

export function empty(symbol, title, advice) {
  return h(
    "div.empty",
    {},
    icon(symbol),
    h("p.name", {}, title),
    advice && h("p", {}, prose(advice)),
  );
}

export function callout(tone, message, { advice, action, symbol = tone, role } = {}) {
  return h(
    "div.callout",
    { class: tone, role },
    icon(symbol),
    h("div.grow", {}, h("p", {}, prose(message)), advice && h("p.note", {}, prose(advice))),
    action,
  );
}

export function failure(error, action) {
  if (!error) return null;
  if (error.kind !== "forbidden")
    return callout("failure", error.message, { role: "alert", action });
  const advice = "The console acts with your own rights. Everything else still works.";
  return callout("warning", error.message, { symbol: "lock", role: "alert", advice });
}

export function noticesAbout(...sections) {
  return live.notices.filter((notice) => notice.sections.some((each) => sections.includes(each)));
}

export function notice({ kind, message, fix }) {
  const [tone, symbol] = NOTICES[kind];
  return callout(tone, message, { advice: fix, symbol });
}

export function notices(...sections) {
  return noticesAbout(...sections).map(notice);
}

/** Whether a section's emptiness may only mean that it cannot be read. */
export function isUnreadable(name) {
  const hides = ({ kind, sections }) =>
    ["forbidden", "disconnected"].includes(kind) && (!sections.length || sections.includes(name));
  return live.notices.some(hides);
}

/** `show(rows)` if a section has rows. Otherwise it says why not, and `none` only if it knows. */
export function whenListed(name, rows, none, show) {
  if (rows?.length) return show(rows);
  if (isUnreadable(name))
    return empty("lock", "This cannot be shown", "The notice above says why.");
  return rows ? none : loading();
}

/** `show(data)` for something fetched. After an error, the last answer stays, marked as such. */
export function whenLoaded(resource, show) {
  const retry = h("button.button.small", { type: "button", onclick: resource.reload }, "Try again");
  return [
    resource.data ? show(resource.data) : !resource.error && h("div.card", {}, loading()),
    failure(resource.error, retry),
    resource.error && resource.data && h("p.note", {}, "What is shown may be out of date."),
  ];
}

// The pieces that every page is laid out with.

import { h } from "../lib/dom.js";
import { href } from "../lib/router.js";

/** The top of a page. `trail` holds the `[label, parts]` of the pages above it. */
export function heading(title, { about, trail = [], beside, actions } = {}) {
  const steps = trail.map(([label, parts]) => h("a", { href: href(parts) }, label));
  return h(
    "header.heading",
    {},
    steps.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, steps),
    h(
      "div.spread",
      {},
      h("div.row", {}, h("h1", { tabindex: -1 }, title), beside),
      actions && h("div.row", {}, actions),
    ),
    about && h("p.muted", {}, about),
  );
}

export function card(title, aside, ...body) {
  return h(
    "section.card",
    { key: title },
    (title || aside) && h("div.card-head", {}, title && h("h2", {}, title), aside),
    body,
  );
}

export function padded(...children) {
  return h("div.padded.stack", {}, children);
}

/** `[label, value]` pairs. One with no value is left out. */
export function facts(pairs) {
  const pair = ([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl.facts", {}, pairs.map(pair));
}

export function link(parts, label, filters) {
  return h("a", { href: href(parts, filters) }, label);
}

/** A name, with a quieter line under it. */
export function named(name, note) {
  return [h("div.name", {}, name), note && h("div.note", {}, note)];
}

/** It wraps and never scrolls, so no part of the text is out of sight. */
export function code(text, label) {
  return h("pre.code", { role: "group", "aria-label": label }, text);
}

/** A sentence in which `backticks` mark commands. */
export function prose(text) {
  const parts = text.split("`");
  return parts.length % 2 ? parts.map((part, i) => (i % 2 ? h("code", {}, part) : part)) : text;
}

/** A button that cannot be used keeps its place and its focus. */
export function button(label, onclick, { kind, isOff = false, ...props } = {}) {
  const state = { class: kind, "aria-disabled": isOff, onclick: isOff ? null : onclick };
  return h("button.button", { type: "button", ...state, ...props }, label);
}

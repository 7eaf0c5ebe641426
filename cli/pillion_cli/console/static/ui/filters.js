// The search box and the choice of state above a list. Both live in the address.

import { h } from "../lib/dom.js";
import { figure } from "../lib/format.js";
import { filter, setFilter } from "../lib/router.js";
import { icon } from "./icons.js";

export function searchBox(label) {
  const oninput = (event) => setFilter("q", event.target.value);
  const props = { type: "search", "aria-label": label, placeholder: label, spellcheck: "false" };
  return h(
    "div.search",
    {},
    icon("search"),
    h("input", { ...props, value: filter("q"), oninput }),
    h("kbd", { "aria-hidden": true }, "/"),
  );
}

export function searchWords() {
  return filter("q").toLowerCase().split(/\s+/).filter(Boolean);
}

/** The rows that have every word of the search among their `texts`. */
export function searched(rows, texts) {
  const wanted = searchWords();
  if (!wanted.length) return rows;
  return rows.filter((row) => {
    const text = texts(row).join(" ").toLowerCase();
    return wanted.every((word) => text.includes(word));
  });
}

/** `groups` maps a label to a test of a row. Gives the buttons, and the chosen group's rows. */
export function grouped(rows, groups) {
  const chosen = Object.hasOwn(groups, filter("show")) ? filter("show") : "";
  const option = (label, value, members) =>
    h(
      "button",
      { type: "button", "aria-pressed": value === chosen, onclick: () => setFilter("show", value) },
      label,
      " ",
      h("span.note", {}, figure(members.length)),
    );
  const buttons = h(
    "div.segments",
    { role: "group", "aria-label": "Show" },
    option("All", "", rows),
    Object.entries(groups).map(([label, test]) => option(label, label, rows.filter(test))),
  );
  return [buttons, chosen ? rows.filter(groups[chosen]) : rows];
}

export function toolbar(...controls) {
  return h("div.card-head", {}, controls);
}

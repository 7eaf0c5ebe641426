// A table that stays quick at any size by showing a page of rows, and holds still under the pointer.

import { h } from "../lib/dom.js";
import { figure } from "../lib/format.js";
import { redraw } from "../lib/redraw.js";
import { button } from "./layout.js";
import { empty } from "./states.js";

/**
 * Gives the function that describes the table of some rows. A column is `[heading, cell, class]`.
 * On a narrow window, each row becomes a block, and columns of the class `wide` are left out.
 */
export function table(label, columns, { id = byName, size = 50, hasHeadings = true } = {}) {
  let start = 0;
  let address = null;
  let shown = [];
  let isPointedAt = false;

  const point = (isOver) => (event) => {
    isPointedAt = isOver && event.pointerType === "mouse";
    if (!isOver) redraw();
  };
  const turn = (step) => (event) => {
    start += step * size;
    event.target.closest(".card").scrollIntoView({ block: "start" });
    redraw();
  };

  return (rows) => {
    if (address !== location.hash) [address, start, shown] = [location.hash, 0, []];
    if (start >= rows.length) start = 0;
    const wanted = identified(rows.slice(start, start + size), id);
    // A row that came or went would put another link under the pointer, so only cells change.
    const isHeld = isPointedAt && shown.length > 0 && document.querySelector("tbody:hover");
    const latest = new Map(isHeld ? identified(rows, id) : wanted);
    shown = isHeld ? shown.map(([key, row]) => [key, latest.get(key) ?? row]) : wanted;
    if (!shown.length)
      return empty("search", "Nothing matches", "Try fewer words, or another filter.");
    const isBehind = wanted.some(([key], index) => key !== shown[index]?.[0]);

    const heading = ([title, , kind]) => h("th", { scope: "col", class: kind }, title);
    const line = ([key, row]) =>
      h(
        "tr",
        { key, class: latest.has(key) ? null : "gone" },
        columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))),
      );
    const range = `${figure(start + 1)}–${figure(start + wanted.length)} of ${figure(rows.length)}`;
    return h(
      "div.table",
      {},
      h(
        "table",
        { "aria-label": label },
        h("thead", { class: hasHeadings ? null : "unseen" }, h("tr", {}, columns.map(heading))),
        h("tbody", { onpointermove: point(true), onpointerleave: point(false) }, shown.map(line)),
      ),
      isBehind && h("span.held", {}, "Updates wait while you point here"),
      rows.length > size &&
        h(
          "div.card-foot",
          {},
          h("span.note.grow", {}, range),
          button("Previous", turn(-1), { kind: "small", isOff: start === 0 }),
          button("Next", turn(1), { kind: "small", isOff: start + size >= rows.length }),
        ),
    );
  };
}

function byName(row) {
  return `${row.namespace}/${row.name}`;
}

// Rows that are alike, such as two equal findings, are told apart by their order.
function identified(rows, id) {
  const seen = new Map();
  return rows.map((row) => {
    const key = id(row);
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return [`${key} ${seen.get(key)}`, row];
  });
}

// The address after `#` holds the page and its filters, so every view can be reloaded and linked to.

import { redraw } from "./redraw.js";

export function route() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const parts = path.split("/").filter(Boolean).map(decode);
  return { parts, query: new URLSearchParams(query.join("?")) };
}

/** The entry of `table` whose pattern fits the address, and the parts that `*` stands for. */
export function match(table) {
  const { parts } = route();
  for (const [pattern, value] of Object.entries(table)) {
    const wanted = pattern.split("/").filter(Boolean);
    if (wanted.length === parts.length && wanted.every((w, i) => w === "*" || w === parts[i])) {
      return [value, parts.filter((_, index) => wanted[index] === "*")];
    }
  }
  return null;
}

/** A link to a page. The chosen namespace goes with it. */
export function href(parts, filters = {}) {
  const given = Object.entries({ ns: filter("ns"), ...filters }).filter(([, value]) => value);
  const query = new URLSearchParams(given).toString();
  return `#/${encodePath(parts)}${query && `?${query}`}`;
}

export function encodePath(parts) {
  return parts.map((part) => encodeURIComponent(part.toWellFormed())).join("/");
}

export function filter(name) {
  return route().query.get(name) ?? "";
}

/** Changes a filter, and adds no step to the browser's history. */
export function setFilter(name, value) {
  const { parts, query } = route();
  history.replaceState(null, "", href(parts, { ...Object.fromEntries(query), [name]: value }));
  redraw();
}

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

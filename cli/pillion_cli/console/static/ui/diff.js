// Draws the lines of `pillion diff`. Every line is shown, and the part that differs is stressed.

import { element, h } from "../lib/dom.js";

const KINDS = { "-": ["removed", "del", "Removed: "], "+": ["added", "ins", "Added: "] };

/** Gives a finished element, so that a long diff is built once. */
export function diff(lines) {
  const partners = pairs(lines);
  const line = (text, index) => {
    if (!KINDS[text[0]]) return h("div", {}, h("span.sign"), h("span", {}, text.slice(2)));
    const [kind, tag, spoken] = KINDS[text[0]];
    // Where some words are stressed, a line that is all new must not look quieter than they do.
    const partner = partners.get(index) ?? (partners.size ? text.match(/^. */)[0] : text);
    const [before, middle, after] = split(text.slice(2), partner.slice(2));
    return h(
      "div",
      { class: kind },
      h("span.sign", { "aria-hidden": true }, text[0]),
      h("span", {}, h("span.unseen", {}, spoken), before, middle && h(tag, {}, middle), after),
    );
  };
  return element("div.diff", { role: "group", "aria-label": "Differences" }, lines.map(line));
}

// Pairs each removed line with the added line that took its place.
function pairs(lines) {
  const partners = new Map();
  let removed = [];
  let paired = 0;
  lines.forEach((text, index) => {
    if (text[0] !== "+" && lines[index - 1]?.[0] !== "-") [removed, paired] = [[], 0];
    if (text[0] === "-") removed.push(index);
    else if (text[0] === "+" && paired < removed.length) {
      const other = removed[paired++];
      partners.set(index, lines[other]).set(other, text);
    }
  });
  return partners;
}

// Splits a line round the words in which it differs from its partner.
function split(text, partner) {
  const [own, other] = [text, partner].map((each) => each.match(/\w+|[^]/gu) ?? []);
  const most = Math.min(own.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && own[start] === other[start]) start++;
  while (start + end < most && own.at(-1 - end) === other.at(-1 - end)) end++;
  const cut = own.length - end;
  return [own.slice(0, start), own.slice(start, cut), own.slice(cut)].map((part) => part.join(""));
}

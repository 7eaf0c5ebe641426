// Builds the page from plain descriptions, and changes only what differs from the last one.
// An element that stays keeps its focus, scroll position and typed text. A string always becomes
// a text node, so nothing that a server says can become markup.

import { pieces, visible } from "./text.js";

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
const drawn = new WeakMap();

/**
 * Describes an element: `h("a.button", { href }, "Open")`. Of the properties, `key` identifies it
 * among its siblings, `onNAME` is a listener, `vars` sets CSS variables, and the rest are
 * attributes. A child is a description, a string, a list of them, or a ready element.
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const all = { ...props };
  if (classes.length) all.class = [...classes, all.class].filter(Boolean).join(" ");
  return { tag, props: all, children: flatten(children) };
}

/** Makes a real element of a description, for parts that manage themselves, such as a form. */
export function element(selector, props, ...children) {
  const holder = document.createDocumentFragment();
  render(holder, h(selector, props, ...children));
  // It was never a described child of its future parent, so no description may claim it there.
  drawn.delete(holder.firstChild);
  return holder.firstChild;
}

/** Makes the children of `parent` match the descriptions. */
export function render(parent, ...children) {
  patchChildren(parent, flatten(children));
}

// A child keeps the place that it was written at, so one that comes or goes disturbs no sibling.
function flatten(children, prefix = "", found = []) {
  children.forEach((child, index) => {
    const place = `${prefix}${index}`;
    if (child === null || child === undefined || child === false || child === "") return;
    if (Array.isArray(child)) flatten(child, `${place}.`, found);
    else if (child instanceof Node) found.push([child, child]);
    else if (typeof child === "object") {
      found.push([`${child.tag} ${prefix}${child.props.key ?? `#${index}`}`, child]);
    } else flattenText(String(child), place, found);
  });
  return found;
}

function flattenText(text, place, found) {
  pieces(text).forEach((piece, index) => {
    const props = { class: "escape", title: "A character that cannot be seen" };
    const mark = () => ({ tag: "mark", props, children: [["text", piece]] });
    if (piece) found.push([`text ${place}:${index}`, index % 2 ? mark() : piece]);
  });
}

function patchChildren(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const nodes = children.map(([key, child]) => {
    const node = child instanceof Node ? child : patch(old.get(key), key, child);
    old.delete(key);
    return node;
  });
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let cursor = parent.firstChild;
  for (const node of nodes) {
    // Moving an element would take the focus from it, so the others are moved round it.
    if (node.parentNode === parent && node.contains(document.activeElement)) cursor = node;
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

function patch(existing, key, child) {
  if (typeof child === "string") {
    const node = existing ?? document.createTextNode(child);
    if (node.data !== child) node.data = child;
    drawn.set(node, { key });
    return node;
  }
  const { tag, props } = child;
  const node =
    existing ??
    (SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag));
  const before = drawn.get(node)?.props ?? {};
  // A select needs its options before it can take a value.
  patchChildren(node, child.children);
  for (const name of Object.keys({ ...before, ...props })) {
    if (before[name] !== props[name]) setProperty(node, name, props[name]);
  }
  drawn.set(node, { key, props });
  return node;
}

function setProperty(node, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (name === "value") {
    if (node.value !== value) node.value = value ?? "";
  } else if (name === "vars") {
    for (const [variable, each] of Object.entries(value ?? {})) {
      node.style.setProperty(`--${variable}`, each);
    }
  } else if (value === null || value === undefined) node.removeAttribute(name);
  else if (typeof value === "boolean" && !name.startsWith("aria-")) {
    node.toggleAttribute(name, value);
  } else node.setAttribute(name, visible(String(value)));
}

// Edits a tool's arguments, as a form or as JSON. It owns its elements, so a live update of the page
// round it leaves a half-filled form alone.

import { element, h, render } from "../lib/dom.js";
import * as json from "../lib/json.js";
import { argumentFields } from "./fields.js";
import { kindOf, simplify } from "./schema.js";

/** Gives `{ node, read }`. `read()` gives JSON text, or points at what is wrong and gives null. */
export function argumentEditor(schema) {
  const node = element("div.stack");
  const raw = element("textarea.mono.raw", {
    "aria-label": "Arguments as JSON",
    spellcheck: "false",
    value: "{}",
  });
  const simple = simplify(schema, schema);
  const hasFields = kindOf(simple) === "object";
  const isOpenEnded = ["anyOf", "oneOf", "allOf", "additionalProperties"].some(
    (key) => simple[key],
  );
  let form = hasFields || !isOpenEnded ? argumentFields(schema, {}) : null;

  function draw(problem) {
    const tab = (label, isOn, onclick) =>
      h("button", { type: "button", "aria-pressed": isOn, onclick: isOn ? null : onclick }, label);
    render(
      node,
      h(
        "div.spread",
        {},
        h("h3", {}, "Arguments"),
        h(
          "div.segments",
          { role: "group", "aria-label": "Edit the arguments as" },
          tab("Form", Boolean(form), toForm),
          tab("JSON", !form, toJson),
        ),
      ),
      form ? form.node : raw,
      form && !hasFields && h("p.muted", {}, "This tool names no arguments."),
      problem && h("p.field-problem", { role: "alert" }, problem),
    );
  }

  function readForm(matters) {
    const found = [];
    const value = form.read(found);
    const problems = found.filter(matters);
    problems.forEach((problem) => problem.show());
    problems[0]?.control.focus();
    return problems.length ? null : json.pretty(value);
  }

  function readRaw() {
    try {
      const value = json.parse(raw.value.trim() || "{}");
      draw(json.isObject(value) ? null : "The arguments must be an object, in { and }.");
      if (json.isObject(value)) return value;
    } catch (error) {
      draw(`This is not JSON. ${error.message}`);
    }
    raw.focus();
    return null;
  }

  function toJson() {
    const text = readForm((problem) => !problem.isEmpty);
    if (text === null) return;
    [raw.value, form] = [text, null];
    draw();
  }

  function toForm() {
    const value = readRaw();
    if (value === null) return;
    const filled = argumentFields(schema, value);
    const isUntouched = Object.keys(value).length === 0;
    if (isUntouched || json.same(filled.read([]), value)) form = filled;
    draw(form ? null : "The form cannot hold these arguments unchanged, so they stay as JSON.");
  }

  draw();
  const read = () => {
    if (form) return readForm(() => true);
    const value = readRaw();
    return value && json.pretty(value);
  };
  return { node, read };
}

// The fields of a form that is made from a JSON schema. Each is `{ node, read }`, where `read(found)`
// gives its value, or undefined if it is empty, and adds what is wrong with it to `found`.

import { element, h, render } from "../lib/dom.js";
import * as json from "../lib/json.js";
import { choicesOf, kindOf, limitsOf, shown, simplify } from "./schema.js";

// A schema can refer to itself, so past these limits the rest is typed as JSON.
const MAX_DEPTH = 6;
const MAX_FIELDS = 300;
const LONG_TEXT = /body|content|text|message|description|prompt|sql|code|script/i;

let lastId = 0;

/** The fields of a tool's arguments, filled with `value`. */
export function argumentFields(root, value) {
  return members(simplify(root, root), value, { root, depth: 0, made: { fields: 0 } });
}

function members(schema, value, place) {
  const required = new Set(Array.isArray(schema.required) ? schema.required : []);
  const inner = { ...place, depth: place.depth + 1 };
  const fields = Object.entries(schema.properties ?? {}).map(([name, each]) => {
    const given = json.isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined;
    return [name, field(name, each, required.has(name), given, inner)];
  });
  const nodes = fields.map(([, each]) => each.node);
  const read = (found) => {
    const entries = fields.map(([name, each]) => [name, each.read(found)]);
    return Object.fromEntries(entries.filter(([, each]) => each !== undefined));
  };
  return { node: element("div.fields", {}, nodes), read };
}

function field(name, written, required, value, place) {
  const schema = simplify(written, place.root);
  const isTooFar = place.depth > MAX_DEPTH || ++place.made.fields > MAX_FIELDS;
  const kind = isTooFar && ["object", "array"].includes(kindOf(schema)) ? "json" : kindOf(schema);
  const about = { name, schema, required, kind, value };
  if (kind === "object") return objectField(about, place);
  return kind === "array" ? arrayField(about, place) : singleField(about);
}

function caption({ name, kind, required }) {
  const type = { choice: "", json: "JSON", array: "list" }[kind] ?? kind;
  return [
    h("span.mono", {}, name),
    " ",
    h("span.field-type", {}, [type, required ? "required" : ""].filter(Boolean).join(", ")),
  ];
}

function hint({ schema }, id) {
  const description = typeof schema.description === "string" ? schema.description : "";
  const text = [description, ...limitsOf(schema)].filter(Boolean).join(" · ");
  return text && h("p.hint", { id }, text);
}

function singleField(about) {
  const id = `field-${++lastId}`;
  const [control, convert] = CONTROLS[about.kind](about);
  control.id = id;
  control.setAttribute("aria-required", about.required);
  control.setAttribute("aria-describedby", `${id}-hint ${id}-problem`);
  const problem = element("p.field-problem", { id: `${id}-problem` });
  const say = (message) => {
    render(problem, message);
    control.setAttribute("aria-invalid", Boolean(message));
  };
  control.addEventListener("input", () => say(""));
  const read = (found) => {
    try {
      if (control.value !== "") return convert(control.value);
      if (about.required) found.push({ control, isEmpty: true, show: () => say("Fill this in.") });
    } catch (error) {
      found.push({ control, show: () => say(error.message) });
    }
    return undefined;
  };
  const label = h("label", { for: id }, caption(about));
  return {
    node: element("div.field", {}, label, control, hint(about, `${id}-hint`), problem),
    read,
  };
}

const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

// Each gives a control, and the function that turns its text into a value.
const CONTROLS = {
  string({ name, value }) {
    const text = typeof value === "string" ? value : "";
    const tag = LONG_TEXT.test(name) || text.includes("\n") ? "textarea" : "input";
    return [element(tag, { ...PLAIN, value: text }), (typed) => typed];
  },
  number: (about) => numberControl(about, /./, "Type a number, such as 2.5."),
  integer: (about) => numberControl(about, /^-?\d+$/, "Type a whole number, such as 12."),
  choice({ schema, value, required }) {
    const choices = choicesOf(schema);
    const chosen = choices.findIndex((choice) => json.same(choice, value));
    const select = element(
      "select",
      { value: chosen < 0 ? "" : String(chosen) },
      h("option", { value: "" }, required ? "Choose…" : "Not set"),
      choices.map((choice, index) => h("option", { value: String(index) }, shown(choice))),
    );
    return [select, (index) => choices[index]];
  },
  json({ value }) {
    const convert = (typed) => {
      try {
        return json.parse(typed);
      } catch (error) {
        throw new Error(`This is not JSON, where text needs "quotes". ${error.message}`);
      }
    };
    return [element("textarea.mono", { ...PLAIN, value: json.pretty(value) ?? "" }), convert];
  },
};

function numberControl({ value }, shape, advice) {
  const convert = (typed) => {
    const number = shape.test(typed.trim()) ? json.number(typed.trim()) : undefined;
    if (number === undefined) throw new Error(advice);
    return number;
  };
  // An input of type "number" would round long numbers.
  const text = json.isNumber(value) ? JSON.stringify(value) : "";
  return [element("input", { ...PLAIN, value: text }), convert];
}

function objectField(about, place) {
  const body = element("div.fields");
  let inner = null;
  const set = (fields) => {
    inner = fields;
    const toggle = () => {
      set(inner ? null : members(about.schema, undefined, place));
      body.querySelector("input, select, textarea, button").focus();
    };
    const label = `${inner ? "Leave out" : "Fill in"} ${about.name}`;
    render(body, inner?.node, !about.required && smallButton(label, toggle));
  };
  const isShown = about.required || about.value !== undefined;
  set(isShown ? members(about.schema, about.value, place) : null);
  return { node: group(about, body), read: (found) => inner?.read(found) };
}

function arrayField(about, place) {
  const body = element("div.fields");
  const items = new Set();
  const add = (value) => {
    const name = `${about.name} item`;
    const item = field(name, about.schema.items, true, value, { ...place, depth: place.depth + 1 });
    const remove = () => {
      items.delete(item);
      draw();
      body.lastChild.focus();
    };
    item.row = element("div.field-item", {}, item.node, smallButton("Remove", remove));
    items.add(item);
    return item;
  };
  const addAndFocus = () => {
    const { row } = add(undefined);
    draw();
    row.querySelector("input, select, textarea, button").focus();
  };
  const draw = () => {
    const rows = [...items].map((item) => item.row);
    render(body, rows, smallButton(`Add to ${about.name}`, addAndFocus));
  };
  if (Array.isArray(about.value)) about.value.forEach(add);
  draw();
  const read = (found) =>
    items.size || about.required ? [...items].map((item) => item.read(found) ?? null) : undefined;
  return { node: group(about, body), read };
}

function group(about, body) {
  return element("fieldset.field", {}, h("legend", {}, caption(about)), hint(about), body);
}

function smallButton(label, onclick) {
  return h("button.button.small", { type: "button", onclick }, label);
}

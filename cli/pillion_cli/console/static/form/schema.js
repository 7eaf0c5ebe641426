// Decides which kind of field a JSON schema gets. Whatever has no better field is typed as JSON.

import { isObject } from "../lib/json.js";

// References may form a circle, so following them stops here.
const MAX_STEPS = 16;

/** Follows references, and unwraps `allOf` with one member and "this or null". */
export function simplify(schema, root) {
  let current = isObject(schema) ? schema : {};
  for (let step = 0; step < MAX_STEPS; step++) {
    const { $ref, allOf, anyOf, oneOf, ...rest } = current;
    const members = [allOf, anyOf, oneOf].filter(Array.isArray).flat();
    const options = members.filter((member) => member?.type !== "null");
    const inner = typeof $ref === "string" ? follow($ref, root) : options[0];
    if (options.length > 1 && options.every((each) => isObject(each) && "const" in each)) {
      return { ...rest, enum: options.map((each) => each.const) };
    }
    if (options.length > 1 || !isObject(inner)) return current;
    const properties = { ...inner.properties, ...rest.properties };
    const required = [inner.required, rest.required].filter(Array.isArray).flat();
    current = { ...inner, ...rest, properties, required };
  }
  return {};
}

export function kindOf(schema) {
  if (choicesOf(schema).length) return "choice";
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  const hasProperties = isObject(schema.properties) && Object.keys(schema.properties).length > 0;
  if (types.length > 1) return "json";
  if (hasProperties && (types[0] ?? "object") === "object") return "object";
  if (types[0] === "array" && isObject(schema.items) && !schema.prefixItems) return "array";
  return ["string", "number", "integer"].includes(types[0]) ? types[0] : "json";
}

export function choicesOf(schema) {
  if ("const" in schema) return [schema.const];
  if (Array.isArray(schema.enum)) return schema.enum;
  const types = [schema.type].flat().filter((type) => type !== "null");
  return types.length === 1 && types[0] === "boolean" ? [true, false] : [];
}

/** The schema's limits, in words. The server enforces them: its pattern is never run here. */
export function limitsOf(schema) {
  const phrases = {
    format: "Format: %",
    minimum: "At least %",
    exclusiveMinimum: "Above %",
    maximum: "At most %",
    exclusiveMaximum: "Below %",
    minLength: "% or more characters",
    maxLength: "Up to % characters",
    minItems: "% or more items",
    maxItems: "Up to % items",
    pattern: "Pattern: %",
    default: "Default: %",
  };
  return Object.entries(phrases)
    .filter(([name]) => schema[name] !== undefined && schema[name] !== null)
    .map(([name, phrase]) => phrase.split("%").join(shown(schema[name])));
}

export function shown(value) {
  return typeof value === "string" && value ? value : JSON.stringify(value);
}

function follow(reference, root) {
  if (reference !== "#" && !reference.startsWith("#/")) return undefined;
  return reference
    .split("/")
    .slice(1)
    .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"))
    .reduce((at, part) => (at && Object.hasOwn(at, part) ? at[part] : undefined), root);
}

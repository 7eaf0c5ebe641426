// Reads and writes JSON without changing a number, which JavaScript would round past 15 digits.

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

/** Like JSON.parse, but a number that would not be written back the same keeps its digits. */
export function parse(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

export function pretty(value) {
  return JSON.stringify(value, null, 2);
}

/** The number that a person typed, or undefined if it is none. */
export function number(text) {
  return NUMBER.test(text) ? parse(text) : undefined;
}

export function isNumber(value) {
  return typeof value === "number" || JSON.isRawJSON(value);
}

export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isNumber(value);
}

/** Whether two values are equal, whatever the order of their keys. */
export function same(a, b) {
  const sorted = (_, value) =>
    isObject(value)
      ? Object.fromEntries(Object.entries(value).sort(([x], [y]) => (x < y ? -1 : 1)))
      : value;
  return JSON.stringify(a, sorted) === JSON.stringify(b, sorted);
}

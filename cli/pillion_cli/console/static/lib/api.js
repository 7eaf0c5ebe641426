// Requests to the console's own server. URLs are relative, because the token is in the page's path.

import { encodePath } from "./router.js";

/** A refusal or failure, with the server's `kind` for it, or `offline`. */
export class ApiError extends Error {
  constructor(message, kind) {
    super(message);
    this.kind = kind;
  }
}

export function get(parts, { query = {}, parse = JSON.parse, signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return send(`api/${encodePath(parts)}${search.size ? `?${search}` : ""}`, { signal }, parse);
}

export function post(parts, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  return send(`api/${encodePath(parts)}`, options, JSON.parse);
}

async function send(url, options, parse) {
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    const doubt = options.method ? " It may or may not have acted on this." : "";
    throw new ApiError(`The console's process did not answer.${doubt}`, "offline");
  }
  if (response.ok) return parse(text);
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new ApiError(`The console refused the request (HTTP ${response.status}).`, "failed");
  }
  const { error, kind } = JSON.parse(text);
  throw new ApiError(error, kind);
}

// Keeps the live sections up to date from the server's stream, and knows whether they are.

import { get } from "./api.js";
import { redraw } from "./redraw.js";
import { filter } from "./router.js";

// The server sends something every 10 s.
const SILENCE_MS = 25_000;
const RETRY_MS = 2000;
const HIDDEN_POLL_MS = 15_000;

/** The sections of `Overview` in views.py. One that is null or absent is still loading. */
export const live = { notices: [] };

/** `state` is connecting, live, lost, or refused if the server no longer takes this token. */
export const connection = { state: "connecting", heardAt: null };

let stream = null;
let timer = null;

export function connect() {
  stream?.close();
  clearTimeout(timer);
  // A browser allows six connections to a host, so a tab in the background gives up its stream.
  if (document.hidden) return void poll();
  stream = new EventSource("api/live");
  stream.onmessage = (event) => {
    receive(JSON.parse(event.data));
    clearTimeout(timer);
    timer = setTimeout(lose, SILENCE_MS, "lost");
  };
  // The browser closes a stream for good only when the server has answered with a refusal.
  stream.onerror = () => lose(stream.readyState === EventSource.CLOSED ? "refused" : "lost");
}

document.addEventListener("visibilitychange", connect);

function receive(sections) {
  Object.assign(live, sections);
  Object.assign(connection, { state: "live", heardAt: new Date().toISOString() });
  redraw();
}

function lose(state) {
  stream?.close();
  clearTimeout(timer);
  connection.state = state;
  if (state === "lost") timer = setTimeout(connect, RETRY_MS);
  redraw();
}

function poll() {
  timer = setTimeout(connect, HIDDEN_POLL_MS);
  get(["overview"]).then(receive, () => document.hidden && lose("lost"));
}

/** A section's rows in the chosen namespace, or null while it loads. */
export function section(name) {
  return live[name] ? inNamespace(live[name]) : null;
}

/** Rows with no namespace are about the whole cluster, so they always stay. */
export function inNamespace(rows) {
  const chosen = filter("ns");
  return chosen ? rows.filter((row) => (row.namespace ?? chosen) === chosen) : rows;
}

export function find(name, namespace, rowName) {
  return live[name]?.find((row) => row.namespace === namespace && row.name === rowName);
}

export function waitingCalls(approvals) {
  return (approvals ?? []).filter((call) => call.phase === "Pending");
}

/** The ids of the servers that a pod or an Agent reaches. */
export function reachedBy(caller) {
  if (!caller.allServers) return caller.servers;
  const own = (live.servers ?? []).filter((server) => server.namespace === caller.namespace);
  return [...new Set([...own.map((server) => server.id), ...caller.servers])];
}

export function reaches(caller, server) {
  const isOwn = caller.allServers && caller.namespace === server.namespace;
  return isOwn || caller.servers.includes(server.id);
}

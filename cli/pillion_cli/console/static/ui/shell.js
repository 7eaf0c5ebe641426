// What surrounds every page: the navigation, the choice of namespace and the connection's state.

import { h } from "../lib/dom.js";
import { clock, figure } from "../lib/format.js";
import { connection, inNamespace, live, section, waitingCalls } from "../lib/live.js";
import { redraw } from "../lib/redraw.js";
import { filter, href, route, setFilter } from "../lib/router.js";
import { icon } from "./icons.js";
import { callout, loading, notice } from "./states.js";
import { isDark, switchTheme } from "./theme.js";

const failing = (rows, key = "health") => (rows ?? []).filter((row) => row[key] === "failure");
const findings = () => inNamespace(live.findings?.findings ?? []);

// A path, its label, and what its count is of.
const PLACES = [
  ["", "Overview"],
  ["approvals", "Approvals", "waiting", () => waitingCalls(section("approvals"))],
  ["changes", "Changes", "waiting", () => section("changes") ?? []],
  ["servers", "Servers", "failing", () => failing(section("servers"))],
  ["pods", "Pods", "failing", () => failing(section("pods"))],
  ["map", "Map"],
  ["calls", "Calls"],
  ["queries", "Queries"],
  ["check", "Check", "failing", () => failing(findings(), "result")],
];
const STATES = {
  connecting: ["unknown", "Connecting"],
  live: ["ok", "Live"],
  lost: ["failure", "Disconnected"],
  refused: ["failure", "Disconnected"],
};

export function shell(path, page) {
  const skip = () => document.querySelector("h1")?.focus();
  const general = live.notices.filter((each) => !each.sections.length);
  return [
    h("button.button.skip", { type: "button", onclick: skip }, "Skip to the content"),
    h(
      "aside.sidebar",
      {},
      h("a.brand", { href: href([]) }, h("img", { src: "icon.svg", alt: "" }), "Pillion"),
      h("nav", { "aria-label": "Pages" }, PLACES.map(place)),
      live.about && h("p.note.version", {}, `Version ${live.about.version}`),
    ),
    h(
      "div.content",
      {},
      topBar(),
      h(
        "main.stack",
        { key: path },
        general.map(notice),
        page || (connection.state === "connecting" && loading()),
      ),
      outage(),
    ),
  ];
}

function place([path, label, meaning, counted]) {
  const total = counted?.().length;
  const isHere = (route().parts[0] ?? "") === path;
  return h(
    "a",
    { href: href(path ? [path] : []), "aria-current": isHere ? "page" : null },
    icon(path || "overview"),
    h("span.grow", {}, label),
    total > 0 &&
      h("span.count", { class: meaning }, figure(total), h("span.unseen", {}, ` ${meaning}`)),
  );
}

function topBar() {
  const { about } = live;
  const isCutOff = live.notices.some((each) => each.kind === "disconnected");
  const [tone, state] =
    isCutOff && connection.state === "live" ? ["warning", "Not current"] : STATES[connection.state];
  const onclick = () => {
    switchTheme();
    redraw();
  };
  const theme = `Switch to the ${isDark() ? "light" : "dark"} theme`;
  return h(
    "header.topbar",
    {},
    h(
      "div.source.grow",
      {},
      about && h("span.tag", {}, about.mode === "local" ? "Local" : "Cluster"),
      about && h("span.name", { title: about.title }, about.title),
      about?.user && h("span.note.wide", {}, `as ${about.user}`),
    ),
    namespaceChoice(),
    h("span.pulse", { class: tone }, state),
    h(
      "button.button.quiet",
      { type: "button", onclick, "aria-label": theme, title: theme },
      icon("theme"),
    ),
  );
}

function namespaceChoice() {
  const chosen = filter("ns");
  const names = new Set((live.namespaces ?? []).map((each) => each.name));
  if (names.size < 2 && !chosen) return null;
  if (chosen) names.add(chosen);
  const onchange = (event) => setFilter("ns", event.target.value);
  return h(
    "select",
    { "aria-label": "Namespace", value: chosen, onchange },
    h("option", { value: "" }, "All namespaces"),
    [...names].map((name) => h("option", { key: name, value: name }, name)),
  );
}

// It floats over the page, so that nothing moves when it appears.
function outage() {
  if (!["lost", "refused"].includes(connection.state)) return null;
  const age = connection.heardAt ? ` What you see is from ${clock(connection.heardAt)}.` : "";
  const advice =
    connection.state === "lost"
      ? "Trying again. If `pillion console` has stopped, start it and open the link that it prints."
      : "This link is no longer valid. Open the one that `pillion console` printed last.";
  const message = `The console is disconnected.${age}`;
  return h("div.outage", {}, callout("failure", message, { advice, role: "alert" }));
}

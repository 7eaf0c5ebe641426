// Starts the console: picks the page for the address, and draws it whenever anything changes.

import { render } from "./lib/dom.js";
import { count } from "./lib/format.js";
import { connect, live, waitingCalls } from "./lib/live.js";
import { onRedraw, redraw } from "./lib/redraw.js";
import { match, route } from "./lib/router.js";
import { visible } from "./lib/text.js";
import { Visit } from "./lib/visit.js";
import { approvalPage, approvalsPage } from "./pages/approvals.js";
import { callsPage } from "./pages/calls.js";
import { changePage, changesPage } from "./pages/changes.js";
import { checkPage } from "./pages/check.js";
import { mapPage } from "./pages/map.js";
import { overviewPage } from "./pages/overview.js";
import { podPage, podsPage } from "./pages/pods.js";
import { queriesPage, queryPage } from "./pages/queries.js";
import { serverPage, serversPage } from "./pages/servers.js";
import { trialPage } from "./pages/trial.js";
import { announce } from "./ui/announce.js";
import { heading } from "./ui/layout.js";
import { shell } from "./ui/shell.js";
import { empty } from "./ui/states.js";

// A page is called once for each visit, with the parts that `*` matched. It keeps its state in
// its own variables, and gives the function that describes it.
const PAGES = {
  "": overviewPage,
  approvals: approvalsPage,
  "approvals/*/*": approvalPage,
  changes: changesPage,
  "changes/*/*": changePage,
  servers: serversPage,
  "servers/*/*": serverPage,
  pods: podsPage,
  "pods/*/*": podPage,
  "pods/*/*/try/*": trialPage,
  map: mapPage,
  calls: callsPage,
  queries: queriesPage,
  "queries/*/*": queryPage,
  check: checkPage,
};

function unknownPage() {
  return () => [heading("No such page"), empty("search", "Nothing is at this address")];
}

let current = null;
let announcedCalls = 0;

function draw() {
  const path = JSON.stringify(route().parts);
  const hasMoved = current && current.path !== path;
  if (!current || hasMoved) {
    current?.visit.end();
    const [page, parts] = match(PAGES) ?? [unknownPage, []];
    const visit = new Visit();
    current = { path, visit, view: page(visit, ...parts) };
  }
  render(document.getElementById("app"), shell(path, live.about && current.view()));
  const title = document.querySelector("h1");
  if (hasMoved) {
    scrollTo(0, 0);
    title?.focus();
  }
  const waiting = waitingCalls(live.approvals).length;
  const name = [title?.textContent, "Pillion"].filter(Boolean).join(" · ");
  document.title = visible(waiting ? `(${waiting}) ${name}` : name);
  if (waiting > announcedCalls) announce(`${count(waiting, "call")} waiting for approval`);
  announcedCalls = waiting;
}

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target.closest?.("input, textarea, select, dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !search) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", redraw);
// Countdowns and ages move on with the clock.
setInterval(() => document.hidden || redraw(), 1000);
onRedraw(draw);
connect();
redraw();

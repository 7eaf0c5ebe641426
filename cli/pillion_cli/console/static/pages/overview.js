// The first page: what needs a person now, and then how everything stands.

import { h } from "../lib/dom.js";
import { count, figure } from "../lib/format.js";
import { inNamespace, live, section, waitingCalls } from "../lib/live.js";
import { filter, href } from "../lib/router.js";
import { badge } from "../ui/badges.js";
import { timeLeft } from "../ui/decision.js";
import { icon } from "../ui/icons.js";
import { card, heading, link, named, prose } from "../ui/layout.js";
import { empty, isUnreadable, loading, notice, noticesAbout, whenListed } from "../ui/states.js";
import { table } from "../ui/table.js";
import { changedServers } from "./changes.js";

const SECTIONS = ["approvals", "changes", "servers", "pods"];

export function overviewPage() {
  const needs = table(
    "Needs you",
    [
      ["Kind", (need) => h("span.symbol", { class: need.tone }, icon(need.symbol)), "tight wide"],
      ["What", (need) => named(need.title, h("span.clamp", {}, prose(need.note ?? ""))), "main"],
      ["State", (need) => need.state && badge(need.tone, need.state), "number"],
      ["Action", needLink, "number"],
    ],
    { id: (need) => need.parts.join("/"), size: 8, hasHeadings: false },
  );
  const spaces = table(
    "Namespaces",
    [
      ["Namespace", (row) => named(link(["servers"], row.name, { ns: row.name })), "main"],
      ["Injection", (row) => injection(row), "wide"],
      ["Health", (row) => summary(row.servers)],
      ["Servers", (row) => count(row.servers.length, "server"), "number"],
      ["Tools", (row) => count(toolCount(row.servers), "tool"), "number"],
      ["Pods", (row) => count(row.pods.length, "pod"), "number"],
    ],
    { size: 10 },
  );
  return () => {
    const found = whatNeedsYou();
    const none = empty(
      "servers",
      "No namespace uses Pillion yet",
      "Label one `pillion.dev/inject=enabled`.",
    );
    return [
      heading("Overview"),
      tiles(),
      card(
        "Needs you",
        found.length > 0 && h("span.note", {}, count(found.length, "item")),
        found.length ? needs(found) : allClear(),
      ),
      noticesAbout(...SECTIONS, "namespaces", "agents")
        .filter(isNews)
        .map(notice),
      card("Namespaces", null, whenListed("namespaces", namespaces(), none, spaces)),
    ];
  };
}

// Having no broker is a choice, which only the page of approvals needs to mention.
function isNews({ kind, sections }) {
  return kind !== "absent" || !sections.includes("approvals");
}

function needLink({ parts, verb, title, tone }) {
  const kind = tone === "waiting" ? "primary" : null;
  return h(
    "a.button.small",
    { href: href(parts), class: kind, "aria-label": `${verb}: ${title}` },
    verb,
  );
}

function whatNeedsYou() {
  const troubled = (name) =>
    (section(name) ?? []).filter((row) => ["failure", "warning"].includes(row.health));
  const where = (row) => (live.namespaces?.length > 1 ? ` in ${row.namespace}` : "");
  const calls = waitingCalls(section("approvals")).toSorted((a, b) =>
    a.deadline.localeCompare(b.deadline),
  );
  const changed = changedServers() ?? [];
  const changedIds = new Set(changed.map((row) => `${row.namespace}/${row.name}`));
  const findings = inNamespace(live.findings.findings).filter((each) =>
    ["failure", "warning"].includes(each.result),
  );
  const failures = findings.filter((each) => each.result === "failure");
  const worst = failures[0] ?? findings[0];
  const problems = [
    ...troubled("servers")
      .filter((server) => server.health === "failure" || !changedIds.has(server.id))
      .map((server) => {
        const needsLogin = server.auth === "Required";
        const trouble = server.health === "failure" ? "is failing" : "has a warning";
        return {
          tone: needsLogin ? "warning" : server.health,
          symbol: needsLogin ? "lock" : "servers",
          title: `Server ${server.name}${where(server)} ${needsLogin ? "needs a login" : trouble}`,
          note: server.message,
          verb: needsLogin && server.canLogIn ? "Log in" : "Open",
          parts: ["servers", server.namespace, server.name],
        };
      }),
    ...troubled("pods").map((pod) => ({
      tone: pod.health,
      symbol: "pods",
      title: `Pod ${pod.name}${where(pod)} ${pod.health === "failure" ? "is failing" : "has a warning"}`,
      note: pod.detail,
      verb: "Open",
      parts: ["pods", pod.namespace, pod.name],
    })),
  ];
  const check = findings.length > 0 && {
    tone: failures.length ? "failure" : "warning",
    symbol: "check",
    title: `The check found ${count(findings.length, "problem")}`,
    note: [worst.object, worst.field, worst.message].filter(Boolean).join(": "),
    verb: "Open",
    parts: ["check"],
  };
  const ofTone = (tone) => [...problems, check].filter((need) => need.tone === tone);
  return [
    ...calls.map((call) => ({
      tone: "waiting",
      symbol: "approvals",
      title: `${call.tool} on ${call.server} waits for approval`,
      note: `From ${call.pod}${where(call)}${call.user ? `, for ${call.user}` : ""}`,
      state: timeLeft(call),
      verb: "Decide",
      parts: ["approvals", call.namespace, call.name],
    })),
    ...changed.map((row) => ({
      tone: "warning",
      symbol: "changes",
      title: `${count(row.tools.length, "tool")} changed on ${row.name}${where(row)}`,
      note: `Withheld until you accept: ${row.tools.slice(0, 10).join(", ")}`,
      verb: "Review",
      parts: ["changes", row.namespace, row.name],
    })),
    ...ofTone("failure"),
    ...ofTone("warning"),
  ];
}

function allClear() {
  if (SECTIONS.some(isUnreadable)) {
    return empty(
      "lock",
      "Nothing needs you in what can be read",
      "The notices say what is missing.",
    );
  }
  if (SECTIONS.some((name) => !live[name])) return loading();
  const pending = live.findings.checkedAt ? "" : " The check has not finished yet.";
  return empty(
    "ok",
    "Nothing needs you",
    `No call is held, no change waits, and nothing is failing.${pending}`,
  );
}

function tiles() {
  const tile = (label, path, name, value, note) => {
    const rows = section(name);
    const isKnown = rows && (rows.length > 0 || !isUnreadable(name));
    const unknown = isUnreadable(name) ? "Cannot be read" : "Loading…";
    return h(
      "a.card.tile",
      { href: href([path]) },
      h("span.note", {}, label),
      h("span.figure", {}, isKnown ? figure(value(rows)) : "–"),
      h("span.note", {}, isKnown ? note(rows) : unknown),
    );
  };
  const length = (rows) => rows.length;
  const withheld = () => `${figure(section("changes")?.length ?? 0)} awaiting review`;
  const settled = (rows) => `${figure(rows.length - waitingCalls(rows).length)} settled`;
  return h(
    "div.tiles",
    {},
    tile("Held calls", "approvals", "approvals", (rows) => waitingCalls(rows).length, settled),
    tile("Servers", "servers", "servers", length, summary),
    tile("Tools", "servers", "servers", toolCount, withheld),
    tile("Pods", "pods", "pods", length, summary),
  );
}

function injection(namespace) {
  const none = live.about.mode === "local" ? "Local proxy" : "Not labelled";
  return namespace.injection ?? h("span.note", {}, none);
}

function summary(rows) {
  const having = (health) => rows.filter((row) => row.health === health).length;
  if (having("failure")) return badge("failure", `${figure(having("failure"))} failing`);
  if (having("warning")) return badge("warning", count(having("warning"), "warning"));
  if (having("unknown")) return badge("unknown", `${figure(having("unknown"))} unknown`);
  return rows.length ? badge("ok", "All healthy") : "None";
}

function toolCount(servers) {
  return servers.reduce((sum, server) => sum + (server.toolCount ?? 0), 0);
}

function namespaces() {
  const [servers, pods] = ["servers", "pods"].map((name) =>
    Map.groupBy(live[name] ?? [], (row) => row.namespace),
  );
  const chosen = filter("ns");
  return live.namespaces
    ?.filter(({ name }) => !chosen || name === chosen)
    .map((row) => ({
      ...row,
      servers: servers.get(row.name) ?? [],
      pods: pods.get(row.name) ?? [],
    }));
}

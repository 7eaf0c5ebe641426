// Pods: the list, and one pod with what it may call and why the rest is missing.

import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { find, section } from "../lib/live.js";
import { href } from "../lib/router.js";
import { badge, stateBadge, toolTags, worstFirst } from "../ui/badges.js";
import { CALLS_EVERY_MS, callTable, noCalls } from "../ui/calls.js";
import { grouped, searchBox, searched, toolbar } from "../ui/filters.js";
import { card, heading, link, named, prose } from "../ui/layout.js";
import { callout, empty, notices, whenListed, whenLoaded } from "../ui/states.js";
import { table } from "../ui/table.js";

const SIDECARS = {
  injected: "Injected",
  outdated: "Outdated",
  missing: "No sidecar",
  skipped: "Skipped",
};

const hasSidecar = (pod) => ["injected", "outdated"].includes(pod.sidecar);

function sidecarBadge(pod) {
  if (pod.sidecar === "skipped") return badge("unknown", SIDECARS.skipped);
  return pod.sidecar === "injected" ? badge(pod.health) : badge(pod.health, SIDECARS[pod.sidecar]);
}

function reach(pod) {
  if (!hasSidecar(pod)) return null;
  return pod.allServers ? "All servers" : count(pod.servers.length, "server");
}

export function podsPage() {
  const list = table("Pods", [
    [
      "Pod",
      (pod) => named(link(["pods", pod.namespace, pod.name], pod.name), pod.namespace),
      "main",
    ],
    ["Sidecar", sidecarBadge, "tight"],
    ["Detail", (pod) => pod.detail && h("span.note.clamp", {}, prose(pod.detail)), "text"],
    ["Agent", (pod) => pod.agent],
    ["Reaches", reach, "number"],
  ]);
  const show = (pods) => {
    const found = searched(pods, (pod) => [pod.namespace, pod.name, pod.agent, pod.workload]);
    const [choice, rows] = grouped(found, {
      Problems: (pod) => ["failure", "warning"].includes(pod.health),
      "With a sidecar": hasSidecar,
    });
    return [toolbar(searchBox("Search pods"), choice), list(worstFirst(rows))];
  };
  const none = empty(
    "pods",
    "No pods yet",
    "A new pod in a namespace labelled `pillion.dev/inject=enabled` gets the sidecar.",
  );
  return () => [
    heading("Pods", {
      about: "Open a pod to see what it may call, and to try a tool as it would.",
    }),
    notices("pods"),
    card(null, null, whenListed("pods", section("pods"), none, show)),
  ];
}

export function podPage(visit, namespace, name) {
  let sidecar = null;
  return () => {
    const pod = find("pods", namespace, name);
    const isAskable = !pod || hasSidecar(pod);
    if (isAskable) sidecar ??= sidecarView(visit, namespace, name);
    const isWell = pod?.health === "ok";
    const about = [
      namespace,
      pod?.workload,
      pod?.agent && `Agent ${pod.agent}`,
      isWell && pod.detail,
    ]
      .filter(Boolean)
      .join(" · ");
    return [
      heading(name, { trail: [["Pods", ["pods"]]], beside: pod && sidecarBadge(pod), about }),
      !isWell && pod?.detail && callout(pod.health, pod.detail),
      isAskable
        ? sidecar()
        : card(null, null, empty("pods", "This pod has no sidecar, so it has no tools")),
    ];
  };
}

function sidecarView(visit, namespace, name) {
  const detail = visit.load(["pods", namespace, name], { every: 5000 });
  const calls = visit.load(["calls"], { query: { namespace, pod: name }, every: CALLS_EVERY_MS });
  const tryLink = (tool) => {
    const props = {
      href: href(["pods", namespace, name, "try", tool.name]),
      "aria-label": `Try ${tool.name}`,
    };
    return h("a.button.small", props, "Try");
  };
  const about = (tool) =>
    named(h("span.mono", {}, tool.name), h("span.clamp", {}, tool.problem ?? tool.description));
  const options = { size: 20, hasHeadings: false };
  const tools = table(
    "Tools",
    [
      ["Tool", about, "main"],
      ["Traits", toolTags, "traits"],
      ["Action", tryLink, "number"],
    ],
    options,
  );
  const missing = table(
    "Missing tools",
    [
      [
        "Tools",
        (row) => named(h("span.mono", {}, row.tools.join(", ")), `on ${row.server}`),
        "main",
      ],
      ["Why", (row) => prose(row.reason), "text"],
    ],
    { id: (row) => `${row.server} ${row.reason}`, size: 10 },
  );
  const servers = table(
    "Servers",
    [
      ["Server", (row) => named(serverLink(namespace, row.name)), "main"],
      ["Why", (row) => row.reason && h("span.note", {}, prose(row.reason)), "text"],
      ["State", (row) => stateBadge(words(row.state)), "number"],
    ],
    { size: 10, hasHeadings: false },
  );
  const recent = callTable({ size: 10, hasPod: false });

  const show = (data) => {
    const lacking = searched(data.missing, (row) => [row.server, row.tool]);
    const troubledFirst = data.servers.toSorted(
      (a, b) => (a.state === "ready") - (b.state === "ready"),
    );
    return [
      data.problems.map((each) => callout("warning", each)),
      card(
        "May call",
        data.tools.length + data.missing.length > 0 && searchBox("Search tools"),
        data.tools.length
          ? tools(searched(data.tools, (tool) => [tool.name, tool.server, tool.description]))
          : empty("pods", "This pod has no tools"),
      ),
      lacking.length > 0 &&
        card(
          "May not call",
          h("span.note", {}, count(lacking.length, "tool")),
          missing(byReason(lacking)),
        ),
      data.servers.length > 0 && card("Its servers", null, servers(troubledFirst)),
      whenLoaded(calls, (found) =>
        card(
          "Recent calls",
          null,
          found.calls.length ? recent(found.calls) : noCalls(found.problems),
        ),
      ),
    ];
  };
  return () => whenLoaded(detail, show);
}

function byReason(missing) {
  const groups = Map.groupBy(missing, (row) => `${row.server} ${row.reason}`);
  return [...groups.values()].map((rows) => ({ ...rows[0], tools: rows.map((row) => row.tool) }));
}

function serverLink(namespace, name) {
  return find("servers", namespace, name) ? link(["servers", namespace, name], name) : name;
}

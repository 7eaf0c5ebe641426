// Servers: the list, and one server with its settings, tools and callers.

import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { find, live, reaches, section } from "../lib/live.js";
import { href } from "../lib/router.js";
import { badge, toolTags, worstFirst } from "../ui/badges.js";
import { grouped, searchBox, searched, searchWords, toolbar } from "../ui/filters.js";
import { card, facts, heading, link, named, padded, prose } from "../ui/layout.js";
import { login } from "../ui/login.js";
import { callout, empty, notices, whenListed, whenLoaded } from "../ui/states.js";
import { table } from "../ui/table.js";

const AUTHORIZATION = { Required: "Login needed", Authorized: "Logged in" };

function authorization({ auth }) {
  return auth && (AUTHORIZATION[auth] ?? words(auth));
}

export function serversPage() {
  const name = (server) =>
    named(link(["servers", server.namespace, server.name], server.name), server.namespace);
  const changes = ({ namespace, name, pendingTools }) =>
    pendingTools > 0 &&
    h("div.note", {}, link(["changes", namespace, name], `${pendingTools} to review`));
  const list = table("Servers", [
    ["Server", name, "main"],
    ["Health", (server) => badge(server.health), "tight"],
    [
      "Detail",
      (server) => h("span.note.clamp", {}, matchingTools(server) || prose(server.message)),
      "text",
    ],
    ["Authorization", authorization, "tight"],
    [
      "Tools",
      (server) => [server.toolCount !== null && count(server.toolCount, "tool"), changes(server)],
      "number",
    ],
  ]);
  const show = (servers) => {
    const found = searched(servers, (each) => [each.id, each.reason, ...each.toolNames]);
    const [choice, rows] = grouped(found, {
      Problems: (server) => server.health !== "ok",
      Healthy: (server) => server.health === "ok",
    });
    return [toolbar(searchBox("Search servers and tools"), choice), list(worstFirst(rows))];
  };
  const none = empty(
    "servers",
    "No servers yet",
    "Apply an MCPServer, or make some with `pillion import mcp.json`.",
  );
  return () => [
    heading("Servers", { about: "Every MCP server, with those in trouble first." }),
    notices("servers"),
    card(null, null, whenListed("servers", section("servers"), none, show)),
  ];
}

function matchingTools(server) {
  const wanted = searchWords();
  const names = server.toolNames.filter((tool) =>
    wanted.some((word) => tool.toLowerCase().includes(word)),
  );
  return names.length > 0 && `Has ${names.slice(0, 8).join(", ")}${names.length > 8 ? ", …" : ""}`;
}

export function serverPage(visit, namespace, name) {
  const detail = visit.load(["servers", namespace, name], { every: 5000 });
  const signIn = login(visit, namespace, name);
  const about = (tool) => [
    named(h("span.mono", {}, tool.name), h("span.lines", {}, tool.description)),
    tool.problem && h("div.field-problem", {}, tool.problem),
  ];
  const tools = table(
    "Tools",
    [
      ["Tool", about, "main"],
      ["Traits", toolTags, "traits"],
    ],
    { hasHeadings: false },
  );
  const tryLink = (pod) =>
    h(
      "a.button.small",
      { href: href(["pods", pod.namespace, pod.name], { q: name }) },
      "See its tools",
    );
  const pods = table(
    "Pods",
    [
      ["Pod", (pod) => named(pod.name, pod.agent && `Agent ${pod.agent}`), "main"],
      ["Action", tryLink, "number"],
    ],
    { size: 10, hasHeadings: false },
  );

  const show = (server) => (data) => [
    data.problems
      .filter((each) => each !== server?.message)
      .map((each) => callout("warning", each)),
    card(
      "Settings",
      null,
      padded(
        facts([["Namespace", namespace], ...data.facts.map(({ label, value }) => [label, value])]),
      ),
    ),
    card(
      "Tools",
      data.tools.length > 0 && searchBox("Search tools"),
      data.tools.length
        ? tools(searched(data.tools, (tool) => [tool.name, tool.description]))
        : empty("servers", "No tools are known", "They are listed once the server has answered."),
    ),
  ];

  return () => {
    const server = find("servers", namespace, name);
    const callers = server && live.pods?.filter((pod) => reaches(pod, server));
    const review = h("a.button.small", { href: href(["changes", namespace, name]) }, "Review");
    return [
      heading(name, {
        trail: [["Servers", ["servers"]]],
        beside: server && [
          badge(server.health),
          server.auth && h("span.tag", {}, authorization(server)),
        ],
        actions: server?.canLogIn && signIn.startButton(server),
      }),
      signIn.status(),
      server?.message && server.health !== "ok" && callout(server.health, server.message),
      server?.pendingTools > 0 &&
        callout(
          "waiting",
          `Withheld until you accept the change: ${count(server.pendingTools, "tool")}.`,
          {
            symbol: "changes",
            action: review,
          },
        ),
      whenLoaded(detail, show(server)),
      notices("pods"),
      server &&
        card(
          "Pods that reach it",
          null,
          whenListed("pods", callers, empty("pods", "No pod reaches this server"), pods),
        ),
    ];
  };
}

// The picture of which Agents and pods reach which servers, one namespace at a time.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { live, reachedBy, section } from "../lib/live.js";
import { redraw } from "../lib/redraw.js";
import { href } from "../lib/router.js";
import { worstFirst } from "../ui/badges.js";
import { searchBox, searched } from "../ui/filters.js";
import { graph } from "../ui/graph.js";
import { button, card, heading } from "../ui/layout.js";
import { empty, notices, whenListed } from "../ui/states.js";

const NAMESPACES_AT_ONCE = 4;
const MAX_NODES = 25;

export function mapPage() {
  const picture = graph();
  let limit = NAMESPACES_AT_ONCE;
  // Only new data or a new filter changes the picture, so it is not worked out on every drawing.
  let [inputs, spaces] = [[], null];

  const namespaceCard = ({ name, callers, servers }) => {
    const [left, right] = [callers, servers].map((nodes) => nodes.slice(0, MAX_NODES));
    const leftOut = callers.length + servers.length - left.length - right.length;
    return card(
      name,
      h("span.note", {}, `${count(callers.length, "caller")}, ${count(servers.length, "server")}`),
      picture(name, left, right),
      leftOut > 0 &&
        h(
          "p.card-foot.note",
          {},
          `${leftOut} more are not drawn. Search for one to see its connections.`,
        ),
    );
  };
  const showMore = () => {
    limit += NAMESPACES_AT_ONCE;
    redraw();
  };
  const show = (all) => [
    all.slice(0, limit).map(namespaceCard),
    all.length > limit &&
      button(`Show more (${count(all.length - limit, "namespace")} left)`, showMore),
  ];

  return () => {
    const latest = [live.servers, live.pods, live.agents, location.hash];
    if (latest.some((each, index) => each !== inputs[index]))
      [inputs, spaces] = [latest, live.servers && namespaces()];
    const none = card(
      null,
      null,
      empty("map", "Nothing to draw", "No server, Agent or pod matches."),
    );
    return [
      heading("Map", {
        about: "Which Agents and pods reach which servers. Point at one to follow its lines.",
        actions: searchBox("Search the map"),
      }),
      notices("servers", "pods", "agents"),
      whenListed("servers", spaces, none, show),
    ];
  };
}

function namespaces() {
  const byId = new Map(live.servers.map((server) => [server.id, server]));
  const callers = Map.groupBy([...agentNodes(), ...podNodes()], (node) => node.namespace);
  const own = Map.groupBy(section("servers"), (server) => server.namespace);
  return [...new Set([...callers.keys(), ...own.keys()])]
    .sort()
    .map((name) => {
      const nodes = underTheirAgents(callers.get(name) ?? []);
      const ids = new Set([
        ...(own.get(name) ?? []).map((server) => server.id),
        ...nodes.flatMap((node) => node.servers),
      ]);
      const servers = [...ids]
        .filter((id) => byId.has(id))
        .map((id) => serverNode(byId.get(id), name));
      return { name, ...narrowed(nodes, worstFirst(servers)) };
    })
    .filter((space) => space.callers.length + space.servers.length > 0);
}

// Pods that reach just what their Agent does are drawn under it, and share its lines.
function underTheirAgents(nodes) {
  const reach = (node) => node.servers.toSorted().join(" ");
  const agents = new Map(
    nodes.filter((node) => node.symbol === "agents").map((node) => [node.name, node]),
  );
  const placed = nodes.map((node) => {
    const agent = agents.get(node.agent);
    return agent && reach(agent) === reach(node) ? { ...node, under: agent.id } : node;
  });
  return [...Map.groupBy(placed, (node) => node.under ?? node.id).values()].flat();
}

// A search keeps what it matches, and whatever that is connected to.
function narrowed(callers, servers) {
  const matching = (nodes) => searched(nodes, (node) => [node.namespace, node.name, node.note]);
  const foundCallers = new Set(matching(callers));
  const foundServers = new Set(matching(servers).map((server) => server.id));
  const reached = new Set([...foundCallers].flatMap((caller) => caller.servers));
  return {
    callers: callers.filter(
      (caller) => foundCallers.has(caller) || caller.servers.some((id) => foundServers.has(id)),
    ),
    servers: servers.filter((server) => foundServers.has(server.id) || reached.has(server.id)),
  };
}

function agentNodes() {
  return (section("agents") ?? []).map((agent) => ({
    ...agent,
    id: `agent ${agent.name}`,
    symbol: "agents",
    note: agent.health === "ok" || !agent.message ? "Agent" : `Agent · ${agent.message}`,
    href: href(["map"], { q: agent.name }),
  }));
}

// Replicas that reach the same servers are drawn as one.
function podNodes() {
  const pods = (section("pods") ?? []).filter((pod) => pod.sidecar !== "skipped");
  const alike = (pod) =>
    [pod.namespace, pod.workload ?? pod.name, pod.agent, pod.allServers, pod.servers].join(" ");
  return [...Map.groupBy(pods, alike)].map(([id, replicas]) => {
    const [pod] = worstFirst(replicas);
    const name = pod.workload ?? pod.name;
    return {
      id,
      name,
      namespace: pod.namespace,
      agent: pod.agent,
      health: pod.health,
      servers: reachedBy(pod),
      symbol: "pods",
      note: [count(replicas.length, "pod"), pod.agent && `as ${pod.agent}`]
        .filter(Boolean)
        .join(" · "),
      href:
        replicas.length > 1 ? href(["pods"], { q: name }) : href(["pods", pod.namespace, pod.name]),
    };
  });
}

function serverNode(server, drawnIn) {
  return {
    ...server,
    name: server.namespace === drawnIn ? server.name : server.id,
    symbol: "servers",
    note: server.toolCount === null ? "No tools known" : count(server.toolCount, "tool"),
    href: href(["servers", server.namespace, server.name]),
  };
}

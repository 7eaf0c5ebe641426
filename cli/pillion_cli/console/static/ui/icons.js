// Line icons on a grid of 24. They only decorate, so a screen reader skips them.

import { h } from "../lib/dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const DISC = ring(12, 12, 9);

const PATHS = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  approvals: `${DISC}M10 9v6M14 9v6`,
  changes: "M6 3h9l4 4v14H6zM12.5 8v5M10 10.5h5M10 17h5",
  servers: "M4 4h16v6.5H4zM4 13.5h16V20H4zM7.5 7.2h.01M7.5 16.8h.01",
  pods: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  agents: "M5 8h14v11H5zM12 8V4M9.5 12.5v2M14.5 12.5v2M2 13v2M22 13v2",
  map: `${ring(5, 12, 2.5)}${ring(19, 5, 2.5)}${ring(19, 19, 2.5)}M7.5 11l9-5M7.5 13l9 5`,
  calls: "M3 12h4l3-7 4 14 3-7h4",
  queries: "M4 5h16v11H11l-4 4v-4H4z",
  check: "M4 7l2 2 3-4M4 17l2 2 3-4M13 7h7M13 17h7",
  ok: `${DISC}M8.5 12.5l2.5 2.5 4.5-5.5`,
  warning: "M12 4l9.5 16h-19zM12 10.5v4M12 17.3h.01",
  failure: `${DISC}M9 9l6 6M15 9l-6 6`,
  unknown: `${DISC}M8.5 12h7`,
  waiting: `${DISC}M12 7.5V12l3 2`,
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  search: `${ring(10.5, 10.5, 6.5)}M15.5 15.5L20 20`,
  theme: `${DISC}M12 3v18M12 8l5-3M12 13l8-5M12 18l9-5`,
};

export function icon(name) {
  const props = { viewBox: "0 0 24 24", "aria-hidden": true };
  return h("svg.icon", props, h("path", { d: PATHS[name] }));
}

// The latest calls of every pod, with how each ended and how long it took.

import { filter } from "../lib/router.js";
import { toneOf } from "../ui/badges.js";
import { CALLS_EVERY_MS, callTable, noCalls } from "../ui/calls.js";
import { grouped, searchBox, searched, toolbar } from "../ui/filters.js";
import { card, heading } from "../ui/layout.js";
import { callout, whenLoaded } from "../ui/states.js";

export function callsPage(visit) {
  const list = callTable();
  let namespace = null;
  let calls = null;

  const show = (data) => {
    const found = searched(data.calls, (call) => [call.tool, call.server, call.pod, call.outcome]);
    const [choice, rows] = grouped(found, {
      Unsuccessful: (call) => toneOf(call.outcome) !== "ok",
    });
    const body = data.calls.length
      ? [toolbar(searchBox("Search calls"), choice), list(rows)]
      : noCalls(data.problems);
    return [card(null, null, body), data.problems.map((each) => callout("warning", each))];
  };

  return () => {
    if (namespace !== filter("ns")) {
      namespace = filter("ns");
      calls?.stop();
      calls = visit.load(["calls"], { query: { namespace }, every: CALLS_EVERY_MS });
    }
    return [
      heading("Calls", {
        about: "The latest calls that have ended. Arguments and results are never shown.",
      }),
      whenLoaded(calls, show),
    ];
  };
}

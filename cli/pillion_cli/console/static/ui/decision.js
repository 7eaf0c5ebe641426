// A held call, whole, with the buttons that approve or deny it.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, count, span } from "../lib/format.js";
import { live } from "../lib/live.js";
import { Action } from "../lib/visit.js";
import { announce } from "./announce.js";
import { badge, stateBadge } from "./badges.js";
import { button, card, code, facts, link, padded } from "./layout.js";
import { callout, failure, whenLoaded } from "./states.js";

export function timeLeft(call) {
  const left = Date.parse(call.deadline) - Date.now();
  return left > 0 ? `${span(left)} left` : "Time is up";
}

/** Gives the function that describes the call. `next` describes what to offer once it is settled. */
export function decision(visit, namespace, name, next = () => null) {
  const path = ["approvals", namespace, name];
  // It is fetched once, so the arguments and the `uid` that is sent back are always of one call.
  const detail = visit.load(path);
  const action = new Action();
  let reason = "";
  let wasListed = false;

  const decide = (call, verdict) => () =>
    action.run(async () => {
      await post(path, { uid: call.uid, verdict, reason });
      announce(verdict);
      return verdict;
    });

  function show({ call: fetched, arguments: text }) {
    const listed = live.approvals?.find((each) => each.uid === fetched.uid);
    wasListed ||= Boolean(listed);
    const call = listed ?? (wasListed ? { ...fetched, phase: "Ended" } : fetched);
    const phase = call.phase === "Pending" ? (action.result ?? call.phase) : call.phase;
    const isOpen = phase === "Pending";
    const isOff = !isOpen || action.isBusy;
    const oninput = (event) => (reason = event.target.value);
    const fate = call.onTimeout === "proceed" ? "The call is SENT ANYWAY" : "The call is refused";
    return card(
      `${call.tool} on ${call.server}`,
      isOpen ? badge("waiting", timeLeft(call)) : stateBadge(phase),
      padded(
        facts([
          ["Pod", link(["pods", namespace, call.pod], call.pod)],
          ["Namespace", namespace],
          ["Agent", call.agent],
          ["Query", call.query && link(["queries", namespace, call.query], call.query)],
          ["For the user", call.user],
          ["Asked", clock(call.createdAt)],
          ["With no decision", fate],
        ]),
        h("div.spread", {}, h("h3", {}, "Arguments"), h("span.note", {}, size(text))),
        code(text, "Arguments"),
        fetched.phase === "Pending" &&
          h(
            "div.decide",
            {},
            h(
              "div.field.grow",
              {},
              h(
                "label",
                { for: "reason" },
                "Reason ",
                h("span.field-type", {}, "optional; the model reads it if you deny"),
              ),
              h("input", {
                id: "reason",
                maxlength: 1000,
                autocomplete: "off",
                readonly: isOff,
                oninput,
              }),
            ),
            h(
              "div.row",
              {},
              button("Deny", decide(call, "Denied"), { isOff }),
              button("Approve", decide(call, "Approved"), { kind: "primary", isOff }),
            ),
          ),
        failure(action.error),
        !isOpen && outcome(call, phase === "Ended" ? action.result : phase, next()),
      ),
    );
  }

  return () => whenLoaded(detail, show);
}

function size(text) {
  return `All ${count(text.split("\n").length, "line")}`;
}

function outcome(call, phase, action) {
  const by = call.decidedBy ? ` by ${call.decidedBy}` : "";
  const advice = call.reason && `Reason: ${call.reason}`;
  if (phase === "Approved" || phase === "Used")
    return callout("ok", `Approved${by}.`, { advice, action });
  if (phase === "Denied")
    return callout("warning", `Denied${by}. The call is not sent.`, { advice, action });
  return callout("unknown", `This call no longer waits.${by && ` It was decided${by}.`}`, {
    advice,
    action,
  });
}

// Calls one tool through a pod's sidecar, so the pod's rules, gates and credentials all apply.

import { argumentEditor } from "../form/editor.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import * as json from "../lib/json.js";
import { live, waitingCalls } from "../lib/live.js";
import { Action } from "../lib/visit.js";
import { announce } from "../ui/announce.js";
import { badge, toolTags } from "../ui/badges.js";
import { confirmed } from "../ui/confirm.js";
import { decision } from "../ui/decision.js";
import { card, code, heading, padded } from "../ui/layout.js";
import { callout, empty, failure, whenLoaded } from "../ui/states.js";

export function trialPage(visit, namespace, pod, name) {
  // The schema is read exactly, because a choice in it may be a long number.
  const detail = visit.load(["pods", namespace, pod], { parse: json.parse });
  const action = new Action();
  let editor = null;
  let earlierCalls = new Set();
  let held = null;

  const ask = (tool, text) => {
    const warning = `Its server does not rule out that it deletes or overwrites data. The call is real, and is made as ${pod}.`;
    return confirmed(
      `Call ${tool.name}?`,
      [h("p", {}, warning), code(text, "Arguments")],
      "Call it",
    );
  };

  async function call(tool, text, isConfirmed) {
    try {
      const trial = { tool: tool.name, arguments: text, confirmed: isConfirmed };
      return await post(["pods", namespace, pod, "call"], trial);
    } catch (error) {
      // The tool has become destructive since the page was opened, and was not called.
      if (error.kind !== "confirm" || isConfirmed) throw error;
      return (await ask(tool, text)) ? call(tool, text, true) : null;
    }
  }

  async function submit(tool) {
    const text = action.isBusy ? null : editor.read();
    if (text === null || (tool.destructive && !(await ask(tool, text)))) return;
    [held, earlierCalls] = [null, new Set(live.approvals?.map((each) => each.uid))];
    const outcome = document.querySelector(".outcome");
    const calling = action.run(() => call(tool, text, tool.destructive));
    outcome.scrollIntoView({ block: "nearest" });
    await calling;
    // The button that decided a held call has gone, and the focus would be lost with it.
    if (document.activeElement === document.body) outcome.focus({ preventScroll: true });
    if (action.result)
      announce(action.result.isError ? "The tool gave an error" : "The tool answered");
  }

  function waiting(tool) {
    const isNew = (each) =>
      each.namespace === namespace &&
      each.pod === pod &&
      each.server === tool.server &&
      !earlierCalls.has(each.uid);
    const found = !held && waitingCalls(live.approvals).find(isNew);
    if (found) held = decision(visit, namespace, found.name);
    if (!held) return card("Result", null, empty("waiting", "Calling…"));
    return [
      callout("waiting", "A call from this pod now waits for approval.", { role: "status" }),
      held(),
    ];
  }

  function show({ tools }) {
    const tool = tools.find((each) => each.name === name);
    if (!tool)
      return card(
        null,
        null,
        empty("search", "This pod has no such tool", "The pod's page says why a tool is missing."),
      );
    editor ??= argumentEditor(tool.inputSchema ?? {});
    const onsubmit = (event) => {
      event.preventDefault();
      submit(tool);
    };
    const send = { type: "submit", "aria-disabled": action.isBusy };
    return h(
      "div.halves",
      {},
      h(
        "form.card",
        { onsubmit, novalidate: true },
        padded(toolTags(tool), tool.description && h("p.lines", {}, tool.description), editor.node),
        h(
          "div.card-foot",
          {},
          h("span.note.grow", {}, `A real call, made as ${pod}.`),
          h("button.button.primary", send, "Call"),
        ),
      ),
      h(
        "div.stack.outcome",
        { tabindex: -1 },
        action.isBusy ? waiting(tool) : (failure(action.error) ?? result(action.result)),
      ),
    );
  }

  const trail = [
    ["Pods", ["pods"]],
    [pod, ["pods", namespace, pod]],
  ];
  return () => [heading(name, { trail }), whenLoaded(detail, show)];
}

function result(answer) {
  if (!answer) return card("Result", null, empty("calls", "Not called yet"));
  const { isError, content, structured, durationMs } = answer;
  return card(
    "Result",
    badge(isError ? "failure" : "ok", `${isError ? "Error" : "OK"} in ${duration(durationMs)}`),
    padded(
      content.map((block) => code(block.replaceAll("\r\n", "\n"), "Content")),
      structured && [h("h3", {}, "Structured content"), code(structured, "Structured content")],
      !content.length && !structured && h("p.muted", {}, "The result is empty."),
    ),
  );
}

// The findings of `pillion check`, worst first, each with its fix.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { inNamespace, live } from "../lib/live.js";
import { Action } from "../lib/visit.js";
import { badge, worstFirst } from "../ui/badges.js";
import { grouped, searchBox, searched, toolbar } from "../ui/filters.js";
import { button, card, heading, named, prose } from "../ui/layout.js";
import { empty, failure, notices, whenListed } from "../ui/states.js";
import { table } from "../ui/table.js";

const RESULTS = { ok: "Passed", warning: "Warning", failure: "Failed", unknown: "Not checked" };

export function checkPage() {
  const action = new Action();
  const finding = ({ message, fix, file, object, field }) => [
    (file || object) && h("div.note.mono", {}, [file, object, field].filter(Boolean).join(" › ")),
    h("div", {}, prose(message)),
    fix && h("div.note", {}, h("strong", {}, "Fix: "), prose(fix)),
  ];
  const list = table(
    "Findings",
    [
      ["Result", (each) => badge(each.result, RESULTS[each.result]), "tight"],
      ["Check", (each) => named(each.check, each.namespace), "tight"],
      ["Finding", finding, "text"],
    ],
    { id: (each) => `${each.check} ${each.namespace} ${each.message}` },
  );
  const show = (findings) => {
    const found = searched(findings, (each) => [
      each.check,
      each.namespace,
      each.object,
      each.message,
    ]);
    const [choice, rows] = grouped(found, {
      Problems: (each) => ["failure", "warning"].includes(each.result),
      "Not checked": (each) => each.result === "unknown",
      Passed: (each) => each.result === "ok",
    });
    return [toolbar(searchBox("Search findings"), choice), list(worstFirst(rows, "result"))];
  };
  return () => {
    const { checkedAt, isRunning, findings } = live.findings;
    const isOff = isRunning || action.isBusy;
    const when = isOff || !checkedAt ? "Checking…" : `Checked ${ago(checkedAt)}`;
    const again = button("Check again", () => action.run(() => post(["check"])), { isOff });
    const rows = checkedAt && inNamespace(findings);
    return [
      heading("Check", {
        about: prose("What `pillion check` finds, and how to fix it."),
        actions: [h("span.note", {}, when), again],
      }),
      failure(action.error),
      notices("findings"),
      card(null, null, whenListed("findings", rows, empty("ok", "The check found nothing"), show)),
    ];
  };
}

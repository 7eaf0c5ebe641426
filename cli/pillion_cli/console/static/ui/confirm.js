// Asks before something that cannot be undone. The safe answer has the focus, and Escape gives it.

import { element, h } from "../lib/dom.js";
import { button } from "./layout.js";

export function confirmed(title, body, verb) {
  const dialog = element(
    "dialog",
    { "aria-labelledby": "question" },
    h("h2", { id: "question" }, title),
    h("div.stack.dialog-body", {}, body),
    h(
      "div.row.end",
      {},
      button("Cancel", () => dialog.close(), { autofocus: true }),
      button(verb, () => dialog.close("yes"), { kind: "danger" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  const leaving = () => dialog.close();
  addEventListener("hashchange", leaving);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", leaving);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

// Logs a server in: starts the login, offers the provider's page, and waits for the outcome.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Action } from "../lib/visit.js";
import { button } from "./layout.js";
import { callout, failure } from "./states.js";

/** Gives the functions that describe the button, and how the login stands. */
export function login(visit, namespace, name) {
  const path = ["servers", namespace, name, "login"];
  const action = new Action();
  let progress = null;

  const start = () =>
    action.run(async () => {
      progress?.stop();
      progress = null;
      const started = await post(path);
      if (started.state === "pending") progress = visit.load(path, { every: 1000 });
      return started;
    });

  function status() {
    const error = action.error ?? progress?.error;
    const latest = progress?.data ?? action.result;
    if (error || !latest) return failure(error);
    if (latest.state === "pending") return offer(latest.url ?? action.result.url);
    progress?.stop();
    if (latest.state === "failed") return failure(latest);
    return callout("ok", `${name} is logged in.`, { role: "status" });
  }

  function startButton(server) {
    const isAuthorized = server.auth === "Authorized";
    const options = { kind: isAuthorized ? null : "primary", isOff: action.isBusy };
    return button(isAuthorized ? "Log in again" : "Log in", start, options);
  }

  return { startButton, status };
}

function offer(address) {
  // The address comes from the server's own metadata, so only a web page is ever linked to.
  const url = URL.parse(address);
  if (!["https:", "http:"].includes(url?.protocol)) {
    return failure({
      message: "The server's login address is not a web page, so it is not offered.",
    });
  }
  const props = { href: url.href, target: "_blank", rel: "noopener noreferrer" };
  return callout("waiting", `Sign in at ${url.host}.`, {
    advice: "It opens in a new tab. This page notices when you are done.",
    action: h("a.button.primary", props, "Open the sign-in page"),
    role: "status",
  });
}

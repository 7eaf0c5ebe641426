// Tells a screen reader about something that happened away from the focus.

import { render } from "../lib/dom.js";

export function announce(message) {
  render(document.getElementById("announcer"), message);
}

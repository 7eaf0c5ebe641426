// What a page fetches and does while it is shown.

import { get } from "./api.js";
import { redraw } from "./redraw.js";

/** One stay on a page. Its fetching stops when the person leaves. */
export class Visit {
  #ended = new AbortController();

  end() {
    this.#ended.abort();
  }

  /**
   * Gives `{ data, error, reload, stop }`. With `every`, it is fetched again that many
   * milliseconds after each answer. After an error, `data` is still the last good answer.
   */
  load(parts, { every, ...options } = {}) {
    const stopped = new AbortController();
    const signal = AbortSignal.any([this.#ended.signal, stopped.signal]);
    let timer = null;
    let latest = 0;
    const again = () => (document.hidden ? (timer = setTimeout(again, every)) : reload());
    const reload = async () => {
      clearTimeout(timer);
      if (signal.aborted) return;
      const turn = ++latest;
      const outcome = await get(parts, { ...options, signal }).then(
        (data) => ({ data, error: null }),
        (error) => ({ error }),
      );
      if (signal.aborted || turn !== latest) return;
      Object.assign(resource, outcome);
      if (every) timer = setTimeout(again, every);
      redraw();
    };
    const resource = { data: null, error: null, reload, stop: () => stopped.abort() };
    signal.addEventListener("abort", () => clearTimeout(timer));
    reload();
    return resource;
  }
}

/** Something that a button does. A second press while it runs does nothing. */
export class Action {
  isBusy = false;
  error = null;
  result = null;

  async run(work) {
    if (this.isBusy) return;
    Object.assign(this, { isBusy: true, error: null, result: null });
    redraw();
    try {
      this.result = await work();
    } catch (error) {
      this.error = error;
    }
    this.isBusy = false;
    redraw();
  }
}

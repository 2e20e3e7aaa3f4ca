// The server keeps what each tab's editors hold, so that neither a reload nor Back loses it. A draft may hold
// secrets, so the browser stores only the tab's name.

import { ask, askJson } from "./common.js";

const KEEPALIVE_CHARACTERS = 15_000;

/** `current` gives what there is to keep. */
export function keeper(name, current) {
  const key = `${(sessionStorage.tab ??= crypto.randomUUID())} ${name}`;
  let [version, busy, waiting] = [0, false, false];

  function post() {
    waiting = false;
    const data = { key, version: (version = Math.max(version + 1, Date.now())), ...current() };
    // A browser finishes only small requests for a page that it has left.
    return ask("draft", data, { keepalive: JSON.stringify(data).length < KEEPALIVE_CHARACTERS }).catch(() => {});
  }

  addEventListener("pagehide", () => waiting && post());
  return {
    read: () => askJson(`draft?key=${encodeURIComponent(key)}`),
    async keep() {
      waiting = true;
      if (busy) return;
      busy = true;
      while (waiting) await post();
      busy = false;
    },
  };
}

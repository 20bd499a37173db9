import { titleFor } from "./attention.ts";
import type { Cockpit } from "./store.ts";
import type { Display } from "./terminal/screen.ts";
import { titled } from "./terminal/tenancy.ts";

const HINT_MS = 4000;
const TICK_MS = { running: 1000, idle: 60_000 };

/** Keeps the display and the terminal's title current: after each change, and as time passes. */
export function keepFresh({ store, live }: Cockpit, display: Display): () => void {
  let title = "";
  let hintTimer: NodeJS.Timeout | undefined;
  let clock: { timer: NodeJS.Timeout; every: number } | undefined;

  function onEngineChange(): void {
    const { engine } = store.getState();
    if (titleFor(engine) !== title) display.signal(titled((title = titleFor(engine))));
    const every = Object.values(engine.tasks).some(({ state }) => state === "running")
      ? TICK_MS.running
      : TICK_MS.idle;
    if (clock?.every === every) return;
    clearInterval(clock?.timer);
    clock = { every, timer: setInterval(() => display.refresh(), every) };
  }

  const subscriptions = [
    live.subscribe(() => display.refresh()),
    store.subscribe((state, before) => {
      display.refresh();
      if (before.away) title = "";
      if (state.engine !== before.engine || before.away) onEngineChange();
      if (state.hint === before.hint) return;
      clearTimeout(hintTimer);
      if (state.hint !== null) hintTimer = setTimeout(() => store.setState({ hint: null }), HINT_MS);
    }),
  ];
  onEngineChange();
  return () => {
    clearInterval(clock?.timer);
    clearTimeout(hintTimer);
    for (const unsubscribe of subscriptions) unsubscribe();
  };
}

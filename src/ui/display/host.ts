import type { Preferences } from "../../protocol/values.ts";
import { windowTitle } from "../connection/alerts.ts";
import { copyToClipboard, notifyDesktop } from "../desktop/desktop.ts";
import type { Cockpit, Host, Onboarding } from "../state/store.ts";
import { forLightBackground, inAscii, seemsLight, withoutColour } from "../terminal/fallbacks.ts";
import type { Size } from "../terminal/layout.ts";
import type { Display } from "../terminal/screen.ts";
import { titleSequence } from "../terminal/tty.ts";

// The real terminal as the cockpit's host, and when its display refreshes.

const HINT_MS = 4000;
const TICK_MS = { running: 1000, idle: 60_000 };

interface HostOptions {
  preferences: Preferences;
  onboarding: Onboarding;
  size: () => Size;
  quitting: AbortController;
  /** Functions, because these need the host and so are created after it. */
  cockpit: () => Cockpit;
  display: () => Display;
}

/** Also returns the function that adapts output to the terminal's colours and character set. */
export function createTerminalHost(options: HostOptions): { host: Host; adapt: (output: string) => string } {
  const { preferences, onboarding, size, quitting, cockpit, display } = options;
  const { env } = process;
  let light = preferences.theme === "auto" ? seemsLight(env) : preferences.theme === "light";
  const sendControl = (sequence: string): void => display().sendControl(sequence);
  const onStop = (): void => void host.suspend();

  const host: Host = {
    now: Date.now,
    after(ms, run) {
      let immediate: NodeJS.Immediate | undefined;
      // setImmediate lets keys that arrived while the process was busy be read first.
      const timer = setTimeout(() => (immediate = setImmediate(run)), ms);
      return () => {
        clearTimeout(timer);
        clearImmediate(immediate);
      };
    },
    onboarding,
    quit: () => quitting.abort(),
    bell: () => sendControl("\x07"),
    copy: (text) => copyToClipboard(text, env, sendControl),
    notify(title, text) {
      if (preferences.notifications) notifyDesktop(title, text, env, sendControl);
    },
    setLight(isLight) {
      if (light === isLight) return;
      light = isLight;
      display().redraw();
    },
    redraw() {
      cockpit().store.setState({ size: size() });
      display().redraw();
    },
    // The whole process group stops, as it would if the terminal had sent the signal.
    suspend: () => host.releaseTerminal(() => void process.kill(0, "SIGTSTP")),
    async releaseTerminal(run) {
      process.off("SIGTSTP", onStop);
      cockpit().store.setState({ terminalReleased: true });
      display().close();
      try {
        return await run();
      } finally {
        // An exit code means that a signal ended the attached shell. It was meant for the cockpit too.
        if (process.exitCode) host.quit();
        if (!quitting.signal.aborted) {
          process.on("SIGTSTP", onStop);
          // A process that was stopped has missed any resize, and Node reads the size only on this signal.
          process.kill(process.pid, "SIGWINCH");
          display().open();
        }
        cockpit().store.setState({ terminalReleased: false, size: size() });
      }
    },
  };
  process.on("SIGTSTP", onStop);
  quitting.signal.addEventListener("abort", () => process.off("SIGTSTP", onStop));

  function adapt(output: string): string {
    const coloured = env.NO_COLOR ? withoutColour(output) : light ? forLightBackground(output) : output;
    return preferences.ascii ? inAscii(coloured) : coloured;
  }
  return { host, adapt };
}

/** Refreshes the display and the terminal's title after each change, and as time passes. */
export function autoRefresh({ store, live }: Cockpit, display: Display): () => void {
  let title = "";
  let hintTimer: NodeJS.Timeout | undefined;
  let clock: { timer: NodeJS.Timeout; every: number } | undefined;

  function onEngineChange(): void {
    const { engine } = store.getState();
    if (windowTitle(engine) !== title) display.sendControl(titleSequence((title = windowTitle(engine))));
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
      if (before.terminalReleased) title = "";
      if (state.engine !== before.engine || before.terminalReleased) onEngineChange();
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

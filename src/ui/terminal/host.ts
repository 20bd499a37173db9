import type { Preferences } from "../../protocol/preferences.ts";
import { copyToClipboard, notifyDesktop } from "../desktop/desktop.ts";
import type { Host, SetUp } from "../host.ts";
import type { Size } from "../layout.ts";
import type { Cockpit } from "../store.ts";
import { seemsLight } from "./background.ts";
import { forLightBackground, inAscii, withoutColour } from "./fallbacks.ts";
import type { Display } from "./screen.ts";

interface Parts {
  preferences: Preferences;
  setUp: SetUp;
  size: () => Size;
  quitting: AbortController;
  /** These are made after the host, which they need. */
  cockpit: () => Cockpit;
  display: () => Display;
}

/** The host of a cockpit in this process's terminal, and what makes output fit for that terminal. */
export function createTerminalHost(parts: Parts): { host: Host; adapt: (output: string) => string } {
  const { preferences, setUp, size, quitting, cockpit, display } = parts;
  const { env } = process;
  let light = preferences.theme === "auto" ? seemsLight(env) : preferences.theme === "light";
  const signal = (sequence: string): void => display().signal(sequence);
  const onStop = (): void => void host.suspend();

  const host: Host = {
    now: Date.now,
    after(ms, run) {
      let immediate: NodeJS.Immediate | undefined;
      // If this process was too busy to read, the keys that came meanwhile get their turn first.
      const timer = setTimeout(() => (immediate = setImmediate(run)), ms);
      return () => {
        clearTimeout(timer);
        clearImmediate(immediate);
      };
    },
    setUp,
    quit: () => quitting.abort(),
    bell: () => signal("\x07"),
    copy: (text) => copyToClipboard(text, env, signal),
    notify(title, text) {
      if (preferences.notifications) notifyDesktop(title, text, env, signal);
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
    suspend: () => host.lend(() => void process.kill(0, "SIGTSTP")),
    async lend(borrower) {
      process.off("SIGTSTP", onStop);
      cockpit().store.setState({ away: true });
      display().close();
      try {
        return await borrower();
      } finally {
        // An exit code means that a signal ended the borrower, and is meant for the cockpit too.
        if (process.exitCode) host.quit();
        if (!quitting.signal.aborted) {
          process.on("SIGTSTP", onStop);
          // A process that was stopped has missed any resize, and Node reads the size only on this signal.
          process.kill(process.pid, "SIGWINCH");
          display().open();
        }
        cockpit().store.setState({ away: false, size: size() });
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

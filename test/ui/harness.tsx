import { EventEmitter } from "node:events";
import { render } from "ink-testing-library";
import { expect, onTestFinished, vi } from "vitest";
import { showRecapIfAway } from "../../src/ui/actions/recap.ts";
import { keepConnected, subscribeToEngine } from "../../src/ui/connection/engine.ts";
import { watchPanes } from "../../src/ui/connection/panes.ts";
import { App } from "../../src/ui/display/app.tsx";
import { BINDINGS } from "../../src/ui/input/bindings.ts";
import { listenToKeys } from "../../src/ui/input/dispatch.ts";
import { createCockpit, snapshotOf } from "../../src/ui/state/store.ts";
import { compose, repaint } from "../../src/ui/terminal/screen.ts";
import { VIEWS, watchView } from "../../src/ui/views/views.ts";
import { emulator } from "./emulator.ts";
import type { FakeEngine } from "./fake-engine.ts";

export const ESCAPE = "\x1b";
export const ENTER = "\r";
export const pasted = (text: string) => `\x1b[200~${text}\x1b[201~`;
export const eventually = <Result,>(check: () => Result) =>
  vi.waitFor(check, { timeout: 30_000, interval: 10 });

/** The cockpit on the engine's clock, with Ink's frame and the painter's patches put through an emulator. */
export async function openOn(
  engine: FakeEngine,
  { cols = 80, rows = 24, banner = null as string | null, lastVisit = engine.now, ascii = false } = {},
) {
  const timers = new Set<{ at: number; run: () => void }>();
  const host = {
    now: () => engine.now,
    onboarding: { examine: vi.fn(), useKey: vi.fn(), saveProvider: vi.fn() },
    after(ms: number, run: () => void) {
      const timer = { at: engine.now + ms, run };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    ...Object.fromEntries(
      ["bell", "notify", "copy", "setLight", "quit", "redraw"].map((name) => [name, vi.fn()]),
    ),
  };
  const opening = {
    size: { cols, rows },
    displayOptions: { ascii, plain: false },
    banner,
    bindings: BINDINGS,
    views: VIEWS,
    lastVisit,
    history: [],
  };
  const cockpit = createCockpit(engine.connect(), host, opening);
  await subscribeToEngine(cockpit);
  showRecapIfAway(cockpit);
  const stdin = new EventEmitter();
  const stops = [watchPanes(cockpit), watchView(cockpit), listenToKeys(cockpit, stdin)];
  const quitting = new AbortController();
  void keepConnected(cockpit, async () => engine.connect(), quitting.signal);
  const ink = render(<></>);
  Object.defineProperty(ink.stdout, "columns", { value: cols });
  ink.rerender(<App cockpit={cockpit} />);
  onTestFinished(() => {
    ink.unmount();
    for (const stop of stops) stop();
    quitting.abort();
  });
  const patches = () => cockpit.canvas.patches(snapshotOf(cockpit));

  async function screen() {
    const terminal = emulator(cols, rows);
    await terminal.write(repaint([], compose(ink.lastFrame(), patches(), rows)));
    return terminal.rows().join("\n");
  }

  async function pause(ms: number) {
    const end = engine.now + ms;
    for (const timer of timers) {
      if (timer.at > end) continue;
      timers.delete(timer);
      engine.now = timer.at;
      timer.run();
      await new Promise(setImmediate);
    }
    engine.now = end;
  }

  async function emit(read: string) {
    // The cockpit folds events in batches, so a reply can be on screen a moment before them.
    const { seq } = engine.state;
    const isBehind = ({ engine, offline }) => !offline && engine.seq < seq;
    if (isBehind(cockpit.store.getState()))
      await eventually(() => expect(isBehind(cockpit.store.getState())).toBe(false));
    stdin.emit("data", read);
    await new Promise(setImmediate);
  }

  return {
    cockpit,
    host,
    screen,
    patches,
    inkFrames: ink.frames,
    pause,
    /** Each argument is one read from the terminal. A key with a delay waits it out. */
    async press(...reads: string[]) {
      for (const read of reads) {
        await emit(read);
        for (const { at } of [...timers]) await pause(at - engine.now);
      }
    },
    /** Each letter is one read, and `gap` milliseconds follow it. */
    async type(text: string | string[], gap: number) {
      for (const letter of text) {
        await emit(letter);
        await pause(gap);
      }
    },
    sees: (...texts: (string | RegExp)[]) =>
      eventually(async () => {
        const shown = await screen();
        for (const text of texts) expect(shown).toMatch(text);
        return shown;
      }),
    loses: (text: string) => eventually(async () => expect(await screen()).not.toContain(text)),
  };
}

import { once } from "node:events";
import { render } from "ink";
import type { Client } from "../protocol/client.ts";
import type { Preferences } from "../protocol/values.ts";
import { attempt, showToast } from "./actions/feedback.ts";
import { examine } from "./actions/new-task.ts";
import { showRecapIfAway } from "./actions/recap.ts";
import { keepConnected, subscribeToEngine } from "./connection/engine.ts";
import type { Opening } from "./connection/opening.ts";
import { watchPanes } from "./connection/panes.ts";
import { pollDrift, pollIndexProgress, pollOverlaps } from "./connection/polling.ts";
import { App } from "./display/app.tsx";
import { autoRefresh, createTerminalHost } from "./display/host.ts";
import { createPlainDisplay, PLAIN_SIZE } from "./display/plain.ts";
import { BINDINGS } from "./input/bindings.ts";
import { listenToKeys } from "./input/dispatch.ts";
import { persistHistory, readHistoryFile } from "./state/history.ts";
import { applyKeyOverrides } from "./state/keymap.ts";
import { type Cockpit, createCockpit, type Onboarding, snapshotOf } from "./state/store.ts";
import { BACKGROUND_QUERY } from "./terminal/fallbacks.ts";
import type { Size } from "./terminal/layout.ts";
import { createScreen, type Display, type Patch } from "./terminal/screen.ts";
import { sizeOf } from "./terminal/tty.ts";
import { VIEWS, watchView } from "./views/views.ts";

// The cockpit's entry point. Its folders import in this order only:
// display -> input -> views -> actions -> connection -> render -> state -> desktop, terminal -> text.

export interface CockpitOptions {
  /** The first connection, and the engine's notices about itself. */
  connecting: Promise<Opening & { notices: string[] }>;
  /** Says hello, and starts the engine if need be. Called whenever the engine goes away. */
  connect: () => Promise<Client>;
  preferences: Preferences;
  onboarding: Onboarding;
  /** Where the history and the time of the last visit are kept. */
  historyFile: string;
  /** Always on screen. */
  banner?: string;
}

/** Runs the cockpit in this process's terminal, and resolves when the person quits. */
export async function openCockpit(options: CockpitOptions): Promise<void> {
  const { connecting, connect, preferences, onboarding, historyFile, banner = null } = options;
  const bindings = applyKeyOverrides(BINDINGS, preferences.keys);
  const opening = await connecting;
  const quitting = new AbortController();
  const quit = once(quitting.signal, "abort");
  const size = (): Size => (preferences.plain ? PLAIN_SIZE : sizeOf(process.stdout));
  const { host, adapt } = createTerminalHost({
    preferences,
    onboarding,
    size,
    quitting,
    cockpit: () => cockpit,
    display: () => display,
  });
  const { lastVisit, history } = readHistoryFile(historyFile);
  const cockpit: Cockpit = createCockpit(opening.client, host, {
    size: size(),
    displayOptions: preferences,
    banner,
    bindings,
    views: VIEWS,
    lastVisit,
    history,
  });
  const patches = (): Patch[] => cockpit.canvas.patches(snapshotOf(cockpit));
  const screen = preferences.plain
    ? null
    : createScreen(process, { patches, adapt, mouse: preferences.mouse, onTerminate: host.quit });
  const display: Display = screen ?? createPlainDisplay(cockpit, process, adapt);

  const cleanups = [() => cockpit.client.close(), host.quit];
  const endings: Promise<unknown>[] = [quit];
  try {
    await subscribeToEngine(cockpit, opening);
    showRecapIfAway(cockpit);
    for (const notice of opening.notices) showToast(cockpit, "notice", notice);
    if (cockpit.store.getState().selected === null) void attempt(cockpit, () => examine(cockpit));
    display.open();
    cleanups.push(() => display.close(), listenToKeys(cockpit, process.stdin), autoRefresh(cockpit, display));
    cleanups.push(
      watchPanes(cockpit),
      watchView(cockpit),
      pollIndexProgress(cockpit),
      pollDrift(cockpit),
      pollOverlaps(cockpit),
      persistHistory(cockpit, historyFile),
    );
    if (screen) {
      if (preferences.theme === "auto") screen.sendControl(BACKGROUND_QUERY);
      const ink = render(<App cockpit={cockpit} />, {
        stdout: screen.inkOutput,
        debug: true,
        patchConsole: false,
      });
      process.stdout.on("resize", host.redraw);
      cleanups.push(ink.unmount, () => process.stdout.off("resize", host.redraw));
      endings.push(ink.waitUntilExit());
    }
    await Promise.race([...endings, keepConnected(cockpit, connect, quitting.signal)]);
  } finally {
    for (const cleanup of cleanups.reverse()) cleanup();
  }
}

import { once } from "node:events";
import { render } from "ink";
import type { Client } from "../protocol/client.ts";
import type { Preferences } from "../protocol/preferences.ts";
import { examine } from "./actions/first-run.ts";
import { greet } from "./actions/news.ts";
import { attempt, tell } from "./actions/report.ts";
import { App } from "./components/app.tsx";
import { followDrift } from "./connection/drift.ts";
import { feedPanes } from "./connection/feeds.ts";
import { followIndex } from "./connection/index-progress.ts";
import { follow, stayConnected } from "./connection/link.ts";
import { feedView } from "./connection/view-feed.ts";
import { keepRecollection, recollect } from "./desktop/recollection.ts";
import type { SetUp } from "./host.ts";
import { BINDINGS } from "./input/bindings/all.ts";
import { listenToKeys } from "./input/dispatch.ts";
import { rebound } from "./input/rebind.ts";
import { keepFresh } from "./keep-fresh.ts";
import type { Size } from "./layout.ts";
import { PLAIN_SIZE, createAnnouncer } from "./plain/announcer.ts";
import { type Cockpit, createCockpit, momentOf } from "./store.ts";
import { BACKGROUND_QUERY } from "./terminal/background.ts";
import { createTerminalHost } from "./terminal/host.ts";
import { type Display, createScreen } from "./terminal/screen.ts";
import { sizeOf } from "./terminal/tenancy.ts";

export interface CockpitOptions {
  /** Says hello, and starts the engine if need be. Called again whenever the engine goes away. */
  connect: (onNotice?: (notice: string) => void) => Promise<Client>;
  preferences: Preferences;
  setUp: SetUp;
  /** Where the history and the time of the last visit are kept. */
  recollectionFile: string;
  /** Always on screen. */
  banner?: string;
}

/** Runs the cockpit in this process's terminal, and resolves when the person quits. */
export async function openCockpit(options: CockpitOptions): Promise<void> {
  const { connect, preferences, setUp, recollectionFile, banner = null } = options;
  const bindings = rebound(BINDINGS, preferences.keys);
  const notices: string[] = [];
  const client = await connect((notice) => notices.push(notice));
  const quitting = new AbortController();
  const quit = once(quitting.signal, "abort");
  const size = (): Size => (preferences.plain ? PLAIN_SIZE : sizeOf(process.stdout));
  const { host, adapt } = createTerminalHost({
    preferences,
    setUp,
    size,
    quitting,
    cockpit: () => cockpit,
    display: () => display,
  });
  const { lastVisit, history } = recollect(recollectionFile);
  const cockpit: Cockpit = createCockpit(client, host, {
    size: size(),
    limits: preferences,
    banner,
    bindings,
    lastVisit,
    history,
  });
  const patches = (): ReturnType<Cockpit["canvas"]["patches"]> => cockpit.canvas.patches(momentOf(cockpit));
  const screen = preferences.plain
    ? null
    : createScreen(process, { patches, adapt, mouse: preferences.mouse, onEvicted: host.quit });
  const display: Display = screen ?? createAnnouncer(cockpit, process, adapt);

  const cleanUps = [() => cockpit.client.close(), host.quit];
  const endings: Promise<unknown>[] = [quit];
  try {
    await follow(cockpit);
    greet(cockpit);
    for (const notice of notices) tell(cockpit, "notice", notice);
    if (cockpit.store.getState().selected === null) void attempt(cockpit, () => examine(cockpit));
    display.open();
    cleanUps.push(() => display.close(), listenToKeys(cockpit, process.stdin), keepFresh(cockpit, display));
    cleanUps.push(
      feedPanes(cockpit),
      feedView(cockpit),
      followIndex(cockpit),
      followDrift(cockpit),
      keepRecollection(cockpit, recollectionFile),
    );
    if (screen) {
      if (preferences.theme === "auto") screen.signal(BACKGROUND_QUERY);
      const ink = render(<App cockpit={cockpit} />, {
        stdout: screen.inkOutput,
        debug: true,
        patchConsole: false,
      });
      process.stdout.on("resize", host.redraw);
      cleanUps.push(ink.unmount, () => process.stdout.off("resize", host.redraw));
      endings.push(ink.waitUntilExit());
    }
    await Promise.race([...endings, stayConnected(cockpit, connect, quitting.signal)]);
  } finally {
    for (const cleanUp of cleanUps.reverse()) cleanUp();
  }
}

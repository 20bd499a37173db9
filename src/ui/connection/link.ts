import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../protocol/client.ts";
import type { JournalEvent } from "../../protocol/events.ts";
import { messageOf } from "../../protocol/failure.ts";
import { rootOf } from "../../protocol/plan.ts";
import { reduce } from "../../protocol/reducer/reduce.ts";
import { EMPTY_STATE, type State } from "../../protocol/state.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import { callPerson } from "../attention.ts";
import { mostPressing, nextReading } from "../roster.ts";
import type { Cockpit } from "../store.ts";
import { safeTerminalRow } from "../text/lines.ts";

/** Pushes are applied together, at most this often, however fast they come. */
const BATCH_MS = 10;
const RETRY_MS = { first: 250, longest: 5000 };

/** Loads the engine's state through the cockpit's client, and keeps it current until that client closes. */
export async function follow(cockpit: Cockpit): Promise<void> {
  const { client, store, live } = cockpit;
  let events: JournalEvent[] = [];
  let frames: Record<string, PaneFrame> = {};
  let subscribed = false;
  let timer: NodeJS.Timeout | undefined;

  function apply(): void {
    timer = undefined;
    if (!subscribed) return;
    const { engine } = store.getState();
    const fresh = events.filter(({ seq }) => seq > engine.seq);
    if (fresh.length > 0) adopt(cockpit, fresh.reduce(reduce, engine));
    const arrived = Object.values(frames).map((frame): [string, PaneFrame] => [
      frame.task,
      { ...frame, screen: frame.screen?.map(safeTerminalRow) ?? null },
    ]);
    if (arrived.length > 0)
      live.setState((state) => ({ frames: { ...state.frames, ...Object.fromEntries(arrived) } }));
    [events, frames] = [[], {}];
  }

  // Pushes can arrive in the same read as the answer to `subscribe`, so listening comes first.
  client.on("event", (event) => {
    events.push(event);
    timer ??= setTimeout(apply, BATCH_MS);
  });
  client.on("pane", (frame) => {
    frames[frame.task] = frame;
    timer ??= setTimeout(apply, BATCH_MS);
  });
  void client.closed.then(() => clearTimeout(timer));

  const [engine] = await Promise.all([client.request("subscribe", {}), refreshProject(cockpit)]);
  const { project, selected, zoom } = store.getState();
  const pressing = mostPressing({ engine, project });
  // After a restart the selection moves to what needs the person, unless they are looking at a task that does.
  const stays = selected !== null && (zoom !== null || engine.tasks[selected]?.state === "paused");
  adopt(cockpit, engine, stays ? selected : pressing);
  store.setState({ offline: false });
  subscribed = true;
  apply();
}

function adopt(cockpit: Cockpit, engine: State, wish = cockpit.store.getState().selected): void {
  const { store } = cockpit;
  const { engine: before, project, reading, zoom, showsArchived } = store.getState();
  const task = engine.tasks[wish ?? ""];
  // A merged subtask leaves the list and the panes, and keys must not act on what is not shown.
  const parent = !zoom && task?.state === "done" ? task.parent : null;
  const { archived, removal } = task ? rootOf(engine, task) : {};
  const leaves = removal !== undefined || (archived && !zoom && !showsArchived);
  const selected = (leaves ? null : (parent ?? wish)) ?? mostPressing({ engine, project, showsArchived });
  if (leaves)
    store.setState({ zoom: null, hint: store.getState().hint ?? `${task?.alias} has left the list.` });
  store.setState({ engine, selected, reading: nextReading({ engine, selected, reading }) });
  if (before !== EMPTY_STATE) callPerson(cockpit, before, engine);
}

export async function refreshProject({ client, store }: Cockpit): Promise<void> {
  try {
    store.setState({ project: await client.request("project.show", {}), noProject: null });
  } catch (error) {
    store.setState({ noProject: messageOf(error) });
  }
}

/** Connects again whenever the engine goes away, until `signal` aborts. */
export async function stayConnected(
  cockpit: Cockpit,
  connect: () => Promise<Client>,
  signal: AbortSignal,
): Promise<void> {
  const { store, live } = cockpit;
  const stopped = (): boolean => signal.aborted;
  signal.addEventListener("abort", () => cockpit.client.close());
  let delay = RETRY_MS.first;
  let reported = "";
  for (;;) {
    await cockpit.client.closed;
    if (stopped()) return;
    store.setState({ offline: true });
    live.setState({ frames: {} });
    try {
      await sleep(delay, undefined, { signal });
      cockpit.client = await connect();
      if (stopped()) return cockpit.client.close();
      await follow(cockpit);
      if (store.getState().message?.text === reported) store.setState({ message: null });
      [delay, reported] = [RETRY_MS.first, ""];
    } catch (error) {
      cockpit.client.close();
      const text = messageOf(error);
      if (text !== reported && !stopped()) store.setState({ message: { kind: "error", text } });
      [delay, reported] = [Math.min(2 * delay, RETRY_MS.longest), text];
    }
  }
}

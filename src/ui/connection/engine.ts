import type { Client } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import { rootOf } from "../../protocol/plan.ts";
import { type ReconnectOptions, stayConnected } from "../../protocol/reconnect.ts";
import { EMPTY_STATE, type State } from "../../protocol/state.ts";
import { mostUrgentTask, nextApprovalFocus } from "../state/selection.ts";
import type { Cockpit } from "../state/store.ts";
import { safeTerminalRow } from "../text/lines.ts";
import { alertPerson } from "./alerts.ts";
import { loadProject, openingOf } from "./opening.ts";

// Keeps the engine's state in the store, and alerts the person to what needs them.

/** Loads the engine's state through the cockpit's client, and keeps it current until that client closes. */
export async function subscribeToEngine(
  cockpit: Cockpit,
  opening = openingOf(cockpit.client),
): Promise<void> {
  const { store, live } = cockpit;
  await opening.follow({
    async onSnapshot(engine) {
      store.setState(await opening.project);
      const { project, selected, zoom } = store.getState();
      // After a restart the selection moves to the most urgent task, unless the selected one is zoomed or paused.
      const stays = selected !== null && (zoom !== null || engine.tasks[selected]?.state === "paused");
      applyEngineState(cockpit, engine, stays ? selected : mostUrgentTask({ engine, project }));
      store.setState({ offline: false });
    },
    onEvents: (engine) => applyEngineState(cockpit, engine),
    onFrames(arrived) {
      const frames = { ...live.getState().frames };
      for (const frame of arrived)
        frames[frame.task] = { ...frame, screen: frame.screen?.map(safeTerminalRow) ?? null };
      live.setState({ frames });
    },
  });
}

/** Connects again whenever the engine goes away, until `signal` aborts. */
export function keepConnected(
  cockpit: Cockpit,
  connect: () => Promise<Client>,
  signal: AbortSignal,
): Promise<void> {
  const { store, live } = cockpit;
  let lastError = "";
  const options: ReconnectOptions = {
    connect,
    onDisconnect() {
      store.setState({ offline: true });
      live.setState({ frames: {} });
    },
    async onConnect(client) {
      cockpit.client = client;
      await subscribeToEngine(cockpit);
      if (store.getState().toast?.text === lastError) store.setState({ toast: null });
      lastError = "";
    },
    onError(error) {
      const text = messageOf(error);
      // An error that the person has dismissed is not shown again at every attempt.
      if (text !== lastError) store.setState({ toast: { kind: "error", text } });
      lastError = text;
    },
  };
  return stayConnected(cockpit.client, options, signal);
}

export async function refreshProject({ client, store }: Cockpit): Promise<void> {
  store.setState(await loadProject(client));
}

function applyEngineState(cockpit: Cockpit, engine: State, wanted = cockpit.store.getState().selected): void {
  const { store } = cockpit;
  const { engine: before, project, approvalFocus, zoom, showsArchived, overview } = store.getState();
  const task = engine.tasks[wanted ?? ""];
  const root = task && rootOf(engine, task);
  // A merged subtask leaves the list, so its root task is selected: keys must not act on a hidden task.
  const visible = !zoom && task?.state === "done" ? root?.id : wanted;
  const { archived, removal } = root ?? {};
  const leaves = removal !== undefined || (archived && !zoom && !showsArchived);
  const selected = (leaves ? null : visible) ?? mostUrgentTask({ engine, project, showsArchived, overview });
  if (leaves)
    store.setState({ zoom: null, hint: store.getState().hint ?? `${task?.alias} has left the list.` });
  store.setState({ engine, selected, approvalFocus: nextApprovalFocus({ engine, selected, approvalFocus }) });
  if (before !== EMPTY_STATE) alertPerson(cockpit, before, engine);
}

import type { Params } from "../../protocol/commands.ts";
import type { Task } from "../../protocol/state.ts";
import { type Rect, inside } from "../layout.ts";
import { selectedTask } from "../roster.ts";
import { sceneOf } from "../scene.ts";
import type { Cockpit, CockpitState } from "../store.ts";
import { catchUp, isReadBack } from "./logs.ts";

/** Asks the engine for the live frames and the conversations of the tasks on screen, and of no others. */
export function feedPanes(cockpit: Cockpit): () => void {
  const { store, live } = cockpit;
  let watched = "";
  /** Each task as it was when its log was last asked for. Every event about a task makes a new object of it. */
  const asked = new Map<string, Task>();
  const loading = new Set<string>();

  function update(): void {
    const state = store.getState();
    if (state.offline) {
      watched = "";
      asked.clear();
      return;
    }
    const shown = tasksOnScreen(state);
    const panes = shown.map(({ task, rect }) => paneOf(task, rect));
    if (JSON.stringify(panes) !== watched) {
      watched = JSON.stringify(panes);
      // It can only fail with the connection, and the next connection asks again.
      cockpit.client.request("panes.watch", { panes }).catch(() => undefined);
      forgetAllBut(shown);
    }
    for (const { task } of shown) {
      const cameBack = live.getState().pinned === task.id && !isReadBack(cockpit, task);
      if ((cameBack || asked.get(task.id) !== task) && !loading.has(task.id)) void load(task);
    }
  }

  async function load(task: Task): Promise<void> {
    asked.set(task.id, task);
    loading.add(task.id);
    try {
      if (await catchUp(cockpit, task)) asked.delete(task.id);
    } catch {
      // The pane goes on with what the state says, and the task's next event asks again.
      return;
    } finally {
      loading.delete(task.id);
    }
    update();
  }

  function forgetAllBut(shown: { task: Task }[]): void {
    const tasks = new Set(shown.map(({ task }) => task.id));
    const kept = <Row>(table: Record<string, Row>): Record<string, Row> =>
      Object.fromEntries(Object.entries(table).filter(([task]) => tasks.has(task)));
    for (const task of asked.keys()) if (!tasks.has(task)) asked.delete(task);
    live.setState(({ frames, logs, pinned }) => ({
      frames: kept(frames),
      logs: kept(logs),
      pinned: tasks.has(pinned ?? "") ? pinned : null,
    }));
  }

  update();
  return store.subscribe(update);
}

const NO_ROOM: Rect = { x: 0, y: 0, width: 0, height: 0 };

/** A zoomed task keeps its place in the conversation while an editor or a shell has the terminal. */
function tasksOnScreen(state: CockpitState): { task: Task; rect: Rect }[] {
  const scene = sceneOf(state);
  const task = selectedTask(state);
  return state.zoom && task ? [{ task, rect: scene?.sideTerminal ?? NO_ROOM }] : (scene?.panes ?? []);
}

function paneOf(task: Task, rect: Rect): Params<"panes.watch">["panes"][number] {
  const { width, height } = inside(rect);
  return { task: task.id, cols: Math.max(1, width), rows: Math.max(1, height) };
}

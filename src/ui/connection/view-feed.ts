import { messageOf } from "../../protocol/failure.ts";
import { childrenOf } from "../../protocol/plan.ts";
import type { Task } from "../../protocol/state.ts";
import { inside } from "../layout.ts";
import { selectedTask } from "../roster.ts";
import { sceneOf } from "../scene.ts";
import { type Content, lineBlocks } from "../sheets/sheet.ts";
import type { Cockpit, CockpitState } from "../store.ts";
import type { View } from "../views/view.ts";

/** A view rests between loads for this long, or for longer if loading it is slow. */
const REST_MS = 200;
const REST_PER_LOAD = 3;

interface Wanted {
  task: Task;
  view: View;
  width: number;
  /** The load is out of date when any of these is another object. */
  sources: unknown[];
}

/** Keeps the zoomed view's content loaded and current. */
export function feedView(cockpit: Cockpit): () => void {
  const { store, live } = cockpit;
  let last: Wanted | null = null;
  let busy = false;
  let timer: NodeJS.Timeout | undefined;

  function update(stale = false): void {
    const state = store.getState();
    const wanted = wantedIn(state, live.getState().frames);
    if (!state.zoom && live.getState().content) live.setState({ content: null });
    if (!wanted) {
      [last, busy] = [null, false];
      return clearTimeout(timer);
    }
    const isAnother =
      wanted.view !== last?.view || wanted.task.id !== last.task.id || wanted.width !== last.width;
    const changed = stale || wanted.sources.some((source, index) => source !== last?.sources[index]);
    // Rows must not move under a person who reads back in scrollback, which has nothing to hold on to.
    const held = wanted.view.follows && state.zoom?.reader.cursor;
    if (isAnother || (changed && !busy && !held)) void load(wanted);
  }

  async function load(wanted: Wanted): Promise<void> {
    const { task, view, width } = wanted;
    const started = performance.now();
    clearTimeout(timer);
    [last, busy] = [wanted, true];
    const blocks = await Promise.resolve(view.load(cockpit, task, width)).catch(
      (error: unknown): Content =>
        (room) =>
          lineBlocks("error", [messageOf(error)], room, "red"),
    );
    if (last !== wanted) return;
    live.setState({ content: { task: task.id, view, blocks } });
    timer = setTimeout(rested, Math.max(REST_MS, REST_PER_LOAD * (performance.now() - started)), wanted);
  }

  function rested({ task, view }: Wanted): void {
    busy = false;
    const delay = view.staleAfterMs?.(cockpit, task) ?? null;
    if (delay !== null) timer = setTimeout(update, delay, true);
    update();
  }

  const subscriptions = [store, live].map((source) => source.subscribe(() => update()));
  return () => {
    last = null;
    clearTimeout(timer);
    for (const unsubscribe of subscriptions) unsubscribe();
  };
}

function wantedIn(state: CockpitState, frames: Record<string, unknown>): Wanted | null {
  const task = selectedTask(state);
  const scene = sceneOf(state);
  if (!state.zoom || !task || state.offline || scene?.shows !== "zoom" || !scene.sheet) return null;
  const { view } = state.zoom;
  const sources = [task, ...childrenOf(state.engine, task), state.sent, view.streams && frames[task.id]];
  return { task, view, width: inside(scene.sheet).width, sources };
}

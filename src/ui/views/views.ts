import { messageOf } from "../../protocol/failure.ts";
import { childrenOf, rootOf } from "../../protocol/plan.ts";
import type { Task } from "../../protocol/state.ts";
import { sceneOf } from "../render/scene.ts";
import { selectedTask } from "../state/selection.ts";
import { type Content, lineBlocks } from "../state/sheet.ts";
import type { Cockpit, CockpitState, View } from "../state/store.ts";
import { inside } from "../terminal/layout.ts";
import { changes } from "./changes/view.ts";
import { checkpoints } from "./checkpoints.ts";
import { conversation } from "./conversation.ts";
import { cost } from "./cost.ts";
import { memory } from "./memory.ts";
import { plan } from "./plan.ts";
import { terminal } from "./terminal.ts";

// The views of a zoomed task, and loading the one that is shown.

/** In the order of their tabs and number keys. */
export const VIEWS: View[] = [conversation, terminal, changes, plan, memory, cost, checkpoints];
/** The pause between two loads: at least this long, and this many times as long as the last load took. */
const COOLDOWN_MS = 200;
const COOLDOWN_FACTOR = 3;

interface Load {
  task: Task;
  view: View;
  width: number;
  /** The view is reloaded when the task or any of these changes identity. */
  sources: unknown[];
}

/** Keeps the zoomed view loaded and current, until the function that it returns is called. */
export function watchView(cockpit: Cockpit): () => void {
  const { store, live } = cockpit;
  let last: Load | null = null;
  let busy = false;
  let timer: NodeJS.Timeout | undefined;
  /** Unlike `last`, this outlasts a page that covers the view. */
  let entered: { view?: View; task?: string | null; leave?: () => void } = {};

  function enter(view?: View, task?: string | null): void {
    if (view === entered.view && task === entered.task) return;
    const { leave } = entered;
    entered = { view, task };
    leave?.();
    entered.leave = view?.enter?.(cockpit);
  }

  function update(stale = false): void {
    const { zoom, selected } = store.getState();
    enter(zoom?.view, selected);
    const state = store.getState();
    const wanted = loadFor(state, live.getState().frames);
    if (!state.zoom && live.getState().content) live.setState({ content: null });
    if (!wanted) {
      [last, busy] = [null, false];
      return clearTimeout(timer);
    }
    const isAnother =
      wanted.view !== last?.view || wanted.task.id !== last.task.id || wanted.width !== last.width;
    const isCurrent =
      last && (last.task === wanted.task || wanted.view.staysCurrent?.(last.task, wanted.task));
    const changed =
      stale || !isCurrent || wanted.sources.some((source, index) => source !== last?.sources[index]);
    // Scrollback rows have no stable keys, so a reload would move them while the person is scrolled back.
    const held = wanted.view.follows && state.zoom?.viewState.cursor;
    if (isAnother || (changed && !busy && !held)) void load(wanted);
  }

  async function load(wanted: Load): Promise<void> {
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
    const cooldown = Math.max(COOLDOWN_MS, COOLDOWN_FACTOR * (performance.now() - started));
    timer = setTimeout(afterCooldown, cooldown, wanted);
  }

  function afterCooldown({ task, view }: Load): void {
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
    enter();
  };
}

function loadFor(state: CockpitState, frames: Record<string, unknown>): Load | null {
  const task = selectedTask(state);
  const scene = sceneOf(state);
  if (!state.zoom || !task || state.offline || scene?.shows !== "zoom" || !scene.sheet) return null;
  const { view } = state.zoom;
  const sources = [
    ...childrenOf(state.engine, task.isAttempt ? rootOf(state.engine, task) : task),
    state.formsSent,
    view.streams && frames[task.id],
  ];
  return { task, view, width: inside(scene.sheet).width, sources };
}

import type { Params } from "../../protocol/commands.ts";
import type { LogEntry } from "../../protocol/events.ts";
import type { Task } from "../../protocol/state.ts";
import { sceneOf } from "../render/scene.ts";
import { selectedTask } from "../state/selection.ts";
import type { Cockpit, CockpitState, Direction } from "../state/store.ts";
import { inside, type Rect } from "../terminal/layout.ts";

// Loads the terminals and conversations of the tasks on screen. Only a window of each conversation is in memory.

const EMPTY_RECT: Rect = { x: 0, y: 0, width: 0, height: 0 };
const PAGE = 200;
const SEARCH_PAGE = 1000;
/** The window's size in events, at the end of a conversation and when scrolled back. */
const WINDOW_SIZE = { following: 240, scrolledBack: 1200 };

type Range = Pick<Params<"task.log">, "after" | "before">;

/** Watches the tasks on screen, and no others, until the function that it returns is called. */
export function watchPanes(cockpit: Cockpit): () => void {
  const { store, live } = cockpit;
  let watched = "";
  /** Each task as it was when its log was last requested. Every event about a task replaces its object. */
  const requested = new Map<string, Task>();
  const loading = new Set<string>();

  function update(): void {
    const state = store.getState();
    if (state.offline) {
      watched = "";
      requested.clear();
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
      const cameBack = live.getState().pinned === task.id && !isScrolledBack(cockpit, task);
      if ((cameBack || requested.get(task.id) !== task) && !loading.has(task.id)) void load(task);
    }
  }

  async function load(task: Task): Promise<void> {
    requested.set(task.id, task);
    loading.add(task.id);
    try {
      if (await loadLatest(cockpit, task)) requested.delete(task.id);
    } catch {
      // The pane still shows the task's status, and the task's next event retries.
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
    for (const task of requested.keys()) if (!tasks.has(task)) requested.delete(task);
    live.setState(({ frames, logs, pinned }) => ({
      frames: kept(frames),
      logs: kept(logs),
      pinned: tasks.has(pinned ?? "") ? pinned : null,
    }));
  }

  update();
  return store.subscribe(update);
}

/** Loads the page before or after the window, and drops entries at its other end. */
export async function extendLog(cockpit: Cockpit, task: Task, direction: Direction): Promise<void> {
  const range = adjacentRange(cockpit, task, direction);
  if (!range) return;
  const entries = await fetchLog(cockpit, task, range);
  if (JSON.stringify(adjacentRange(cockpit, task, direction)) !== JSON.stringify(range)) return;
  const log = logOf(cockpit, task) ?? [];
  const size = WINDOW_SIZE.scrolledBack;
  if (direction > 0) return setLog(cockpit, task, [...log, ...entries].slice(-size), entries.length === PAGE);
  const whole = [...entries, ...log];
  const pinned = whole.length > size || cockpit.live.getState().pinned === task.id;
  setLog(cockpit, task, whole.slice(0, size), pinned);
}

export async function loadLogAround(cockpit: Cockpit, task: Task, seq: number): Promise<void> {
  const [earlier, later] = await Promise.all([
    fetchLog(cockpit, task, { before: seq + 1 }),
    fetchLog(cockpit, task, { after: seq }),
  ]);
  setLog(cockpit, task, [...earlier, ...later], later.length === PAGE);
}

/** The nearest matching event outside the window. Gives up if the person changes the view. */
export async function searchLog(
  cockpit: Cockpit,
  task: Task,
  direction: Direction,
  matches: (entry: LogEntry) => boolean,
): Promise<LogEntry | null> {
  const { zoom } = cockpit.store.getState();
  for (let range = adjacentRange(cockpit, task, direction); range;) {
    const entries = await fetchLog(cockpit, task, range, SEARCH_PAGE);
    const found = direction > 0 ? entries.find(matches) : entries.findLast(matches);
    if (cockpit.store.getState().zoom !== zoom) return null;
    if (found || entries.length < SEARCH_PAGE) return found ?? null;
    range = direction > 0 ? { after: entries.at(-1)?.seq } : { before: entries[0]?.seq };
  }
  return null;
}

function isScrolledBack({ store }: Cockpit, task: Task): boolean {
  const { zoom, selected } = store.getState();
  return selected === task.id && zoom?.view.paging !== undefined && zoom.viewState.cursor !== null;
}

/** Extends the window to the end of the conversation. Returns whether there may be more to load. */
async function loadLatest(cockpit: Cockpit, task: Task): Promise<boolean> {
  const log = logOf(cockpit, task);
  const scrolledBack = isScrolledBack(cockpit, task);
  const pinned = cockpit.live.getState().pinned === task.id;
  if (pinned && scrolledBack) return false;
  const after = pinned ? undefined : log?.at(-1)?.seq;
  const entries = await fetchLog(cockpit, task, { after });
  if (logOf(cockpit, task) !== log) return true;
  const whole = after === undefined ? entries : [...(log ?? []), ...entries];
  if (scrolledBack) setLog(cockpit, task, whole, whole.length > WINDOW_SIZE.scrolledBack);
  else setLog(cockpit, task, whole.slice(-WINDOW_SIZE.following), false);
  return after !== undefined && entries.length === PAGE;
}

/** A zoomed task counts while the terminal is released too, so that it keeps its scroll position. */
function tasksOnScreen(state: CockpitState): { task: Task; rect: Rect }[] {
  const scene = sceneOf(state);
  const task = selectedTask(state);
  return state.zoom && task ? [{ task, rect: scene?.sideTerminal ?? EMPTY_RECT }] : (scene?.panes ?? []);
}

function paneOf(task: Task, rect: Rect): Params<"panes.watch">["panes"][number] {
  const { width, height } = inside(rect);
  return { task: task.id, cols: Math.max(1, width), rows: Math.max(1, height) };
}

async function fetchLog({ client }: Cockpit, task: Task, range: Range, limit = PAGE): Promise<LogEntry[]> {
  return (await client.request("task.log", { task: task.id, ...range, limit, own: true, details: true }))
    .entries;
}

function logOf({ live }: Cockpit, task: Task): LogEntry[] | undefined {
  return live.getState().logs[task.id];
}

function setLog({ live }: Cockpit, task: Task, log: LogEntry[], pinned: boolean): void {
  live.setState((state) => ({
    logs: { ...state.logs, [task.id]: log },
    pinned: pinned ? task.id : state.pinned === task.id ? null : state.pinned,
  }));
}

/** The range next to the window. Null at the start or end of the conversation. */
function adjacentRange(cockpit: Cockpit, task: Task, direction: Direction): Range | null {
  const edge = logOf(cockpit, task)?.at(direction > 0 ? -1 : 0);
  if (!edge) return null;
  if (direction > 0) return cockpit.live.getState().pinned === task.id ? { after: edge.seq } : null;
  return edge.type === "task.created" ? null : { before: edge.seq };
}

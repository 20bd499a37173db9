import type { Params } from "../../protocol/commands.ts";
import type { LogEntry } from "../../protocol/events.ts";
import type { Task } from "../../protocol/state.ts";
import type { Cockpit } from "../store.ts";
import type { Direction } from "../views/view.ts";

// However long a conversation is, only a stretch of it is in memory.

const PAGE = 200;
const SEARCH_PAGE = 1000;
/** In events: for a conversation that is followed, and for one that the person reads back in. */
const KEPT = { following: 240, reading: 1200 };

type Range = Pick<Params<"task.log">, "after" | "before">;

async function fetchLog({ client }: Cockpit, task: Task, range: Range, limit = PAGE): Promise<LogEntry[]> {
  return (await client.request("task.log", { task: task.id, ...range, limit, own: true, details: true }))
    .entries;
}

function logOf({ live }: Cockpit, task: Task): LogEntry[] | undefined {
  return live.getState().logs[task.id];
}

function keep({ live }: Cockpit, task: Task, log: LogEntry[], pinned: boolean): void {
  live.setState((state) => ({
    logs: { ...state.logs, [task.id]: log },
    pinned: pinned ? task.id : state.pinned === task.id ? null : state.pinned,
  }));
}

export function isReadBack({ store }: Cockpit, task: Task): boolean {
  const { zoom, selected } = store.getState();
  return selected === task.id && zoom?.view.beyond !== undefined && zoom.reader.cursor !== null;
}

/** Brings the loaded stretch up to the conversation's end. Returns whether there may be more to load. */
export async function catchUp(cockpit: Cockpit, task: Task): Promise<boolean> {
  const log = logOf(cockpit, task);
  const reading = isReadBack(cockpit, task);
  const pinned = cockpit.live.getState().pinned === task.id;
  if (pinned && reading) return false;
  const after = pinned ? undefined : log?.at(-1)?.seq;
  const entries = await fetchLog(cockpit, task, { after });
  if (logOf(cockpit, task) !== log) return true;
  const whole = after === undefined ? entries : [...(log ?? []), ...entries];
  if (reading) keep(cockpit, task, whole, whole.length > KEPT.reading);
  else keep(cockpit, task, whole.slice(-KEPT.following), false);
  return after !== undefined && entries.length === PAGE;
}

/** Loads the page before or after the stretch, and lets go of the far end. */
export async function extendLog(cockpit: Cockpit, task: Task, direction: Direction): Promise<void> {
  const range = rangeBeyond(cockpit, task, direction);
  if (!range) return;
  const entries = await fetchLog(cockpit, task, range);
  if (JSON.stringify(rangeBeyond(cockpit, task, direction)) !== JSON.stringify(range)) return;
  const log = logOf(cockpit, task) ?? [];
  if (direction > 0)
    return keep(cockpit, task, [...log, ...entries].slice(-KEPT.reading), entries.length === PAGE);
  const whole = [...entries, ...log];
  keep(
    cockpit,
    task,
    whole.slice(0, KEPT.reading),
    whole.length > KEPT.reading || cockpit.live.getState().pinned === task.id,
  );
}

/** What lies beyond the loaded stretch in a direction. Null at the conversation's start or end. */
function rangeBeyond(cockpit: Cockpit, task: Task, direction: Direction): Range | null {
  const edge = logOf(cockpit, task)?.at(direction > 0 ? -1 : 0);
  if (!edge) return null;
  if (direction > 0) return cockpit.live.getState().pinned === task.id ? { after: edge.seq } : null;
  return edge.type === "task.created" ? null : { before: edge.seq };
}

export async function loadLogAround(cockpit: Cockpit, task: Task, seq: number): Promise<void> {
  const [earlier, later] = await Promise.all([
    fetchLog(cockpit, task, { before: seq + 1 }),
    fetchLog(cockpit, task, { after: seq }),
  ]);
  keep(cockpit, task, [...earlier, ...later], later.length === PAGE);
}

/** The nearest event beyond the loaded stretch that matches. It gives up when the person moves on. */
export async function searchLog(
  cockpit: Cockpit,
  task: Task,
  direction: Direction,
  matches: (entry: LogEntry) => boolean,
): Promise<LogEntry | null> {
  const { zoom } = cockpit.store.getState();
  for (let range = rangeBeyond(cockpit, task, direction); range;) {
    const entries = await fetchLog(cockpit, task, range, SEARCH_PAGE);
    const found = direction > 0 ? entries.find(matches) : entries.findLast(matches);
    if (cockpit.store.getState().zoom !== zoom) return null;
    if (found || entries.length < SEARCH_PAGE) return found ?? null;
    range = direction > 0 ? { after: entries.at(-1)?.seq } : { before: entries[0]?.seq };
  }
  return null;
}

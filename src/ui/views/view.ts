import type { Task } from "../../protocol/state.ts";
import type { Content } from "../sheets/sheet.ts";
import type { Cockpit } from "../store.ts";

export type Direction = 1 | -1;

/** One way of looking at a zoomed task. */
export interface View {
  name: string;
  /** It grows at its end, and stays there until the person scrolls back. */
  follows?: boolean;
  /** A wide screen shows the task's terminal beside it. */
  besideTerminal?: boolean;
  /** It is loaded again whenever the task prints. */
  streams?: boolean;
  /** Called again after the task's events. `width` is only for what the engine wraps. */
  load(cockpit: Cockpit, task: Task, width: number): Promise<Content> | Content;
  /** For what changes without an event: how soon to load it again, if at all. */
  staleAfterMs?(cockpit: Cockpit, task: Task): number | null;
  /** For a view that holds only a stretch of something longer. */
  beyond?: {
    /** Loads the next page in a direction. */
    reach(cockpit: Cockpit, task: Task, direction: Direction): Promise<void>;
    /** Loads the very start. */
    start(cockpit: Cockpit, task: Task): Promise<void>;
    /** Loads the stretch with the next match, and gives its block's key. */
    seek(cockpit: Cockpit, task: Task, pattern: RegExp, direction: Direction): Promise<string | null>;
  };
}

import { getOrCompute } from "../../base/maps.ts";
import type { Journal } from "../../services/journal/journal.ts";

/** Where a task's line leaves that of an ancestor: at which of its events, and with which files, if it had changed any. */
interface ForkPoint {
  seq: number;
  files: string | null;
}

/** A fork starts with its origin's changes, which are no overlap between the two. */
export class Forks {
  /** By task, the task itself and then its ancestors. */
  readonly #lines = new Map<string, Map<string, ForkPoint>>();

  constructor(private readonly journal: Journal) {}

  /** The commit with the changes that two tasks have in common through forking. Null if there are none. */
  commonFiles(a: string, b: string): string | null {
    for (const [ancestor, ours] of this.#lineOf(a)) {
      const theirs = this.#lineOf(b).get(ancestor);
      if (theirs) return (ours.seq < theirs.seq ? ours : theirs).files;
    }
    return null;
  }

  #lineOf(task: string): Map<string, ForkPoint> {
    return getOrCompute(this.#lines, task, () => {
      const line = new Map<string, ForkPoint>([[task, { seq: Infinity, files: null }]]);
      const forked = this.journal.eventsOfType(task, "task.forked").at(-1);
      if (!forked) return line;
      const [next] = this.journal.eventsOf(task, { after: forked.seq, limit: 1 });
      const files = next?.type === "workspace.reset" ? next.commit : null;
      return new Map([...line, ...this.#lineOf(forked.from)]).set(forked.from, { seq: forked.until, files });
    });
  }
}

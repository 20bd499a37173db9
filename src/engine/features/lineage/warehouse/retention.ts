import type { Results } from "../../../../protocol/commands.ts";
import { rootOf } from "../../../../protocol/plan.ts";
import { isFinished, type RuntimeSession, sessionOf, type Task } from "../../../../protocol/state.ts";
import type { Journal } from "../../../services/journal/journal.ts";
import type { Warehouse } from "./local.ts";
import { timeOf } from "./tables.ts";

export const DAY_MS = 86_400_000;

/** Drops the bulk of what ended by `cutoff`: replies, tool and check output, and logs that are no errors. */
export function prune(journal: Journal, warehouse: Warehouse, cutoff: number): Results["warehouse.prune"] {
  const { state } = journal;
  const isOver = (task: Task): boolean => isFinished(task.state) && task.updatedAt <= cutoff;
  const isAtRest = (session?: RuntimeSession): boolean =>
    !session || session.phase === "closed" || (session.phase === "working" && session.calls.length === 0);
  const old = Object.values(state.tasks).filter(
    (task) => isOver(task) && isOver(rootOf(state, task)) && isAtRest(sessionOf(state, task)),
  );
  const sessions = old.flatMap((task) => sessionOf(state, task)?.id ?? []);
  return {
    tasks: old.length,
    ...journal.blobs.prune(
      old.map(({ id }) => id),
      sessions,
    ),
    signals: warehouse.remove("signals", "error IS NULL AND at <= ?", timeOf(cutoff)),
  };
}

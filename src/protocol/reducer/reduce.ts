import type { JournalEvent } from "../events.ts";
import { isCoordinating } from "../plan.ts";
import { withSpending } from "../spending.ts";
import type { State } from "../state.ts";
import { reduceApprovals } from "./approvals.ts";
import { reduceExecution } from "./execution.ts";
import { reduceProjects } from "./projects.ts";
import { reduceSession } from "./session.ts";
import { reduceParent, reduceTask, spentBy } from "./task.ts";

/** The one fold from events to state, for the engine and every channel. What an event leaves alone keeps its identity. */
export function reduce(state: State, event: JournalEvent): State {
  const { counts, people, tasks, executions, sessions } = state;
  const before = "task" in event ? tasks[event.task] : undefined;
  const own = update(tasks, "task" in event ? event.task : null, (task) =>
    reduceTask(task, event, state.approvals),
  );
  return {
    seq: event.seq,
    counts:
      event.type === "task.created" && event.parent === null
        ? { ...counts, tasks: countAfter(counts.tasks, event.alias) }
        : event.type === "approval.requested"
          ? { ...counts, approvals: countAfter(counts.approvals, event.approval.alias) }
          : counts,
    // A plan's time is counted in its subtasks.
    spending:
      before && !isCoordinating(before)
        ? withSpending(state.spending, event.at, spentBy(before, event))
        : state.spending,
    people:
      event.type === "person.added"
        ? { ...people, [event.person]: { id: event.person, name: event.name } }
        : people,
    projects: reduceProjects(state, event),
    tasks: update(
      own,
      before?.parent ?? null,
      (parent) => parent && before && reduceParent(parent, before, event, state.approvals),
    ),
    executions: update(executions, executionIn(state, event), (execution) =>
      reduceExecution(execution, event, state),
    ),
    sessions: update(sessions, sessionIn(state, event), (session) =>
      reduceSession(session, event, state.approvals),
    ),
    approvals: reduceApprovals(state.approvals, event),
  };
}

/** A repaired journal may lack earlier records, whose aliases must not be given out again. */
function countAfter(count: number, alias: string): number {
  return Math.max(count + 1, Number(alias.slice(1)) || 0);
}

/** An event about a task as a whole also reaches its latest execution. */
function executionIn(state: State, event: JournalEvent): string | null {
  if ("execution" in event) return event.execution;
  return "task" in event ? (state.tasks[event.task]?.execution ?? null) : null;
}

/** Likewise, an event about an execution reaches its latest session. */
function sessionIn(state: State, event: JournalEvent): string | null {
  if ("session" in event) return event.session;
  return "execution" in event ? (state.executions[event.execution]?.session ?? null) : null;
}

function update<Row>(
  table: Record<string, Row>,
  id: string | null,
  change: (row: Row | undefined) => Row | undefined,
): Record<string, Row> {
  if (id === null) return table;
  const row = change(table[id]);
  return row === undefined || row === table[id] ? table : { ...table, [id]: row };
}

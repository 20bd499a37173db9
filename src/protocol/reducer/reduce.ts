import { spentBy, withSpending } from "../budget.ts";
import { reduceEvals } from "../evals.ts";
import type { EventOf, JournalEvent } from "../events.ts";
import { isRoot } from "../kinds.ts";
import { isCoordinating } from "../plan.ts";
import type { State } from "../state.ts";
import { reduceExecution, reduceSession } from "./execution.ts";
import { reduceParent, reduceTask } from "./task.ts";

type Put = <Row>(table: Record<string, Row>, id: string, row: Row) => Record<string, Row>;

/** The one fold from events to state, for the engine and every channel. What an event leaves alone keeps its identity. */
export function reduce(state: State, event: JournalEvent): State {
  return fold(state, event, (table, id, row) => ({ ...table, [id]: row }));
}

/** The same for a long history. It copies the large tables once, and not for each event. */
export function replay(start: State, events: Iterable<JournalEvent>): State {
  let state = copyOf(start);
  for (const event of events) state = reduceInPlace(state, event);
  return state;
}

/**
 * The same at a cost that does not grow with the tasks: it changes the large tables themselves, though never a row.
 * For each change, `undo` gets the function that takes it back.
 */
export function reduceInPlace(state: State, event: JournalEvent, undo?: (() => void)[]): State {
  return fold(state, event, (table, id, row) => {
    const before = table[id];
    undo?.push(() => (before === undefined ? Reflect.deleteProperty(table, id) : (table[id] = before)));
    table[id] = row;
    return table;
  });
}

/** A state that `reduceInPlace` on the original leaves alone. */
export function copyOf(state: State): State {
  const { tasks, executions, sessions } = state;
  return { ...state, tasks: { ...tasks }, executions: { ...executions }, sessions: { ...sessions } };
}

function fold(state: State, event: JournalEvent, put: Put): State {
  function update<Row>(
    table: Record<string, Row>,
    id: string | null,
    change: (row: Row | undefined) => Row | undefined,
  ): Record<string, Row> {
    if (id === null) return table;
    const row = change(table[id]);
    return row === undefined || row === table[id] ? table : put(table, id, row);
  }

  // Since `put` may change a table in place, each is updated after those that read it.
  const { counts, people, approvals } = state;
  const projects = reduceProjects(state, event);
  const sessions = update(state.sessions, sessionIn(state, event), (session) =>
    reduceSession(session, event, approvals),
  );
  const executions = update(state.executions, executionIn(state, event), (execution) =>
    reduceExecution(execution, event, state),
  );
  const before = "task" in event ? state.tasks[event.task] : undefined;
  const own = update(state.tasks, "task" in event ? event.task : null, (task) =>
    reduceTask(task, event, approvals),
  );
  return {
    seq: event.seq,
    counts:
      event.type === "task.created" && isRoot(event) && !event.eval
        ? { ...counts, tasks: countAfter(counts.tasks, event.alias) }
        : event.type === "approval.requested"
          ? { ...counts, approvals: countAfter(counts.approvals, event.approval.alias) }
          : counts,
    // A plan's time is counted in its subtasks.
    spending:
      before && (!isCoordinating(before) || "usage" in event)
        ? withSpending(state.spending, event.at, {
            ...spentBy(before, event),
            ...(isCoordinating(before) && { minutes: 0 }),
          })
        : state.spending,
    people:
      event.type === "person.added"
        ? { ...people, [event.person]: { id: event.person, name: event.name } }
        : people,
    projects,
    tasks: update(
      event.type === "policy.forgotten" ? withoutForgottenHost(own, event) : own,
      before?.parent ?? null,
      (parent) => parent && before && reduceParent(parent, before, event, approvals),
    ),
    executions,
    sessions,
    approvals: reduceApprovals(approvals, event),
    evals: reduceEvals(state, event),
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

function reduceProjects({ projects, tasks, approvals }: State, event: JournalEvent): State["projects"] {
  switch (event.type) {
    case "project.added": {
      const { project: id, person, root, name } = event;
      return { ...projects, [id]: { id, person, root, name, trustedConfig: null, allow: [], hosts: [] } };
    }
    case "project.moved": {
      const { project: id, root, name } = event;
      return projects[id] ? { ...projects, [id]: { ...projects[id], root, name } } : projects;
    }
    case "project.trusted": {
      const project = projects[event.project];
      return project ? { ...projects, [project.id]: { ...project, trustedConfig: event.digest } } : projects;
    }
    case "project.environment_accepted": {
      const project = projects[event.project];
      if (!project) return projects;
      const environment = { ...project.environment };
      for (const key of ["setup", "check"] as const) {
        const command = event.commands[key];
        if (command !== undefined) environment[key] = { command, replaces: event.replaces[key] };
      }
      return { ...projects, [project.id]: { ...project, environment } };
    }
    case "approval.answered": {
      const project = projects[tasks[event.task]?.project ?? ""];
      const asked = approvals[event.approval];
      if (!project || !asked || event.answer !== "always") return projects;
      const list = asked.kind === "host" ? "hosts" : "allow";
      return {
        ...projects,
        [project.id]: { ...project, [list]: [...new Set([...project[list], ...asked.always])] },
      };
    }
    case "policy.forgotten": {
      const project = projects[event.project];
      if (!project) return projects;
      const without = (list: string[]): string[] => list.filter((rule) => rule !== event.rule);
      return {
        ...projects,
        [project.id]: { ...project, allow: without(project.allow), hosts: without(project.hosts) },
      };
    }
    default:
      return projects;
  }
}

/** A task also remembers each host that it was allowed, and would go on reaching one that its project has forgotten. */
function withoutForgottenHost(
  tasks: State["tasks"],
  { project, rule }: EventOf<"policy.forgotten">,
): State["tasks"] {
  const changed = Object.values(tasks)
    .filter((task) => task.project === project && task.hosts[rule] === "allowed")
    .map((task) => {
      const hosts = Object.fromEntries(Object.entries(task.hosts).filter(([host]) => host !== rule));
      return [task.id, { ...task, hosts }] as const;
    });
  return changed.length > 0 ? { ...tasks, ...Object.fromEntries(changed) } : tasks;
}

function reduceApprovals(approvals: State["approvals"], event: JournalEvent): State["approvals"] {
  switch (event.type) {
    case "approval.requested":
      return {
        ...approvals,
        [event.approval.id]: { ...event.approval, task: event.task, requestedAt: event.at },
      };
    case "approval.answered":
    case "approval.withdrawn":
      return Object.fromEntries(Object.entries(approvals).filter(([id]) => id !== event.approval));
    default:
      return approvals;
  }
}

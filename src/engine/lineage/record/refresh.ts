import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import type { JournalEvent } from "../../../protocol/events.ts";
import type { State, Task } from "../../../protocol/state.ts";
import { shorten } from "../../../protocol/text.ts";
import { AgentVersion } from "../../context/agent-version.ts";
import type { Journal } from "../../journal/journal.ts";
import { Git } from "../../repo/git.ts";
import { Store } from "../../repo/store.ts";
import { storeVersion } from "../agents/versions.ts";
import { repositoryOf } from "../scope.ts";
import type { Warehouse } from "../warehouse/local.ts";
import { type Row, timeOf } from "../warehouse/tables.ts";
import { recordDelivery } from "./commits.ts";
import { sessionsIn } from "./sessions.ts";
import { spansIn } from "./spans.ts";
import { Writers } from "./writers.ts";

const MAX_SUBJECT_LENGTH = 2000;
const MAX_ATTEMPTS = 5;

/** The tasks whose lines git could not give, each with how often it has failed. */
const Unrecorded = z.record(z.string(), z.number());

/** Folds the journal's new events into the warehouse. Every write can be repeated, so a crash costs only time. */
export async function refresh(journal: Journal, warehouse: Warehouse, stateFolder: string): Promise<void> {
  const { state } = journal;
  // A journal that was started afresh has a new person, and numbers its events anew.
  const cursor = `journal ${Object.keys(state.people)[0]}`;
  const after = Math.min(Number(warehouse.mark(cursor) ?? 0), state.seq);
  const unrecorded = Unrecorded.parse(JSON.parse(String(warehouse.mark("unrecorded") ?? "{}")));
  if (after === state.seq && Object.keys(unrecorded).length === 0) return;
  const changed = journal.tasksChangedSince(after);

  const repositories = new Map<string, string>();
  for (const task of changed.flatMap((id) => state.tasks[id] ?? [])) {
    const root = state.projects[task.project]?.root ?? "";
    const repository =
      warehouse.get("tasks", task.id)?.repository ??
      repositories.get(root) ??
      (await repositoryOf(new Git(root)));
    repositories.set(root, repository);
    const events = journal.eventsOf(task.id, { after: 0, before: state.seq + 1 });
    warehouse.atomically(() => {
      warehouse.put("tasks", [taskRow(state, task, events, repository)]);
      recordActivity(journal, warehouse, task, events, after);
    });
    // Agents run on this thread too, and a backlog can be thousands of tasks.
    await setImmediate();
  }

  const failures: typeof unrecorded = {};
  for (const id of new Set([...Object.keys(unrecorded), ...changed])) {
    const root = state.tasks[id];
    if (root?.parent !== null) continue;
    const attempts = unrecorded[id] ?? 0;
    const page = { after: attempts > 0 ? 0 : after, before: state.seq + 1 };
    // One damaged store must not keep every other project's lineage out of date.
    await recordDeliveries(journal, warehouse, new Store(stateFolder, root.project), id, page).catch(
      (error: unknown) => {
        console.error(`Could not record ${root.alias}'s lines:`, error);
        if (attempts + 1 < MAX_ATTEMPTS) failures[id] = attempts + 1;
      },
    );
  }
  warehouse.setMark("unrecorded", JSON.stringify(failures));
  warehouse.setMark(cursor, state.seq);
}

/** The work that reached a task's branch between two events. */
async function recordDeliveries(
  journal: Journal,
  warehouse: Warehouse,
  store: Store,
  root: string,
  { after, before }: { after: number; before: number },
): Promise<void> {
  const known: string[] = [];
  for (const event of journal.eventsOf(root, { after: 0, before })) {
    if (event.type === "task.created") known.push(event.base.commit);
    if (event.type === "task.merging") known.push(event.commit);
    if (event.type === "task.rebased") known.push(event.onto);
    if (event.type !== "work.accepted" && event.type !== "plan.accepted" && event.type !== "subtask.merged")
      continue;
    if (event.seq > after) {
      const task = event.type === "subtask.merged" ? event.child : root;
      const writers = await Writers.of(store, journal.eventsOf(task, { after: 0, before: event.seq }));
      const delivery = { root, task, commit: event.commit, known, at: timeOf(event.at) };
      await recordDelivery(warehouse, store, delivery, writers);
    }
    known.push(event.commit);
  }
}

function taskRow(state: State, task: Task, events: JournalEvent[], repository: string): Row<"tasks"> {
  const { id, alias, parent, title, goal } = task;
  const landing =
    task.landed === null ? undefined : events.findLast((event) => event.type === "land.started");
  return {
    ...{ id, alias, parent, title, goal, repository, base: task.base.commit, state: task.state },
    person: state.people[state.projects[task.project]?.person ?? ""]?.name ?? "",
    ...{ check_command: task.check, verified: Number(task.verified), landed_by: landing?.by.name ?? null },
    ...{ turns: task.spent.turns, usd: task.usage.usd },
    ...{ created_at: timeOf(task.createdAt), updated_at: timeOf(task.updatedAt) },
  };
}

function recordActivity(
  { blobs }: Journal,
  warehouse: Warehouse,
  task: Task,
  events: JournalEvent[],
  after: number,
): void {
  warehouse.put("spans", spansIn(events, after, blobs));
  const sessions = sessionsIn(warehouse, task, events);
  warehouse.put("sessions", sessions);
  for (const { agent, agent_version: id, started_at: at } of sessions)
    if (!warehouse.get("agent_versions", id))
      storeVersion(warehouse, { id, agent, at }, AgentVersion.parse(blobs.get(id)));

  const asked = new Map<string, { kind: string; subject: string }>();
  let [session, commit]: [string | null, string] = [null, ""];
  for (const event of events) {
    if (event.type === "session.started") ({ session } = event);
    if (event.type === "check.started") ({ commit } = event);
    if (event.type === "approval.requested") asked.set(event.approval.id, event.approval);
    if (event.seq <= after) continue;
    const row = { id: `${task.id}:${event.seq}`, task: task.id, session, at: timeOf(event.at) };
    if (event.type === "check.finished")
      warehouse.put("checks", [
        { ...row, commit_id: commit, command: event.command, outcome: event.outcome },
      ]);
    if (event.type === "approval.answered") {
      const { kind = "", subject = "" } = asked.get(event.approval) ?? {};
      const { answer, by } = event;
      const answered = { kind, subject: shorten(subject, MAX_SUBJECT_LENGTH), answer };
      warehouse.put("approvals", [{ ...row, ...answered, person: by.name, channel: by.channel }]);
    }
  }
}

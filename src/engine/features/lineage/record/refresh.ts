import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import type { JournalEvent } from "../../../../protocol/events.ts";
import type { State, Task } from "../../../../protocol/state.ts";
import { shorten } from "../../../../protocol/text.ts";
import { Git } from "../../../services/git/git.ts";
import { Store } from "../../../services/git/store.ts";
import type { Journal } from "../../../services/journal/journal.ts";
import { AgentVersion } from "../../../services/prompts.ts";
import { storeVersion } from "../agents/versions.ts";
import { OverLimit } from "../attribution/limits.ts";
import { repositoryOf, Scope } from "../scope.ts";
import type { Warehouse } from "../warehouse/local.ts";
import { batches } from "../warehouse/reader.ts";
import { Records } from "../warehouse/records.ts";
import { type Row, timeOf } from "../warehouse/tables.ts";
import type { Workers } from "../worker/workers.ts";
import type { Delivery } from "./commits.ts";
import { sessionsIn } from "./sessions.ts";
import { spansIn, stepsIn } from "./spans.ts";

const MAX_SUBJECT_LENGTH = 2000;
const MAX_ATTEMPTS = 5;
const BROKEN_OFF = "recording the lines failed, as engine.log tells";
const FAMILY = "SELECT id FROM tasks WHERE id = ? OR parent = ?";
/** Agents run on this thread too, so a long task is read and written this many rows at a time. */
const PAGE_ROWS = 500;

/** The tasks whose lines are still to be recorded, each with how often that has failed. */
const Unrecorded = z.record(z.string(), z.number());

/** Folds the journal's new events into the warehouse. Every write can be repeated, so a crash costs only time. */
export async function refresh(
  journal: Journal,
  warehouse: Warehouse,
  workers: Workers,
  stateFolder: string,
): Promise<void> {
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
    const events = await eventsOf(journal, task.id, state.seq + 1);
    for (const spans of batches(spansIn(events, after, journal.blobs), () => 1, PAGE_ROWS)) {
      warehouse.put("spans", spans);
      await setImmediate();
    }
    warehouse.atomically(() => {
      warehouse.put("tasks", [taskRow(state, task, events, repository)]);
      recordActivity(journal, warehouse, task, events, after);
    });
    // A backlog can be thousands of tasks.
    await setImmediate();
  }

  const failures: typeof unrecorded = {};
  for (const id of new Set([...Object.keys(unrecorded), ...changed])) {
    const root = state.tasks[id];
    if (root?.parent !== null) continue;
    const attempts = unrecorded[id] ?? 0;
    const page = { after: id in unrecorded ? 0 : after, before: state.seq + 1 };
    const scope = new Scope(new Store(stateFolder, root.project), new Records(warehouse), { workers });
    try {
      await recordDeliveries(journal, scope, id, page);
      if (attempts > 0)
        warehouse.remove("unattributed", `reason = ? AND task IN (${FAMILY})`, BROKEN_OFF, id, id);
    } catch (error) {
      // One damaged store must not keep every other project's lineage out of date.
      if (!workers.isStopped) console.error(`Could not record ${root.alias}'s lines:`, error);
      const failed = attempts + Number(!workers.isStopped);
      if (failed < MAX_ATTEMPTS) failures[id] = failed;
    }
  }
  warehouse.setMark("unrecorded", JSON.stringify(failures));
  warehouse.setMark(cursor, state.seq);
}

async function eventsOf(journal: Journal, task: string, before: number): Promise<JournalEvent[]> {
  const events: JournalEvent[] = [];
  for (;;) {
    const page = journal.eventsOf(task, { after: events.at(-1)?.seq ?? 0, before, limit: PAGE_ROWS });
    events.push(...page);
    if (page.length < PAGE_ROWS) return events;
    await setImmediate();
  }
}

/** The work that reached a task's branch between two events. One that fails does not hold up the rest. */
async function recordDeliveries(
  journal: Journal,
  scope: Scope,
  root: string,
  { after, before }: { after: number; before: number },
): Promise<void> {
  const known: string[] = [];
  const failures: unknown[] = [];
  const own = await eventsOf(journal, root, before);
  for (const event of own) {
    if (event.type === "task.created") known.push(event.base.commit);
    if (event.type === "task.merging") known.push(event.commit);
    if (event.type === "task.rebased") known.push(event.onto);
    if (event.type !== "work.accepted" && event.type !== "plan.accepted" && event.type !== "subtask.merged")
      continue;
    if (event.seq > after) {
      const task = event.type === "subtask.merged" ? event.child : root;
      const events = task === root ? own : await eventsOf(journal, task, event.seq);
      const steps = stepsIn(events.filter(({ seq }) => seq < event.seq));
      const delivery = { root, task, commit: event.commit, known, at: timeOf(event.at), steps };
      await record(scope, delivery).catch((error: unknown) => failures.push(error));
    }
    known.push(event.commit);
  }
  const left = unfinishedIn(own, after);
  if (left) await record(scope, { root, task: root, known, steps: stepsIn(own), ...left });
  if (failures.length > 0) throw failures[0];
}

/** What a task that failed or was cancelled left in its workspace. A person may well apply that diff. */
function unfinishedIn(
  events: JournalEvent[],
  after: number,
): Pick<Delivery, "commit" | "at" | "unfinished"> | null {
  const end = events.findLast((event) => event.type === "task.moved");
  const start = events.findLast((event) => event.type === "session.started");
  const last = events.findLast(({ type }) => type === "workspace.checkpointed" || type === "work.accepted");
  if (!start || !end || !["failed", "cancelled"].includes(end.state)) return null;
  // The last checkpoint may come after the end.
  if (last?.type !== "workspace.checkpointed" || Math.max(end.seq, last.seq) <= after) return null;
  const { session, agentVersion } = start;
  return { commit: last.commit, at: timeOf(end.at), unfinished: { session, agentVersion } };
}

/** Work whose lines could not be followed is marked so, or it would pass for a person's. */
async function record(scope: Scope, delivery: Delivery): Promise<void> {
  try {
    await scope.inWorker("recordDelivery", delivery);
  } catch (error) {
    const reason = error instanceof OverLimit ? error.message : BROKEN_OFF;
    await scope
      .inWorker("recordUnattributed", { delivery, reason, withFiles: true })
      .catch((again: unknown) => {
        if (!(again instanceof OverLimit)) throw error;
        return scope.inWorker("recordUnattributed", { delivery, reason, withFiles: false });
      });
    // What is past a limit would be so again.
    if (!(error instanceof OverLimit)) throw error;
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

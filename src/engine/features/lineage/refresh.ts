import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import type { EventOf, JournalEvent } from "../../../protocol/events.ts";
import { isRoot } from "../../../protocol/kinds.ts";
import { copyOf } from "../../../protocol/reducer/reduce.ts";
import { Git } from "../../services/git/git.ts";
import { Store } from "../../services/git/store.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { recordActivity, spanId, spansIn, taskRow } from "./activity.ts";
import type { Writer } from "./attribution/change.ts";
import type { Delivery, Step } from "./attribution/record.ts";
import { OverLimit, repositoryOf } from "./attribution/scope.ts";
import { Scope, type WorkerPool } from "./attribution/worker-pool.ts";
import { batches } from "./warehouse/reader.ts";
import { timeOf } from "./warehouse/tables.ts";
import { Records } from "./warehouse/team.ts";
import type { Warehouse } from "./warehouse/warehouse.ts";

const MAX_ATTEMPTS = 5;
const RECORDING_FAILED = "recording the lines failed, as engine.log tells";
const FAMILY = "SELECT id FROM tasks WHERE id = ? OR parent = ?";
/** Agents run on this thread too, so a long task is read and written this many rows at a time. */
const PAGE_ROWS = 500;

/** The tasks whose lines are still to be recorded, each with how often that has failed. */
const Unrecorded = z.record(z.string(), z.number());

/** Folds the journal's new events into the warehouse. Every write can be repeated, so a crash costs only time. */
export async function refresh(
  journal: Journal,
  warehouse: Warehouse,
  workers: WorkerPool,
  stateFolder: string,
): Promise<void> {
  const state = copyOf(journal.state);
  // A journal that was started afresh has a new person, and numbers its events anew.
  const cursor = `journal ${Object.keys(state.people)[0]}`;
  const after = Math.min(Number(warehouse.mark(cursor) ?? 0), state.seq);
  const unrecorded = Unrecorded.parse(JSON.parse(String(warehouse.mark("unrecorded") ?? "{}")));
  if (after === state.seq && Object.keys(unrecorded).length === 0) return;
  // An eval's tasks are trials, and no part of the record of real work.
  const changed = journal.tasksChangedSince(after).filter((id) => !state.tasks[id]?.eval);

  const repositories = new Map<string, string>();
  for (const task of changed.flatMap((id) => state.tasks[id] ?? [])) {
    const root = state.projects[task.project]?.root ?? "";
    const repository =
      warehouse.get("tasks", task.id)?.repository ??
      repositories.get(root) ??
      (await repositoryOf(new Git(root)));
    repositories.set(root, repository);
    const events = await eventsOf(journal, task.id, state.seq + 1);
    const copiedBy = pickFinder(events);
    for (const spans of batches(
      spansIn(events, Math.max(after, forkOf(events)?.seq ?? 0), journal.blobs).filter(
        (span) => !copiedBy(span),
      ),
      () => 1,
      PAGE_ROWS,
    )) {
      warehouse.put("spans", spans);
      await setImmediate();
    }
    warehouse.atomically(() => {
      warehouse.put("tasks", [taskRow(state, task, events, repository)]);
      recordActivity(journal, warehouse, task, withoutInherited(events), after);
    });
    // A backlog can be thousands of tasks.
    await setImmediate();
  }

  const failures: typeof unrecorded = {};
  for (const id of new Set([...Object.keys(unrecorded), ...changed])) {
    const root = state.tasks[id];
    if (!root || !isRoot(root)) continue;
    const attempts = unrecorded[id] ?? 0;
    const page = { after: id in unrecorded ? 0 : after, before: state.seq + 1 };
    const scope = new Scope(new Store(stateFolder, root.project), new Records(warehouse), { workers });
    try {
      await recordDeliveries(journal, scope, id, page);
      if (attempts > 0)
        warehouse.remove("unattributed", `reason = ? AND task IN (${FAMILY})`, RECORDING_FAILED, id, id);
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
  const copiedBy = pickFinder(own);
  for (const event of own) {
    if (event.type === "task.created") known.push(event.base.commit);
    if (event.type === "task.merging") known.push(event.commit);
    if (event.type === "task.rebased") known.push(event.onto);
    if (event.type !== "work.accepted" && event.type !== "plan.accepted" && event.type !== "subtask.merged")
      continue;
    if (event.seq > Math.max(after, forkOf(own)?.seq ?? 0)) {
      const task = event.type === "subtask.merged" ? event.child : (copiedBy(event)?.child ?? root);
      const events = task === root ? own : await eventsOf(journal, task, event.seq);
      const steps = await stepsBefore(journal, events, event.seq);
      const delivery = { root, task, commit: event.commit, known, at: timeOf(event.at), steps };
      await record(scope, delivery).catch((error: unknown) => failures.push(error));
    }
    known.push(event.commit);
  }
  const left = unfinishedIn(own, after);
  if (left)
    await record(scope, { root, task: root, known, steps: await stepsBefore(journal, own, before), ...left });
  if (failures.length > 0) throw failures[0];
}

function forkOf(events: JournalEvent[]): EventOf<"task.forked"> | undefined {
  return events.find((event) => event.type === "task.forked");
}

/** Gives the pick that copied an event from an attempt, if one did. */
function pickFinder(
  events: JournalEvent[],
): (event: { seq: number }) => EventOf<"attempt.picked"> | undefined {
  const picks = events.filter((event) => event.type === "attempt.picked");
  return ({ seq }) => picks.find((pick) => seq >= pick.from && seq < pick.seq);
}

/** What a fork or a pick copied is on record as its origin's. Only the session that it goes on with is its own too. */
function withoutInherited(all: JournalEvent[]): JournalEvent[] {
  const copiedBy = pickFinder(all);
  const lastSessions = new Map(
    all.flatMap((event) => (event.type === "session.started" ? [[copiedBy(event), event]] : [])),
  );
  const events = all.filter((event) => {
    const pick = copiedBy(event);
    return !pick || event === lastSessions.get(pick) || event.type === "workspace.reset";
  });
  const forkedAt = forkOf(events)?.seq ?? 0;
  const session = events.findLast(({ type, seq }) => type === "session.started" && seq < forkedAt);
  return events.filter((event) => event.seq > forkedAt || event === session || event.type === "task.created");
}

/** The lines that a fork inherited were written in the turns of its origin, whose events outlast even its removal. */
async function stepsBefore(journal: Journal, events: JournalEvent[], before: number): Promise<Step[]> {
  const own = stepsIn(withoutInherited(events).filter(({ seq }) => seq < before));
  const pick = events.findLast(
    (event): event is EventOf<"attempt.picked"> => event.type === "attempt.picked" && event.seq < before,
  );
  if (pick) return [...stepsIn(await eventsOf(journal, pick.child, pick.seq)), ...own];
  const fork = forkOf(events);
  if (!fork) return own;
  return [...(await stepsBefore(journal, await eventsOf(journal, fork.from, fork.seq), fork.until)), ...own];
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

/** Work whose lines could not be followed is marked so, or it would look like a person's. */
async function record(scope: Scope, delivery: Delivery): Promise<void> {
  // An answer, or a task that changed nothing, has no lines and needs no worker.
  if (!delivery.unfinished && delivery.known.includes(delivery.commit)) return;
  try {
    await scope.inWorker("recordDelivery", delivery);
  } catch (error) {
    const reason = error instanceof OverLimit ? error.message : RECORDING_FAILED;
    await scope
      .inWorker("recordUnattributed", { delivery, reason, withFiles: true })
      .catch((again: unknown) => {
        if (!(again instanceof OverLimit)) throw error;
        return scope.inWorker("recordUnattributed", { delivery, reason, withFiles: false });
      });
    // A retry would hit the same limit.
    if (!(error instanceof OverLimit)) throw error;
  }
}

/** `events` are a task's, from its creation on. */
export function stepsIn(events: JournalEvent[]): Step[] {
  const steps: Step[] = [];
  let previous = "";
  let reply: Writer | undefined;
  let writer: Writer | undefined;
  let visit = "none" as "none" | "open" | "unsaved";
  for (const event of events) {
    if (event.type === "task.created") previous = event.base.commit;
    else if (event.type === "workspace.reset") previous = event.commit;
    else if (event.type === "incoming.taken" && event.incoming.kind === "edits")
      steps.push({ commit: event.incoming.to, previous: event.incoming.from, writer: null });
    else if (event.type === "model.replied") reply = { session: event.session, span: spanId(event) };
    else if (event.type === "tool.started") writer = reply;
    else if (event.type === "shell.handed") visit = "open";
    else if (event.type === "shell.detached") visit = event.saved ? "none" : "unsaved";
    else if (event.type === "workspace.checkpointed") {
      const by = visit === "none" && !event.byPerson ? writer : null;
      if (by !== undefined) steps.push({ commit: event.commit, previous, writer: by });
      previous = event.commit;
      if (visit === "unsaved") visit = "none";
    }
  }
  return steps;
}

import { randomUUID } from "node:crypto";
import type { NewEvent } from "../../../protocol/events.ts";
import { isRoot } from "../../../protocol/kinds.ts";
import { childrenOf, droppedSubtasks, type PlanEntry, subtaskViews } from "../../../protocol/plan.ts";
import { progressOf } from "../../../protocol/present/status.ts";
import { isActive, type Task } from "../../../protocol/state.ts";
import { headline, someOf } from "../../../protocol/text.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { tipOf } from "../../services/git/base.ts";
import { readableCommit } from "../../services/git/filter-records.ts";
import { applyChange, type Merged, mergeTrees } from "../../services/git/merge.ts";
import { fileList } from "../../services/prompts.ts";
import { budgetProblem } from "../../workspace/budgets.ts";
import { weakenedTests } from "../checks/judge.ts";
import { checksOf, verify } from "../checks/verify.ts";
import { commitTree, handBack, publish } from "../delivery.ts";
import { conflictMessage, noteMerged, withoutMarkers } from "../incoming/merges.ts";
import { type Job, TITLE_LENGTH } from "../job.ts";
import { prepareWork } from "../outgoing.ts";

/** By plan. */
const mergeQueues = new KeyedMutex();

/**
 * One step of a task whose plan is running: start what is ready, then wait for something to change.
 * When no subtask can move, the task takes on the state of those that have stopped.
 */
export async function coordinate(job: Job, signal: AbortSignal): Promise<void> {
  const { journal } = job;
  await job.workspace.close();
  // Further merges may come while one is being exported.
  const isNew = (head: string): boolean => head !== job.task.exportTried && head !== job.task.base.commit;
  for (let { head } = job.task; head !== null && isNew(head); { head } = job.task) await publish(job, head);
  if (job.task.state !== "running") return;

  const entries = job.task.plan?.entries ?? [];
  const dropped = droppedSubtasks(journal.state, job.task);
  if (entries.every(({ id, merged }) => merged || dropped.has(id))) return finishPlan(job, dropped);
  const children = (): Task[] => childrenOf(journal.state, job.task);
  const room = job.task.binding.maxAgents - children().filter(({ state }) => isActive(state)).length;
  const done = new Set(entries.filter(({ merged }) => merged).map(({ id }) => id));
  const ready = entries.filter(({ task, needs }) => task === null && needs.every((id) => done.has(id)));
  // Each would get a sandbox and a set-up, only to be paused.
  const problem = ready.length > 0 ? budgetProblem(job) : null;
  if (!problem) for (const entry of ready.slice(0, Math.max(0, room))) startSubtask(job, entry);

  if (!children().some(({ state }) => isActive(state))) return problem ? job.pauseFor(problem) : halt(job);
  const states = (): string =>
    [job.task.plan?.entries.length, ...children().map(({ state }) => state)].join();
  const before = states();
  await journal.until(() => states() !== before, signal, job.task.id);
}

/** A plan that has stopped over this subtask looks again at what it can do. */
export function wakeParent({ task, root, journal, scheduler }: Job): void {
  if (isRoot(task) || (root.state !== "waiting" && root.state !== "failed")) return;
  const parent = scheduler.jobOf(root.id);
  journal.append(parent.moved("queued", null));
  scheduler.wake(parent);
}

function startSubtask(job: Job, { id: subtask, title, detail, check }: PlanEntry): void {
  const { journal, scheduler } = job;
  const { id: parent, alias, project, approvals, branch, binding } = job.task;
  const task = randomUUID();
  const instructions = journal.eventsOfType(parent, "task.instructed");
  journal.append(
    {
      type: "task.created",
      ...{ task, project, approvals, branch, binding, check, parent, subtask },
      alias: `${alias}/${subtask}`,
      goal: `${title}\n\n${detail}`.trim(),
      title: headline(title, TITLE_LENGTH) || subtask,
      base: { commit: tipOf(job.task), branch: null, includesUncommitted: false },
      ...{ budget: {}, planned: false, checkIsDefault: false, by: null },
    },
    { type: "execution.started", task, execution: randomUUID() },
    ...instructions.map(({ body, by }): NewEvent => ({
      type: "task.instructed",
      task,
      body,
      by,
      relayed: true,
    })),
    { type: "subtask.started", task: parent, subtask, child: task },
  );
  scheduler.wake(scheduler.jobOf(task));
}

function halt(job: Job): void {
  const subtasks = subtaskViews(job.journal.state, job.task);
  for (const state of ["waiting", "paused", "failed"] as const) {
    const stopped = subtasks.find((subtask) => subtask.state === state);
    if (!stopped) continue;
    const reason = `${progressOf(subtasks)}. ${stopped.id} is ${state}: ${stopped.reason ?? ""}`;
    return state === "waiting" ? job.waitFor("subtask", reason) : job.stop(state, reason);
  }
  throw new Error("A plan has open subtasks, and none that could start.");
}

/** From here on it is an ordinary task whose work is the branch. A model is only needed if its own check fails. */
async function finishPlan(job: Job, dropped: Set<string>): Promise<void> {
  const { task, journal } = job;
  const commit = tipOf(task);
  const execution = randomUUID();
  await job.workspace.reset(`${commit}^{tree}`, commit, (reset) => {
    const subtasks = subtaskViews(journal.state, job.task);
    const result = [
      `${progressOf(subtasks)}.`,
      ...subtasks
        .filter(({ id }) => !dropped.has(id))
        .map(({ id, note, title }) => `- ${id}: ${headline(note ?? title, 200)}`),
    ].join("\n");
    return [
      { type: "plan.finished", task: task.id, result },
      ...(dropped.size > 0
        ? [job.finding(`Left undone, since you cancelled a subtask: ${[...dropped].join(", ")}.`)]
        : []),
      reset,
      { type: "execution.started", task: task.id, execution },
      { type: "work.committed", task: task.id, execution, commit },
    ];
  });
}

/** Puts a subtask's result on the task's branch, one at a time, and only if every check passes there. */
export function mergeSubtask(job: Job, work: string, signal: AbortSignal): Promise<void> {
  let isWaiting = true;
  if (mergeQueues.isLocked(job.root.id)) job.hold("Waiting for its turn in the merge queue.");
  const merging = mergeQueues.run(job.root.id, () => {
    isWaiting = false;
    signal.throwIfAborted();
    job.hold(null);
    return merge(job, work, signal);
  });
  // A subtask that is stopped leaves the queue at once, and not after the checks ahead of it.
  const left = new Promise<void>((resolve) => signal.addEventListener("abort", () => isWaiting && resolve()));
  return Promise.race([merging, left]);
}

async function merge(job: Job, work: string, signal: AbortSignal): Promise<void> {
  const { task, root, store } = job;
  const head = tipOf(root);
  const hasMoved = head !== task.base.commit;
  const merged = hasMoved ? await mergeWork(job, head, work) : null;
  const { tree, conflicts } = merged ?? { tree: await store.treeOf(work), conflicts: [] };
  /** The agent must see what the check saw, so its workspace moves onto the branch. */
  const moveOnto = (text: string, ...findings: string[]): Promise<void> =>
    job.workspace.reset(tree, head, (reset) => [
      { type: "task.rebased", task: task.id, onto: head },
      { ...reset, conflicts },
      job.message(text),
      ...findings.map((finding) => job.finding(finding)),
    ]);
  if (merged && conflicts.length > 0) {
    const others = "work that other subtasks have merged";
    const whole = await withoutMarkers(job, merged);
    if (whole.length === 0) return moveOnto(conflictMessage(others, conflicts));
    // Agents wrote both sides, so this one can make its change again.
    const marked = conflicts.filter((file) => !whole.includes(file));
    return moveOnto(
      `git cannot merge these files with ${others}. Your workspace now has only their version. Make your change again on top of it, and keep theirs:\n${fileList(whole)}\n\n${marked.length > 0 ? conflictMessage(others, marked) : "Then finish again."}`,
      `Another subtask changed ${someOf(whole)} too, which git cannot merge. The agent was asked to make its change again on that version.`,
    );
  }

  // One commit, so that the branch holds no state that was not checked.
  const joined = await commitTree(job, tree, [head]);
  // Another subtask may have put these files under a filter.
  const { commit, faults } = await prepareWork(job, joined, () => Promise.resolve(joined), [head]);
  if (faults.length > 0) {
    await moveOnto(
      "Your workspace now holds what other subtasks have merged too, with your changes uncommitted.",
    );
    return handBack(job, faults);
  }
  await store.keep(root.id, "results", commit);
  const outcome = checksOf(job).length > 0 ? await verify(job, head, commit, signal) : "passed";
  if (outcome === "failed" && hasMoved) {
    await moveOnto(
      "That check ran on your work together with what other subtasks have merged. Your workspace now holds both, with your changes uncommitted.",
    );
  }
  if (outcome !== "passed") return;

  const findings = await weakenedTests(store, head, commit);
  // A pause or an instruction that came during the check goes first.
  if (job.task.state !== "running" || job.task.messages.some(({ kind }) => kind === "instruction")) return;
  job.stop(
    "done",
    null,
    { type: "subtask.merged", task: root.id, child: task.id, commit },
    { type: "work.accepted", ...job.ids, commit: work, verified: true },
    ...findings.map((finding) => job.finding(finding)),
  );
}

/** Two versions of an encrypted file or a pointer always conflict, where what the agents wrote may not. */
async function mergeWork(job: Job, head: string, work: string): Promise<Merged> {
  const { store, task } = job;
  const merged = await mergeTrees(store, task.base.commit, head, work);
  await noteMerged(job, [head, work], merged, []);
  if (merged.conflicts.length === 0) return merged;
  const readable = (commit: string): Promise<string> => readableCommit(store, commit);
  const [from, to, onto] = await Promise.all([readable(task.base.commit), readable(work), readable(head)]);
  return onto === head ? merged : applyChange(store, from, to, onto);
}

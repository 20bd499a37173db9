import { randomUUID } from "node:crypto";
import type { NewEvent } from "../../../protocol/events.ts";
import { childrenOf, droppedSubtasks, type PlanEntry, subtaskViews } from "../../../protocol/plan.ts";
import { progressOf } from "../../../protocol/present/status.ts";
import { isActive } from "../../../protocol/task-states.ts";
import { headline } from "../../../protocol/text.ts";
import { budgetProblem } from "../../workspace/budgets.ts";
import type { Job } from "../../workspace/task-handle.ts";
import { publish } from "../branch.ts";
import { TITLE_LENGTH } from "../create.ts";

/**
 * One step of a task whose plan is running: start what is ready, then wait for something to change.
 * When no subtask can move, the task takes on the state of those that have stopped.
 */
export async function coordinate(job: Job, signal: AbortSignal): Promise<void> {
  const { journal } = job.engine;
  await job.workspace.close();
  // Further merges may come while one is being exported.
  for (let { head } = job.task; head !== null && head !== job.task.exportTried; { head } = job.task)
    await publish(job, head);
  if (job.task.state !== "running") return;

  const entries = job.task.plan?.entries ?? [];
  const dropped = droppedSubtasks(journal.state, job.task);
  if (entries.every(({ id, merged }) => merged || dropped.has(id))) return finishPlan(job, dropped);
  const room =
    job.task.binding.maxAgents -
    childrenOf(journal.state, job.task).filter(({ state }) => isActive(state)).length;
  const done = new Set(entries.filter(({ merged }) => merged).map(({ id }) => id));
  const ready = entries.filter(({ task, needs }) => task === null && needs.every((id) => done.has(id)));
  // Each would get a sandbox and a set-up, only to be paused.
  const problem = ready.length > 0 ? budgetProblem(job) : null;
  if (!problem) for (const entry of ready.slice(0, Math.max(0, room))) startSubtask(job, entry);

  const children = childrenOf(journal.state, job.task);
  if (!children.some(({ state }) => isActive(state))) return problem ? job.pauseFor(problem) : halt(job);
  const standing = (): string =>
    [job.task.plan?.entries.length, ...childrenOf(journal.state, job.task).map(({ state }) => state)].join();
  const before = standing();
  await journal.until(() => standing() !== before, signal);
}

function startSubtask(job: Job, { id: subtask, title, detail, check }: PlanEntry): void {
  const { journal, scheduler } = job.engine;
  const { id: parent, alias, project, approvals, branch, base, head, binding } = job.task;
  const task = randomUUID();
  const instructions = journal.eventsOfType(parent, "task.instructed");
  journal.append(
    {
      type: "task.created",
      ...{ task, project, approvals, branch, binding, check, parent, subtask },
      alias: `${alias}/${subtask}`,
      goal: `${title}\n\n${detail}`.trim(),
      title: headline(title, TITLE_LENGTH) || subtask,
      base: { commit: head ?? base.commit, branch: null, includesUncommitted: false },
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
  const subtasks = subtaskViews(job.engine.journal.state, job.task);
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
  const { task, engine } = job;
  const commit = task.head ?? task.base.commit;
  const execution = randomUUID();
  await job.workspace.reset(`${commit}^{tree}`, commit, (reset) => {
    const subtasks = subtaskViews(engine.journal.state, job.task);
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

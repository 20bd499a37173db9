import type { LogEntry } from "../../../protocol/events.ts";
import { Failure } from "../../../protocol/failure.ts";
import { isRacing, isRoot } from "../../../protocol/kinds.ts";
import { childrenOf } from "../../../protocol/plan.ts";
import { isActive, type Task } from "../../../protocol/state.ts";
import { approvalView, type CheckRun, type TaskView, taskView } from "../../../protocol/views.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { readableTrees } from "../../services/git/filter-records.ts";
import { Git } from "../../services/git/git.ts";
import { shownPatch } from "../../services/git/patch.ts";
import { logEntryOf, readable, replyDetails } from "../../services/model/messages.ts";
import { knownProject } from "../../services/settings.ts";
import { viewOf } from "../../tasks/handlers.ts";
import { changesOf, lookAtBranches } from "../../tasks/incoming/edits.ts";
import type { Job } from "../../tasks/job.ts";
import { checkpointsOf } from "../../tasks/rewind.ts";
import { driftOf } from "../../tasks/sync.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import type { Connection, ServerHandlers } from "../connection.ts";

// Commands that only look at tasks.

const MAX_SCROLLBACK_ROWS = 5000;
const MAX_FILES = 100_000;
/** Measuring a task's drift costs a git command, so only the newest are measured. */
const MAX_DRIFTS = 50;

export const INSPECTION_HANDLERS = {
  async "task.list"({ allProjects, archived }, { engine, caller }) {
    const { journal } = engine;
    const root = allProjects ? null : await findRoot(caller.cwd);
    const project = root === null ? undefined : knownProject(journal, root);
    const own = (): Task[] =>
      Object.values(journal.state.tasks).filter(
        (task) => isRoot(task) && !task.eval && (root === null || task.project === project?.id),
      );
    await lookAtBranches(engine, own());
    if (root === null || project) await engine.beforeShowingTasks(project?.id);
    const tasks = own().filter((task) => !task.archived || (archived && !task.removal));
    const { state } = journal;
    const comparisons = await engine.overlaps.compare(tasks);
    return tasks.map((task) => taskView(state, task, comparisons[task.id]));
  },

  async "task.show"({ task, compare }, connection) {
    const job = await connection.job(task);
    await lookAtBranches(connection.engine, [job.task]);
    if (job.task.state === "done") await connection.engine.beforeShowingTasks(job.task.project);
    return compare ? comparedView(connection, job) : connection.view(job);
  },

  async "task.wait"({ task }, connection) {
    const job = await connection.job(task);
    await connection.engine.journal.until(() => !isActive(job.task.state), connection.gone, job.task.id);
    await lookAtBranches(connection.engine, [job.task]);
    return comparedView(connection, job);
  },

  async "task.log"({ task, wait, own, details, ...range }, connection) {
    const { journal } = connection.engine;
    const job = await connection.job(task);
    // After a pick, the task has that attempt's conversation as its own.
    const page = { ...range, family: !own && (job.task.plan !== null || isRacing(job.task)) };
    const hasEvents = (): boolean => journal.eventsOf(job.ids.task, { ...page, limit: 1 }).length > 0;
    if (wait) await journal.until(hasEvents, connection.gone, job.task.id);
    const entries = journal.eventsOf(job.ids.task, page).map((event): LogEntry => ({
      ...logEntryOf(journal.blobs, event),
      ...(details &&
        (event.type === "model.replied" || event.type === "tool.called") && {
          details: replyDetails(journal.blobs, event.body),
        }),
      ...("task" in event &&
        event.task !== job.task.id && { ofSubtask: journal.state.tasks[event.task]?.subtask ?? "" }),
    }));
    return { task: viewOf(job), entries };
  },

  async "task.memory"({ task }, connection) {
    const job = await connection.job(task);
    const { memory, journal } = connection.engine;
    const own = await memory.refresh(job.task, job.store);
    const parts = await Promise.all(
      (job.task.race ? [] : childrenOf(journal.state, job.task)).map((child) =>
        memory.refresh(child, job.store),
      ),
    );
    const { base, work } = await changesOf(job, () => lastCheckpoint(job));
    const changedFiles = await job.store.changedFiles(base, work);
    return { ...own, changedFiles, notes: [own, ...parts].flatMap(({ notes }) => notes) };
  },

  async "task.diff"({ task: name }, connection) {
    const job = await connection.job(name);
    await lookAtBranches(connection.engine, [job.task]);
    const { store, task } = job;
    const { base, work } = await changesOf(job, () => job.workspace.latestCheckpoint());
    const shown = await shownPatch(store, ...(await readableTrees(store, base, work)));
    return { task: task.alias, base, commit: work, ...shown };
  },

  "task.patch": async (params, connection) =>
    connection.patches.read((await connection.job(params.task)).store, params),

  async "task.checkpoints"({ task }, connection) {
    const checkpoints = await checkpointsOf(await connection.job(task));
    return checkpoints.map(({ number, commit, after, at }) => ({ number, commit, after, at }));
  },

  async "task.checks"({ task: name }, connection) {
    const { task } = await connection.job(name);
    const { journal } = connection.engine;
    return [task, ...childrenOf(journal.state, task)].flatMap(({ id, alias }): CheckRun[] => {
      const last = journal.eventsOfType(id, "check.finished").findLast((run) => run.outcome !== "surveyed");
      if (!last) return [];
      const { command, outcome, body } = last;
      return [{ task: alias, command, outcome, output: readable(journal.blobs, body) }];
    });
  },

  async "task.terminal"({ task, cols }, connection) {
    const { ids } = await connection.job(task);
    return connection.engine.live.frame(ids.task, { cols, rows: MAX_SCROLLBACK_ROWS }).screen;
  },

  async "task.drift"({ task }, connection) {
    if (task !== undefined) return driftOf([await connection.job(task)]);
    const { journal, scheduler } = connection.engine;
    const project = knownProject(journal, await findRoot(connection.caller.cwd).catch(() => ""));
    const tasks = Object.values(journal.state.tasks).filter(
      (each) => each.project === project?.id && isRoot(each) && !each.eval,
    );
    // The cockpit asks this from time to time, which also picks up the person's commits on task branches.
    await lookAtBranches(connection.engine, tasks);
    return driftOf(tasks.slice(-MAX_DRIFTS).map(({ id }) => scheduler.jobOf(id)));
  },

  async "task.overlaps"({ task }, connection) {
    const { journal, overlaps } = connection.engine;
    return overlaps.compare(
      task === undefined ? Object.values(journal.state.tasks) : [(await connection.job(task)).task],
    );
  },

  async "plan.show"({ task }, connection) {
    const { plan, alias } = (await connection.job(task)).root;
    if (!plan || plan.entries.length === 0)
      throw new Failure(
        `${alias} has no plan${plan ? " yet" : ". `pitwall run --plan` starts a task with one"}.`,
      );
    const subtasks = plan.entries.map(({ id, title, detail, needs, check }) => ({
      id,
      title,
      detail,
      needs,
      check: check ?? "",
    }));
    return { setup: plan.setup, hosts: plan.hosts, subtasks };
  },

  "approval.list": (_params, { engine: { journal } }) =>
    Object.values(journal.state.approvals).map((approval) => approvalView(journal.state, approval)),

  async "project.files"({ task }, connection) {
    if (task === undefined) {
      const repo = new Git(await findRoot(connection.caller.cwd));
      return (await repo.list(["ls-files", "-z"])).slice(0, MAX_FILES);
    }
    const job = await connection.job(task);
    const commit = job.execution.checkpoint ?? job.task.base.commit;
    return (await job.store.list(["ls-tree", "-r", "-z", "--name-only", commit])).slice(0, MAX_FILES);
  },
} satisfies Partial<ServerHandlers>;

async function comparedView({ engine }: Connection, { journal, task }: Job): Promise<TaskView> {
  // The state of now, since the task may go on during the comparison.
  const view = taskView(journal.state, task);
  return { ...view, ...(await engine.overlaps.compare([task]))[task.id] };
}

import type { LogEntry } from "../../../protocol/events.ts";
import { childrenOf } from "../../../protocol/plan.ts";
import { isActive, type Task } from "../../../protocol/state.ts";
import { taskView } from "../../../protocol/views.ts";
import { catchUpOnLandings } from "../../features/cleanup/keep-tidy.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { logEntryOf, replyDetails } from "../../services/model/messages.ts";
import { knownProject } from "../../services/settings.ts";
import { createTask } from "../../tasks/create.ts";
import { changesOf, lookAtBranches } from "../../tasks/incoming/edits.ts";
import { cancel, interrupt, pause, resume, say } from "../../tasks/steering.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import { forwardOnce, serverPorts } from "../../workspace/network.ts";
import type { Handlers } from "../connection.ts";
import { steer, viewOf } from "./on-task.ts";

export const TASK_HANDLERS = {
  async "task.start"(params, connection) {
    const { engine, caller } = connection;
    const { job, notices } = await createTask(engine, engine.scheduler, caller, params);
    return { task: viewOf(job), notices };
  },

  async "task.list"({ allProjects, archived }, { engine, caller }) {
    const { journal } = engine;
    const root = allProjects ? null : await findRoot(caller.cwd);
    const project = root === null ? undefined : knownProject(journal, root);
    const own = (): Task[] =>
      Object.values(journal.state.tasks).filter(
        (task) => task.parent === null && (root === null || task.project === project?.id),
      );
    await lookAtBranches(engine, own());
    if (root === null || project) await catchUpOnLandings(engine, project?.id);
    const tasks = own().filter((task) => !task.archived || (archived && !task.removal));
    return tasks.map((task) => taskView(journal.state, task));
  },

  async "task.show"({ task }, connection) {
    const job = await connection.job(task);
    await lookAtBranches(connection.engine, [job.task]);
    if (job.task.state === "done") await catchUpOnLandings(connection.engine, job.task.project);
    return viewOf(job);
  },

  async "task.memory"({ task }, connection) {
    const job = await connection.job(task);
    const { memory, journal } = connection.engine;
    const own = await memory.refresh(job.task, job.store);
    const parts = await Promise.all(
      childrenOf(journal.state, job.task).map((child) => memory.refresh(child, job.store)),
    );
    const { base, work } = await changesOf(job, () => lastCheckpoint(job));
    const changedFiles = await job.store.changedFiles(base, work);
    return { ...own, changedFiles, notes: [own, ...parts].flatMap(({ notes }) => notes) };
  },

  "task.patch": async (params, connection) =>
    connection.patches.read((await connection.job(params.task)).store, params),

  async "task.wait"({ task }, connection) {
    const job = await connection.job(task);
    await connection.engine.journal.until(() => !isActive(job.task.state), connection.gone);
    await lookAtBranches(connection.engine, [job.task]);
    return viewOf(job);
  },

  async "task.log"({ task, wait, own, details, ...range }, connection) {
    const { journal } = connection.engine;
    const job = await connection.job(task);
    const page = { ...range, family: !own && job.task.plan !== null };
    if (wait)
      await journal.until(
        () => journal.eventsOf(job.ids.task, { ...page, limit: 1 }).length > 0,
        connection.gone,
      );
    const entries = journal.eventsOf(job.ids.task, page).map((event): LogEntry => ({
      ...logEntryOf(journal.blobs, event),
      ...(details && event.type === "model.replied" && { details: replyDetails(journal.blobs, event.body) }),
      ...("task" in event &&
        event.task !== job.task.id && { ofSubtask: journal.state.tasks[event.task]?.subtask ?? "" }),
    }));
    return { task: viewOf(job), entries };
  },

  "task.say": ({ task, text, ...enclosures }, connection) =>
    steer(connection, task, (job) => say(job, text, connection.caller, enclosures)),
  "task.resume": ({ task, check }, connection) =>
    steer(connection, task, (job) => resume(job, check, connection.caller)),
  "task.interrupt": ({ task }, connection) =>
    steer(connection, task, (job) => interrupt(job, connection.caller.actor)),
  "task.pause": ({ task }, connection) =>
    steer(connection, task, (job) => pause(job, connection.caller.actor)),
  "task.cancel": ({ task }, connection) =>
    steer(connection, task, (job) => cancel(job, connection.caller.actor)),

  async "task.forward"({ task, port: named, to }, connection) {
    const job = await connection.job(task);
    const [inside, ...others] = named === undefined ? await serverPorts(job) : ([named] as const);
    const port = await forwardOnce(job, inside, to);
    return { task: job.task.alias, inside, others, port, url: `http://127.0.0.1:${port}` };
  },
} satisfies Partial<Handlers>;

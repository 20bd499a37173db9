import { z } from "zod";
import { UsageError } from "../../../protocol/failure.ts";
import { PlanDraft } from "../../../protocol/values.ts";
import { approvalView } from "../../../protocol/views.ts";
import { parseJsonc } from "../../base/formats.ts";
import { answerApproval, findApproval, replacePlan, wordsOf } from "../../tasks/answers.ts";
import { changeApprovalMode } from "../../tasks/approval-mode.ts";
import { onTask, rootFor, steer, viewOf } from "../../tasks/handlers.ts";
import { createTask } from "../../tasks/create.ts";
import { acceptTests } from "../../tasks/delivery.ts";
import { lookAtBranches } from "../../tasks/incoming/edits.ts";
import { land, previewLanding, resolveLanding } from "../../tasks/landing.ts";
import { actOnAnswer, finish, switchMode } from "../../tasks/modes.ts";
import { rewind } from "../../tasks/rewind.ts";
import { cancel, interrupt, pause, resume, say } from "../../tasks/steering.ts";
import { stoppedTasks } from "../../tasks/stopped.ts";
import { sync } from "../../tasks/sync.ts";
import { takeBack } from "../../tasks/take-back.ts";
import { undoLanding } from "../../tasks/undo-landing.ts";
import { forwardOnce, serverPorts } from "../../workspace/network.ts";
import type { ServerHandlers } from "../connection.ts";

// Commands that start or change a task.

export const TASK_HANDLERS = {
  async "task.start"(params, { engine, caller }) {
    const { job, notices } = await createTask(engine, engine.scheduler, caller, params);
    return { task: viewOf(job), notices };
  },

  "task.say": ({ task, text, ...attachments }, connection) =>
    steer(connection, task, (job) => say(job, text, connection.caller, attachments)),

  "task.takeBack": ({ task }, connection) =>
    onTask(connection, task, (job) => takeBack(job, connection.caller.actor)),

  "task.approvals": ({ task, mode }, connection) =>
    steer(connection, task, (job) => changeApprovalMode(job, mode, connection.caller.actor)),

  "task.resume": ({ task, ...options }, connection) =>
    steer(connection, task, (job) => resume(job, options, connection.caller)),

  "task.stopped": (_params, { engine, caller }) =>
    stoppedTasks(engine.journal.state, engine.scheduler, caller),

  "task.interrupt": ({ task }, connection) =>
    steer(connection, task, (job) => interrupt(job, connection.caller.actor)),

  "task.pause": ({ task }, connection) =>
    steer(connection, task, (job) => pause(job, connection.caller.actor)),

  "task.cancel": ({ task }, connection) =>
    steer(connection, task, (job) => cancel(job, connection.caller.actor)),

  "task.act": ({ task, ...options }, connection) =>
    steer(connection, task, (job) => actOnAnswer(job, options, connection.caller)),

  "task.finish": ({ task }, connection) => steer(connection, task, (job) => finish(job, connection.caller)),

  "task.switch": ({ task, mode }, connection) =>
    steer(connection, task, (job) => switchMode(job, mode, connection.caller)),

  async "approval.answer"({ approval: name, ...given }, connection) {
    const { journal, secrets, scheduler } = connection.engine;
    const job = await connection.job(findApproval(journal, name).task);
    // Looked up again, since another channel may have answered meanwhile.
    const approval = findApproval(journal, name);
    const { answer } = given;
    const reason = wordsOf(approval, given);
    const onlyOnce = answer === "always" && approval.always.length === 0;
    answerApproval(
      job,
      approval,
      onlyOnce ? "once" : answer,
      reason && secrets.mask(reason),
      connection.caller,
    );

    const notices: string[] = [];
    if (onlyOnce && !approval.environment)
      notices.push("No rule can safely cover this, so it is allowed only this once.");
    else if (answer === "always" && !onlyOnce)
      notices.push(`From now on, ${job.project.name} allows: ${approval.always.join("; ")}`);
    if (job.task.state === "paused" && !approval.proposal)
      notices.push(`${job.task.alias} is paused, and goes on when you resume it.`);
    return {
      approval: approvalView(journal.state, approval),
      task: connection.view(scheduler.jobOf(job.root.id)),
      notices,
    };
  },

  "plan.replace": ({ task, json }, connection) =>
    steer(connection, task, (job) =>
      replacePlan(job, parsePlan(json), connection.caller.actor).then(() => []),
    ),

  "task.accept": ({ task, commit }, connection) =>
    steer(connection, task, async (job) => {
      await lookAtBranches(connection.engine, [job.task]);
      connection.engine.journal.append(acceptTests(job, connection.caller.actor, commit));
      return [];
    }),

  "task.compact": ({ task }, connection) =>
    steer(connection, task, (job) => {
      const { alias, state } = job.task;
      if (!job.session || job.session.turns === 0)
        return [`${alias}'s context window is new, so there is nothing to compact.`];
      if (job.session.phase === "working")
        job.journal.append(job.closingSession("asked", connection.caller.actor));
      return state === "running" ? [] : [`The window is compacted when ${alias} goes on.`];
    }),

  "task.rewind": ({ task, to }, connection) =>
    steer(connection, task, (job) => rewind(job, to, connection.caller.actor)),

  "task.sync": ({ task, onto }, connection) =>
    onTask(connection, task, (job) => sync(job, onto, connection.caller)),

  "task.land": ({ task, ...options }, connection) =>
    onTask(connection, task, (job) => land(job, options, connection.caller, connection.gone)),

  async "land.preview"({ tasks: [first = "", ...rest] }, connection) {
    const others = rest.map((name) => connection.job(name));
    return previewLanding(await Promise.all([connection.job(first), ...others]));
  },

  async "land.undo"({ task }, connection) {
    const named = task === undefined ? undefined : (await connection.job(task)).task;
    const root = await rootFor(connection, task);
    const { job, ...undone } = await undoLanding(connection.engine, root, named, connection.caller);
    return { ...undone, task: viewOf(job) };
  },

  "task.resolve": ({ task }, connection) =>
    steer(connection, task, (job) => resolveLanding(job, connection.caller)),

  async "task.forward"({ task, port: named, to }, connection) {
    const job = await connection.job(task);
    const [inside, ...others] = named === undefined ? await serverPorts(job) : ([named] as const);
    const port = await forwardOnce(job, inside, to);
    return { task: job.task.alias, inside, others, port, url: `http://127.0.0.1:${port}` };
  },
} satisfies Partial<ServerHandlers>;

function parsePlan(json: string): PlanDraft {
  const { value, badLine } = parseJsonc(json);
  if (badLine) throw new UsageError(`The plan is not valid JSON, at line ${badLine}.`);
  const { data, error } = PlanDraft.safeParse(value);
  if (error) throw new UsageError(z.prettifyError(error));
  return data;
}

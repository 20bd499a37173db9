import { approvalView } from "../../../protocol/views.ts";
import { answerApproval, findApproval } from "../../tasks/answers.ts";
import type { Handlers } from "../connection.ts";
import { viewOf } from "./on-task.ts";

export const APPROVAL_HANDLERS = {
  "approval.list": (_params, { engine: { journal } }) =>
    Object.values(journal.state.approvals).map((approval) => approvalView(journal.state, approval)),

  async "approval.answer"({ approval: name, answer, reason = null }, connection) {
    const { journal } = connection.engine;
    const job = await connection.job(findApproval(journal, name).task);
    // Looked up again, since another channel may have answered meanwhile.
    const approval = findApproval(journal, name);
    const onlyOnce = answer === "always" && approval.always.length === 0;
    answerApproval(
      job,
      approval,
      onlyOnce ? "once" : answer,
      reason && connection.engine.secrets.mask(reason),
      connection.caller,
    );

    const notices: string[] = [];
    if (onlyOnce) notices.push("No rule can safely cover this, so it is allowed only this once.");
    else if (answer === "always")
      notices.push(`From now on, ${job.project.name} allows: ${approval.always.join("; ")}`);
    if (job.task.state === "paused" && !approval.proposal)
      notices.push(`${job.task.alias} is paused, and goes on when you resume it.`);
    return {
      approval: approvalView(journal.state, approval),
      task: viewOf(connection.engine.scheduler.jobOf(job.root.id)),
      notices,
    };
  },
} satisfies Partial<Handlers>;

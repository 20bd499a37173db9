import { childrenOf, isCoordinating, subtaskViews } from "../../../protocol/plan.ts";
import { planLines } from "../../../protocol/present/status.ts";
import type { State, Task } from "../../../protocol/state.ts";
import { readPrompt } from "../../services/prompts.ts";
import { deliver } from "../delivery.ts";
import type { Job, TaskKind } from "../job.ts";
import { coordinate } from "../plans/coordinator.ts";
import { askAboutPlan, hasImportedPlan, reviewPlan } from "../plans/proposal.ts";
import { HANDS_OFF } from "./hands-off.ts";

/**
 * An initializer drafts a plan, which is tried and shown to the person. Subtasks then do the work, while this task
 * has no agent. Once they are merged, it ends like a hands-off task.
 */
export const PLAN: TaskKind = {
  ...HANDS_OFF,
  role: ({ plan }) => (plan?.stage === "drafting" || plan?.stage === "proposed" ? "initializer" : "coder"),
  // A plan's own set-up counts from when it is proposed.
  setup: ({ plan, binding }) => (plan?.stage === "drafting" ? null : plan?.setup) ?? binding.setup,
  fixedEnvironment: "In a planned task, the plan names the set-up and the checks.",

  briefing: async (job) =>
    job.role === "initializer"
      ? [readPrompt(job.folders, "initializer").trim()]
      : [
          `Other agents have carried out a plan for this goal, and your clone has their work. ${describePlan(job.journal.state, job.task)}`,
          ...(await HANDS_OFF.briefing(job)),
        ],

  ownStep(job, signal) {
    if (isCoordinating(job.task)) return coordinate(job, signal);
    if (!hasImportedPlan(job) || job.approvals.length > 0) return undefined;
    return Promise.resolve(job.journal.append(askAboutPlan(job)));
  },

  hasFinished: (job) => job.task.plan?.stage === "proposed" || HANDS_OFF.hasFinished(job),

  onFinish(job, signal) {
    const { plan } = job.task;
    if (plan?.stage === "proposed") return reviewPlan(job, plan, signal);
    return plan?.stage === "drafting" ? remindOfPlan(job) : deliver(job, signal);
  },

  refusals: {
    ...HANDS_OFF.refusals,
    switch: ({ root }) => `${root.alias} is built from a plan, which is always hands-off.`,
    rewind: ({ task }) =>
      isCoordinating(task)
        ? `${task.alias}'s work is in its subtasks. Rewind one that is not yet merged, such as ${task.alias}/ID.`
        : null,
    attach({ task, journal }) {
      if (task.plan?.stage === "proposed")
        return `${task.alias}'s files are already committed for its plan. Send the plan back first, or edit it.`;
      if (!isCoordinating(task)) return null;
      const open = childrenOf(journal.state, task).filter(({ state }) => state !== "done");
      return `${task.alias}'s agents are in its subtasks. Attach to one of: ${open.map(({ alias }) => alias).join(", ")}`;
    },
  },
};

/** For an agent's opening. */
export function describePlan(state: State, root: Task): string {
  const subtasks = subtaskViews(state, root).map((subtask) => ({ ...subtask, reason: null }));
  return `The plan:\n${planLines(subtasks).join("\n")}`;
}

/** The initializer says that it is finished, and has no plan to show. */
function remindOfPlan(job: Job): void {
  const reminder = job.message("This task needs a plan. Call `plan` with its subtasks.");
  if (job.retries.count("missingPlans") === null) job.journal.append(reminder);
  else job.stop("failed", "The initializer did not write a plan.", reminder);
}

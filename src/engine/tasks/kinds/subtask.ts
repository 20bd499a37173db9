import { promptLimit } from "../../../protocol/models.ts";
import { isCoordinating, subtaskViews } from "../../../protocol/plan.ts";
import { noteLine } from "../../../protocol/present/reports.ts";
import { cutToFit } from "../../base/fit.ts";
import { readPrompt } from "../../services/prompts.ts";
import { deliver } from "../delivery.ts";
import type { Job, TaskKind } from "../job.ts";
import { mergeSubtask } from "../plans/coordinator.ts";
import { HANDS_OFF } from "./hands-off.ts";
import { describePlan, PLAN } from "./plan.ts";

const COMMITS_SHOWN = 10;
const MAX_NOTE_LENGTH = 2000;

/** One part of a plan, with an agent and a workspace of its own. Its work goes through the merge queue onto its parent's branch. */
export const SUBTASK: TaskKind = {
  ...HANDS_OFF,
  // Other subtasks are likely to be queuing.
  whileWaiting: "yield",
  destination: "parent",
  setup: (root) => PLAN.setup(root),
  fixedEnvironment:
    "The plan names the set-up and the checks. If one is wrong, tell the developer with `ask`.",
  check: ({ task, root }) => root.plan?.entries.find((entry) => entry.task === task.id)?.check ?? null,
  briefing,
  onFinish: (job, signal) => deliver(job, signal, mergeSubtask),

  // One that had to queue starts from the branch as it is now.
  onAdmit({ task, root, execution, journal }) {
    if (execution.workspace === "empty" && execution.checkpoint === null && root.head !== null)
      journal.append({ type: "task.rebased", task: task.id, onto: root.head });
  },

  refusals: {
    ...HANDS_OFF.refusals,
    switch: PLAN.refusals.switch,
    edit: ({ task, root }) => `${task.alias} is a subtask. Open ${root.alias} instead.`,
    land: ({ task, root }) => `${task.alias} is a subtask. Land ${root.alias} when it is done.`,
    sync: ({ task, root }) => `${task.alias} is a subtask. Sync ${root.alias} instead.`,
    message: (job) => (isOver(job) ? `${job.task.alias} is over. Speak to ${job.root.alias} instead.` : null),
    rewind: (job) =>
      isOver(job)
        ? `${job.task.alias} is over. Tell ${job.root.alias} what to undo with \`pitwall say\`.`
        : null,
  },
};

function isOver({ task, root }: Job): boolean {
  return task.state === "done" || !isCoordinating(root);
}

/** Subtasks learn of each other only through this, never through chat. */
async function briefing(job: Job): Promise<string[]> {
  const { task, root, journal, folders, memory, store } = job;
  const needs = root.plan?.entries.find((entry) => entry.task === task.id)?.needs ?? [];
  const room = Math.min(MAX_NOTE_LENGTH, promptLimit(task.binding.model) / 4 / Math.max(1, needs.length));
  const plan = describePlan(journal.state, root);
  const handovers = subtaskViews(journal.state, root)
    .filter(({ id }) => needs.includes(id))
    .map(
      ({ id, note }) => `Handover from ${id}:\n${cutToFit(note ?? "None.", room, "git log has the rest")}`,
    );
  const { notes } = await memory.refresh(root, store);
  const agreed = notes.filter(({ kind }) => kind !== "todo").map(noteLine);
  const log = ["log", "--no-show-signature", `--max-count=${COMMITS_SHOWN}`, "--format=%s", task.base.commit];
  return [
    readPrompt(folders, "subtask").trim(),
    plan,
    ...(agreed.length > 0 ? [`Notes for every subtask:\n${agreed.join("\n")}`] : []),
    ...handovers,
    `The latest commits:\n${await store.run(log)}`,
    ...(await HANDS_OFF.briefing(job)),
    `Your subtask is ${task.subtask}: ${task.goal}`,
  ];
}

import { agentTitle } from "../../../protocol/hosted.ts";
import { programIn, type TerminalProgram } from "../../runtimes/terminal/program.ts";
import { deliver } from "../delivery.ts";
import type { Job, TaskKind } from "../job.ts";
import { HANDS_OFF } from "./hands-off.ts";

/** The agent shows its own interface. The turn is the person's whenever that is quiet, until they ask to finish. */
export const TERMINAL: TaskKind = {
  ...HANDS_OFF,
  whileWaiting: "keep",
  fixedEnvironment: "Tell the developer what you would change.",
  // No reply of its becomes a commit message.
  briefing: () => Promise.resolve([]),
  hasFinished,
  onFinish,
  isClosed: (job) => programOf(job) === undefined,
  refusals: {
    act: HANDS_OFF.refusals.act,
    switch: ({ task: { alias } }) =>
      `${alias}'s agent is in its own interface. To have pitwall drive it: pitwall resume ${alias} --agent NAME`,
  },
};

export function programOf(job: Job): TerminalProgram | undefined {
  return programIn(job.workspace.running);
}

/** A clock on its screen looks like work, and never ends. */
export function finishNotices(job: Job): string[] {
  const { alias, binding } = job.task;
  if (!binding.agent || programOf(job)?.status !== "working") return [];
  return [
    `${alias} finishes once ${agentTitle(binding.agent)}'s screen stands still. To finish sooner, attach and quit the program.`,
  ];
}

function hasFinished(job: Job): boolean {
  const { session, task } = job;
  const program = programOf(job);
  if (!session?.final || session.phase !== "working") return false;
  // Committing needs no program. For anything else it is started again.
  if (!program) return task.messages.length === 0 && isFinishing(job);
  if (program.status === "working" || program.problem !== null) return false;
  const holdsMessages = program.status !== "exited" && (program.isAttached || program.refusedMessage);
  return task.messages.length === 0 || holdsMessages;
}

async function onFinish(job: Job, signal: AbortSignal): Promise<void> {
  const mayDeliver = job.task.messages.length === 0 && isFinishing(job) && !asksSinceFinish(job);
  if (mayDeliver && !(await failedAsItIs(job))) return deliver(job, signal);
  const program = programOf(job);
  const lead = mayDeliver ? "The check failed, and no file has changed since. " : "";
  job.waitFor("turn", lead + reasonOf(job, program));
  if (!program) return;
  [program.shown, program.refusedMessage] = [program.status, false];
  if (program.status === "exited") program.forget();
}

function reasonOf({ task }: Job, program: TerminalProgram | undefined): string {
  const title = task.binding.agent ? agentTitle(task.binding.agent) : "";
  if (!program || program.status === "exited")
    return `${title} has exited${program?.exitCode ? ` with code ${program.exitCode}` : ""}. Attach or reply to start it again.`;
  if (program.status === "signed-out") return `Attach to sign in to ${title}.`;
  if (program.status === "asking") return `${title} asks you something. Attach to answer.`;
  if (task.messages.length === 0) return `${title} is quiet.`;
  return program.isAttached
    ? `A message for ${title} waits until you detach.`
    : `A message waits for an empty input box. Attach, and clear ${title}'s.`;
}

/** The person has asked to finish, and has not had the turn since: they may then have gone on in the program. */
function isFinishing(job: Job): boolean {
  const since = job.journal
    .eventsOfType(job.task.id, "task.moved")
    .findLast(({ waitsFor }) => waitsFor === "turn");
  return job.task.finishing && finishRequestedAt(job) > (since?.seq ?? 0);
}

/** It has stopped in the middle of its work, at a question that the person had not seen. */
function asksSinceFinish(job: Job): boolean {
  const worked = job.journal.eventsOfType(job.task.id, "tool.finished").at(-1)?.seq ?? 0;
  return programOf(job)?.status === "asking" && worked > finishRequestedAt(job);
}

/** It has heard of a failed check, and may have answered in words. Checking again would only fail the task. */
async function failedAsItIs(job: Job): Promise<boolean> {
  const check = job.journal.eventsOfType(job.task.id, "check.finished").at(-1);
  if (check?.outcome !== "failed" || check.seq < finishRequestedAt(job) || job.execution.candidate)
    return false;
  return check.tree === (await job.store.treeOf(await job.workspace.checkpoint()));
}

function finishRequestedAt({ journal, task }: Job): number {
  return journal.eventsOfType(task.id, "finish.requested").at(-1)?.seq ?? 0;
}

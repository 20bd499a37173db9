import type { Params } from "../../protocol/commands.ts";
import type { NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import { kindOf } from "../../protocol/kinds.ts";
import { isActive } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { readPrompt } from "../services/prompts.ts";
import { describeLeaks, findUncommittedLeaks } from "../services/secrets/scan.ts";
import { settingsAt } from "../services/settings.ts";
import { describeCommitStyle } from "./commit-message.ts";
import { type Caller, type Job, TITLE_LENGTH } from "./job.ts";
import { finishNotices } from "./kinds/terminal.ts";
import { learnSecrets } from "./outgoing.ts";
import { queueEdits, say, sendBackToWork } from "./steering.ts";

// How a person moves a task between question, pairing and hands-off. Each returns the notices to show them.

const ACT = "Make the changes that your answer calls for.";
const NOT_WATCHING =
  "The developer is not watching now. Carry the task through by yourself: your next reply without a tool call finishes it.";
const WRAP_UP = "The developer wants to finish. Start nothing new, and say what the work now holds.";
/** "Fix it" would make a worse title and commit subject than the question does. */
const MIN_TITLE_WORDS = 3;

/** The agent keeps its conversation, and gains set-up, check, branch and the right to write. */
export async function actOnAnswer(
  job: Job,
  { text, check: asked, pair, ...attachments }: Omit<Params<"task.act">, "task">,
  caller: Caller,
): Promise<string[]> {
  const { secrets, project } = job;
  const settings = await settingsAt(job, project.root, caller.env);
  const { id: task, alias, state, title } = job.task;
  job.assertAllows("act");
  if (isActive(state))
    throw new Failure(`${alias} has not answered yet. Wait for it, or interrupt it first.`);

  await refuseUncommittedSecrets(job);
  // A question's sandbox has no services.
  await job.workspace.close();

  const mode = pair ? "pairing" : "hands-off";
  const check = asked === undefined ? settings.check : asked;
  const named = headline(secrets.mask(text ?? ""), TITLE_LENGTH);
  const style = await describeCommitStyle(job);
  const notices = await say(job, text ?? ACT, caller, attachments, () => [
    {
      type: "task.converted",
      ...{ task, mode, check },
      title: named.split(" ").length < MIN_TITLE_WORDS ? title : named,
      checkIsDefault: asked === undefined,
      by: caller.actor,
    },
    job.message(
      [
        "This is no longer a question: you may change files and run any command.",
        check === null ? "The task has no check." : `The task's check is:\n${check}`,
        briefingFor(job, mode),
        ...style,
      ].join("\n\n"),
    ),
  ]);
  const start = `${alias} builds on a copy of your uncommitted changes.`;
  return [...notices, ...(job.task.base.includesUncommitted ? [start] : [])];
}

/** A question may see a secret in the person's uncommitted changes, which a task would land. */
async function refuseUncommittedSecrets(job: Job): Promise<void> {
  const isCurrent = (await job.kind.beforeMessage?.(job))?.length === 0 && job.task.base.isCheckout;
  const { alias, base } = job.task;
  if (!base.includesUncommitted) return;
  await learnSecrets(job);
  const leaks = await findUncommittedLeaks(job.store, job.secrets, base);
  if (leaks.length === 0) return;
  const wayOut = isCurrent
    ? `Take the secret out or have git ignore the file, then run \`pitwall act ${alias}\` again. If it is no secret, commit it first.`
    : "It no longer follows your files, so start a new task.";
  throw new Failure(
    `The uncommitted changes that ${alias} sees hold ${describeLeaks(leaks)}, and would land with the work. It is still a question. ${wayOut}`,
  );
}

export async function switchMode(job: Job, mode: "pairing" | "hands-off", caller: Caller): Promise<string[]> {
  const { id: task, alias } = job.task;
  job.assertAllows("switch");
  if (kindOf(job.task) === mode) return [`${alias} is already ${mode}.`];
  await queueEdits(job, caller.actor);
  const events = (): NewEvent[] => [
    { type: "task.switched", task, mode, by: caller.actor },
    // A session that is yet to start opens with its mode.
    ...(job.session ? [job.message(briefingFor(job, mode))] : []),
  ];
  if (job.task.waitsFor === "turn") return sendBackToWork(job, caller, events);
  job.journal.append(...events());
  if (job.task.state === "waiting") await job.workspace.rest();
  return [];
}

/** From here on the task runs like a hands-off one, until the person speaks again. */
export async function finish(job: Job, caller: Caller): Promise<string[]> {
  const { id: task, alias, state } = job.task;
  job.assertAllows("finish");
  if (state === "done") return [`${alias} is already done.`];
  await queueEdits(job, caller.actor);
  const requested: NewEvent = { type: "finish.requested", task, by: caller.actor };
  const [approval] = job.approvals;
  if (isActive(job.task.state) || (job.task.state === "waiting" && approval)) {
    job.journal.append(requested);
    return approval ? [`${alias} goes on once ${approval.alias} is answered.`] : finishNotices(job);
  }
  return sendBackToWork(job, caller, () => [
    requested,
    ...(job.session?.final === false ? [job.message(WRAP_UP)] : []),
  ]);
}

function briefingFor({ folders }: Job, mode: "pairing" | "hands-off"): string {
  return mode === "pairing" ? readPrompt(folders, "pairing").trim() : NOT_WATCHING;
}

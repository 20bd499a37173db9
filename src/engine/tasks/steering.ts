import type { NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import type { Enclosures } from "../../protocol/pairing.ts";
import { childrenOf, isCoordinating } from "../../protocol/plan.ts";
import { isActive } from "../../protocol/task-states.ts";
import type { Binding } from "../../protocol/values.ts";
import { queueEdits } from "../features/editor/queue.ts";
import { tagged } from "../runtimes/builtin/context/blocks.ts";
import { expandCommand } from "../services/custom-commands/expand.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import { NO_KEY } from "../services/model/keyring.ts";
import { planSentBack, planStillWaits, sendsPlanBack } from "../services/policy/plan-reply.ts";
import { waitingReason } from "../workspace/approvals.ts";
import type { Job } from "../workspace/task-handle.ts";
import { answerApproval } from "./answers.ts";
import { tellWhatChanged } from "./base-news.ts";
import { bind, bindingNotices } from "./binding.ts";
import { type Caller, keyedEnvironment, settingsAt } from "./caller.ts";
import { checkEnclosures } from "./enclosures.ts";
import { followCheckout } from "./follow-up.ts";
import { refuseObstacle } from "./obstacles.ts";

// How a person sets a task to work, and with it its open subtasks. Each returns the notices to show them.

export function withSubtasks(job: Job): Job[] {
  const { journal, scheduler } = job.engine;
  const children = isCoordinating(job.task) ? childrenOf(journal.state, job.task) : [];
  // One that was cancelled by itself stays out, unless it is named.
  const open = children.filter(
    ({ state }) => state !== "done" && (state !== "cancelled" || job.task.state === "cancelled"),
  );
  return [job, ...open.map(({ id }) => scheduler.jobOf(id))];
}

/** `first` gives events that go into the journal in one write with the message. */
export async function say(
  job: Job,
  text: string,
  caller: Caller,
  enclosures: Enclosures = {},
  first = (): NewEvent[] => [],
): Promise<string[]> {
  const { journal, secrets } = job.engine;
  refuseMerged(job);
  const by = caller.actor;
  const words = await expandCommand(text, job.engine.folders.config, job.project.root, caller.env);
  const enclosed = checkEnclosures(job.engine, enclosures, by);
  await queueEdits(job, by);
  const outdated = await followCheckout(job);
  const instructed = (): NewEvent[] => {
    const body = journal.blobs.put(tagged("instruction", secrets.mask(words)));
    const messages = withSubtasks(job).flatMap(({ task: { id: task } }): NewEvent[] => {
      const relayed = task !== job.task.id;
      return [...enclosed(task, relayed), { type: "task.instructed", task, body, by, relayed }];
    });
    return [...first(), ...messages];
  };
  const needsWaking = withSubtasks(job).some(
    (member) =>
      !isActive(member.task.state) &&
      !(member.task.waitsFor === "approval" && member.approvals.length > 0) &&
      !(member.task.state === "waiting" && isCoordinating(member.task)),
  );
  let notices: string[] = [];
  if (needsWaking || job.task.state === "paused") notices = await sendBackToWork(job, caller, instructed);
  else journal.append(...instructed());

  // A message answers the oldest question, or sends a plan back.
  const pending = withSubtasks(job).flatMap((member) =>
    member.approvals.map((approval) => ({ member, approval })),
  );
  const [answered] = pending
    .filter(({ approval: { kind } }) => kind === "question" || (kind === "plan" && sendsPlanBack(text, by)))
    .sort((a, b) => a.approval.requestedAt - b.approval.requestedAt);
  if (answered)
    answerApproval(
      answered.member,
      answered.approval,
      answered.approval.kind === "plan" ? "deny" : "once",
      null,
      caller,
    );
  const blocking = job.approvals.find(({ kind }) => kind !== "memory");
  notices.push(...outdated);
  if (answered) {
    const { approval } = answered;
    notices.push(approval.kind === "plan" ? planSentBack(approval) : `That answers ${approval.alias}.`);
  }
  if (blocking?.kind === "plan") notices.push(planStillWaits(blocking, by));
  else if (blocking) notices.push(`The message is queued until ${blocking.alias} is answered.`);
  return notices;
}

export async function resume(job: Job, check: string | undefined, caller: Caller): Promise<string[]> {
  const { alias, id: task, state } = job.task;
  refuseMerged(job);
  if (state === "done" && check === undefined)
    throw new Failure(
      "failed",
      `${alias} is done. To reopen it, tell it what to do: pitwall say ${alias} "…"`,
    );
  await queueEdits(job, caller.actor);
  if (job.task.waitsFor === "turn" && check === undefined)
    return [`It is your turn: \`pitwall say ${alias} …\` replies, and \`pitwall finish ${alias}\` finishes.`];
  const changes = (): NewEvent[] =>
    check === undefined
      ? []
      : [
          { type: "task.check_changed", task, check, by: caller.actor },
          ...(isCoordinating(job.task)
            ? []
            : [job.notice(`The developer changed the task's check to:\n${check}`)]),
        ];
  if (withSubtasks(job).some((member) => !isActive(member.task.state)))
    return sendBackToWork(job, caller, changes);
  job.engine.journal.append(...changes());
  return [`${alias} is already ${state}.`];
}

/** Binds the task to this caller's key, backend and variables, and to the config as it stands now. */
export async function sendBackToWork(job: Job, caller: Caller, events: () => NewEvent[]): Promise<string[]> {
  refuseObstacle(job);
  const { engine } = job;
  const root = engine.scheduler.jobOf(job.root.id);
  const { approvals: mode, binding: previous } = root.task;
  const settings = await settingsAt(engine, job.project.root, caller.env);
  const env = await keyedEnvironment(engine, caller, settings);
  const binding = await bind({ stateFolder: engine.folders.state, env, settings, mode, previous });
  if (!engine.keyring.get(binding.model.keyFingerprint)) throw new Failure("usage", NO_KEY);
  const kindOf = ({ sandbox }: Binding): string => JSON.stringify({ ...sandbox, hostEnv: null, hosts: null });
  if (kindOf(binding) !== kindOf(previous))
    await Promise.all(withSubtasks(root).map(({ workspace }) => workspace.close()));
  await engine.secrets.learnFromFiles(await readIncludedFiles(job.project.root));
  root.environment = env;
  if (!isCoordinating(root.task)) await tellWhatChanged(root);

  const stopped = [...new Set([root, ...withSubtasks(job)])].filter(({ task }) => !isActive(task.state));
  engine.journal.append(
    ...withSubtasks(root).map(({ task }): NewEvent => ({ type: "task.bound", task: task.id, binding })),
    ...events(),
    ...stopped.map((member) => member.moved("queued", null, caller.actor)),
  );
  for (const member of stopped) {
    const [approval] = member.approvals;
    if (approval) engine.journal.append(member.waiting("approval", waitingReason(approval)));
  }
  for (const member of stopped) engine.scheduler.wake(member);
  return bindingNotices(binding, settings, caller.env);
}

function refuseMerged({ task, root }: Job): void {
  if (task.parent !== null && (task.state === "done" || !isCoordinating(root)))
    throw new Failure("failed", `${task.alias} is over. Speak to ${root.alias} instead.`);
}

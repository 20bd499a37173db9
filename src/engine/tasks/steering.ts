import { isDeepStrictEqual } from "node:util";
import type { Params } from "../../protocol/commands.ts";
import type { NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import { isRacing, kindOf } from "../../protocol/kinds.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import { DEFAULT_PROVIDER } from "../../protocol/providers.ts";
import { isActive, isFinished } from "../../protocol/state.ts";
import { plural, shorten } from "../../protocol/text.ts";
import type { Actor, Attachments, Binding } from "../../protocol/values.ts";
import { asStored } from "../base/json.ts";
import { expandCommand } from "../services/custom-commands.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import { resolveOrigin } from "../services/git/base.ts";
import { isGuide, readGuide } from "../services/guides.ts";
import { wishesOf } from "../services/model/bind.ts";
import { tagged } from "../services/model/messages.ts";
import { fileList } from "../services/prompts.ts";
import { settingsAt } from "../services/settings.ts";
import { waitingReason, withdrawals } from "../workspace/approvals.ts";
import { writeNote } from "../workspace/notes.ts";
import { answerByMessage } from "./answers.ts";
import { checkAttachments } from "./attachments.ts";
import { attemptsOf } from "./attempts/race.ts";
import { bind, bindingNotices } from "./binding.ts";
import { releaseBaseline } from "./checks/baseline.ts";
import { goesOnWith, successorOf, type Switch, withAgentsStopped } from "./handover.ts";
import { hostingNotices, refuseUnenforced } from "./hosting.ts";
import { hasUncheckedCommits, takeBranchCommits } from "./incoming/edits.ts";
import type { Caller, Job } from "./job.ts";
import { wakeParent } from "./plans/coordinator.ts";
import { restoreBranch } from "./task-branch.ts";
import { refuseTask, terminalNotices } from "./terminal-binding.ts";

// How a person sets a task to work or stops it, and with it its open subtasks. Each returns the notices to show them.

const MAX_GUIDE_LENGTH = 8000;

/** For this long after the fallback took over, a task that goes back to work stays with it. */
const OUTAGE_MS = 15 * 60_000;

const HANDED_OVER =
  "The developer has handed this task to you after it was finished. Look over the work, put right what is wrong or missing, and say when you are done.";

const INTERRUPTED = "Interrupted. Send an instruction, or resume.";

/** `first` gives events that go into the journal in one write with the message. */
export async function say(
  job: Job,
  text: string,
  caller: Caller,
  attachments: Attachments = {},
  first = (): NewEvent[] => [],
): Promise<string[]> {
  const { journal, secrets } = job;
  job.assertAllows("message");
  const by = caller.actor;
  const words = await expandCommand(text, job.folders.config, job.project.root, caller.env);
  const attached = await checkAttachments(job, attachments, by);
  await queueEdits(job, by);
  const outdated = (await job.kind.beforeMessage?.(job)) ?? [];
  const instructed = (): NewEvent[] => {
    // An attempt may have been picked meanwhile.
    if (job.task.isAttempt) job.assertAllows("message");
    const body = journal.blobs.put(tagged("instruction", secrets.mask(words)));
    const messages = job.audience.flatMap(({ task: { id: task } }): NewEvent[] => {
      const relayed = task !== job.task.id;
      return [...attached(task, relayed), { type: "task.instructed", task, body, by, relayed }];
    });
    return [...first(), ...messages];
  };
  const needsWaking = job.audience.some(
    (member) =>
      !isActive(member.task.state) &&
      !(member.task.waitsFor === "approval" && member.approvals.length > 0) &&
      !(member.task.state === "waiting" && isCoordinating(member.task)),
  );
  let notices: string[] = [];
  if (needsWaking || job.task.state === "paused")
    notices = await sendBackToWork(job, caller, instructed, {}, () => job.audience);
  else journal.append(...instructed());

  return [...notices, ...outdated, ...answerByMessage(job, text, caller)];
}

export async function resume(
  job: Job,
  { check, keepWaiting, ...asked }: Omit<Params<"task.resume">, "task">,
  caller: Caller,
): Promise<string[]> {
  const { alias, state } = job.task;
  const namesAgent = asked.agent !== undefined || asked.terminal === true;
  const switches = namesAgent || (asked.model ?? asked.provider) !== undefined;
  job.assertAllows("message");
  if (switches && isRacing(job.task))
    throw new Failure(
      `Each of ${alias}'s attempts has its own agent and model. Name one, such as ${alias}/1.`,
    );
  if (check !== undefined && job.task.isAttempt)
    throw new Failure(
      `Attempts are judged by one check. To change it for all: pitwall resume ${job.root.alias} --check …`,
    );
  if (state === "done" && check === undefined && !switches)
    throw new Failure(`${alias} is done. To reopen it, tell it what to do: pitwall say ${alias} "…"`);
  await queueEdits(job, caller.actor);
  const switched = (): string[] => (switches ? [goesOnWith(job.owner, namesAgent)] : []);
  // A call that waits for an approval goes with its agent.
  const staysWaiting = keepWaiting && !(namesAgent && job.task.waitsFor === "approval");
  // A program in its own interface is started at once, for the person to take their turn in.
  const isTheirTurn = job.task.waitsFor === "turn" && !asked.terminal && !job.kind.isClosed?.(job);
  if ((staysWaiting || isTheirTurn) && check === undefined) {
    const notices = switches
      ? await rebind(job, caller, asked, (bound) => job.journal.append(...bound()))
      : [];
    const told = [...switched(), ...(namesAgent ? notices : [])];
    if (keepWaiting) return told;
    return [
      ...told,
      `It is your turn: \`pitwall say ${alias} …\` replies, and \`pitwall finish ${alias}\` finishes.`,
    ];
  }
  const changes = (): NewEvent[] =>
    check === undefined
      ? []
      : [job, ...(isRacing(job.task) ? attemptsOf(job) : [])].flatMap((member): NewEvent[] => [
          { type: "task.check_changed", task: member.task.id, check, by: caller.actor },
          ...(isCoordinating(member.task)
            ? []
            : [member.message(`The developer changed the task's check to:\n${check}`)]),
        ]);
  if (switches) {
    const events = (): NewEvent[] => [
      ...changes(),
      ...(job.task.state === "done" ? [job.message(HANDED_OVER)] : []),
    ];
    const members = job.scheduler.jobOf(job.owner.id).withSubtasks;
    const held = members.filter((member) => member.task.state === "running" && member.task.reason !== null);
    const notices = await sendBackToWork(job, caller, events, asked);
    // They may be waiting for the service that has just been left.
    for (const member of held) job.scheduler.stopWaiting(member);
    return [...switched(), ...notices];
  }
  const reached = (): Job[] => (check === undefined ? job.withSubtasks : job.audience);
  if (reached().some((member) => !isActive(member.task.state)))
    return sendBackToWork(job, caller, changes, {}, reached);
  job.journal.append(...changes());
  return [`${alias} is already ${state}.`];
}

/**
 * Binds the task to this caller's key, backend and variables, and to the config as it stands now. `record` appends the
 * events that say so. Returns the notices to show.
 */
async function rebind(
  job: Job,
  caller: Caller,
  asked: Switch,
  record: (bound: () => NewEvent[]) => Promise<void> | void,
): Promise<string[]> {
  const { scheduler, folders, secrets, clock } = job;
  const { env, actor: by } = caller;
  const root = scheduler.jobOf(job.owner.id);
  const sharers = (): Job[] => (isRacing(root.task) ? [root] : root.withSubtasks);
  const { binding: previous } = root.task;
  const settings = await settingsAt(job, job.project.root, env);
  const agent = successorOf(root, asked, settings);
  const switches = agent !== undefined || (asked.model ?? asked.provider) !== undefined;
  // A model that was chosen for one agent need not suit the next.
  const kept = agent ? undefined : (previous.model.provider ?? DEFAULT_PROVIDER);
  const wishes = switches
    ? { model: asked.model, provider: asked.provider ?? kept }
    : wishesOf(previous.model);
  const [mode, { readOnly }] = [asked.approvals ?? root.task.approvals, root.kind];
  const binding = await bind(job, { env, settings, mode, previous, agent, readOnly, ...wishes });
  // A limit from before the handover is kept for whoever comes next.
  if (agent) refuseTask(binding, { ...root.task, kind: kindOf(root.task), budget: {} });
  const aboutTerminal = agent ? terminalNotices(job.journal.state, binding) : [];
  await secrets.learnFromFiles(await readIncludedFiles(job.project.root));

  const bound = ({ task: { id: task, binding: own } }: Job): NewEvent[] => {
    const { outage } = own.model;
    const lasts = outage && binding.model.fallback && !switches && clock.now() - outage.since < OUTAGE_MS;
    const model = lasts ? { ...binding.model, outage } : binding.model;
    // The person may have changed the mode or the agent since they were read.
    const policy = { ...binding.policy, mode: asked.approvals ?? root.task.approvals ?? binding.policy.mode };
    refuseUnenforced({ ...binding, policy });
    if (!isDeepStrictEqual(root.task.binding.agent, previous.agent))
      throw new Failure(`${root.task.alias} was handed to another agent meanwhile. Try again.`);
    const relayed = task !== root.task.id;
    return [
      {
        type: "task.bound",
        task,
        binding: { ...binding, model, policy },
        ...(agent && !relayed && { handedOverBy: by }),
      },
      ...(asked.approvals
        ? [{ type: "task.approvals_changed", task, mode: asked.approvals, by, relayed } as const]
        : []),
    ];
  };
  const change = async (): Promise<void> => {
    if (!isDeepStrictEqual(sandboxPart(binding), sandboxPart(previous)))
      await Promise.all(sharers().map(({ workspace }) => workspace.close()));
    root.environment = env;
    await record(() => sharers().flatMap(bound));
  };
  await (agent ? withAgentsStopped(root, by, change) : change());
  return [
    ...aboutTerminal,
    ...(await bindingNotices(folders.state, binding, settings, env, root.project.root)),
    ...(agent ? hostingNotices(binding, settings) : []),
  ];
}

/** What a running sandbox cannot change. */
function sandboxPart({ sandbox }: Binding): unknown {
  return asStored({ ...sandbox, hostEnv: null, hosts: null });
}

/** Binds the task anew, and sets going whatever of it has stopped. */
export async function sendBackToWork(
  job: Job,
  caller: Caller,
  events: () => NewEvent[],
  asked: Switch = {},
  reached = (): Job[] => job.withSubtasks,
): Promise<string[]> {
  job.assertNoObstacle();
  const { scheduler, journal } = job;
  const root = scheduler.jobOf(job.root.id);
  // Each keeps its own agent and model.
  for (const attempt of isRacing(job.task) ? reached().slice(1) : [])
    await rebind(attempt, caller, {}, (bound) => journal.append(...bound()));
  const notices = await rebind(job, caller, asked, async (bound) => {
    if (!isCoordinating(root.task)) await tellWhatChanged(root);
    // A handover drops the calls that any of the plan's subtasks were waiting with.
    const members = asked.agent === undefined ? reached() : scheduler.jobOf(job.owner.id).withSubtasks;
    const stopped = [...new Set([root, ...members])].filter(({ task }) => !isActive(task.state));
    journal.append(
      ...bound(),
      ...events(),
      ...stopped.map((member) => member.moved("queued", null, caller.actor)),
    );
    for (const member of stopped) {
      const [approval] = member.approvals;
      if (approval) journal.append(member.waiting("approval", waitingReason(approval)));
    }
    for (const member of stopped) scheduler.wake(member);
  });
  await restoreBranch(root);
  return notices;
}

/** Gives the task what the person has done to its work: on its branch in their repository, and in their editor. */
export async function queueEdits(job: Job, by: Actor): Promise<void> {
  await takeBranchCommits(job);
  await job.scheduler.hooks.queueEditorEdits(job, by);
}

/** When a task goes back to work, tells its agent what has happened on the branch that it came from. */
async function tellWhatChanged(job: Job): Promise<void> {
  const { task, repo, journal } = job;
  const { branch, commit, follows } = task.base;
  if (branch === null || follows !== undefined || task.spent.turns === 0) return;
  // A finished plan that was stopped on its way to the branch has no agent, and a message would start one.
  if (task.state === "paused" && !job.session && job.execution.candidate) return;
  const known =
    journal.eventsOfType(task.id, "base.moved").at(-1)?.head ?? (await resolveOrigin(job.store, task.base));
  const head = await repo.resolve(`refs/heads/${branch}`);
  if (head === null || known === null || head === known || head === task.landedAs) return;
  // A sync may have taken the task past the local branch, to its upstream.
  if (await repo.isAncestor(head, known)) return;
  // The person may have merged it into the task's branch, or rebased that.
  if (head === task.merging || head === commit) return;
  const files = await repo.changedFiles(known, head).catch(() => []);
  if (files.length === 0) return;

  // The person's commits on the task's branch need only the check, and this is not worth a turn of its own.
  const tell = (text: string): NewEvent =>
    hasUncheckedCommits(job) ? job.deferredMessage(text) : job.message(text);
  const message = tell(
    `Meanwhile, ${plural(files.length, "file")} changed on ${branch}. Your clone does not have these changes:\n${fileList(files)}`,
  );
  journal.append({ type: "base.moved", task: task.id, head }, message);
  for (const file of files.filter(isGuide)) {
    const text = `${file} now reads:\n${shorten(await readGuide(repo, head, file), MAX_GUIDE_LENGTH)}`;
    // The guide in the prompt is frozen, so the new one is a note, which later windows keep.
    writeNote(job, { kind: "convention", text, source: file, done: false }, tell(text));
  }
}

/** Records `events`, and sets the task going for them. A task that the person has stopped keeps them until it goes on. */
export async function queueWork(job: Job, caller: Caller, events: () => NewEvent[]): Promise<string[]> {
  const { alias, state } = job.task;
  const [approval] = job.approvals;
  if (!isActive(state) && state !== "paused" && !approval) return sendBackToWork(job, caller, events);
  job.journal.append(...events());
  if (approval) return [`That is queued until ${approval.alias} is answered.`];
  return state === "paused" ? [`That is queued until \`pitwall resume ${alias}\`.`] : [];
}

export function interrupt(job: Job, by: Actor): string[] {
  refuseFinished(job, "interrupt");
  const agents = job.withSubtasks.filter(({ task }) => !isCoordinating(task) && !isFinished(task.state));
  const busy = agents.filter(
    ({ task, execution, session, approvals }) =>
      isActive(task.state) ||
      execution.step !== null ||
      Boolean(session?.calls.length) ||
      approvals.length > 0,
  );
  if (busy.length === 0)
    return [`${job.task.alias} is ${job.task.state}, and doing nothing that could be interrupted.`];
  for (const agent of busy) interruptAgent(agent, by);
  // Otherwise the plan would start other subtasks in their places.
  const isPlanRunning = isCoordinating(job.task) && job.task.state === "running";
  if (isPlanRunning && !busy.some(({ task }) => isActive(task.state))) {
    job.journal.append(job.waiting("instruction", INTERRUPTED, by));
    job.scheduler.stopWaiting(job);
  }
  return [];
}

function interruptAgent(job: Job, by: Actor): void {
  const { journal, scheduler } = job;
  const { state, messages } = job.task;
  journal.append(...withdrawals(job));
  scheduler.interrupt(job, "the developer interrupted you.");
  if (state === "paused") return;
  if (messages.some(({ kind }) => kind === "instruction")) {
    if (state === "waiting") journal.append(job.moved("queued", null, by));
    scheduler.wake(job);
  } else {
    journal.append(job.waiting("instruction", INTERRUPTED, by));
  }
}

export async function pause(job: Job, by: Actor): Promise<string[]> {
  const { journal, scheduler } = job;
  refuseFinished(job, "pause");
  if (job.task.state === "paused") return [`${job.task.alias} is already paused.`];
  const members = job.withSubtasks.filter(({ task }) => isActive(task.state) || task.state === "waiting");
  const resting = members.filter(({ task }) => task.state === "waiting");
  journal.append(...members.map((member) => member.moved("paused", `Paused by ${by.name}.`, by)));
  for (const member of members) scheduler.stopWaiting(member);
  await Promise.all(resting.flatMap((member) => [releaseBaseline(member), member.workspace.rest()]));
  return [];
}

export async function cancel(job: Job, by: Actor): Promise<string[]> {
  const { journal, scheduler } = job;
  if (job.task.state === "cancelled") return [`${job.task.alias} is already cancelled.`];
  // Cancelling a subtask that has failed drops it from the plan.
  if (job.task.state === "failed" && job.kind.destination === "parent")
    journal.append(job.moved("queued", null, by));
  refuseFinished(job, "cancel");
  const members = job.withSubtasks.filter(({ task }) => !isFinished(task.state));
  for (const member of members) {
    journal.append(...withdrawals(member));
    scheduler.interrupt(member, "the developer cancelled the task.");
  }
  journal.append(...members.map((member) => member.moved("cancelled", `Cancelled by ${by.name}.`, by)));
  await Promise.all(members.map((member) => releaseBaseline(member)));
  await Promise.all(members.map((member) => scheduler.idle(member).then(() => member.workspace.rest())));
  wakeParent(job);
  return [];
}

function refuseFinished({ task: { alias, state } }: Job, verb: string): void {
  if (isFinished(state)) throw new Failure(`${alias} is already ${state}, so there is nothing to ${verb}.`);
}

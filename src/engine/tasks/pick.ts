import { attemptViews } from "../../protocol/attempts.ts";
import { reviewOf } from "../../protocol/changes.ts";
import { type JournalEvent, NewEvent } from "../../protocol/events.ts";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";
import { isRacing } from "../../protocol/kinds.ts";
import { isActive, isFinished } from "../../protocol/state.ts";
import { plural } from "../../protocol/text.ts";
import { isFromPerson, isUndone } from "../../protocol/turns.ts";
import type { Actor } from "../../protocol/values.ts";
import { KeyedMutex } from "../base/locks.ts";
import { tipOf } from "../services/git/base.ts";
import { withdrawals } from "../workspace/approvals.ts";
import { shellEdits } from "./attach.ts";
import { attemptsOf, stopAttempts } from "./attempts/race.ts";
import { publish } from "./delivery.ts";
import { Copier, copyRefs, forkTask } from "./fork.ts";
import type { Caller, Job } from "./job.ts";
import { commentEvents } from "./review/comments.ts";
import type { Scheduler } from "./scheduler.ts";
import { queueEdits, sendBackToWork } from "./steering.ts";
import { moveBranch } from "./task-branch.ts";
import { type History, historyOf, restoreSession } from "./turns.ts";

// A pick gives the task copies of an attempt's events, as a fork gets them. So the task goes on with that conversation and
// its cache, and the attempt stays as it was, to be picked again.

const PICKED =
  "The developer has picked your work, and you go on in a new clone. Its files are as you left them, without those that git ignores, unless the set-up made them again. Name files from the clone's root, since an absolute path from before may lead to the other clone.";

/** By task. */
const picks = new KeyedMutex();

/** Makes an attempt the result of `job`'s task. Returns its id, and the notices to show. */
export function pick(
  job: Job,
  name: string,
  scheduler: Scheduler,
  caller: Caller,
): Promise<{ attempt: string; notices: string[] }> {
  return picks.run(job.task.id, async () => {
    const { actor: by } = caller;
    const attempt = findAttempt(job, name);
    const id = attempt.task.subtask ?? "";
    if (job.task.race?.picked === id) return { attempt: id, notices: [`Attempt ${id} was picked already.`] };
    job.assertNoObstacle();
    await queueEdits(job, by);
    assertMayPick(job, attempt);

    const notices = await keepLaterWork(job, scheduler, caller);
    const { comments } = reviewOf(job.task);
    if (comments.length > 0)
      notices.push(
        `That closes ${plural(comments.length, "unsent comment")} on the work that ${job.task.alias} had.`,
      );
    const others = attemptsOf(job).filter((other) => other !== attempt && isActive(other.task.state));
    if (others.length > 0) notices.push(`Stopped ${others.map(({ task }) => task.alias).join(", ")}.`);
    await stop(job, by);
    await stopAttempts(job, `Stopped, since attempt ${id} was picked.`, by);
    await scheduler.idle(attempt);
    const files = await attempt.workspace.latestCheckpoint();
    await copyRefs(job.store, attempt.task.id, job.task.id);
    const agentsHead = files === attempt.task.base.commit ? files : await job.store.parentOf(files);
    const hasEdits = (await shellEdits(attempt)).length > 0;
    const isJudged = (): boolean => attempt.task.state === "done" && !hasEdits && !hasNewTerms(job, attempt);
    await job.workspace.reset(`${files}^{tree}`, agentsHead, (reset) => {
      if (job.task.state !== "paused" || attemptsOf(job).some(({ task }) => !isFinished(task.state)))
        throw new Failure(
          `Someone else has steered ${job.task.alias} meanwhile, so nothing was picked. Try again.`,
        );
      const { conflicts } = attempt.execution;
      return takeOver(job, attempt, { ...reset, conflicts, rewind: true }, isJudged(), by);
    });
    return { attempt: id, notices: [...notices, ...(await settle(job, attempt, caller))] };
  });
}

function findAttempt(job: Job, name: string): Job {
  const { task, journal, scheduler } = job;
  if (!task.race)
    throw new UsageError(
      `${task.alias} has no attempts. \`pitwall run --attempts 3\` starts a task with some.`,
    );
  const views = attemptViews(journal.state, task);
  const wanted = name.trim().toLowerCase();
  const byId = views.filter((view) => [view.id, view.task].includes(wanted));
  const [found, ...more] =
    byId.length > 0 ? byId : views.filter(({ agent }) => agent.toLowerCase() === wanted);
  if (!found || more.length > 0)
    throw new UsageError(
      `Name one of ${task.alias}'s attempts by its number, 1 to ${views.length}. \`pitwall pick ${task.alias}\` shows them.`,
    );
  return scheduler.jobOf(task.race.attempts[Number(found.id) - 1] ?? "");
}

function assertMayPick(job: Job, attempt: Job): void {
  const { id, alias, state, landed, intent, incoming } = job.task;
  const refuse = (why: string): never => {
    throw new Failure(why);
  };
  if (intent !== null) refuse(`${alias}'s branch is being moved. Try again in a moment.`);
  if (landed !== null)
    refuse(`${alias} has landed, so its pick stands. To take that back first: pitwall land --undo`);
  if (job.journal.eventsOfType(id, "push.started").length > 0)
    refuse(
      `${alias} has been pushed, so its pick stands. \`pitwall diff ${attempt.task.alias}\` still has the other's work.`,
    );
  if (incoming?.length)
    refuse(`${alias} has changes of yours or a newer base to take in. Let it finish first.`);
  if (!isRacing(job.task) && isActive(state))
    refuse(`${alias} is ${state}. Let it finish, or run \`pitwall pause ${alias}\` first.`);
  if (isActive(attempt.task.state))
    refuse(
      `${attempt.task.alias} is still ${attempt.task.state}. Let it finish, or run \`pitwall pause ${attempt.task.alias}\` first.`,
    );
  for (const { task, execution, workspace } of [job, attempt])
    if (execution.attached || workspace.hasSecondShell)
      refuse(`Someone is in ${task.alias}'s shell. Leave it first.`);
}

/** What was done on top of an earlier pick goes on as a task of its own. */
async function keepLaterWork(job: Job, scheduler: Scheduler, caller: Caller): Promise<string[]> {
  const { journal, task } = job;
  const earlier = journal.eventsOfType(task.id, "attempt.picked").at(-1);
  const isWork = (event: JournalEvent): boolean =>
    event.type === "incoming.taken"
      ? event.incoming.kind !== "base"
      : /^(model\.replied|shell\.)/.test(event.type);
  if (!earlier || !journal.eventsOf(task.id, { after: earlier.seq }).some(isWork)) return [];
  const { job: fork } = await forkTask(job, scheduler, {}, caller);
  return [
    `What ${task.alias} did after attempt ${earlier.attempt} was picked is kept as ${fork.task.alias}.`,
  ];
}

/** Leaves the task paused, with no step in flight. */
async function stop(job: Job, by: Actor): Promise<void> {
  const { journal, scheduler, workspace } = job;
  // An earlier pick's set-up may not suit this one.
  if (job.execution.workspaceName !== null) await workspace.discard();
  if (job.task.state !== "paused") {
    if (!isActive(job.task.state)) journal.append(job.moved("queued", null, by));
    journal.append(job.moved("paused", `Paused by ${by.name}, to pick an attempt.`, by));
  }
  journal.append(...withdrawals(job));
  scheduler.interrupt(job, "the developer picked another attempt.");
  await scheduler.idle(job);
  await workspace.close();
}

/** The task's check or set-up has changed since the attempt had them. A package's check only follows the work. */
function hasNewTerms({ task, journal }: Job, attempt: Job): boolean {
  const hasNewCheck = task.check !== attempt.task.check && !task.package?.check;
  return hasNewCheck || journal.eventsOfType(task.id, "environment.changed").length > 0;
}

/** The events after which the task is running, with all that the attempt had. With `isJudged`, its verdict too. */
function takeOver(job: Job, attempt: Job, reset: NewEvent, isJudged: boolean, by: Actor): NewEvent[] {
  const { journal, ids } = job;
  const { task } = ids;
  const { base, binding, check, head, result, findings, changedTests, scriptsFrom, proof } = attempt.task;
  const history = historyOf(attempt);
  const turn = history.turns.at(-1) ?? history.turns[0];
  const copy = new Copier(ids, job.task.alias, null);
  const kept = history.events.filter(
    (event) => !isUndone(attempt.task, event) && event.type !== "task.flagged",
  );
  const isUnread = ({ type, seq }: JournalEvent): boolean =>
    (type === "task.instructed" || type === "image.attached") && seq > turn.askedAt;
  const copiesOf = (events: JournalEvent[]): NewEvent[] =>
    events
      .flatMap((event) => copy.of(event, history))
      .map((event) => ("relayed" in event ? { ...event, relayed: false } : event));
  const own = journal.eventsOf(task, { after: 0 });
  const to = own.find(({ type }) => type === "attempts.started")?.seq ?? 0;
  const firstPick = journal.eventsOfType(task, "attempt.picked")[0]?.from ?? Infinity;
  const givenNotes = own.filter(({ type, seq }) => type.startsWith("note.") && seq < firstPick);
  const isScoped = check !== null && check !== job.task.check && Boolean(job.task.package?.check);
  const told = (): string =>
    [
      PICKED,
      ...copy.describeNotes(),
      ...(isScoped || check === job.task.check ? [] : [`The task's check is now:\n${job.task.check}`]),
    ].join("\n\n");

  const events: (NewEvent | false)[] = [
    { type: "task.rewound", task, to, by },
    { type: "task.bound", task, binding: { ...binding, setup: job.task.binding.setup } },
    job.task.base.commit !== base.commit && { type: "task.rebased", task, onto: base.commit, base },
    isScoped && scoped(job, attempt, check),
    { type: "execution.started", ...ids },
    ...copiesOf(givenNotes),
    ...copiesOf(kept.filter((event) => event.seq <= turn.seq && !isUnread(event))),
    ...(turn.reply ? restoreSession(attempt, history, turn, copy.sessionIds(turn.reply.session)) : []),
    reset,
    { type: "task.moved", task, state: "queued", reason: null, by },
    { type: "task.moved", task, state: "running", reason: null, by: null },
    ...(isJudged || attempt.task.state !== "done" ? verdictOf(attempt, history, ids) : []),
    proof !== undefined && { type: "tests.proved", task, proof },
    {
      type: "attempt.picked",
      ...{ task, head, result, findings, changedTests, by },
      attempt: attempt.task.subtask ?? "",
      child: attempt.task.id,
      from: journal.state.seq + 1,
      takesBack: own.filter((event) => isFromPerson(event) && event.seq > to).map(({ seq }) => seq),
    },
    scriptsFrom !== null && { type: "scripts.accepted", task, commit: scriptsFrom },
    ...commentEvents(job, reviewOf(attempt.task).comments),
    // After a final reply, it is not worth a turn of its own.
    turn.reply !== null && (turn.reply.final ? job.deferredMessage(told()) : job.message(told())),
    ...copiesOf(kept.filter(isUnread)),
  ];
  return events.filter((event) => event !== false);
}

/** The attempt's work has left the task's package, or an earlier pick's had. */
function scoped({ task }: Job, attempt: Job, check: string): NewEvent {
  const to = check === attempt.task.package?.check ? "package" : "project";
  return { type: "check.scoped", task: task.id, check, to };
}

/** The attempt's last commit and its check, as they were recorded. */
function verdictOf({ task }: Job, { events }: History, ids: Job["ids"]): NewEvent[] {
  const committed = events.findLast(({ type }) => type === "work.committed")?.seq ?? Infinity;
  const types =
    task.state === "done"
      ? ["work.committed", "check.started", "check.finished", "work.accepted"]
      : ["check.started", "check.finished"];
  return types.flatMap((type) => {
    const event = events.findLast((each) => each.type === type && each.seq >= committed);
    // Parsing leaves out its number and time. The person may have accepted its changed tests since.
    return event ? [NewEvent.parse({ ...event, ...ids, verified: task.verified })] : [];
  });
}

/** Gives the task its branch, and ends its run as done, or has it checked anew, or has it wait. Returns the notices to show. */
async function settle(job: Job, { task: attempt }: Job, caller: Caller): Promise<string[]> {
  const { journal, scheduler } = job;
  const { actor: by } = caller;
  const isDone = attempt.state === "done";
  const isJudged = job.execution.candidate !== null;
  const problem = await (isJudged ? publish : moveBranch)(job, tipOf(attempt));
  const { state, messages, alias, verified } = job.task;
  const name = `Attempt ${attempt.subtask}`;
  const unverified = verified ? [] : [`${name} is not verified.`];
  if (state !== "running") return unverified;
  if (isJudged) {
    if (messages.length > 0) scheduler.wake(job);
    else journal.append(job.moved("done", problem, by));
    return unverified;
  }
  const why = isDone ? `${name}'s files or check have changed since it ended.` : `${name} had not finished.`;
  journal.append(
    job.waiting("instruction", `${why} Send an instruction, or run \`pitwall resume ${alias}\`.`, by),
  );
  if (!isDone) return unverified;
  return sendBackToWork(job, caller, () => []).then(
    (notices) => [`${why} It is checked again.`, ...notices],
    (error: unknown) => [...unverified, messageOf(error)],
  );
}

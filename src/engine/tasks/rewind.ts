import type { Params, Results } from "../../protocol/commands.ts";
import type { TakenBack } from "../../protocol/commands/turns.ts";
import type { JournalEvent, NewEvent } from "../../protocol/events.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { isFinished } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { isUndone, turnName } from "../../protocol/turns.ts";
import type { Actor } from "../../protocol/values.ts";
import type { Checkpoint } from "../../protocol/views.ts";
import { readable } from "../services/model/messages.ts";
import { fileList, quoted } from "../services/prompts.ts";
import { withdrawals } from "../workspace/approvals.ts";
import { attachmentsIn } from "./attachments.ts";
import type { Job } from "./job.ts";
import {
  awaitPerson,
  findTurn,
  givenAfter,
  hasOutsideWork,
  type History,
  historyOf,
  messagesAfter,
  restoreSession,
  termsSince,
  type TurnEnd,
} from "./turns.ts";

// Taking a task back: to a checkpoint with a fresh window, or to the end of a turn with the transcript as it was then.

const FILES_TOLD = {
  same: "The developer took the conversation back to this point. Your files are as they were here, though your shell and files that git ignores may show later work.",
  restored:
    "The developer took your files and conversation back to this point. What you did after it is undone, except in files that git ignores.",
  kept: "The developer took the conversation back to this point, but left the files as they are. These differ from what you last saw, so read them again before you rely on them:",
};

type TurnRewind = Omit<Params<"conversation.rewind">, "task">;

/** With its place in the journal. */
type JournalledCheckpoint = Checkpoint & { seq: number };

/** The states that the files have been in, from 0 for the start. A merge into the workspace is a new start. */
export async function checkpointsOf(job: Job): Promise<JournalledCheckpoint[]> {
  await job.workspace.latestCheckpoint();
  const { task, store } = job;
  const { events, now } = historyOf(job);
  const found: Omit<JournalledCheckpoint, "number">[] = [];
  let [seq, after] = [0, ""];
  // Also a merge that a rewind has left behind, since that may have kept its files.
  for (const event of events.filter((each) => each.seq >= now.mergedAt && !isUndone(task, each))) {
    const at = new Date(event.at).toISOString();
    if (event.type === "task.created")
      found.push({ commit: task.base.commit, after: "the start", at, seq: event.seq });
    if (event.type === "tool.started" && event.writes) after = headline(event.summary, 100);
    if (event.type === "task.rewound" && event.turn !== undefined) after = "a rewind";
    if (event.type === "shell.attached") after = "your visit to the shell";
    if (["tool.finished", "shell.attached", "setup.finished"].includes(event.type)) seq = event.seq;
    if (event.type === "incoming.taken" && event.incoming.kind === "drop")
      [after, seq] = [event.incoming.restores ? "undoing your drop" : "your drop", event.seq];
    if (event.type === "workspace.checkpointed" && event.byPerson)
      [after, seq] = ["your edit in a second shell", event.seq];
    if (event.type === "workspace.reset" && !event.rewind)
      found.push({ commit: event.commit, after: "the last merge", at, seq: event.seq });
    else if (event.type === "workspace.checkpointed" || event.type === "workspace.reset")
      found.push({ commit: event.commit, after: after || "the set-up", at, seq: seq || event.seq });
  }
  const input = found.map(({ commit }) => `${commit}^{tree}\n`).join("");
  const trees = (await store.run(["cat-file", "--batch-check=%(objectname)"], { input })).split("\n");
  return found
    .filter((_, index) => trees[index] !== trees[index - 1])
    .map((checkpoint, number) => ({ number, ...checkpoint }));
}

/** Takes files and conversation back together, and leaves the task paused. By default, by one change. */
export async function rewind(job: Job, to: number | undefined, by: Actor): Promise<string[]> {
  const { id: task, alias } = job.task;
  assertRewindable(job);
  assertNoSecondShell(job);
  const pick = (checkpoints: JournalledCheckpoint[]): JournalledCheckpoint => {
    const chosen = checkpoints[to ?? checkpoints.length - 2];
    if (chosen) return chosen;
    throw new UsageError(
      to === undefined
        ? `${alias} has changed no files, so there is nothing to rewind. To take back only its conversation, choose one of \`pitwall rewind ${alias} --turns\`.`
        : `${alias} has checkpoints 0 to ${checkpoints.length - 1}. \`pitwall rewind ${alias} --list\` shows them.`,
    );
  };
  pick(await checkpointsOf(job));

  await stop(job, by);
  // What the agent left running could write over the restored files.
  await job.workspace.close();

  const { number, commit, seq, after } = pick(await checkpointsOf(job));
  const { conflicts } = job.execution;
  const reason = `Rewound to checkpoint ${number}, after ${after}. Send an instruction, or resume.`;
  await job.workspace.reset(`${commit}^{tree}`, await headOf(job, commit), (reset) => [
    { type: "task.rewound", task, to: seq, by },
    { ...reset, conflicts, rewind: true },
    ...(conflicts.length > 0
      ? [job.message(`Conflict markers may be back in:\n${fileList(conflicts)}`)]
      : []),
    ...(job.session ? [job.closingSession("rewound", by)] : []),
    ...(job.task.plan?.stage === "proposed" ? [{ type: "plan.returned", task } as const] : []),
    job.message(FILES_TOLD.restored),
    { type: "task.held", task, reason },
  ]);
  return [`Your instructions are kept. ${notUndone(job)}`];
}

/** Takes the conversation back to the end of a turn, and with it the person's later messages. By default, their last. */
export async function rewindToTurn(
  job: Job,
  options: TurnRewind,
  by: Actor,
): Promise<Omit<Results["conversation.rewind"], "task">> {
  const { journal, workspace } = job;
  assertRewindable(job);
  await workspace.latestCheckpoint();
  // A rewind that is refused must not stop the agent.
  const { number } = (await chooseTurn(job, options)).turn;
  await stop(job, by);
  await workspace.latestCheckpoint();
  let chosen = await chooseTurn(job, { ...options, turn: number });
  if (chosen.files === "restored") {
    // What the agent left running could write over the restored files.
    await workspace.close();
    chosen = await chooseTurn(job, { ...options, turn: number });
  }

  const { history, turn, files, changed } = chosen;
  const told = [
    FILES_TOLD[files] + (files === "kept" ? `\n${quoted(fileList(changed))}` : ""),
    ...(await termsSince(job, history, turn)),
  ].join("\n\n");
  const given = givenAfter(job.task, history.events, turn);
  const rewound = (fileEvents: NewEvent[]): NewEvent[] => {
    const { id: task, alias, state, plan } = job.task;
    const since = journal.eventsOf(task, { after: history.events.at(-1)?.seq });
    if (state !== "paused" || since.some(({ type }) => type === "task.instructed" || type === "task.rewound"))
      throw new Failure(`Someone else has steered ${alias} meanwhile, so it was not rewound. Try again.`);
    const takesBack = given.map(({ seq }) => seq);
    return [
      { type: "task.rewound", task, to: turn.seq, turn: number, takesBack, by },
      ...fileEvents,
      ...(plan?.stage === "proposed" ? [{ type: "plan.returned", task } as const] : []),
      ...goingOn(job, history, turn, told, files),
      { type: "task.held", task, reason: `Rewound to ${turnName(number)}. Send an instruction, or resume.` },
    ];
  };
  if (files === "restored") {
    const { files: commit, conflicts } = turn.work;
    await workspace.reset(`${commit}^{tree}`, await headOf(job, commit), (reset) =>
      rewound([{ ...reset, conflicts, rewind: true }]),
    );
  } else {
    const { checkpoint: commit, dirty } = job.execution;
    // Once more, since the event that took it is now undone.
    const kept =
      commit === null
        ? []
        : [{ type: "workspace.checkpointed", ...job.ids, commit, complete: !dirty } as const];
    journal.append(...rewound(kept));
  }
  awaitPerson(job, by);
  await workspace.rest();
  return {
    turn: number,
    seq: journal.state.seq,
    ...messagesIn(job, given),
    notices: files === "restored" ? [notUndone(job)] : [],
  };
}

interface ChosenTurn {
  history: History;
  turn: TurnEnd;
  /** What becomes of the files, and which of them differ from the turn's. */
  files: keyof typeof FILES_TOLD;
  changed: string[];
}

async function chooseTurn(job: Job, { turn: number, keepFiles }: TurnRewind): Promise<ChosenTurn> {
  const { task, store, kind } = job;
  const history = historyOf(job);
  const last = messagesAfter(task, history.events, history.turns[0]).at(-1)?.seq ?? 0;
  const turn =
    number === undefined
      ? history.turns.findLast(({ askedAt }) => askedAt < last)
      : findTurn(task, history, number);
  if (!turn)
    throw new UsageError(
      `${task.alias} has no message of yours to take back. Choose one of \`pitwall rewind ${task.alias} --turns\` with --turn.`,
    );
  const changed = await store.changedFiles(turn.work.files, history.now.files);
  // A question's files are the person's own.
  const files = changed.length === 0 ? "same" : keepFiles || kind.readOnly ? "kept" : "restored";
  if (files === "restored" && hasOutsideWork(history.now, turn.work))
    throw new Failure(
      `Since ${turnName(turn.number)}, ${task.alias} has taken in changes of yours or a newer base, which its old files would undo. Add --keep-files, fork from that turn, or choose a checkpoint of \`pitwall rewind ${task.alias} --list\`.`,
    );
  if (files === "restored") assertNoSecondShell(job);
  return { history, turn, files, changed };
}

/** The events by which the agent goes on from the end of the turn, and hears how things stand. */
function goingOn(
  job: Job,
  history: History,
  turn: TurnEnd,
  told: string,
  files: ChosenTurn["files"],
): NewEvent[] {
  const { reply, askedAt } = turn;
  // A new first window has the terms, and every instruction that stays.
  if (!reply) return files === "kept" ? [job.message(told)] : [];
  const relayed = history.events.flatMap((event): NewEvent[] =>
    event.type === "task.instructed" && event.relayed && event.seq > askedAt && !isUndone(job.task, event)
      ? [{ type: "task.notified", task: job.task.id, body: event.body }]
      : [],
  );
  return [
    ...restoreSession(job, history, turn, { ...job.ids, session: reply.session }),
    // After a final reply, it is not worth a turn of its own.
    reply.final ? job.deferredMessage(told) : job.message(told),
    ...relayed,
  ];
}

/** For the person to send again. Attachments are recorded just before their message. */
function messagesIn({ journal }: Job, given: JournalEvent[]): TakenBack {
  const messages = given.filter((event) => event.type === "task.instructed");
  const attached = given.filter(
    ({ type, seq }) => type !== "image.attached" || seq < (messages[0]?.seq ?? 0),
  );
  return {
    takenBack: messages.map(({ body }) => readable(journal.blobs, body)),
    ...attachmentsIn(journal, attached),
  };
}

function assertRewindable(job: Job): void {
  job.assertAllows("rewind");
  if (job.execution.attached)
    throw new Failure(`Someone holds ${job.task.alias}'s shell. Hand it back first.`);
}

/** It keeps the sandbox up, and with it what the agent left running. */
function assertNoSecondShell({ task, workspace }: Job): void {
  if (workspace.hasSecondShell)
    throw new Failure(`${task.alias} has a second shell. Close it before you take the files back.`);
}

/** Leaves the task paused, with no step in flight and no call open. */
async function stop(job: Job, by: Actor): Promise<void> {
  const { journal, scheduler } = job;
  if (isFinished(job.task.state)) journal.append(job.moved("queued", null, by));
  if (job.task.state !== "paused") journal.append(job.moved("paused", `Paused by ${by.name}.`, by));
  journal.append(...withdrawals(job));
  scheduler.interrupt(job, "the developer rewound the task.");
  await scheduler.idle(job);
}

/** The agent's own HEAD at a checkpoint. */
async function headOf({ task, store }: Job, checkpoint: string): Promise<string> {
  return checkpoint === task.base.commit ? checkpoint : store.parentOf(checkpoint);
}

function notUndone({ task: { exported, branch } }: Job): string {
  const published =
    exported === null ? "" : `, what is already on ${branch} (the next result reverts it there)`;
  return `Not undone: files that git ignores, package caches, anything sent over the network${published}, and the cost.`;
}

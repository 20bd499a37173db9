import type { EventOf, JournalEvent, NewEvent } from "../../protocol/events.ts";
import { UsageError } from "../../protocol/failure.ts";
import { agentNameOf } from "../../protocol/hosted.ts";
import { callLine } from "../../protocol/present/narration.ts";
import { reduceSession } from "../../protocol/reducer/execution.ts";
import { wholeText } from "../../protocol/report.ts";
import type { RuntimeSession, Task } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { bindingAt, isFromPerson, isUndone, type Turn } from "../../protocol/turns.ts";
import type { Actor, Base } from "../../protocol/values.ts";
import { readable } from "../services/model/messages.ts";
import { lossAfter } from "../workspace/clone.ts";
import type { Job } from "./job.ts";
import { YOUR_TURN } from "./kinds/pairing.ts";

// The turns of a task's conversation, each with what a rewind or a fork needs to go on from its end.

const SUMMARY_LENGTH = 100;

/** Events before the first of these were recorded with the task: its images, or what an import brought. */
const BEGUN = new Set<NewEvent["type"]>(["task.moved", "task.held", "session.started"]);
/** From one of these on, a change to the files is not the doing of an earlier turn. */
const OUTSIDE_CHANGES = new Set<NewEvent["type"]>([
  "shell.handed",
  "workspace.reset",
  "task.rewound",
  "task.rebased",
  "task.merging",
  "incoming.taken",
]);
/** Events of which the agent was told, and that hold even when that part of the conversation is undone. */
const NEW_TERMS = new Set<NewEvent["type"]>([
  "task.switched",
  "task.converted",
  "task.check_changed",
  "environment.changed",
]);

/** A task's files and commits at one moment. */
export interface Work {
  /** A checkpoint, or the base. */
  files: string;
  base: Base;
  head: string | null;
  merging: string | null;
  conflicts: string[];
  /** The last event that brought in work from outside, or 0. */
  mergedAt: number;
  /** The events at which the person changed the files by a shell or a drop. */
  edits: number[];
}

export interface TurnEnd {
  number: number;
  /** Null for the start. */
  reply: EventOf<"model.replied"> | null;
  /** The agent had read what the person sent up to this event. */
  askedAt: number;
  /** Its last event. */
  seq: number;
  work: Work;
  /** A turn's checkpoint is taken after its end. This is the first event that no longer counts for `work`. */
  until: number;
}

export interface History {
  /** Undone ones too. */
  events: JournalEvent[];
  /** The start, and each turn that is not undone and has all its results. */
  turns: [TurnEnd, ...TurnEnd[]];
  now: Work;
}

/** As far as the journal knows it: take a checkpoint first. */
export function historyOf({ task, journal }: Job): History {
  const events = journal.eventsOf(task.id, { after: 0 });
  const { base } = events.find((event) => event.type === "task.created") ?? task;
  let now: Work = {
    ...{ files: base.commit, base, head: null, merging: null },
    ...{ conflicts: [], mergedAt: 0, edits: [] },
  };
  const start: TurnEnd = { number: 0, reply: null, askedAt: 0, seq: 0, work: now, until: 0 };
  const turns: TurnEnd[] = [];
  const results = new Map<TurnEnd, number>();
  /** The turns whose files a later checkpoint may still be of. */
  let open: TurnEnd[] = [];
  let [hasBegun, askedAt] = [false, 0];
  const editOf = editFinder();
  const settle = (until: number): void => {
    for (const turn of open) Object.assign(turn, { work: now, until });
    open = [];
  };

  for (const event of events) {
    const { seq, type } = event;
    const latest = turns.at(-1);
    const edit = editOf(event);
    if (OUTSIDE_CHANGES.has(type) || type === "tool.started" || edit !== null) settle(seq);
    now = workAfter(edit === null ? now : { ...now, edits: [...now.edits, edit] }, event);
    hasBegun ||= BEGUN.has(type);
    if (!hasBegun) Object.assign(start, { askedAt: seq, seq, work: now, until: seq + 1 });
    if (type === "model.requested") askedAt = seq;
    if (type === "model.replied") {
      const turn = { number: turns.length + 1, reply: event, askedAt, seq, work: now, until: seq };
      turns.push(turn);
      open.push(turn);
    }
    // It needs a result of its own, besides those of the reply's calls.
    if (latest && type === "tool.called" && !isUndone(task, event))
      results.set(latest, (results.get(latest) ?? 0) - 1);
    if (!latest || (type !== "tool.started" && type !== "tool.finished")) continue;
    if (!open.includes(latest)) open.push(latest);
    if (type === "tool.started" || isUndone(task, event)) continue;
    latest.seq = seq;
    results.set(latest, (results.get(latest) ?? 0) + 1);
  }
  settle(journal.state.seq + 1);
  const isWhole = (turn: TurnEnd): boolean =>
    turn.reply !== null && !isUndone(task, turn.reply) && (results.get(turn) ?? 0) >= turn.reply.calls.length;
  return { events, turns: [start, ...turns.filter(isWhole)], now };
}

/** Whether the files have since taken in a merge, or changes of the person's. */
export function hasOutsideWork(now: Work, since: Work): boolean {
  return now.mergedAt !== since.mergedAt || now.edits.some((seq) => !since.edits.includes(seq));
}

export async function listTurns(job: Job): Promise<Turn[]> {
  const { task, journal, store } = job;
  await job.workspace.latestCheckpoint();
  const { events, turns, now } = historyOf(job);
  const input = [now, ...turns.map(({ work }) => work)].map(({ files }) => `${files}^{tree}\n`).join("");
  const [current, ...trees] = (await store.run(["cat-file", "--batch-check=%(objectname)"], { input })).split(
    "\n",
  );
  const messages = messagesAfter(job.task, events, turns[0]);
  return turns.map(({ number, reply, askedAt, work }, index) => ({
    number,
    seq: reply?.seq ?? 0,
    at: new Date(reply?.at ?? task.createdAt).toISOString(),
    summary: headline(
      reply ? reply.text || reply.calls.map(callLine).join("; ") : task.title,
      SUMMARY_LENGTH,
    ),
    files: trees[index] === current ? "same" : hasOutsideWork(now, work) ? "merged" : "changed",
    messages: messages
      .filter(({ seq }) => seq > askedAt && seq < (turns[index + 1]?.askedAt ?? Infinity))
      .map(({ seq, body }) => ({ seq, text: headline(readable(journal.blobs, body), SUMMARY_LENGTH) })),
  }));
}

export function findTurn({ alias }: Task, { turns }: History, number: number): TurnEnd {
  const found = turns.find((turn) => turn.number === number);
  if (found) return found;
  const last = turns.at(-1)?.number ?? 0;
  const why = number < 0 || number > last ? `has turns 0 to ${last}` : `no longer has turn ${number}`;
  throw new UsageError(`${alias} ${why}. \`pitwall rewind ${alias} --turns\` lists them.`);
}

/** What the person gave the agent, and it had not read by the end of the turn. What they said to a whole plan is not one subtask's to take back. */
export function givenAfter(task: Task, events: JournalEvent[], turn: TurnEnd): JournalEvent[] {
  return events.filter(
    (event) =>
      isFromPerson(event) &&
      event.seq > (event.type === "approval.answered" ? turn.seq : turn.askedAt) &&
      !("relayed" in event && event.relayed) &&
      !isUndone(task, event),
  );
}

export function messagesAfter(
  task: Task,
  events: JournalEvent[],
  turn: TurnEnd,
): EventOf<"task.instructed">[] {
  return givenAfter(task, events, turn).filter((event) => event.type === "task.instructed");
}

/**
 * The events that have the turn's session go on from its end, as `session` of `ids`. Its transcript is then a prefix
 * of what was sent before, which the cache and the signatures of its thinking both need.
 */
export function restoreSession(
  { task, journal }: Job,
  { events }: History,
  { reply, seq }: TurnEnd,
  ids: Job["sessionIds"],
): NewEvent[] {
  if (!reply) return [];
  const own = events.filter(
    (event) => "session" in event && event.session === reply.session && !isUndone(task, event),
  );
  const sent = own.filter((event) => event.seq <= seq);
  const session = sent.reduce<RuntimeSession | undefined>(
    (row, event) => reduceSession(row, event, {}),
    undefined,
  );
  if (!session) throw new Error(`The session of ${task.alias}'s turn is missing from the journal.`);
  const { turns, openingTokens, cachedTokens, contextTokens, unsent, final } = session;
  // The next request read the same cache entry, and so did each warming before it.
  const next = own.find((event) => event.type === "model.replied" && event.seq > seq)?.seq ?? Infinity;
  const cacheUsedAt = own.reduce(
    (at, event) => ("sentAt" in event && event.seq <= next ? event.sentAt : at),
    0,
  );
  const state = { turns, openingTokens, cachedTokens, cacheUsedAt, contextTokens, unsent, final };
  const isPruned = sent.some((event) => "body" in event && journal.blobs.isPruned(event.body));
  // A hosted program cannot take its own history back, and one agent does not go on with another's prompt.
  const agent = agentNameOf(bindingAt(events, seq) ?? task.binding);
  const mustClose = isPruned || session.program !== undefined || agent !== agentNameOf(task.binding);
  return [
    { type: "session.restored", ...ids, text: wholeText(reply), state },
    ...(mustClose ? [{ type: "compaction.requested", ...ids, cause: "rewound", by: null } as const] : []),
  ];
}

/** What the agent must hear again if the workspace was lost, or the task's mode, check or set-up has changed, since the turn. */
export async function termsSince(job: Job, { events }: History, turn: TurnEnd): Promise<string[]> {
  const loss = lossAfter(events, turn);
  if (!events.some(({ type, seq }) => seq > turn.askedAt && NEW_TERMS.has(type))) return loss;
  const { mode, check } = job.task;
  const rights = job.kind.readOnly ? "" : " You may change files and run any command.";
  const ending = mode === "hands-off" ? " Your next reply without a tool call finishes it." : "";
  return [
    ...loss,
    `The task is now ${mode}.${rights}${ending}`,
    check === null ? "It has no check." : `Its check is:\n${check}`,
    ...(await job.kind.briefing(job)),
  ];
}

/** A task that is paused at the end of a turn waits for the person, as after a reply or an interrupt. */
export function awaitPerson(job: Job, by: Actor): void {
  const { mode, reason, state } = job.task;
  if (state !== "paused") return;
  const isTheirTurn = mode === "pairing" && job.session?.final === true;
  job.journal.append(job.moved("queued", null, by));
  job.journal.append(
    isTheirTurn ? job.waiting("turn", YOUR_TURN, by) : job.waiting("instruction", reason ?? "", by),
  );
}

/** Give it each event in turn. For a change of the person's, it returns the event by which its checkpoint is listed. */
function editFinder(): (event: JournalEvent) => number | null {
  let attachedAt = 0;
  let visit: number | null = null;
  return (event) => {
    if (event.type === "shell.attached") attachedAt = event.seq;
    if (event.type === "shell.handed") visit = attachedAt;
    if (event.type === "shell.detached") visit = null;
    if (event.type === "workspace.checkpointed") return event.byPerson ? event.seq : visit;
    const isDrop = event.type === "incoming.taken" && event.incoming.kind === "drop" && !event.refused;
    return isDrop ? event.seq : null;
  };
}

function workAfter(work: Work, event: JournalEvent): Work {
  switch (event.type) {
    case "workspace.checkpointed":
      return { ...work, files: event.commit };
    case "workspace.reset": {
      const mergedAt = event.rewind ? work.mergedAt : event.seq;
      return { ...work, files: event.commit, conflicts: event.conflicts, mergedAt };
    }
    case "task.rewound":
      // Only a rewind to a checkpoint undoes them.
      return event.turn === undefined
        ? { ...work, edits: work.edits.filter((seq) => seq <= event.to) }
        : work;
    case "work.accepted":
      return { ...work, head: event.commit, conflicts: [] };
    case "task.rebased":
      return { ...work, base: { ...(event.base ?? work.base), commit: event.onto } };
    case "task.merging":
      return { ...work, merging: event.commit };
    case "incoming.taken":
      return {
        ...work,
        head: event.head,
        base: event.base ?? work.base,
        ...(event.rewritten && { merging: null }),
      };
    default:
      return work;
  }
}

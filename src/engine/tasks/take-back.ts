import { reduceReview, type ReviewComment, reviewOf } from "../../protocol/changes.ts";
import type { EventOf, NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import { childrenOf, isCoordinating } from "../../protocol/plan.ts";
import { isActive, type Task } from "../../protocol/state.ts";
import { plural } from "../../protocol/text.ts";
import type { Actor } from "../../protocol/values.ts";
import type { TakenBack } from "../../protocol/views.ts";
import type { Journal } from "../services/journal/journal.ts";
import { readable } from "../services/model/messages.ts";
import { attachmentsIn } from "./attachments.ts";
import type { Job } from "./job.ts";
import { commentEvents } from "./review/comments.ts";
import { cancel, pause } from "./steering.ts";

// Taking back the person's latest message, while no agent has read it.

type Instructed = EventOf<"task.instructed">;
type SentReview = EventOf<"comments.closed">;

/** One task's copy of a message: its words, and what was attached to them. */
interface Copy {
  task: Task;
  instructed: Instructed;
  attached: EventOf<"image.attached" | "addresses.typed" | "task.notified">[];
}

export async function takeBack(job: Job, by: Actor): Promise<TakenBack & { notices: string[] }> {
  const { journal, scheduler, task } = job;
  const { alias } = task;
  const message = journal.eventsOfType(task.id, "task.instructed").at(-1);
  if (!message) throw new Failure(`${alias} has no message to take back.`);
  if (message.relayed)
    throw new Failure(
      `That message went to ${task.isAttempt ? "every attempt" : "the whole plan"}. Take it back from ${job.root.alias}.`,
    );
  const review = reviewSentAs(journal, message);
  const copyOf = (reader: Task, instructed: Instructed): Copy => ({
    task: reader,
    instructed,
    attached: review
      ? journal
          .eventsOfType(reader.id, "task.notified")
          .filter(({ seq }) => seq > review.seq && seq < message.seq)
      : attachmentsOf(journal, instructed),
  });
  const own = copyOf(task, message);
  const relayed = childrenOf(journal.state, task).flatMap((child) =>
    journal
      .eventsOfType(child.id, "task.instructed")
      .filter(({ seq, body, relayed }) => relayed && seq > message.seq && body === message.body)
      .map((instructed) => copyOf(child, instructed)),
  );
  // A running plan has no agent of its own.
  const readers = isCoordinating(task) && relayed.length > 0 ? relayed : [own];
  if (!readers.every(({ task: { messages } }) => messages.some(({ body }) => body === message.body)))
    throw new Failure(
      `The agent of ${alias} has already read your last message. To go back to before it, rewind: \`pitwall rewind ${alias} --list\` shows the turns.`,
    );
  const copies = [own, ...relayed];
  const [answered] = copies.flatMap((copy) => answeredBy(journal, copy));
  if (answered)
    throw new Failure(`Your last message answered ${answered}, so it stays. Send another to correct it.`);

  const comments = review ? commentsOf(journal, review) : [];
  journal.append(...copies.map((copy) => withdrawal(copy, by)), ...commentEvents(job, comments));
  const stopped = await Promise.all(
    copies.map(({ task: { id }, instructed }) => stopIfWoken(scheduler.jobOf(id), instructed, by)),
  );
  return {
    text: review ? (review.remark ?? "") : readable(journal.blobs, message.body),
    ...attachmentsIn(journal, own.attached),
    notices: [
      ...(comments.length > 0
        ? [`The review is open again, with ${plural(comments.length, "comment")}.`]
        : []),
      ...stopped.flat(),
    ],
  };
}

/** A task that only the message had set going must not spend a turn without it. Returns the notices to show. */
async function stopIfWoken(job: Job, message: Instructed, by: Actor): Promise<string[]> {
  const { id, alias, state } = job.task;
  const moves = job.journal.eventsOfType(id, "task.moved");
  const woken = moves.findLast((move) => move.state === "queued");
  // The move is in the same write as the message.
  if (!isActive(state) || !woken || woken.seq < message.seq || woken.at !== message.at) return [];
  const before = moves.findLast(({ seq }) => seq < message.seq);
  const wasFinished = before?.state === "done" || before?.waitsFor === "turn";
  // It then comes to rest by itself, with no request to the model.
  if (wasFinished && (job.kind.hasFinished(job) || job.isSubmitted)) return [];
  await (before?.state === "cancelled" ? cancel : pause)(job, by);
  return [`${alias} is ${job.task.state}, since only that message had set it going.`];
}

/** The comments are closed in the write that holds their message. */
function reviewSentAs(journal: Journal, { task, seq }: Instructed): SentReview | undefined {
  const review = journal.eventsOfType(task, "comments.closed").findLast((one) => one.sent && one.seq < seq);
  if (!review) return undefined;
  const between = journal.eventsOf(task, { after: review.seq, before: seq });
  return between.some(({ type }) => type === "task.instructed") ? undefined : review;
}

/** As they were when they were sent. */
function commentsOf(journal: Journal, { task, ids }: SentReview): ReviewComment[] {
  const written = [
    ...journal.eventsOfType(task, "comment.added"),
    ...journal.eventsOfType(task, "comment.edited"),
  ].reduce(reduceReview, {});
  return reviewOf(written).comments.filter(({ id }) => ids.includes(id));
}

/** Attachments are written just before their message. */
function attachmentsOf(journal: Journal, instructed: Instructed): Copy["attached"] {
  const candidates = [
    ...journal.eventsOfType(instructed.task, "image.attached"),
    ...journal.eventsOfType(instructed.task, "addresses.typed"),
  ]
    .filter(({ seq }) => seq < instructed.seq)
    .sort((a, b) => a.seq - b.seq);
  return candidates.filter(({ seq }, index) => seq === instructed.seq - candidates.length + index);
}

/** Without its words, the answer to a question would read as a plain yes. */
function answeredBy(journal: Journal, { task, instructed }: Copy): string[] {
  const asked = journal
    .eventsOfType(task.id, "approval.requested")
    .filter(
      ({ seq, approval: { kind } }) => seq < instructed.seq && (kind === "question" || kind === "plan"),
    );
  return journal
    .eventsOfType(task.id, "approval.answered")
    .filter(
      ({ seq, approval }) => seq >= instructed.seq - 1 && asked.some((one) => one.approval.id === approval),
    )
    .map(({ alias }) => alias);
}

function withdrawal({ task, instructed, attached }: Copy, by: Actor): NewEvent {
  const parts = [...attached, instructed];
  return {
    type: "message.withdrawn",
    task: task.id,
    events: parts.map(({ seq }) => seq),
    bodies: parts.flatMap((part) => ("body" in part ? part.body : [])),
    by,
    relayed: instructed.relayed,
  };
}

import type { EventOf, NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import { childrenOf, isCoordinating } from "../../protocol/plan.ts";
import type { Task } from "../../protocol/state.ts";
import type { Actor } from "../../protocol/values.ts";
import type { TakenBack } from "../../protocol/views.ts";
import type { Journal } from "../services/journal/journal.ts";
import { blocksIn, imagesAmong, readable } from "../services/model/messages.ts";
import type { Job } from "./job.ts";

// Taking back the person's latest message, while no agent has read it.

type Instructed = EventOf<"task.instructed">;

/** One task's copy of a message: its words, and what was attached to them. */
interface Copy {
  task: Task;
  instructed: Instructed;
  attached: EventOf<"image.attached" | "addresses.typed">[];
}

export function takeBack({ journal, task }: Job, by: Actor): TakenBack & { notices: string[] } {
  const { alias } = task;
  const message = journal.eventsOfType(task.id, "task.instructed").at(-1);
  if (!message) throw new Failure(`${alias} has no message to take back.`);
  if (message.relayed)
    throw new Failure(`That message went to the whole plan. Take it back from the plan's task.`);
  const own = copyOf(journal, task, message);
  const relayed = childrenOf(journal.state, task).flatMap((child) =>
    journal
      .eventsOfType(child.id, "task.instructed")
      .filter(({ seq, body, relayed }) => relayed && seq > message.seq && body === message.body)
      .map((instructed) => copyOf(journal, child, instructed)),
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

  journal.append(...copies.map((copy) => withdrawal(copy, by)));
  return {
    text: readable(journal.blobs, message.body),
    images: own.attached.flatMap((event) =>
      event.type === "image.attached"
        ? imagesAmong(blocksIn(journal.blobs, event.body)).map(({ source }) => ({
            name: event.name,
            base64: source.data,
          }))
        : [],
    ),
    addresses: own.attached.flatMap((event) => (event.type === "addresses.typed" ? event.addresses : [])),
    notices: task.state === "queued" ? [`${alias} goes on without it.`] : [],
  };
}

/** Attachments are written just before their message. */
function copyOf(journal: Journal, task: Task, instructed: Instructed): Copy {
  const candidates = [
    ...journal.eventsOfType(task.id, "image.attached"),
    ...journal.eventsOfType(task.id, "addresses.typed"),
  ]
    .filter(({ seq }) => seq < instructed.seq)
    .sort((a, b) => a.seq - b.seq);
  const attached = candidates.filter(({ seq }, index) => seq === instructed.seq - candidates.length + index);
  return { task, instructed, attached };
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

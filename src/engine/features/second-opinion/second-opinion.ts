import { opinionInWords, type ReviewComment, reviewOf } from "../../../protocol/changes.ts";
import { MAX_COMMENT_LENGTH } from "../../../protocol/commands/changes.ts";
import type { NewEvent } from "../../../protocol/events.ts";
import { Failure } from "../../../protocol/failure.ts";
import { shorten, someOf } from "../../../protocol/text.ts";
import { explainError } from "../../services/errors.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { type Handlers, onTask } from "../../tasks/handlers.ts";
import type { Caller, Job } from "../../tasks/job.ts";
import { learnSecrets } from "../../tasks/outgoing.ts";
import { anchorAt, commentEvents, type ShownDiff, shownDiff } from "../../tasks/review/comments.ts";
import { sidesOf } from "../../tasks/review/look.ts";
import { type Brief, briefFor } from "./brief.ts";
import { Conversation, type Finding } from "./conversation.ts";

const MAX_FINDINGS = 30;
const STOPPED = "The engine stopped before the second agent had answered. Ask again.";

/** A second agent reads a task's diff, and its findings become comments. The task's state and work stay as they are. */
export class SecondOpinions {
  /** By task. */
  private readonly running = new Map<string, Promise<void>>();
  private readonly stop = new AbortController();

  constructor(private readonly journal: Journal) {}

  readonly handlers = {
    "changes.opinion": ({ task, wait }, context) =>
      onTask(context, task, async (job) => {
        await this.begin(job, context.caller);
        if (!wait) return { summary: `A second agent is reading ${job.task.alias}'s changes.`, notices: [] };
        await this.running.get(job.task.id);
        const opinion = reviewOf(job.task).secondOpinion;
        if (opinion?.state !== "finished") throw new Failure(opinion?.summary || STOPPED);
        return { summary: opinionInWords(opinion), notices: [] };
      }),
  } satisfies Partial<Handlers>;

  get hasWork(): boolean {
    return this.running.size > 0;
  }

  /** Ends those that a crash has cut off. */
  recover(): void {
    for (const task of Object.values(this.journal.state.tasks))
      if (reviewOf(task).secondOpinion?.state === "running")
        this.journal.append({ type: "opinion.finished", task: task.id, failed: true, summary: STOPPED });
  }

  async close(): Promise<void> {
    this.stop.abort();
    await Promise.all(this.running.values());
  }

  /** Asking while one runs joins that one. */
  private async begin(job: Job, { env, actor }: Caller): Promise<void> {
    const { id: task, alias } = job.task;
    job.assertNoObstacle();
    const sides = await sidesOf(job);
    const diff = await shownDiff(job, sides);
    if (diff.files.length === 0)
      throw new Failure(`${alias} has changed no files, so there is nothing to read.`);
    const conversation = await Conversation.open(job, env);
    if (this.running.has(task)) return;
    this.stop.signal.throwIfAborted();
    this.journal.append({ type: "opinion.started", task, commit: sides.commit, by: actor });
    const ended = this.read(job, conversation, diff)
      .catch((error: unknown) => this.fail(job, error))
      .catch((error: unknown) => console.error("Could not record a second opinion:", error))
      .finally(() => this.running.delete(task));
    this.running.set(task, ended);
  }

  private async read(job: Job, conversation: Conversation, diff: ShownDiff): Promise<void> {
    await learnSecrets(job);
    const brief = await briefFor(job, diff, conversation.roomForDiff);
    const { findings, isCutShort } = await conversation.review(brief.blocks, diff.new, this.stop.signal);
    const changed = new Set(diff.files.map(({ path }) => path));
    const valid = findings.filter(({ path }) => changed.has(path));
    const drafts: Omit<ReviewComment, "id">[] = [];
    for (const finding of valid.slice(0, MAX_FINDINGS)) drafts.push(await draftOf(job, diff, brief, finding));

    const elsewhere = findings.filter(({ path }) => !changed.has(path)).map(({ path }) => shorten(path, 80));
    const summary = [
      valid.length > drafts.length && `${valid.length - drafts.length} more were left out.`,
      elsewhere.length > 0 &&
        `Left out, since the task has not changed the file: ${elsewhere.length} on ${someOf([...new Set(elsewhere)], 3)}.`,
      brief.tooLarge.length > 0 &&
        `It was not shown the changes to ${someOf(brief.tooLarge, 3)}, for lack of room.`,
      brief.locks.length > 0 && `It got only the name of ${someOf(brief.locks, 3)}.`,
      isCutShort && "It ran out of turns or room, so it may have missed some.",
    ];
    this.journal.append(...earlierFindings(job), ...commentEvents(job, drafts), {
      type: "opinion.finished",
      task: job.task.id,
      failed: false,
      summary: job.secrets.mask(summary.filter(Boolean).join(" ")),
    });
  }

  private fail({ task, secrets, folders }: Job, error: unknown): void {
    const isStopped = this.stop.signal.aborted;
    if (!isStopped && !(error instanceof Failure)) console.error("A second opinion failed:", error);
    const cause = error instanceof Failure ? error.message : explainError(error, folders);
    const summary = isStopped ? STOPPED : secrets.mask(`The second agent gave no opinion. ${cause}`);
    this.journal.append({ type: "opinion.finished", task: task.id, failed: true, summary });
  }
}

/** A finding on a line that the diff does not show goes on its file. */
async function draftOf(
  job: Job,
  diff: ShownDiff,
  { shown }: Brief,
  { path, line, side, text }: Finding,
): Promise<Omit<ReviewComment, "id">> {
  const rows = shown.find((file) => file.path === path)?.hunks.flatMap(({ lines }) => lines) ?? [];
  const isShown =
    line !== null && rows.some(({ sign, number }) => number === line && (sign === "-") === (side === "old"));
  const onFile = (): ReturnType<typeof anchorAt> => anchorAt(job, diff, { path, line: null, side: "new" });
  // A submodule has a line in the diff, and none in a file.
  const anchor = await (isShown ? anchorAt(job, diff, { path, line, side }).catch(onFile) : onFile());
  const lead = line !== null && anchor.line === null ? `About line ${line}: ` : "";
  return { ...anchor, text: shorten(job.secrets.mask(lead + text), MAX_COMMENT_LENGTH), author: "agent" };
}

/** A new opinion takes the place of the last one's open findings. */
function earlierFindings({ task }: Job): NewEvent[] {
  const ids = reviewOf(task).comments.flatMap(({ id, author }) => (author === "agent" ? id : []));
  return ids.length > 0 ? [{ type: "comments.closed", task: task.id, ids, sent: false }] : [];
}

import { randomUUID } from "node:crypto";
import { tightest } from "../../protocol/budget.ts";
import type { Params } from "../../protocol/commands.ts";
import { type JournalEvent, NewEvent } from "../../protocol/events.ts";
import { Failure, messageOf } from "../../protocol/failure.ts";
import { isRacing } from "../../protocol/kinds.ts";
import { noteLine } from "../../protocol/present/reports.ts";
import { DEFAULT_PROVIDER } from "../../protocol/providers.ts";
import type { Task } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import { canFork, isUndone, turnName } from "../../protocol/turns.ts";
import { type Binding, NO_BILL } from "../../protocol/values.ts";
import { getOrCompute } from "../base/maps.ts";
import { freeBranchName } from "../services/git/branch.ts";
import type { Store } from "../services/git/store.ts";
import { tagged } from "../services/model/messages.ts";
import { fileList, quoted } from "../services/prompts.ts";
import { syncFingerprints } from "../services/secrets/secrets.ts";
import { settingsAt } from "../services/settings.ts";
import { bind } from "./binding.ts";
import { type Caller, type Job, TITLE_LENGTH } from "./job.ts";
import { learnSecrets } from "./outgoing.ts";
import type { Scheduler } from "./scheduler.ts";
import { say } from "./steering.ts";
import {
  awaitPerson,
  findTurn,
  givenAfter,
  hasOutsideWork,
  type History,
  historyOf,
  restoreSession,
  termsSince,
  type TurnEnd,
  type Work,
} from "./turns.ts";

// A fork gets copies of its origin's events and refs, so that neither needs the other afterwards.

/** "Try again" would make a worse title and branch name than the origin's does. */
const MIN_TITLE_WORDS = 3;

const FORKED =
  "The developer has forked the task from this point, and you go on in a new clone. Its files are as they were here, without those that git ignores, unless the set-up made them again. Name files from the clone's root, since an absolute path from before may lead to the other clone.";

const CHANGED_SINCE =
  "But the developer has since changed these, so read them again before you rely on them:";

/** Makes a task with the conversation, memory and files of another at the end of a turn, and gives it the message. */
export async function forkTask(
  origin: Job,
  scheduler: Scheduler,
  { turn: number, text, budget, model, provider, ...attachments }: Omit<Params<"conversation.fork">, "task">,
  caller: Caller,
): Promise<{ job: Job; notices: string[] }> {
  const { journal, store, secrets } = origin;
  if (origin.task.isAttempt || isRacing(origin.task))
    throw new Failure(
      `Pick one of ${origin.root.alias}'s attempts first, and then fork ${origin.root.alias}.`,
    );
  if (!canFork(origin.task))
    throw new Failure(
      `${origin.task.alias} is not one conversation, so it cannot be forked. To build on its work: pitwall run --from ${origin.root.alias}`,
    );
  if (origin.task.eval) origin.assertAllows("rewind");
  origin.assertNoObstacle();
  await origin.workspace.latestCheckpoint();
  const history = historyOf(origin);
  const turn = findTurn(origin.task, history, number ?? history.turns.at(-1)?.number ?? 0);
  const changed = await takeLaterChanges(origin, history, turn);
  const binding = await bindingFor(origin, { model, provider }, caller);
  const terms = await termsSince(origin, history, turn);
  const { files, head, conflicts, base } = turn.work;
  // After a rewind, the branch may hold commits that the files no longer build on.
  const keptHead = head !== null && (await store.isAncestor(head, files)) ? head : null;

  const ids = { task: randomUUID(), execution: randomUUID() };
  await copyRefs(store, origin.task.id, ids.task);
  // The files may hold a secret that the person has replaced since, and only the origin remembers.
  await learnSecrets(origin);
  await syncFingerprints(secrets, store, ids.task);

  await scheduler.creation.run(async () => {
    const alias = `t${journal.state.counts.tasks + 1}`;
    const named = headline(secrets.mask(text ?? ""), TITLE_LENGTH);
    const title = named.split(" ").length < MIN_TITLE_WORDS ? origin.task.title : named;
    const branch = await freeBranchName(origin.repo, alias, title);
    const from = origin.task;
    if (from.removal) throw new Failure(`${from.alias} was removed meanwhile, so nothing was forked.`);
    const copy = new Copier(ids, alias, turn.work.merging);
    const copies = conversationUpTo(from, history, turn).flatMap((event) => copy.of(event, history));
    const told = [FORKED, ...changed, ...copy.describeNotes(), ...terms].join("\n\n");
    const by = caller.actor;
    const reason = `Forked from ${from.alias} at ${turnName(turn.number)}. Send an instruction, or resume.`;
    const events: (NewEvent | false)[] = [
      {
        type: "task.created",
        ...inheritedTerms(from),
        ...{ task: ids.task, alias, title, branch, binding, budget: tightest(budget), by },
        base: history.turns[0].work.base,
      },
      { type: "execution.started", ...ids },
      from.setup !== undefined && {
        type: "environment.changed",
        task: ids.task,
        commands: { setup: from.setup },
        own: true,
        setsUp: false,
      },
      ...copy.workOf(history.turns[0]),
      ...copies,
      keptHead !== null && { type: "work.accepted", ...ids, commit: keptHead, verified: false },
      ...(turn.reply ? restoreSession(origin, history, turn, copy.sessionIds(turn.reply.session)) : []),
      {
        type: "task.forked",
        ...{ task: ids.task, from: from.id, alias: from.alias, turn: turn.number, until: turn.until, by },
        deniedHosts: Object.keys(from.hosts).filter((host) => from.hosts[host] === "denied"),
      },
      files !== base.commit && { type: "workspace.reset", ...ids, commit: files, conflicts, rewind: true },
      turn.reply !== null && {
        type: turn.reply.final ? "aside.added" : "task.notified",
        task: ids.task,
        body: journal.blobs.put(tagged("pitwall", secrets.mask(told))),
      },
      { type: "task.moved", task: ids.task, state: "paused", reason, by },
    ];
    journal.append(...events.filter((event) => event !== false));
  });

  const job = scheduler.jobOf(ids.task);
  job.environment = caller.env;
  awaitPerson(job, caller.actor);
  if (text === undefined) return { job, notices: [] };
  const notices = await say(job, text, caller, attachments).catch((error: unknown) => {
    const { alias } = job.task;
    throw new Failure(
      `${messageOf(error)}\nThe fork ${alias} is made, and waits for \`pitwall say ${alias} …\`.`,
    );
  });
  return { job, notices };
}

/**
 * What the person has dropped, edited or synced since the latest turn counts as that turn's, or a fork would
 * bring the old files back. Returns what the agent must hear of that.
 */
async function takeLaterChanges(
  { store }: Job,
  { events, turns, now }: History,
  turn: TurnEnd,
): Promise<string[]> {
  if (turn !== turns.at(-1) || !hasOutsideWork(now, turn.work)) return [];
  const changed = await store.changedFiles(turn.work.files, now.files);
  Object.assign(turn, { work: now, until: (events.at(-1)?.seq ?? 0) + 1 });
  return changed.length > 0 ? [`${CHANGED_SINCE}\n${quoted(fileList(changed))}`] : [];
}

/** The origin's, unless the person asks for another model. */
async function bindingFor(
  origin: Job,
  { model, provider }: Pick<Params<"conversation.fork">, "model" | "provider">,
  { env }: Caller,
): Promise<Binding> {
  const { binding: previous, approvals: mode } = origin.task;
  if ((model ?? provider) === undefined) return previous;
  const settings = await settingsAt(origin, origin.project.root, env);
  provider ??= previous.model.provider ?? DEFAULT_PROVIDER;
  return bind(origin, { env, settings, mode, previous, model, provider });
}

/** What the fork may do and read is what its origin may now. */
function inheritedTerms(
  from: Task,
): Omit<Created, "type" | "task" | "alias" | "title" | "branch" | "binding" | "budget" | "base" | "by"> {
  const { project, goal, mode, approvals, checkIsDefault, withoutSecrets, references, package: scope } = from;
  return {
    ...{ project, goal, mode, approvals, checkIsDefault, withoutSecrets, references, package: scope },
    ...{ planned: false, parent: null, subtask: null },
    check: scope?.check ? scope.projectCheck : from.check,
  };
}

type Created = Extract<NewEvent, { type: "task.created" }>;

/** With the findings about the turn's files, which come after its end. */
function conversationUpTo(task: Task, { events }: History, turn: TurnEnd): JournalEvent[] {
  const unread = new Set(givenAfter(task, events, turn));
  return events.filter((event) =>
    event.type === "task.flagged"
      ? event.seq < turn.until
      : event.seq <= turn.seq && !unread.has(event) && !isUndone(task, event),
  );
}

/** But for the editor's, since the fork has no worktree yet. */
export async function copyRefs(store: Store, from: string, to: string): Promise<void> {
  const format = `--format=update refs/tasks/${to}/%(refname:lstrip=3) %(objectname)`;
  const lines = (await store.run(["for-each-ref", format, `refs/tasks/${from}`])).split("\n");
  const kept = lines.filter((line) => line !== "" && !line.includes(`${to}/editor `));
  await store.run(["update-ref", "--stdin"], { input: kept.map((line) => `${line}\n`).join("") });
}

/** Turns an origin's events into those of a fork, or of a task that picks it, with its ids and at no cost. */
export class Copier {
  readonly #sessions = new Map<string, string>();
  readonly #notes = new Map<string, { id: string; line: string | null }>();
  #turns = 0;
  #last: Work | undefined;

  constructor(
    private readonly ids: Job["ids"],
    private readonly alias: string,
    /** That of the last turn. A sync may have given an earlier one up. */
    private readonly merging: Work["merging"],
  ) {}

  sessionIds(origin: string): Job["sessionIds"] {
    return { ...this.ids, session: getOrCompute(this.#sessions, origin, () => randomUUID()) };
  }

  /** A turn's last event brings its files along, so that the fork can be rewound and forked in its turn. */
  of(event: JournalEvent, { turns }: History): NewEvent[] {
    const copies = this.#copy(event);
    const turn = turns[this.#turns + 1];
    if (!turn) return copies;
    // A merge comes before the reply, or it would count as a change from outside after the turn.
    const before =
      event === turn.reply && turn.work.mergedAt !== this.#last?.mergedAt ? this.workOf(turn) : [];
    if (event.seq !== turn.seq) return [...before, ...copies];
    this.#turns++;
    return [...before, ...copies, ...this.workOf(turn)];
  }

  /** The events that take the files, and what they build on, to those of the turn. */
  workOf({ work }: TurnEnd): NewEvent[] {
    const { ids } = this;
    const { files: commit, base, merging, conflicts, mergedAt } = work;
    const last = this.#last ?? { ...work, files: base.commit };
    this.#last = work;
    const events: (NewEvent | false)[] = [
      base.commit !== last.base.commit && { type: "task.rebased", task: ids.task, onto: base.commit, base },
      merging !== null &&
        merging === this.merging &&
        merging !== last.merging && { type: "task.merging", task: ids.task, commit: merging },
      mergedAt === last.mergedAt
        ? commit !== last.files && { type: "workspace.checkpointed", ...ids, commit, complete: true }
        : { type: "workspace.reset", ...ids, commit, conflicts, rewind: false },
    ];
    return events.filter((event) => event !== false);
  }

  /** A note's id names its task, so the transcript has the old ones. */
  describeNotes(): string[] {
    const lines = [...this.#notes.values()].flatMap(({ id, line }) => (line === null ? [] : `${id} ${line}`));
    return lines.length > 0 ? [`Your notes have new ids:\n${lines.join("\n")}`] : [];
  }

  #copy(original: JournalEvent): NewEvent[] {
    // Parsing leaves out its number and time.
    const event = NewEvent.parse(original);
    const { task } = this.ids;
    switch (event.type) {
      case "task.instructed":
      case "image.attached":
      case "addresses.typed":
      case "history.imported":
      case "task.flagged":
        return [{ ...event, task }];
      case "approval.answered":
        // Its reason counts as an instruction. Nothing that was allowed is passed on.
        return event.answer === "deny" ? [{ ...event, ...this.ids }] : [];
      case "note.added":
      case "note.changed": {
        const id = this.#notes.get(event.note.id)?.id ?? `${this.alias}.${this.#notes.size + 1}`;
        this.#notes.set(event.note.id, { id, line: noteLine(event.note) });
        return [{ ...event, task, note: { ...event.note, id } }];
      }
      case "note.forgotten": {
        const id = this.#notes.get(event.id)?.id;
        if (id === undefined) return [];
        this.#notes.set(event.id, { id, line: null });
        return [{ ...event, task, id }];
      }
      case "session.started":
      case "session.restored":
      case "compaction.requested":
      case "model.requested":
      case "web.searched":
      case "tool.called":
      case "tool.started":
        return [{ ...event, ...this.sessionIds(event.session) }];
      case "tool.finished":
        return [{ ...event, ...this.sessionIds(event.session), cwd: undefined }];
      case "summary.finished":
        return [{ ...event, ...this.sessionIds(event.session), usage: null }];
      case "model.replied": {
        const { input, cacheRead, cacheWrite, output } = event.usage;
        const cachedTokens = cacheRead + cacheWrite;
        const window = event.window ?? { cachedTokens, contextTokens: input + cachedTokens + output };
        return [{ ...event, ...this.sessionIds(event.session), usage: NO_BILL, window, inherited: true }];
      }
      default:
        return [];
    }
  }
}

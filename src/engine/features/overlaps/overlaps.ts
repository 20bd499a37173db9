// Compares the tasks' latest checkpoints with each other and with their bases. It works only when asked, reads no
// workspace, and leaves diffs and merges to git processes.
import { setImmediate as breathe, setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import {
  type Comparison,
  type Conflict,
  type Diffstat,
  isIncomplete,
  NOTHING_TO_COMPARE,
} from "../../../protocol/overlaps.ts";
import { attemptViews } from "../../../protocol/attempts.ts";
import { isRacing } from "../../../protocol/kinds.ts";
import { childrenOf } from "../../../protocol/plan.ts";
import { mayLand } from "../../../protocol/present/actions.ts";
import type { Task } from "../../../protocol/state.ts";
import { getOrCompute } from "../../base/maps.ts";
import { originOf } from "../../services/git/base.ts";
import {
  type ChangeSet,
  countChangedLines,
  type LineCount,
  mergeKey,
  type Pair,
  readChangeSet,
  sharedFiles,
  trialMerge,
} from "../../services/git/compare.ts";
import { readableTrees } from "../../services/git/filter-records.ts";
import { withOverlay } from "../../services/git/overlay.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { changesOf } from "../../tasks/incoming/edits.ts";
import { latestSource } from "../../tasks/incoming/sources.ts";
import type { Job, Jobs, Source } from "../../tasks/job.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import { Forks } from "./forks.ts";

/** Of one project, the newest. */
const MAX_TASKS = 200;
/** New merges between tasks for one request. The next request goes on with the rest. */
const MAX_MERGES = 300;
const MAX_WAIT_MS = 5000;
const MAX_FILES_LISTED = 100;
const MAX_FILES_CACHED = 600_000;
const MAX_MERGES_CACHED = 50_000;
const MAX_TASKS_CACHED = 2000;
/** How long to wait for checkpoints that are being taken. */
const CHECKPOINT_WAIT_MS = 2000;

type FileList = Pick<Conflict, "files" | "moreFiles">;

/** A task's own changes. A running plan has one for what is merged, and one for each open subtask. */
interface Work {
  job: Job;
  parts: ChangeSet[];
}

interface Trial {
  shared: FileList;
  failed: FileList;
  isTried: boolean;
}

/** What the comparisons of one request share. */
interface Round {
  mergesLeft: number;
  sources: Map<string, Promise<Source | null>>;
}

export class Overlaps {
  /** By range of commits. */
  readonly #changes = new LRUCache<string, ChangeSet>({
    maxSize: MAX_FILES_CACHED,
    sizeCalculation: ({ files }) => files.size + 100,
  });
  /** Tasks that finish together are each compared with all, and would each read every range. */
  readonly #reading = new Map<string, Promise<ChangeSet>>();
  readonly #lines = new WeakMap<ChangeSet, LineCount[]>();
  readonly #shared = new WeakMap<ChangeSet, WeakMap<ChangeSet, FileList & { key: string }>>();
  /** The conflicts, by `mergeKey`. */
  readonly #merges = new LRUCache<string, Promise<FileList>>({ max: MAX_MERGES_CACHED });
  /** By task id. */
  readonly #latest = new LRUCache<string, Comparison>({ max: MAX_TASKS_CACHED });
  readonly #forks: Forks;

  constructor(
    private readonly journal: Journal,
    private readonly jobs: Jobs,
  ) {
    this.#forks = new Forks(journal);
  }

  /**
   * By task id, for those of `tasks` that have unlanded changes. It never fails, and answers within `waitMs` with
   * what is known by then. The work goes on, so that the next request finds more.
   */
  async compare(tasks: Task[], waitMs = MAX_WAIT_MS): Promise<Record<string, Comparison>> {
    const wanted = tasks.filter(mayLand);
    const found = new Map<string, Comparison | undefined>();
    await Promise.race([
      this.#refresh(wanted, found).catch(logged),
      sleep(waitMs, undefined, { ref: false }),
    ]);
    return Object.fromEntries(
      wanted.flatMap((task) => {
        const comparison = found.has(task.id) ? found.get(task.id) : this.lastKnown(task);
        return comparison ? [[task.id, comparison]] : [];
      }),
    );
  }

  /** What the last request found, marked as stale. It runs no git. */
  lastKnown(task: Task): Comparison {
    if (!mayLand(task)) return NOTHING_TO_COMPARE;
    return { ...(this.#latest.get(task.id) ?? NOTHING_TO_COMPARE), overlapsStale: true };
  }

  /** Fills `found` as it goes. A task without changes gets `undefined`. */
  async #refresh(tasks: Task[], found: Map<string, Comparison | undefined>): Promise<void> {
    const note = (id: string, comparison?: Comparison): void => {
      found.set(id, comparison);
      this.#latest.set(id, comparison);
    };
    const round: Round = { mergesLeft: 0, sources: new Map() };
    const untried: [Work, Work[]][] = [];
    for (const project of new Set(tasks.map((task) => task.project))) {
      const works = await this.#worksOf(project);
      for (const { id } of tasks.filter((task) => task.project === project)) {
        const work = works.find(({ job }) => job.task.id === id);
        const comparison = work && (await this.#compareOne(work, works, round));
        note(id, comparison);
        if (work && comparison && isIncomplete(comparison)) untried.push([work, works]);
      }
    }
    // Merges between tasks take longest, so they come once every task has its overlaps.
    round.mergesLeft = MAX_MERGES;
    for (const [work, works] of untried) note(work.job.task.id, await this.#compareOne(work, works, round));
  }

  async #worksOf(project: string): Promise<Work[]> {
    const { state } = this.journal;
    const roots = Object.values(state.tasks).filter((task) => task.project === project && mayLand(task));
    const families = roots.slice(-MAX_TASKS).map((root) => {
      // Only one attempt can land, so the leading one stands for a race.
      const leader = isRacing(root) ? attemptViews(state, root)[0]?.id : undefined;
      const open = childrenOf(state, root).filter((child) =>
        root.race ? child.subtask === leader : !["done", "cancelled"].includes(child.state),
      );
      return { job: this.jobs.jobOf(root.id), subtasks: open.map(({ id }) => this.jobs.jobOf(id)) };
    });
    const saving = families.flatMap(({ job, subtasks }) =>
      [job, ...subtasks].map((each) => each.workspace.saved),
    );
    await Promise.race([Promise.all(saving), sleep(CHECKPOINT_WAIT_MS, undefined, { ref: false })]);

    const works: Work[] = [];
    for (const { job, subtasks } of families) {
      const parts: ChangeSet[] = [];
      for (const each of [job, ...subtasks]) {
        const part = await this.#ownChanges(each).catch(logged);
        if (part?.files.size) parts.push(part);
      }
      if (parts.length > 0) works.push({ job, parts });
    }
    return works;
  }

  /** Not what the task started from, has merged from the person's branch, or has landed before. */
  async #ownChanges(job: Job): Promise<ChangeSet | null> {
    const { base, work } = await changesOf(job, () => lastCheckpoint(job));
    const { landed, merging } = job.task;
    const landedLast = landed !== null && (merging === null || (await job.store.isAncestor(merging, landed)));
    return this.#changeSet(job, landedLast ? landed : base, work);
  }

  /** With `inRepo`, `to` may be a commit that only the person's repository has. */
  async #changeSet(
    { store, repo }: Job,
    from: string,
    to: string,
    inRepo = false,
  ): Promise<ChangeSet | null> {
    if (from === to) return null;
    const range = `${from} ${to}`;
    const read = (): Promise<ChangeSet> =>
      (inRepo
        ? withOverlay(store, repo, (git) => readChangeSet(git, from, to))
        : readChangeSet(store, from, to)
      ).finally(() => this.#reading.delete(range));
    const changes = this.#changes.get(range) ?? (await getOrCompute(this.#reading, range, read));
    this.#changes.set(range, changes);
    return changes;
  }

  async #compareOne(work: Work, works: Work[], round: Round): Promise<Comparison> {
    await breathe();
    const withBase = await this.#conflictWithBase(work, round).catch(logged);
    const diffstat = await this.#diffstat(work).catch(logged);
    const comparison: Comparison = { overlaps: [], conflicts: withBase ? [withBase] : [], diffstat };
    const own = works.indexOf(work);
    for (const [index, other] of works.entries()) {
      if (index === own) continue;
      // In one order, so that both tasks get the same answer from the cache.
      const [first, second] = own < index ? [work, other] : [other, work];
      const { shared, failed, isTried } = await this.#compareTwo(first, second, round);
      if (shared.files.length === 0) continue;
      const task = other.job.task.alias;
      const conflicts = failed.files.length > 0 || (isTried ? false : null);
      comparison.overlaps.push({ task, ...shared, conflicts });
      if (conflicts) comparison.conflicts.push({ with: task, isBase: false, ...failed });
    }
    return comparison;
  }

  async #compareTwo({ job, parts }: Work, other: Work, round: Round): Promise<Trial> {
    const inherited = this.#forks.commonFiles(job.task.id, other.job.task.id);
    const shared: FileList[] = [];
    const merges: (FileList | null)[] = [];
    for (const pair of parts.flatMap((a) => other.parts.map((b): Pair => [a, b]))) {
      const { key, ...files } = await this.#sharedFiles(pair);
      if (files.files.length === 0) continue;
      shared.push(
        inherited ? ((await this.#sharedSince(job, inherited, pair).catch(logged)) ?? files) : files,
      );
      const mayMerge = this.#merges.has(key) || round.mergesLeft-- > 0;
      merges.push(mayMerge ? await this.#merge(job, pair, key).catch(logged) : null);
    }
    // Landing merges a fork from its base, so rewriting an inherited line is a conflict all the same.
    const failed = joined(merges.filter((merge) => merge !== null));
    return { shared: joined([...shared, failed]), failed, isTried: !merges.includes(null) };
  }

  /** The shared files that both have changed since `commit`. */
  async #sharedSince(job: Job, commit: string, pair: Pair): Promise<FileList> {
    const since = await Promise.all(pair.map(({ to }) => this.#changeSet(job, commit, to)));
    return listed(sharedFiles(...pair).filter((file) => since.every((changes) => changes?.files.has(file))));
  }

  async #conflictWithBase({ job, parts }: Work, { sources }: Round): Promise<Conflict | null> {
    const { task, repo } = job;
    const { base } = task;
    const source = await getOrCompute(
      sources,
      JSON.stringify([task.project, base.follows, base.branch]),
      () => latestSource({ state: this.journal.state, repo }, task).catch(() => null),
    );
    if (!source || source.commit === base.commit) return null;
    // The uncommitted changes that a task was given land with it, and a subtask's work lands with its plan's.
    const from =
      (task.plan ?? task.race) && !task.merging && !task.landed
        ? base.commit
        : (parts[0]?.from ?? base.commit);
    const start = from === base.commit ? originOf(base) : from;
    const theirs = await this.#changeSet(job, start, source.commit, true);
    if (!theirs?.files.size) return null;
    const merges: FileList[] = [];
    for (const { to } of parts) {
      const ours = await this.#changeSet(job, start, to);
      if (!ours) continue;
      const { key, files } = await this.#sharedFiles([ours, theirs]);
      if (files.length > 0) merges.push(await this.#merge(job, [ours, theirs], key, true));
    }
    const failed = joined(merges);
    return failed.files.length > 0 ? { with: source.name, isBase: true, ...failed } : null;
  }

  async #sharedFiles([a, b]: Pair): Promise<FileList & { key: string }> {
    const known = getOrCompute(this.#shared, a, () => new WeakMap<ChangeSet, FileList & { key: string }>());
    // Many large changes make many long comparisons, between which the agents' turns go on.
    if (!known.has(b)) await breathe();
    return getOrCompute(known, b, () => {
      const files = sharedFiles(a, b);
      return { ...listed(files), key: mergeKey(a, b, files) };
    });
  }

  #merge({ store, repo }: Job, pair: Pair, key: string, inRepo = false): Promise<FileList> {
    const known = this.#merges.get(key);
    if (known) return known;
    const merging = withOverlay(store, inRepo ? repo : null, (git) =>
      trialMerge(git, repo, pair, sharedFiles(...pair)),
    ).then(listed);
    this.#merges.set(key, merging);
    merging.catch(() => this.#merges.delete(key));
    return merging;
  }

  async #diffstat({ job: { store }, parts }: Work): Promise<Diffstat> {
    for (const part of parts.filter((each) => !this.#lines.has(each)))
      this.#lines.set(
        part,
        await countChangedLines(store, ...(await readableTrees(store, part.from, part.to))),
      );
    const counts = parts.flatMap((part) => this.#lines.get(part) ?? []);
    return {
      files: new Set(counts.map(({ file }) => file)).size,
      added: counts.reduce((sum, { added }) => sum + added, 0),
      removed: counts.reduce((sum, { removed }) => sum + removed, 0),
    };
  }
}

function listed(files: string[], left = 0): FileList {
  const moreFiles = left + Math.max(0, files.length - MAX_FILES_LISTED);
  return { files: files.slice(0, MAX_FILES_LISTED), ...(moreFiles > 0 && { moreFiles }) };
}

function joined(lists: FileList[]): FileList {
  const left = Math.max(0, ...lists.map(({ moreFiles = 0 }) => moreFiles));
  return listed([...new Set(lists.flatMap(({ files }) => files))].sort(), left);
}

/** One task's lost commits, or a repository that has moved, must not keep the others from being shown. */
function logged(error: unknown): null {
  console.error("Could not compare a task's work:", error);
  return null;
}

import type { Certainty } from "../../../../protocol/commands/lineage.ts";
import { getOrCompute } from "../../../base/maps.ts";
import { placeholders } from "../warehouse/reader.ts";
import { type Change, changesWhere, distinctiveFingerprints, fingerprint, withoutSpace } from "./change.ts";
import { type Commit, isTooLong, linesOf, readFilePairs, readObjects } from "./objects.ts";
import type { BaseScope } from "./scope.ts";

const LOOKUP_LINES = 5000;
const MAX_CANDIDATES = 100;
const MAX_SIBLINGS = 100;
/** A line that more changes have says nothing about where a file came from. */
const COMMON_LINE = 200;

const WEIGHTS: Record<Evidence, number> = { named: 3, strong: 2, weak: 1 };

/** This much matching text, without white space, is no coincidence. */
const MIN_DISTINCTIVE_CHARACTERS = 40;
/** This much counts even where most of the change has been rewritten. */
const CONCLUSIVE_CHARACTERS = 300;

/** Two people who need the same imports write the same line or two. */
const MIN_CONCLUSIVE_LINES = 3;

const LONG_LINE = 20;

/** Who wrote a line, and in which of the engine's commits. */
export interface Attribution {
  task: string;
  session: string;
  span: string | null;
  origin: string;
  certainty: Certainty;
}

export interface ChangedFile {
  path: string;
  previous: string;
  revision: Revision;
}

/** The evidence that a commit holds a task's work: its trailers or a hook say so, much text matches, or a little does. */
type Evidence = "named" | "strong" | "weak";

/** Finds agents' lines in a commit that the engine did not make: first whose work it holds, then which lines. */
export class Matcher {
  private readonly elsewhere = new Map<string, Promise<Evidence | null>>();
  // Caches, since each of these is asked for many files.
  private readonly mayHoldByTask = new Map<string, Promise<boolean>>();
  private readonly hasLeftByChange = new Map<string, Promise<boolean>>();
  private readonly deliveries = new Map<string, Promise<{ at: string }[]>>();
  private readonly frequencies = new Map<string, number>();
  private named: Promise<Set<string>> | undefined;

  constructor(
    readonly scope: BaseScope,
    readonly commit: Commit,
  ) {}

  /** By line number. With `line`, the tasks that have no claim to it are not looked into. */
  async attributions(file: ChangedFile, line?: number): Promise<Map<number, Attribution>> {
    const matches = await this.latestFirst(await this.matches(file, line));
    const claims = new Map<number, { attribution: Attribution | null; rank: number }[]>();
    for (const { change, places, matched, written } of matches) {
      if (line !== undefined && ![...places.values()].includes(line - 1)) continue;
      const { task, commit_id: origin } = change.row;
      const evidence = await this.evidence(task, matches);
      if (!evidence) continue;
      const rank = WEIGHTS[evidence] + matched / written / 2;
      const certainty = evidence === "weak" ? "likely" : "matched";
      for (const [index, place] of places) {
        const writer = change.writerAt(index);
        if (writer === undefined) continue;
        const attribution = writer && ({ ...writer, task, origin, certainty } as const);
        claims.set(place + 1, [...(claims.get(place + 1) ?? []), { attribution, rank }]);
      }
    }

    const attributions = new Map<number, Attribution>();
    for (const [number, rivals] of claims) {
      const [best] = rivals.sort((a, b) => b.rank - a.rank);
      if (!best?.attribution || rivals.some(({ attribution }) => attribution === null)) continue;
      const isTied = rivals.some(
        ({ attribution, rank }) => rank === best.rank && attribution?.task !== best.attribution?.task,
      );
      attributions.set(number, isTied ? { ...best.attribution, certainty: "likely" } : best.attribution);
    }
    return attributions;
  }

  /** Whether the commit can be this task's work at all: in the same repository, and not older than it. */
  mayHold(task: string): Promise<boolean> {
    return getOrCompute(this.mayHoldByTask, task, async () => {
      if (await this.isNamed(task)) return true;
      const row = await this.scope.records.get("tasks", task);
      // git keeps whole seconds.
      if (!row || Date.parse(row.created_at) >= this.commit.committedAt + 1000) return false;
      return this.scope.owns(row.repository, row.base);
    });
  }

  /** Whether the commit's trailers, or a hook, say that it has this task's work. */
  async isNamed(task: string): Promise<boolean> {
    return (await (this.named ??= this.namedTasks())).has(task);
  }

  /** The first of equal claims wins, so a task's delivered work must come before its earlier unfinished work. */
  private async latestFirst(matches: ChangeMatch[]): Promise<ChangeMatch[]> {
    if (new Set(matches.map(({ change }) => change.row.task)).size === matches.length) return matches;
    const times = new Map<ChangeMatch, string>();
    for (const match of matches) {
      const origin = match.change.row.commit_id;
      const find = (): Promise<{ at: string }[]> =>
        this.scope.records.where("commits", "commit_id = ?", origin);
      times.set(match, (await getOrCompute(this.deliveries, origin, find))[0]?.at ?? "");
    }
    return matches.sort((a, b) => (times.get(b) ?? "").localeCompare(times.get(a) ?? ""));
  }

  private async matches(file: ChangedFile, line?: number): Promise<ChangeMatch[]> {
    const { fresh } = file.revision;
    const hashes = distinctiveFingerprints(fresh, LOOKUP_LINES);
    const names = [file.path, file.previous];
    const here = await this.candidates(hashes, "IN", names, MAX_CANDIDATES);
    const matches = await this.matchesOf(here, file, line);
    // Changes to this very file account for all of it.
    if (new Set(matches.flatMap(({ places }) => [...places.values()])).size >= fresh.length) return matches;
    const rare = await this.rare(hashes);
    const moved = await this.candidates(rare, "NOT IN", names, MAX_CANDIDATES - here.length);
    return moved.length === 0 ? matches : this.matchesOf([...here, ...moved], file, line);
  }

  /** The changes that have most of these lines, to a file of these names or of any other. */
  private async candidates(
    hashes: string[],
    where: "IN" | "NOT IN",
    names: string[],
    limit: number,
  ): Promise<Change[]> {
    if (hashes.length === 0 || limit <= 0) return [];
    const { records } = this.scope;
    const found = await records.all(
      `SELECT change AS id FROM fingerprints WHERE fingerprint IN (${placeholders(hashes)}) AND path ${where} (?, ?)
       GROUP BY change ORDER BY count(*) DESC LIMIT ${limit}`,
      ...[...hashes, ...names],
    );
    const ids = found.map(({ id }) => id);
    return ids.length === 0 ? [] : this.changes(`id IN (${placeholders(ids)})`, ...ids);
  }

  private async changes(condition: string, ...params: string[]): Promise<Change[]> {
    const pages: Change[][] = [];
    for await (const page of changesWhere(this.scope.records, condition, ...params)) pages.push(page);
    return pages.flat();
  }

  /** Without the common lines, which would have every file of a large commit compared with every other. */
  private async rare(hashes: string[]): Promise<string[]> {
    const unknown = hashes.filter((hash) => !this.frequencies.has(hash));
    if (unknown.length > 0) {
      const counts = await this.scope.records.all<{ id: string; count: number }>(
        `SELECT fingerprint AS id, count(*) AS count FROM fingerprints
         WHERE fingerprint IN (${placeholders(unknown)}) GROUP BY fingerprint`,
        ...unknown,
      );
      for (const hash of unknown) this.frequencies.set(hash, 0);
      for (const { id, count } of counts) this.frequencies.set(id, count);
    }
    return hashes.filter((hash) => (this.frequencies.get(hash) ?? 0) <= COMMON_LINE);
  }

  private async matchesOf(
    changes: Change[],
    { path, previous, revision }: ChangedFile,
    line?: number,
  ): Promise<ChangeMatch[]> {
    const asked = line === undefined ? undefined : revision.after[line - 1];
    const tasks = new Set(
      changes.filter((change) => !asked || change.adds(asked)).map(({ row }) => row.task),
    );
    const matches: ChangeMatch[] = [];
    for (const change of changes.filter(({ row }) => tasks.has(row.task))) {
      const { row } = change;
      const match = new ChangeMatch(change, revision);
      if (match.matched === 0) continue;
      const isHere = row.path === path || row.path === previous || (await this.hasMoved(match));
      if (isHere && (await this.mayHold(row.task))) matches.push(match);
    }
    return matches;
  }

  /** Lines under another name count if they have left their own file. A copy is the work of whoever made it. */
  private async hasMoved(match: ChangeMatch): Promise<boolean> {
    const { change, isDistinctive, hasContext, matched, written } = match;
    const isWholeFile = matched === written && change.context.length === 0;
    const isSame =
      isDistinctive || (match.isMost && hasContext) || (isWholeFile && (await this.isNamed(change.row.task)));
    return isSame && getOrCompute(this.hasLeftByChange, change.row.id, () => this.hasLeft(change));
  }

  private async hasLeft(change: Change): Promise<boolean> {
    const [original] = await readObjects(this.scope.git, [`${this.commit.id}:${change.row.path}`]);
    if (isTooLong(original)) return false;
    const stayed = change.placesIn(linesOf(original).map(fingerprint));
    const { evidence } = change;
    return !isMost(evidence.filter((index) => stayed.has(index)).length, evidence.length);
  }

  private async evidence(task: string, matches: ChangeMatch[]): Promise<Evidence | null> {
    if (await this.isNamed(task)) return "named";
    const own = matches.filter(({ change }) => change.row.task === task);
    if (own.some(({ isConclusive }) => isConclusive)) return "strong";
    return getOrCompute(this.elsewhere, task, () => this.evidenceElsewhere(task, own));
  }

  /** A line or two prove nothing, unless the rest of the task's work came with it. */
  private async evidenceElsewhere(task: string, known: ChangeMatch[]): Promise<Evidence | null> {
    const { id, parents } = this.commit;
    const siblings = await this.changes(`task = ? LIMIT ${MAX_SIBLINGS}`, task);
    const others = siblings.filter(({ row }) => !known.some(({ change }) => change.row.id === row.id));
    const files = readFilePairs(this.scope.git, others, ({ row: { path } }) => [
      `${parents[0] ?? "0".repeat(40)}:${path}`,
      `${id}:${path}`,
    ]);
    const matches = [...known];
    for await (const [change, before, after] of files)
      if (![before, after].some(isTooLong))
        matches.push(new ChangeMatch(change, new Revision(before, after)));
    if (matches.some(({ isConclusive }) => isConclusive)) return "strong";
    const holdsMostOf = ({ change: { row } }: ChangeMatch): boolean => {
      const parts = matches.filter(({ change }) => change.row.commit_id === row.commit_id);
      const total = (of: "matched" | "written"): number => parts.reduce((sum, part) => sum + part[of], 0);
      return isMost(total("matched"), total("written"));
    };
    const carried = matches.filter(holdsMostOf);
    if (carried.length === 0) return null;
    return carried.some(({ isDistinctive }) => isDistinctive) ? "strong" : "weak";
  }

  private async namedTasks(): Promise<Set<string>> {
    const { records } = this.scope;
    const { id, claims } = this.commit;
    const claimed = claims.map(({ session }) => session);
    const sessions = await records.among("sessions", "id", claimed);
    const wasRewritten = "commit_id IN (SELECT was FROM rewrites WHERE commit_id = ?)";
    const replaced = await records.where("commits", wasRewritten, id);
    return new Set([...claims, ...sessions, ...replaced].map(({ task }) => task));
  }
}

/** A file as a commit found it and as it left it. */
export class Revision {
  readonly earlierLines: string[];
  readonly lines: string[];
  /** The fingerprints of those two. */
  readonly before: string[];
  readonly after: string[];

  constructor(before: string | null | undefined, after: string | null | undefined) {
    this.lines = linesOf(after);
    this.earlierLines = linesOf(before);
    this.before = this.earlierLines.map(fingerprint);
    this.after = this.lines.map(fingerprint);
  }

  /** The lines that the file has more of than it had. */
  get fresh(): string[] {
    const left = new Map<string, number>();
    for (const hash of this.before) left.set(hash, (left.get(hash) ?? 0) + 1);
    return this.lines.filter((_, index) => {
      const hash = this.after[index] ?? "";
      const count = left.get(hash) ?? 0;
      left.set(hash, count - 1);
      return count <= 0;
    });
  }
}

/** How much of a recorded change a commit brings into a file. What the file already had does not count. */
export class ChangeMatch {
  /** From the indexes of the recorded lines that the commit adds to their indexes in the file. */
  readonly places: Map<number, number>;
  readonly written: number;
  readonly matched: number;
  readonly characters: number;
  /** The file has the lines that were around the change. */
  readonly hasContext: boolean;

  constructor(
    readonly change: Change,
    { before, after, earlierLines, lines }: Revision,
  ) {
    const has = change.placesIn(after);
    const present = presentLines(change, has, lines);
    const wasPresent = presentLines(change, change.placesIn(before), earlierLines);
    const { evidence, context } = change;
    this.places = new Map([...has].filter(([index]) => present.has(index) && !wasPresent.has(index)));
    const matched = evidence.flatMap((index) => lines[this.places.get(index) ?? -1] ?? []);
    this.written = evidence.length;
    this.matched = matched.length;
    this.characters = matched.reduce((sum, line) => sum + withoutSpace(line).length, 0);
    this.hasContext = context.length > 0 && isMost(context.filter((i) => has.has(i)).length, context.length);
  }

  get isMost(): boolean {
    return isMost(this.matched, this.written);
  }

  /** Too much matching text for a coincidence. */
  get isDistinctive(): boolean {
    return this.characters >= (this.isMost ? MIN_DISTINCTIVE_CHARACTERS : CONCLUSIVE_CHARACTERS);
  }

  /** Enough by itself to say that the commit holds the task's work. */
  get isConclusive(): boolean {
    return (
      this.isDistinctive && (this.matched >= MIN_CONCLUSIVE_LINES || this.characters >= CONCLUSIVE_CHARACTERS)
    );
  }
}

export function isMost(part: number, whole: number): boolean {
  return 2 * part > whole;
}

/** A lone `return null;` may be anyone's, so a line counts only with the passage that it was written in. */
function presentLines({ passages }: Change, places: Map<number, number>, file: string[]): Set<number> {
  const isLong = (index: number): boolean =>
    withoutSpace(file[places.get(index) ?? -1] ?? "").length >= LONG_LINE;
  const present = passages.filter(({ worded }) => {
    const found = worded.filter((index) => places.has(index));
    return worded.length === 0 || isMost(found.length, worded.length) || found.some(isLong);
  });
  return new Set(present.flatMap(({ all }) => all.filter((index) => places.has(index))));
}

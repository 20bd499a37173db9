import type { Certainty } from "../../../../protocol/commands/lineage.ts";
import type { Scope } from "../scope.ts";
import { placeholders, type RecordReader } from "../warehouse/reader.ts";
import { Arrival, isMost, Revision } from "./arrival.ts";
import { type Change, changesWhere } from "./change.ts";
import { fingerprint, telling } from "./fingerprints.ts";
import { type Commit, isTooLong, linesOf, readFilePairs, readObjects } from "./objects.ts";

const LOOKUP_LINES = 5000;
const MAX_CANDIDATES = 100;
const MAX_SIBLINGS = 100;
/** A line that more changes have says nothing about where a file came from. */
const COMMON_LINE = 200;

/** Who wrote a line, and in which of the engine's commits. */
export interface Credit {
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

/** `named`: trailers or a hook say so. `telling`: much text does. `slight`: only a little text does. */
type Proof = "named" | "telling" | "slight";

const WEIGHTS: Record<Proof, number> = { named: 3, telling: 2, slight: 1 };

/** Finds agents' lines in a commit that the engine did not make: first whose work it carries, then which lines. */
export class Matcher {
  readonly #scope: Scope<RecordReader>;
  readonly #commit: Commit;
  readonly #elsewhere = new Map<string, Promise<Proof | null>>();
  // Each of these is asked for many files, and answered once.
  readonly #carriers = new Map<string, Promise<boolean>>();
  readonly #departures = new Map<string, Promise<boolean>>();
  readonly #deliveries = new Map<string, Promise<{ at: string }[]>>();
  readonly #frequencies = new Map<string, number>();
  #named: Promise<Set<string>> | undefined;

  constructor(scope: Scope<RecordReader>, commit: Commit) {
    this.#scope = scope;
    this.#commit = commit;
  }

  /** By line number. With `line`, the tasks that have no claim to it are not looked into. */
  async credits(file: ChangedFile, line?: number): Promise<Map<number, Credit>> {
    const arrivals = await this.#latestFirst(await this.#arrivals(file, line));
    const claims = new Map<number, { credit: Credit | null; rank: number }[]>();
    for (const { change, places, arrived, written } of arrivals) {
      if (line !== undefined && ![...places.values()].includes(line - 1)) continue;
      const { task, commit_id: origin } = change.row;
      const proof = await this.#proof(task, arrivals);
      if (!proof) continue;
      const rank = WEIGHTS[proof] + arrived / written / 2;
      const certainty = proof === "slight" ? "likely" : "matched";
      for (const [index, place] of places) {
        const writer = change.writerAt(index);
        if (writer === undefined) continue;
        const credit = writer && ({ ...writer, task, origin, certainty } as const);
        claims.set(place + 1, [...(claims.get(place + 1) ?? []), { credit, rank }]);
      }
    }

    const credits = new Map<number, Credit>();
    for (const [number, rivals] of claims) {
      const [best] = rivals.sort((a, b) => b.rank - a.rank);
      if (!best?.credit || rivals.some(({ credit }) => credit === null)) continue;
      const isTied = rivals.some(
        ({ credit, rank }) => rank === best.rank && credit?.task !== best.credit?.task,
      );
      credits.set(number, isTied ? { ...best.credit, certainty: "likely" } : best.credit);
    }
    return credits;
  }

  /** Whether the commit can be this task's work at all: in the same repository, and not older than it. */
  mayCarry(task: string): Promise<boolean> {
    return remembered(this.#carriers, task, () => this.#mayCarry(task));
  }

  /** Whether the commit's trailers, or a hook, say that it has this task's work. */
  async isNamed(task: string): Promise<boolean> {
    return (await (this.#named ??= this.#namedTasks())).has(task);
  }

  async #mayCarry(task: string): Promise<boolean> {
    if (await this.isNamed(task)) return true;
    const row = await this.#scope.records.get("tasks", task);
    // git keeps whole seconds.
    if (!row || Date.parse(row.created_at) >= this.#commit.committedAt + 1000) return false;
    return this.#scope.owns(row.repository, row.base);
  }

  /** Of equal claims the first stands, and a task may have delivered what it once left unfinished. */
  async #latestFirst(arrivals: Arrival[]): Promise<Arrival[]> {
    if (new Set(arrivals.map(({ change }) => change.row.task)).size === arrivals.length) return arrivals;
    const times = new Map<Arrival, string>();
    for (const arrival of arrivals) {
      const origin = arrival.change.row.commit_id;
      const find = (): Promise<{ at: string }[]> =>
        this.#scope.records.where("commits", "commit_id = ?", origin);
      times.set(arrival, (await remembered(this.#deliveries, origin, find))[0]?.at ?? "");
    }
    return arrivals.sort((a, b) => (times.get(b) ?? "").localeCompare(times.get(a) ?? ""));
  }

  async #arrivals(file: ChangedFile, line?: number): Promise<Arrival[]> {
    const { fresh } = file.revision;
    const prints = telling(fresh, LOOKUP_LINES);
    const names = [file.path, file.previous];
    const here = await this.#candidates(prints, "IN", names, MAX_CANDIDATES);
    const arrivals = await this.#arrivalsOf(here, file, line);
    // Changes to this very file account for all of it.
    if (new Set(arrivals.flatMap(({ places }) => [...places.values()])).size >= fresh.length) return arrivals;
    const moved = await this.#candidates(
      await this.#rare(prints),
      "NOT IN",
      names,
      MAX_CANDIDATES - here.length,
    );
    return moved.length === 0 ? arrivals : this.#arrivalsOf([...here, ...moved], file, line);
  }

  /** The changes that have most of these lines, to a file of these names or of any other. */
  async #candidates(
    prints: string[],
    where: "IN" | "NOT IN",
    names: string[],
    limit: number,
  ): Promise<Change[]> {
    if (prints.length === 0 || limit <= 0) return [];
    const { records } = this.#scope;
    const found = await records.all(
      `SELECT change AS id FROM fingerprints WHERE fingerprint IN (${placeholders(prints)}) AND path ${where} (?, ?)
       GROUP BY change ORDER BY count(*) DESC LIMIT ${limit}`,
      ...[...prints, ...names],
    );
    const ids = found.map(({ id }) => id);
    return ids.length === 0 ? [] : this.#changes(`id IN (${placeholders(ids)})`, ...ids);
  }

  async #changes(condition: string, ...params: string[]): Promise<Change[]> {
    const pages: Change[][] = [];
    for await (const page of changesWhere(this.#scope.records, condition, ...params)) pages.push(page);
    return pages.flat();
  }

  /** Without the common lines, which would have every file of a large commit compared with every other. */
  async #rare(prints: string[]): Promise<string[]> {
    const unknown = prints.filter((print) => !this.#frequencies.has(print));
    if (unknown.length > 0) {
      const counts = await this.#scope.records.all<{ id: string; count: number }>(
        `SELECT fingerprint AS id, count(*) AS count FROM fingerprints
         WHERE fingerprint IN (${placeholders(unknown)}) GROUP BY fingerprint`,
        ...unknown,
      );
      for (const print of unknown) this.#frequencies.set(print, 0);
      for (const { id, count } of counts) this.#frequencies.set(id, count);
    }
    return prints.filter((print) => (this.#frequencies.get(print) ?? 0) <= COMMON_LINE);
  }

  async #arrivalsOf(
    changes: Change[],
    { path, previous, revision }: ChangedFile,
    line?: number,
  ): Promise<Arrival[]> {
    const asked = line === undefined ? undefined : revision.after[line - 1];
    const tasks = new Set(
      changes.filter((change) => !asked || change.adds(asked)).map(({ row }) => row.task),
    );
    const arrivals: Arrival[] = [];
    for (const change of changes.filter(({ row }) => tasks.has(row.task))) {
      const { row } = change;
      const arrival = new Arrival(change, revision);
      if (arrival.arrived === 0) continue;
      const isHere = row.path === path || row.path === previous || (await this.#hasMoved(arrival));
      if (isHere && (await this.mayCarry(row.task))) arrivals.push(arrival);
    }
    return arrivals;
  }

  /** Lines under another name count if they have left their own file. A copy is the work of whoever made it. */
  async #hasMoved(arrival: Arrival): Promise<boolean> {
    const { change, isDistinctive, hasContext, arrived, written } = arrival;
    const isWholeFile = arrived === written && change.context.length === 0;
    const isSame =
      isDistinctive ||
      (arrival.isMost && hasContext) ||
      (isWholeFile && (await this.isNamed(change.row.task)));
    return isSame && remembered(this.#departures, change.row.id, () => this.#hasLeft(change));
  }

  async #hasLeft(change: Change): Promise<boolean> {
    const [original] = await readObjects(this.#scope.git, [`${this.#commit.id}:${change.row.path}`]);
    if (isTooLong(original)) return false;
    const stayed = change.placesIn(linesOf(original).map(fingerprint));
    const { evidence } = change;
    return !isMost(evidence.filter((index) => stayed.has(index)).length, evidence.length);
  }

  async #proof(task: string, arrivals: Arrival[]): Promise<Proof | null> {
    if (await this.isNamed(task)) return "named";
    const own = arrivals.filter(({ change }) => change.row.task === task);
    if (own.some(({ isTelling }) => isTelling)) return "telling";
    return remembered(this.#elsewhere, task, () => this.#proofElsewhere(task, own));
  }

  /** A line or two prove nothing, unless the rest of the task's work came with it. */
  async #proofElsewhere(task: string, known: Arrival[]): Promise<Proof | null> {
    const { id, parents } = this.#commit;
    const siblings = await this.#changes(`task = ? LIMIT ${MAX_SIBLINGS}`, task);
    const others = siblings.filter(({ row }) => !known.some(({ change }) => change.row.id === row.id));
    const files = readFilePairs(this.#scope.git, others, ({ row: { path } }) => [
      `${parents[0] ?? "0".repeat(40)}:${path}`,
      `${id}:${path}`,
    ]);
    const arrivals = [...known];
    for await (const [change, before, after] of files)
      if (![before, after].some(isTooLong)) arrivals.push(new Arrival(change, new Revision(before, after)));
    if (arrivals.some(({ isTelling }) => isTelling)) return "telling";
    const carriesMostOf = ({ change: { row } }: Arrival): boolean => {
      const parts = arrivals.filter(({ change }) => change.row.commit_id === row.commit_id);
      const total = (of: "arrived" | "written"): number => parts.reduce((sum, part) => sum + part[of], 0);
      return isMost(total("arrived"), total("written"));
    };
    const carried = arrivals.filter(carriesMostOf);
    if (carried.length === 0) return null;
    return carried.some(({ isDistinctive }) => isDistinctive) ? "telling" : "slight";
  }

  async #namedTasks(): Promise<Set<string>> {
    const { records } = this.#scope;
    const { id, claims } = this.#commit;
    const sessions = await records.among(
      "sessions",
      "id",
      claims.map(({ session }) => session),
    );
    const replaced = await records.where(
      "commits",
      "commit_id IN (SELECT was FROM rewrites WHERE commit_id = ?)",
      id,
    );
    return new Set([...claims, ...sessions, ...replaced].map(({ task }) => task));
  }
}

function remembered<Value>(known: Map<string, Value>, key: string, find: () => Value): Value {
  const value = known.get(key) ?? find();
  known.set(key, value);
  return value;
}

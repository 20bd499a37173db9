import type { Certainty } from "../../../protocol/lineage/commands.ts";
import type { Scope } from "../scope.ts";
import { placeholders } from "../warehouse/records.ts";
import { Arrival, isMost, Revision } from "./arrival.ts";
import { Change } from "./change.ts";
import { fingerprint, telling } from "./fingerprints.ts";
import { type Commit, linesOf, readObjects } from "./objects.ts";

const LOOKUP_LINES = 5000;
const MAX_CANDIDATES = 100;
const MAX_SIBLINGS = 100;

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
  readonly #scope: Scope;
  readonly #commit: Commit;
  readonly #elsewhere = new Map<string, Promise<Proof | null>>();
  #named: Promise<Set<string>> | undefined;

  constructor(scope: Scope, commit: Commit) {
    this.#scope = scope;
    this.#commit = commit;
  }

  /** By line number. With `line`, the tasks that have no claim to it are not looked into. */
  async credits(file: ChangedFile, line?: number): Promise<Map<number, Credit>> {
    const arrivals = await this.#arrivals(file, line);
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
  async mayCarry(task: string): Promise<boolean> {
    if (await this.#isNamed(task)) return true;
    const row = await this.#scope.records.get("tasks", task);
    // git keeps whole seconds.
    if (!row || Date.parse(row.created_at) >= this.#commit.committedAt + 1000) return false;
    return this.#scope.owns(row.repository, row.base);
  }

  async #arrivals({ path, previous, revision }: ChangedFile, line?: number): Promise<Arrival[]> {
    const { records } = this.#scope;
    const prints = telling(revision.fresh, LOOKUP_LINES);
    if (prints.length === 0) return [];
    const found = await records.all(
      `SELECT change AS id FROM fingerprints WHERE fingerprint IN (${placeholders(prints)}) GROUP BY change
       ORDER BY max(CASE WHEN path IN (?, ?) THEN 1 ELSE 0 END) DESC, count(*) DESC LIMIT ${MAX_CANDIDATES}`,
      ...[...prints, path, previous],
    );
    const rows = await records.among(
      "changes",
      "id",
      found.map(({ id }) => id),
    );
    const changes = rows.map((row) => new Change(row));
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
      (isWholeFile && (await this.#isNamed(change.row.task)));
    if (!isSame) return false;
    const [original] = await readObjects(this.#scope.git, [`${this.#commit.id}:${change.row.path}`]);
    const stayed = change.placesIn(linesOf(original).map(fingerprint));
    const { evidence } = change;
    return !isMost(evidence.filter((index) => stayed.has(index)).length, evidence.length);
  }

  async #proof(task: string, arrivals: Arrival[]): Promise<Proof | null> {
    if (await this.#isNamed(task)) return "named";
    const own = arrivals.filter(({ change }) => change.row.task === task);
    if (own.some(({ isTelling }) => isTelling)) return "telling";
    const proof = this.#elsewhere.get(task) ?? this.#proofElsewhere(task, own);
    this.#elsewhere.set(task, proof);
    return proof;
  }

  /** A line or two prove nothing, unless the rest of the task's work came with it. */
  async #proofElsewhere(task: string, known: Arrival[]): Promise<Proof | null> {
    const { id, parents } = this.#commit;
    const rows = await this.#scope.records.where("changes", `task = ? LIMIT ${MAX_SIBLINGS}`, task);
    const others = rows.filter((row) => !known.some(({ change }) => change.row.id === row.id));
    const names = others.flatMap(({ path }) => [`${parents[0] ?? "0".repeat(40)}:${path}`, `${id}:${path}`]);
    const files = await readObjects(this.#scope.git, names);
    const arrivals = [
      ...known,
      ...others.map((row, i) => new Arrival(new Change(row), new Revision(files[2 * i], files[2 * i + 1]))),
    ];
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

  async #isNamed(task: string): Promise<boolean> {
    return (await (this.#named ??= this.#namedTasks())).has(task);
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

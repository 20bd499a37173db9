import { blobsOf, diffs, eachDiff, type FileDiff } from "../../../services/git/diff.ts";
import type { Git } from "../../../services/git/git.ts";
import { largeObjects } from "../../../services/git/patch.ts";
import type { RemoteRecords } from "../warehouse/reader.ts";
import type { Row } from "../warehouse/tables.ts";
import { ANY_PATH } from "./attribute.ts";
import { Change, patchDigest, withoutSpace, type Writer } from "./change.ts";
import { type Commit, readCommits } from "./objects.ts";
import { type BaseScope, REASONS } from "./scope.ts";

// Records who wrote each line of the commits that the engine made. It runs in a worker.

/** Lines around a change that are kept with it, to find its place by. */
const CONTEXT_LINES = 8;

/** Work that has reached a task's branch, or that a task has left `unfinished`. */
export interface Delivery {
  /** The task that the trailers name, and the one, perhaps its subtask, that did the work. */
  root: string;
  task: string;
  commit: string;
  /** Commits whose history is not part of it. */
  known: string[];
  at: string;
  steps: Step[];
  /** `commit` is then a checkpoint, which has no trailers, and counts as one commit on the last of `known`. */
  unfinished?: { session: string; agentVersion: string };
}

type OwnCommit = Commit & { claim: Commit["claims"][number] };

/** A checkpoint with the one before it, and who made the changes in between. */
export interface Step {
  commit: string;
  previous: string;
  writer: Writer;
}

/** By a line's text, those who wrote it, each once and the latest last. */
type Writes = Map<string, Writer[]>;

export async function recordDelivery(scope: BaseScope<RemoteRecords>, delivery: Delivery): Promise<void> {
  const commits = await commitsOf(scope, delivery);
  const pairsOf = ({ id, parents }: Commit): [string, string?][] =>
    parents.length > 0 ? parents.map((parent) => [id, parent]) : [[id]];
  const changes = await diffs(scope.git, commits.flatMap(pairsOf), CONTEXT_LINES);
  const writers = await Writers.of(scope.git, delivery.steps, changes.flat());
  for (const commit of commits)
    await recordCommit(scope.records, delivery, commit, changes.splice(0, pairsOf(commit).length), writers);
}

/** For work whose lines could not be followed: its commits, and the names of their files unless those are too much too. */
export async function recordUnattributed(
  scope: BaseScope<RemoteRecords>,
  { delivery, reason, withFiles }: { delivery: Delivery; reason: string; withFiles: boolean },
): Promise<void> {
  for (const commit of await commitsOf(scope, delivery)) {
    const files = withFiles ? [] : [{ path: ANY_PATH, blob: "" }];
    // With -c, a merge lists only what differs from both sides.
    const listing = ["diff-tree", "-r", "-z", "-c", "--root", "--raw", "--no-commit-id", "--stdin"];
    const fields = withFiles
      ? await scope.git.list(listing, { input: `${[commit.id, ...commit.parents].join(" ")}\n` })
      : [];
    for (let at = 0; at < fields.length; at += 2)
      files.push({ path: fields[at + 1] ?? "", blob: fields[at]?.split(" ").at(-2) ?? "" });
    const rows = files.map((file) => unattributedRow(delivery, commit, file, reason));
    await scope.records.put("unattributed", rows);
    if ((await scope.records.where("commits", "commit_id = ?", commit.id)).length === 0)
      await recordSessions(scope.records, delivery, commit, new Map(), null);
  }
}

async function commitsOf(
  { git, records }: BaseScope<RemoteRecords>,
  delivery: Delivery,
): Promise<OwnCommit[]> {
  if (delivery.unfinished) {
    const { commit: id, root: task, known, at, unfinished } = delivery;
    const [parents, claim] = [known.slice(-1), { task, ...unfinished }];
    return [{ id, parents, claim, claims: [], committedAt: Date.parse(at), subject: "Unfinished work" }];
  }
  const ids = await git.run(["rev-list", delivery.commit, "--not", ...delivery.known]);
  const commits: OwnCommit[] = [];
  for (const commit of await readCommits(git, ids.split("\n").filter(Boolean))) {
    const claim = commit.claims.findLast(({ task }) => task === delivery.root);
    // An imported task brings commits whose lines only its first owner has on record.
    if (claim && (await records.get("sessions", claim.session))) commits.push({ ...commit, claim });
  }
  return commits;
}

async function recordCommit(
  records: RemoteRecords,
  delivery: Delivery,
  commit: OwnCommit,
  [files = [], ...otherSides]: FileDiff[][],
  writers: Writers,
): Promise<void> {
  const others = otherSides.map((side) => new Map(side.map((file) => [file.path, file])));
  const lines = new Map<string, number>();
  const changes: Row<"changes">[] = [];
  const fingerprints: Row<"fingerprints">[] = [];
  const unattributed: Row<"unattributed">[] = [];
  let hasPersonsLines = false;
  for (const file of files) {
    // Of a merge, only what neither side had is the agent's.
    const sides = [file, ...others.flatMap((side) => side.get(file.path) ?? [])];
    if (sides.length <= others.length) continue;
    const reason = sides.find(({ skipped }) => skipped)?.skipped ?? writers.unread.get(file.path);
    if (reason) {
      unattributed.push(unattributedRow(delivery, commit, file, reason));
      continue;
    }
    const numbers = sides.map(
      (side) => new Set(side.lines.flatMap((one) => (one.added ? [one.number] : []))),
    );
    const added = file.lines.filter(({ number }) => numbers.every((side) => side.has(number)));
    if (added.length === 0) continue;
    const byLine = writers.of(file.path, added);
    const rows = Change.rowsFor({ commit: commit.id, task: delivery.task }, file, byLine);
    changes.push(rows.change);
    fingerprints.push(...rows.fingerprints);
    for (const writer of byLine.values())
      if (writer) lines.set(writer.session, (lines.get(writer.session) ?? 0) + 1);
      else hasPersonsLines = true;
  }
  await records.put("changes", changes);
  await records.put("fingerprints", fingerprints);
  await records.put("unattributed", unattributed);
  // A commit whose every line a person typed in the agent's shell is not the agent's.
  // Nor is there anything to say of unfinished work that has none of the agent's lines.
  if (lines.size > 0 || unattributed.length > 0 || !(hasPersonsLines || delivery.unfinished))
    await recordSessions(records, delivery, commit, lines, patchDigest(files));
}

async function recordSessions(
  records: RemoteRecords,
  { task, at }: Delivery,
  { id, subject, claim }: OwnCommit,
  lines: Map<string, number>,
  patch: string | null,
): Promise<void> {
  const shares: Row<"commits">[] = [];
  for (const [session, count] of lines.size > 0 ? lines : [[claim.session, 0] as const]) {
    const agent_version = (await records.get("sessions", session))?.agent_version ?? claim.agentVersion;
    const share = { id: `${id}:${session}`, commit_id: id, origin: id, certainty: "exact", lines: count };
    shares.push({ ...share, task, session, agent_version, subject, patch, at });
  }
  await records.put("commits", shares);
}

function unattributedRow(
  { task }: Delivery,
  { id, claim }: OwnCommit,
  { path, blob }: Pick<FileDiff, "path" | "blob">,
  reason: string,
): Row<"unattributed"> {
  return { id: `${id}:${path}`, commit_id: id, task, session: claim.session, path, blob, reason };
}

/** Who put each line into a workspace, read from the differences between its checkpoints. */
export class Writers {
  readonly #anywhere: Writes = new Map();
  readonly #byPath = new Map<string, Writes>();
  /** By path, why some step's change to it could not be read. */
  readonly unread = new Map<string, string>();

  /** Only the lines that `files` add are followed, so that memory does not grow with the steps. */
  static async of(store: Git, steps: Step[], files: FileDiff[]): Promise<Writers> {
    const writers = new Writers();
    for (const { path, lines } of files) {
      if (lines.length > 0) writers.#byPath.set(path, new Map());
      for (const { text, added } of lines) if (added) writers.#anywhere.set(withoutSpace(text), []);
    }
    if (writers.#anywhere.size === 0) return writers;
    // One turn may have several checkpoints, and its copies must be one object.
    const turns = new Map(steps.map(({ writer }) => [JSON.stringify(writer), writer]));
    const byStep = steps.map(({ writer }) => turns.get(JSON.stringify(writer)));
    const pairs = steps.map(({ commit, previous }) => [commit, previous] as const);
    for await (const { pair, file } of eachDiff(store, pairs, { ignoreSpace: true })) {
      if (!file.skipped) writers.#addWrites(file, byStep[pair] ?? null);
      else if (writers.#byPath.has(file.path)) {
        const isLarge = (await largeObjects(store, blobsOf(file))).size > 0;
        writers.unread.set(file.path, isLarge ? REASONS.size : file.skipped);
      }
    }
    return writers;
  }

  /** By line number. Where a person may have typed a line, it is theirs. One from a merge, an import or the set-up is left out. */
  of(path: string, added: FileDiff["lines"]): Map<number, Writer> {
    const found = new Map<number, Writer>();
    for (const { number, text } of added) {
      const key = withoutSpace(text);
      const writers = this.#byPath.get(path)?.get(key) ?? this.#anywhere.get(key) ?? [];
      // Many turns write a closing bracket. This one goes with the line above it.
      const above = found.get(number - 1);
      const likeliest = above && writers.includes(above) ? above : writers.at(-1);
      const writer = writers.includes(null) ? null : likeliest;
      if (writer !== undefined) found.set(number, writer);
    }
    return found;
  }

  #addWrites({ path, lines }: FileDiff, writer: Writer): void {
    const here = this.#byPath.get(path);
    for (const { text } of lines) {
      const key = withoutSpace(text);
      if (!this.#anywhere.has(key)) continue;
      for (const writes of here ? [this.#anywhere, here] : [this.#anywhere]) {
        const known = writes.get(key) ?? [];
        if (known.at(-1) !== writer) writes.set(key, known.filter((one) => one !== writer).concat([writer]));
      }
    }
  }
}

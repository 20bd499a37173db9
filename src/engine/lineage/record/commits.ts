import type { Git } from "../../repo/git.ts";
import { Change } from "../attribution/change.ts";
import { diffs, type FileDiff, patchDigest } from "../attribution/diffs.ts";
import { type Commit, readCommits } from "../attribution/objects.ts";
import type { Warehouse } from "../warehouse/local.ts";
import type { Writers } from "./writers.ts";

/** Lines around a change that are kept with it, to find its place by. */
const CONTEXT_LINES = 8;

/** Work that has reached a task's branch. */
export interface Delivery {
  /** The task that the trailers name, and the one, perhaps its subtask, that did the work. */
  root: string;
  task: string;
  commit: string;
  /** Commits whose history is not part of it. */
  known: string[];
  at: string;
}

export async function recordDelivery(
  warehouse: Warehouse,
  store: Git,
  delivery: Delivery,
  writers: Writers,
): Promise<void> {
  const ids = await store.run(["rev-list", delivery.commit, "--not", ...delivery.known]);
  for (const commit of await readCommits(store, ids.split("\n").filter(Boolean))) {
    const claim = commit.claims.findLast(({ task }) => task === delivery.root);
    // An imported task brings commits whose lines only its first owner has on record.
    if (!claim || !warehouse.get("sessions", claim.session)) continue;
    const parents = commit.parents.length > 0 ? commit.parents : [undefined];
    const changes = await diffs(
      store,
      parents.map((parent) => [commit.id, parent]),
      CONTEXT_LINES,
    );
    warehouse.atomically(() => recordCommit(warehouse, delivery, commit, claim, changes, writers));
  }
}

function recordCommit(
  warehouse: Warehouse,
  { task, at }: Delivery,
  { id, subject }: Commit,
  claim: Commit["claims"][number],
  [files = [], ...otherSides]: FileDiff[][],
  writers: Writers,
): void {
  const lines = new Map<string | undefined, number>();
  for (const file of files) {
    // Of a merge, only what neither side had is the agent's.
    const sides = [files, ...otherSides].map((side) => addedNumbers(side, file.path));
    const added = file.lines.filter(({ number }) => sides.every((side) => side.has(number)));
    if (added.length === 0) continue;
    const byLine = writers.of(file.path, added);
    Change.store(warehouse, { commit: id, task }, file, byLine);
    for (const writer of byLine.values()) lines.set(writer?.session, (lines.get(writer?.session) ?? 0) + 1);
  }
  if (lines.size === 0) lines.set(claim.session, 0);
  const shares = [...lines].flatMap(([session, count]) => {
    if (session === undefined) return [];
    const agent_version = warehouse.get("sessions", session)?.agent_version ?? claim.agentVersion;
    const share = { id: `${id}:${session}`, commit_id: id, origin: id, certainty: "exact", lines: count };
    return [{ ...share, task, session, agent_version, subject, patch: patchDigest(files), at }];
  });
  warehouse.put("commits", shares);
}

function addedNumbers(files: FileDiff[], path: string): Set<number> {
  const lines = files.find((file) => file.path === path)?.lines ?? [];
  return new Set(lines.flatMap(({ added, number }) => (added ? [number] : [])));
}

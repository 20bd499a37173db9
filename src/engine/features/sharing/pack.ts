import { readFile, stat } from "node:fs/promises";
import { Failure } from "../../../protocol/failure.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { commitsBetween } from "../../services/git/commits.ts";
import { originOf, startOfChanges } from "../../services/git/base.ts";
import { filteredBlobs } from "../../services/git/filter-records.ts";
import { describeLeaks } from "../../services/secrets/scan.ts";
import type { Job } from "../../tasks/job.ts";
import { filterUnfinished, leaksBeyond } from "../../tasks/outgoing.ts";
import { refusePackOver, type SharedTask } from "./task-file.ts";

export interface Packed {
  work: SharedTask["work"];
  /** On the branch, and the agent's own. */
  commits: number;
  /** The person's, from before the task, that no remote has. */
  unpushed: number;
}

/** The task's branch and files, with whatever history a teammate cannot fetch from a remote. */
export async function packWork(job: Job, keepSecrets: boolean): Promise<Packed> {
  const { store, task, execution, workspace } = job;
  const base = task.base.commit;
  const proposed = task.plan?.stage === "proposed" ? execution.candidate?.commit : null;
  const tip = proposed ?? task.head ?? base;
  const isSettled = task.state === "done" || isCoordinating(task) || Boolean(proposed);
  const latest = isSettled ? base : await workspace.latestCheckpoint();
  const tips = await filterUnfinished(job, latest === base ? [tip] : [tip, latest]);
  const [head = tip, checkpoint = null] = tips;

  const origin = await store.run(["rev-parse", originOf(task.base)]);
  const needs = await fetchable(job, origin);
  const revisions = (...wanted: string[]): string =>
    [...wanted, ...needs.map((commit) => `^${commit}`), ""].join("\n");
  const count = async (...wanted: string[]): Promise<number> =>
    Number(await store.run(["rev-list", "--count", "--stdin"], { input: revisions(...wanted) }));
  const leaks = keepSecrets ? [] : await leaksBeyond(job, needs, tips);
  // Masking would change the commits, so the person decides.
  if (leaks.length > 0)
    throw new Failure(
      "failed",
      `The task's commits hold ${describeLeaks(leaks)}, and a commit cannot be masked. Nothing was written. Once the secret is revoked, or if your teammate may have it, add --keep-secrets.`,
    );
  const input = revisions(...tips, ...(await lfsContent(job, needs, tips)));
  const pack = await store.withScratchFile(async (file) => {
    await store.run(["pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset"], {
      input,
      files: { output: file },
    });
    refusePackOver((await stat(file)).size);
    return readFile(file, "base64");
  });

  const unpushed = await count(origin);
  // In the middle of a merge, the commits lack what is being merged.
  const start = startOfChanges(task);
  return {
    work: { base: (await store.isAncestor(start, head)) ? start : base, head, checkpoint, needs, pack },
    commits: (await count(...tips)) - unpushed,
    unpushed,
  };
}

/** The newest commits, up to `origin`, that a remote has. With no remote to go by, `origin` itself. */
async function fetchable({ repo }: Job, origin: string): Promise<string[]> {
  const unpushed = await repo.ask(["rev-list", "--boundary", origin, "--not", "--remotes"]);
  const boundary = (unpushed ?? "")
    .split("\n")
    .flatMap((line) => (line.startsWith("-") ? [line.slice(1)] : []));
  return boundary.length > 0 ? boundary : [origin];
}

/** The blobs behind the pointers that agents' work made, which no LFS server has yet. */
async function lfsContent({ store }: Job, needs: string[], tips: string[]): Promise<string[]> {
  const filtered = await filteredBlobs(store);
  if (filtered.size === 0) return [];
  return (await commitsBetween(store, needs, tips))
    .flatMap(({ changes }) => changes.flatMap(({ blob }) => filtered.get(blob) ?? []))
    .flatMap(({ filter, content }) => (filter === "lfs" ? [content] : []));
}

import { readFile, stat } from "node:fs/promises";
import { Failure } from "../../protocol/failure.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import { originOf, startOfChanges } from "../repo/origin.ts";
import type { Secrets } from "../secrets.ts";
import type { Job } from "../tasks/job.ts";
import { refusePackOver, type SharedTask } from "./task-file.ts";

const COMMIT_START = "commit-of-the-task";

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
  const head = proposed ?? task.head ?? base;
  const isSettled = task.state === "done" || isCoordinating(task) || Boolean(proposed);
  const latest = isSettled ? base : await workspace.latestCheckpoint();
  const checkpoint = latest === base ? null : latest;

  const origin = await store.run(["rev-parse", originOf(task.base)]);
  const needs = await fetchable(job, origin);
  const revisions = (...tips: (string | null)[]): string =>
    [...tips.filter((tip) => tip !== null), ...needs.map((commit) => `^${commit}`), ""].join("\n");
  const count = async (...tips: (string | null)[]): Promise<number> =>
    Number(await store.run(["rev-list", "--count", "--stdin"], { input: revisions(...tips) }));
  const input = revisions(head, checkpoint);
  const pack = await store.withScratchFile(async (file) => {
    await store.run(["pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset"], {
      input,
      files: { output: file },
    });
    refusePackOver((await stat(file)).size);
    return readFile(file, "base64");
  });
  if (!keepSecrets) {
    const format = [
      `--format=${COMMIT_START}%n%B`,
      "--patch",
      "--cc",
      "--unified=0",
      "--text",
      "--no-ext-diff",
      "--no-textconv",
      "--no-color",
    ];
    refuseSecrets(
      await store.run(["log", "--stdin", "--no-show-signature", ...format], { input }),
      job.engine.secrets,
    );
  }

  const unpushed = await count(origin);
  // In the middle of a merge, the commits lack what is being merged.
  const start = startOfChanges(task);
  return {
    work: { base: (await store.isAncestor(start, head)) ? start : base, head, checkpoint, needs, pack },
    commits: (await count(head, checkpoint)) - unpushed,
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

/** Masking would change the commits, so the person decides. What was there before is none of the task's doing. */
function refuseSecrets(log: string, secrets: Secrets): void {
  let place = "a commit message";
  for (const line of log.split("\n")) {
    if (line === COMMIT_START) place = "a commit message";
    else if (line.startsWith("+++ ")) place = line.replace(/^\+\+\+ ("?)b\//, "$1").trim();
    const isNew = place === "a commit message" || /^ ?\+/.test(line);
    const name = isNew ? secrets.nameIn(line) : undefined;
    if (name)
      throw new Failure(
        "failed",
        `The task's commits hold the value of ${name}, in ${place}, and a commit cannot be masked. Nothing was written. Once the secret is revoked, or if your teammate may have it, add --keep-secrets.`,
      );
  }
}

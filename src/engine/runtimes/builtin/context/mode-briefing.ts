import type { Base } from "../../../../protocol/values.ts";
import { originOf } from "../../../services/git/origin.ts";
import type { Job } from "../../../workspace/task-handle.ts";
import { readPrompt } from "./prompts.ts";

const TRUNKS = ["origin/HEAD", "main", "master"];

/** What a task's mode adds to its opening. The system prompt is the same for all, so that they share its cache. */
export async function modeBriefing(job: Job): Promise<string[]> {
  const { mode } = job.task;
  if (mode === "hands-off") return [];
  const prompt = readPrompt(job.engine.folders, mode).trim();
  return mode === "pairing" ? [prompt] : [prompt, ...(await changesToReview(job, job.task.base))];
}

/** The clone has no other branch and a clean tree, so "my changes" needs saying. */
export async function changesToReview({ store, repo }: Job, base: Base): Promise<string[]> {
  const head = (await store.resolve(originOf(base))) ?? base.commit;
  const uncommitted = base.includesUncommitted
    ? ["The developer's uncommitted changes are your clone's last commit: `git show HEAD`."]
    : [];
  for (const trunk of TRUNKS) {
    const fork = await repo.run(["merge-base", trunk, head]).catch(() => null);
    if (fork === head) break;
    if (fork) return [...uncommitted, `All that this branch adds to ${trunk}: \`git diff ${fork} HEAD\`.`];
  }
  return uncommitted;
}

import { writeFile } from "node:fs/promises";
import path from "node:path";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import type { Base } from "../../../protocol/values.ts";
import { takeBase, takeCommit } from "../../services/git/base.ts";
import { commitsBetween } from "../../services/git/commits.ts";
import { recordImported } from "../../services/git/filters.ts";
import { ENGINE_IDENTITY, type Git } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";
import { damaged, type SharedTask } from "./task-file.ts";

export interface Unpacked {
  base: Base;
  head: string;
  checkpoint: string;
  /** How many commits from before the task the person's branch lacks. */
  foreign: number;
}

export async function refuseMissing(repo: Git, { needs }: SharedTask["work"]): Promise<void> {
  for (const commit of needs) {
    if (await repo.resolve(`${commit}^{commit}`)) continue;
    throw new Failure(
      "failed",
      `The task builds on commit ${commit.slice(0, 12)}, which ${repo.folder} does not have. Nothing was imported. Run \`git fetch\`, or go to a clone of the task's repository.`,
    );
  }
}

/**
 * Checks the file's commits and puts them in the store. The base is always a commit of the person's own branch:
 * guides, skills, the image and the check's scripts come from there, and all that the file adds shows in the diff.
 */
export async function unpackWork(
  repo: Git,
  store: Store,
  task: string,
  file: string,
  work: SharedTask["work"],
): Promise<Unpacked> {
  const own = await takeBase(repo, store, task, false);
  for (const commit of work.needs) await takeCommit(repo, store, commit);
  const { head } = work;
  let packName = "";
  try {
    await store.withScratchFile(async (pack) => {
      await writeFile(pack, work.pack, "base64");
      packName = await store.run(["index-pack", "--stdin", "--strict"], { files: { input: pack } });
    });
    for (const commit of [work.base, head, work.checkpoint ?? head])
      if ((await store.ask(["cat-file", "-t", commit])) !== "commit") throw new Error(`${commit} is missing`);
    if (!(await store.isAncestor(work.base, head))) throw new Error("the branch does not follow its base");
    if (work.checkpoint && !(await store.resolve(`${work.checkpoint}^`)))
      throw new Error("the checkpoint has no parent");
  } catch (error) {
    throw damaged(
      file,
      `its commits are not sound (${headline(messageOf(error).replace(/^git .*? failed in .*?: /, ""), 200)})`,
    );
  }

  const commit = await store.ask(["merge-base", own.commit, work.base]);
  if (commit === null)
    throw new Failure(
      "failed",
      `The task shares no history with ${own.branch ?? "HEAD"}. Nothing was imported. Switch to the branch that it is for.`,
    );
  const checkpoint =
    work.checkpoint ?? (await store.commit(`${head}^{tree}`, [head], "Checkpoint", ENGINE_IDENTITY));
  await store.keep(task, "results", head);
  await store.keep(task, "checkpoints", checkpoint);
  const filtering = { repo, store, task, env: {}, rules: [commit], history: [commit] };
  await recordImported(filtering, await commitsBetween(store, [commit], [head, checkpoint]), async () => {
    const index = path.join(store.folder, "objects", "pack", `${packName.replace("\t", "-")}.idx`);
    return (await store.run(["show-index"], { files: { input: index } })).match(/\b[0-9a-f]{40,}\b/g) ?? [];
  });
  const foreign = Number(await store.run(["rev-list", "--count", `${commit}..${work.base}`]));
  return { base: { ...own, commit }, head, checkpoint, foreign };
}

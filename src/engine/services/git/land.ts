import { Failure } from "../../../protocol/failure.ts";
import type { Base } from "../../../protocol/values.ts";
import { identityOf } from "./checkout.ts";
import type { Git } from "./git.ts";
import { originOf } from "./origin.ts";
import { applyChange } from "./replay.ts";
import { signed } from "./sign.ts";

export interface Landing {
  alias: string;
  base: Base;
  commit: string;
  title: string;
  branch: string;
  squash: boolean;
  message: string | undefined;
  /** A commit of the person's that the work has already merged. */
  merging: string | null;
  /** The person's, since signing needs their agent. */
  env: Record<string, string>;
  /** What an earlier landing took, and the commit that it made of that. */
  earlier: { work: string; as: string } | null;
}

export class Conflict extends Failure {
  constructor(alias: string, files: string[]) {
    super(
      "failed",
      `The work conflicts with your branch in ${files.join(", ")}. Nothing was changed. To have the agent resolve it: pitwall land ${alias} --resolve`,
    );
  }
}

/** The commit that the person's branch would move to, made without touching their files. Null when there is nothing new. `repo` must have the work. */
export async function prepareLanding(
  repo: Git,
  head: string | null,
  landing: Landing,
): Promise<string | null> {
  const { base, commit, earlier, env } = landing;
  if (head !== null && (await repo.isAncestor(commit, head))) return null;
  const target = await combine(repo, head, await startOfNewWork(repo, head, landing), landing);
  const origin = originOf(base);
  const landedBefore =
    head !== null && earlier && (await repo.isAncestor(earlier.as, head))
      ? [[earlier.work, earlier.as] as const]
      : [];
  const known = head === null ? [] : [head, origin, ...landedBefore.map(([work]) => work)];
  return target && signed(repo, env, target, known, new Map(landedBefore));
}

async function combine(
  repo: Git,
  head: string | null,
  from: string,
  landing: Landing,
): Promise<string | null> {
  const { alias, commit, squash, title, branch, message } = landing;
  const straight = head === null || (await repo.isAncestor(head, commit));
  if (straight && !squash && message === undefined) return commit;

  const { tree, conflicts } =
    head === null || head === from
      ? { tree: await repo.run(["rev-parse", `${commit}^{tree}`]), conflicts: [] }
      : await applyChange(repo, from, commit, head);
  if (conflicts.length > 0) throw new Conflict(alias, conflicts);
  if (head !== null && tree === (await repo.resolve(`${head}^{tree}`))) return null;
  const parents = head === null ? [] : [head];
  const identity = await identityOf(repo);
  if (!squash)
    return repo.commit(tree, [...parents, commit], message ?? `Merge ${branch}\n\n${title}`, identity);
  const log = await repo.run([
    "log",
    "--no-show-signature",
    "--reverse",
    "--format=%(trailers:only,unfold)",
    commit,
    "--not",
    from,
    landing.base.commit,
  ]);
  const trailers = new Set(log.split("\n").filter(Boolean));
  return repo.commit(tree, parents, `${(message ?? title).trim()}\n\n${[...trailers].join("\n")}`, identity);
}

/** The commit after which the task's work is new to the person's branch. */
export async function startOfNewWork(
  repo: Git,
  head: string | null,
  { base, earlier, merging, squash }: Landing,
): Promise<string> {
  const mergedSince = merging !== null && !(earlier && (await repo.isAncestor(merging, earlier.work)));
  if (head !== null && mergedSince && (await repo.isAncestor(merging, head))) return merging;
  if (head !== null && earlier && (await repo.isAncestor(earlier.as, head))) return earlier.work;
  const origin = originOf(base);
  const isEmpty = (await repo.run(["ls-tree", origin])) === "";
  if (squash || isEmpty || head === null || (await repo.isAncestor(origin, head))) return origin;
  throw new Failure(
    "failed",
    `The task began on ${(base.follows === undefined ? base.branch : "other work") ?? "a detached HEAD"}, at a commit that this branch does not have, so a merge would bring other commits along. Switch to that branch, bring it up to date, or take only the task's changes with --squash.`,
  );
}

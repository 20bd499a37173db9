// Makes the commit that a landing moves the branch to. `move-checkout.ts` then moves the checkout.
import { Failure } from "../../../protocol/failure.ts";
import { resolveCommand } from "../../../protocol/landing.ts";
import type { Base } from "../../../protocol/values.ts";
import { originOf } from "./base.ts";
import { identityOf } from "./checkout.ts";
import { readLog } from "./commits.ts";
import type { Git } from "./git.ts";
import { applyChange } from "./merge.ts";

export interface Landing {
  alias: string;
  base: Base;
  commit: string;
  /** What the work is, for a commit that the person gives no `message`. */
  summary: { subject: string; body: string };
  branch: string;
  squash: boolean;
  message: string | undefined;
  /** A commit of the person's that the work has already merged. */
  merging: string | null;
  /** The person's environment, since signing needs their GPG or SSH agent. */
  env: Record<string, string>;
  /** The commit that an earlier landing took, and the commit that it landed as. */
  earlier: { work: string; as: string } | null;
}

export class Conflict extends Failure {
  constructor(alias: string, files: string[]) {
    super(
      `The work conflicts with your branch in ${files.join(", ")}. Nothing was changed. To have the agent resolve it: ${resolveCommand(alias)}`,
    );
  }
}

/**
 * Makes the commit that the person's branch would move to, without touching their files. Null when there is
 * nothing new. `repo` must have the task's commits.
 */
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
  return target && signCommits(repo, env, target, known, new Map(landedBefore));
}

/** The commit after which the task's work is new to the person's branch. */
export async function startOfNewWork(
  repo: Git,
  head: string | null,
  { base, earlier, merging, squash }: Landing,
): Promise<string> {
  const mergedSince = merging !== null && !(earlier && (await repo.isAncestor(merging, earlier.work)));
  if (head !== null && mergedSince) {
    if (squash || (await repo.isAncestor(merging, head))) return merging;
    // Such as a landing that was taken back since.
    if ((await repo.run(["rev-list", "-1", merging, "--not", head, "--remotes", "--"])) !== "")
      throw new Failure(
        "The task has merged commits that neither this branch nor a remote has, so a merge would bring them along. Bring the branch up to date, or take only the task's changes with --squash.",
      );
  }
  if (head !== null && earlier && (await repo.isAncestor(earlier.as, head))) return earlier.work;
  const origin = originOf(base);
  const isEmpty = (await repo.run(["ls-tree", origin])) === "";
  if (squash || isEmpty || head === null || (await repo.isAncestor(origin, head))) return origin;
  throw new Failure(
    `The task began on ${(base.follows === undefined ? base.branch : "other work") ?? "a detached HEAD"}, at a commit that this branch does not have, so a merge would bring other commits along. Switch to that branch, bring it up to date, or take only the task's changes with --squash.`,
  );
}

/**
 * If `commit.gpgSign` is set, rewrites `commit` and its history down to `known` as signed commits. `replaced`
 * maps old parents to new ones.
 */
export async function signCommits(
  repo: Git,
  env: Record<string, string>,
  commit: string,
  known: string[],
  replaced: Map<string, string>,
): Promise<string> {
  if ((await repo.attempt(["config", "--type=bool", "commit.gpgSign"], { env })).stdout.trim() !== "true")
    return commit;
  const range = [commit, "--not", ...known];
  const elsewhere = ["--exclude=pitwall[/-]t*", "--branches", "--exclude=*/pitwall[/-]t*", "--remotes"];
  const onlyHere = await repo.run(["rev-list", ...range, ...elsewhere]);
  for (const { id, tree, parents, author, message } of await readLog(repo, ["--topo-order", ...range])) {
    // A commit of a branch that the agent merged keeps its id.
    const isMerged = !onlyHere.includes(id) && !/^Pitwall-Task: /m.test(message);
    if (isMerged && !parents.some((parent) => replaced.has(parent))) continue;
    const parentFlags = parents.flatMap((parent) => ["-p", replaced.get(parent) ?? parent]);
    const { name, email, date } = author;
    const { exitCode, stdout, stderr } = await repo.attempt(["commit-tree", "-S", tree, ...parentFlags], {
      input: message,
      env: { ...env, GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: date },
    });
    if (exitCode !== 0)
      throw new Failure(
        `git could not sign, as commit.gpgSign asks: ${stderr}\nNothing was changed. Unlock your key, then land again.`,
      );
    replaced.set(id, stdout.trim());
  }
  return replaced.get(commit) ?? commit;
}

async function combine(
  repo: Git,
  head: string | null,
  from: string,
  landing: Landing,
): Promise<string | null> {
  const { alias, commit, squash, summary, branch, message } = landing;
  const isWhole = !squash && (head === null || (await repo.isAncestor(head, commit)));
  if (isWhole && message === undefined && (head === null || (await isFirstParent(repo, head, commit))))
    return commit;

  const { tree, conflicts } =
    isWhole || head === null || head === from
      ? { tree: await repo.treeOf(commit), conflicts: [] }
      : await applyChange(repo, from, commit, head);
  if (conflicts.length > 0) throw new Conflict(alias, conflicts);
  if (head !== null && tree === (await repo.resolve(`${head}^{tree}`))) return null;
  const parents = head === null ? [] : [head];
  const identity = await identityOf(repo);
  if (!squash)
    return repo.commit(
      tree,
      [...parents, commit],
      message ?? `Merge ${branch}\n\n${summary.subject}`,
      identity,
    );
  const format = ["--no-show-signature", "--reverse", "--format=%(trailers:only,unfold)"];
  const log = await repo.run(["log", ...format, commit, "--not", from, landing.base.commit]);
  const text = (message ?? `${summary.subject}\n\n${summary.body}`).trim();
  const trailers = new Set(log.split("\n").filter((line) => line !== "" && !text.endsWith(line)));
  return repo.commit(tree, parents, `${text}\n\n${[...trailers].join("\n")}`, identity);
}

/**
 * Whether first parents lead from `commit` to its ancestor `head`. They do not once the work has merged `head`, and
 * a fast-forward would then take the branch's own commits out of `git log --first-parent`.
 */
async function isFirstParent(repo: Git, head: string, commit: string): Promise<boolean> {
  const line = await repo.run(["rev-list", "--first-parent", "--parents", commit, "--not", head, "--"]);
  return line.split("\n").at(-1)?.split(" ")[1] === head;
}

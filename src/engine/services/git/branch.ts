// A task's branch: its name, the commits that go on it, and its copy in the person's repository.
import { Failure } from "../../../protocol/failure.ts";
import { type LogEntry, readLog } from "./commits.ts";
import type { Git, Identity } from "./git.ts";
import { givenTo } from "./other-branches.ts";
import { copyCommit, type Store } from "./store.ts";

const DAY_SECONDS = 86_400;

export interface Work {
  /** The newest commit that the task's branch holds, or its base. The result always descends from it. */
  tip: string;
  /** The workspace's files, as a commit on top of the agent's HEAD. */
  checkpoint: string;
  message: string;
  author: Identity;
  trailers: { task: string; subtask: string | null; session: string; agentVersion: string };
}

/** For `for-each-ref`: every name that `freeBranchName` may give. */
export const TASK_BRANCH_PATTERNS = ["refs/heads/pitwall/", "refs/heads/pitwall-*"];

export function isTaskBranch(name: string): boolean {
  return /^pitwall[/-]t\d/.test(name);
}

/** `pitwall/t3-fix-routing`, with a number added when another state folder has used that name. */
export async function freeBranchName(repo: Git, alias: string, title: string): Promise<string> {
  const words =
    title
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  const stem = [alias, ...words.slice(0, 6)].join("-").slice(0, 48).replace(/-$/, "");
  // With brackets, the first matches no branch below it.
  const patterns = ["refs/heads/pitwal[l]", `refs/heads/pitwall-${stem}*`, `refs/heads/pitwall/${stem}*`];
  const listed = await repo.run(["for-each-ref", "--format=%(refname:lstrip=2)", ...patterns]);
  const taken = new Set(listed.split("\n"));
  // git cannot keep branches under a name that is itself a branch.
  const separator = taken.has("pitwall") ? "-" : "/";
  for (let n = 1; ; n++) {
    const name = `pitwall${separator}${stem}${n > 1 ? `-${n}` : ""}`;
    if (!taken.has(name)) return name;
  }
}

/**
 * The commits that go on the branch: the agent's own, then one for what it left uncommitted.
 * They are made here, outside the sandbox, so that no agent can leave out or forge a trailer.
 */
export async function commitResult(store: Store, work: Work): Promise<string> {
  const agentHead = await store.parentOf(work.checkpoint);
  // An agent that rewrote earlier history gets one commit with its files.
  const kept = (await store.isAncestor(work.tip, agentHead))
    ? await rewriteWithTrailers(store, agentHead, work)
    : work.tip;
  const [tree = "", keptTree] = (
    await store.run(["rev-parse", `${work.checkpoint}^{tree}`, `${kept}^{tree}`])
  ).split("\n");
  return tree === keptTree
    ? kept
    : store.commit(tree, [kept], await addTrailers(store, work.message, work), work.author);
}

/** Without the lines that look like pitwall's trailers. */
export function withoutTrailers(text: string): string {
  return text
    .split("\n")
    .filter((line) => !/^Pitwall-[\w-]+\s*:/i.test(line))
    .join("\n");
}

/** The message with the given `Pitwall-` trailers in place of any that it had. */
export function addTrailers(
  store: Store,
  message: string,
  { trailers }: Pick<Work, "trailers">,
): Promise<string> {
  const [subject = "", ...body] = message.trim().split("\n");
  const input = `${[subject || "Work on the task", withoutTrailers(body.join("\n"))].join("\n").trim()}\n`;
  const lines = [
    `Pitwall-Task: ${trailers.task}`,
    ...(trailers.subtask === null ? [] : [`Pitwall-Subtask: ${trailers.subtask}`]),
    `Pitwall-Session: ${trailers.session}`,
    `Pitwall-Agent-Version: ${trailers.agentVersion}`,
  ];
  return store.run(["interpret-trailers", "--no-divider", ...lines.map((line) => `--trailer=${line}`)], {
    input,
  });
}

/**
 * Moves the task's branch in the person's repository to a result, unless that would lose commits of theirs.
 * `ours` is where pitwall last put the branch, which after a rebase is not an ancestor of `commit`.
 */
export async function exportBranch(
  store: Store,
  repo: Git,
  branch: string,
  commit: string,
  ours: string | null,
): Promise<void> {
  const ref = `refs/heads/${branch}`;
  const current = await repo.resolve(ref);
  if (current === commit) return;
  const worktrees = await repo.run(["worktree", "list", "--porcelain"]);
  if (worktrees.split("\n").includes(`branch ${ref}`)) {
    throw new Failure(`${branch} is checked out, so it was not moved.`);
  }
  await copyCommit(store, repo, commit);
  if (current !== null && current !== ours && !(await repo.isAncestor(current, commit))) {
    throw new Failure(`${branch} has commits of your own, so it was not moved.`);
  }
  await repo.run(["update-ref", "-m", "pitwall: result", ref, commit, current ?? ""]);
}

/** The commits of a branch that the agent has merged are not its own, and stay as they are. */
async function rewriteWithTrailers(store: Store, head: string, work: Work): Promise<string> {
  const rewritten = new Map<string, string>();
  const commits = await readLog(store, [
    "--topo-order",
    head,
    "--not",
    work.tip,
    givenTo(work.trailers.task),
  ]);
  for (const commit of commits) {
    const { id, tree, parents, author, message } = commit;
    const { name, email } = (await isCherryPick(store, commit, work)) ? author : work.author;
    const env = {
      ...{ GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: author.date },
      ...{ GIT_COMMITTER_NAME: work.author.name, GIT_COMMITTER_EMAIL: work.author.email },
      GIT_COMMITTER_DATE: author.date,
    };
    const args = parents.flatMap((parent) => ["-p", rewritten.get(parent) ?? parent]);
    const input = `${await addTrailers(store, message, work)}\n`;
    rewritten.set(id, await store.run(["commit-tree", tree, ...args], { input, env }));
  }
  return rewritten.get(head) ?? head;
}

/** Whether a branch that the task was given has a commit by the same other person, of that time and subject. */
async function isCherryPick(store: Store, { author, message }: LogEntry, work: Work): Promise<boolean> {
  const { name, email, date } = author;
  if (name === work.author.name && email === work.author.email) return false;
  const filters = [
    "--fixed-strings",
    `--author=${name} <${email}>`,
    `--max-age=${parseInt(date) - DAY_SECONDS}`,
  ];
  const subject = (text: string): string | undefined => text.split("\n")[0];
  return (await readLog(store, [...filters, givenTo(work.trailers.task)])).some(
    (original) => original.author.date === date && subject(original.message) === subject(message),
  );
}

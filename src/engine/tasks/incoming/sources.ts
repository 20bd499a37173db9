import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import { isRacing, isRoot } from "../../../protocol/kinds.ts";
import type { State, Task } from "../../../protocol/state.ts";
import { headline } from "../../../protocol/text.ts";
import type { Git } from "../../services/git/git.ts";
import { runOnRemote } from "../../services/git/remotes.ts";
import type { Source, TaskHooks } from "../job.ts";

// What a task can start from and later follows. `Base.follows` holds the name in a form that is read again here.

const PULL_REQUEST = /^(#\d+|\d{1,6}|https?:\/\/\S+\/pull\/\d+\S*)$/;

interface Lookup {
  state: State;
  repo: Git;
  /** Without it, nothing is fetched. */
  online?: { env: Record<string, string>; hooks: Pick<TaskHooks, "fetchPullRequest"> };
}

/** Finds a task, a ref or a pull request, in that order. */
export async function findSource(lookup: Lookup, name: string): Promise<Source> {
  const { state, repo, online } = lookup;
  const task = Object.values(state.tasks).find(({ id, alias }) => name === id || name === alias);
  if (task) return ofTask(lookup, task);

  const revision = ["rev-parse", "--quiet", "--verify", "--end-of-options"];
  // A number may be the start of a commit's id by chance.
  const isPullRequest = PULL_REQUEST.test(name) && !(await repo.resolve(`refs/heads/${name}`));
  if (isPullRequest && online) return online.hooks.fetchPullRequest(repo, name, online.env);
  const commit = isPullRequest ? null : await repo.ask([...revision, `${name}^{commit}`]);
  if (commit === null) {
    throw new UsageError(
      `"${name}" is no task, branch, tag or commit here. Fetch it first, or name a pull request as #12 or by its address.`,
    );
  }
  const ref =
    (await repo.ask(["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name])) ?? "";
  const [, kind, short = name] = /^refs\/(heads|remotes)\/(.+)/.exec(ref) ?? [];
  if (kind === "heads")
    return { commit, name: short, branch: short, isUntrusted: await holdsStrangersCode(lookup, commit) };
  if (kind !== "remotes") {
    const isUntrusted = !(await isOnOwnRef(repo, commit)) || (await holdsStrangersCode(lookup, commit));
    return { commit, name, branch: null, isUntrusted };
  }
  const [remote = "", ...parts] = short.split("/");
  const branch = parts.join("/");
  const notices = await refresh(lookup, remote, `refs/heads/${branch}`);
  const tip = (await repo.resolve(ref)) ?? commit;
  const isUntrusted = await holdsStrangersCode(lookup, tip);
  return { commit: tip, name: short, branch, follows: ref, notices, isUntrusted };
}

/** Where the source that a task follows is now. Null when it follows nothing. */
export async function latestSource(lookup: Lookup, { base }: Task): Promise<Source | null> {
  const leader = lookup.state.tasks[base.follows ?? ""];
  // Once a task has landed, those that were built on it follow what it did.
  if (leader && leader.head !== null && leader.landed === leader.head) return latestSource(lookup, leader);
  const wasRemoved = !leader && /^[0-9a-f-]{36}$/.test(base.follows ?? "");
  if (base.follows !== undefined && !wasRemoved) return findSource(lookup, base.follows);
  return base.branch === null ? null : newestOf(lookup, base.branch);
}

/** A branch, or its upstream where that is simply ahead: most people's main moves on the forge. A fork's moves on the remote `upstream`. */
async function newestOf(lookup: Lookup, branch: string): Promise<Source | null> {
  const { repo } = lookup;
  const [own, original] = [`refs/heads/${branch}`, `refs/remotes/upstream/${branch}`];
  const format = "%(refname)%00%(objectname)%00%(upstream)%00%(upstream:remotename)%00%(upstream:remoteref)";
  const listing = await repo.run(["for-each-ref", `--format=${format}`, own, original]);
  const rows = listing.split("\n").map((line) => line.split("\0"));
  const [, commit, tracked, trackedRemote = "", trackedRef = ""] = rows.find(([ref]) => ref === own) ?? [];
  if (commit === undefined) return null;
  const copies = new Map<string, [remote: string, ref: string]>();
  if (tracked) copies.set(tracked, [trackedRemote, trackedRef]);
  if (rows.some(([ref]) => ref === original)) copies.set(original, ["upstream", own]);

  let newest = { commit, name: branch };
  const notices: string[] = [];
  for (const [copy, [remote, ref]] of copies) {
    notices.push(...(await refresh(lookup, remote, ref)));
    const theirs = await repo.resolve(copy);
    if (theirs === null || theirs === newest.commit) continue;
    const name = copy.replace(/^refs\/\w+\//, "");
    if (await repo.isAncestor(newest.commit, theirs)) newest = { commit: theirs, name };
    else if (lookup.online && !(await repo.isAncestor(theirs, newest.commit)))
      notices.push(`${newest.name} and ${name} have diverged. To follow ${name}, sync with --onto ${name}.`);
  }
  return { ...newest, branch, notices };
}

async function refresh({ repo, online }: Lookup, remote: string, ref: string): Promise<string[]> {
  if (!online) return [];
  return runOnRemote(repo, ["fetch", "--quiet", "--no-write-fetch-head", "--", remote, ref], online.env).then(
    () => [],
    (error: unknown) => [
      `Went on with what was last fetched from ${remote}. ${headline(messageOf(error), 200)}`,
    ],
  );
}

/** A commit that is on no ref may have come from a stranger's pull request. */
async function isOnOwnRef(repo: Git, commit: string): Promise<boolean> {
  const own = ["--branches", "--remotes", "--tags", "HEAD"];
  return (await repo.run(["rev-list", "-1", "--ignore-missing", commit, "--not", ...own, "--"])) === "";
}

/**
 * Whether a commit builds on the code of a task without secrets, which neither its target branch nor the trunk has.
 * A removed task counts too, since its branch stays.
 */
export async function holdsStrangersCode({ state, repo }: Lookup, commit: string): Promise<boolean> {
  for (const { withoutSecrets, landed, base, head, project, eval: part } of Object.values(state.tasks)) {
    // An eval's task has no secrets because of its commands, whoever wrote its commit.
    if (!withoutSecrets || part || landed !== null || state.projects[project]?.root !== repo.folder) continue;
    const trunks = [base.branch ?? "main", "main", "master"].flatMap((name) => [
      `refs/heads/${name}`,
      `refs/remotes/*/${name}`,
    ]);
    for (const theirs of new Set([base.commit, head ?? base.commit])) {
      if (!(await repo.isAncestor(theirs, commit))) continue;
      if (!(await repo.ask(["for-each-ref", "--count=1", "--contains", theirs, ...trunks]))) return true;
    }
  }
  return false;
}

function ofTask({ state, repo }: Lookup, task: Task): Source {
  const { id, alias, project, head, base } = task;
  if (state.projects[project]?.root !== repo.folder)
    throw new UsageError(`${alias} belongs to another project, ${state.projects[project]?.root ?? ""}.`);
  if (task.isAttempt || isRacing(task))
    throw new Failure("Only a picked attempt can be built on. Pick one, and then name its task.");
  if (head === null || !isRoot(task))
    throw new Failure(`${alias} has no finished work of its own to build on. Wait until it is done.`);
  return {
    commit: head,
    name: alias,
    branch: base.branch,
    follows: id,
    isStored: true,
    isUntrusted: task.withoutSecrets,
  };
}

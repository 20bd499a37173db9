import { readFile, realpath } from "node:fs/promises";
import path from "node:path";
import type { JournalEvent } from "../../../protocol/events.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import type { Task } from "../../../protocol/state.ts";
import type { PullRequest } from "../../../protocol/values.ts";
import { originOf, takeCommit } from "../../services/git/base.ts";
import type { Git } from "../../services/git/git.ts";
import { signCommits } from "../../services/git/land.ts";
import { chooseRemotes, fetchTip, pushAddress, runOnRemote } from "../../services/git/remotes.ts";
import { copyCommit } from "../../services/git/store.ts";
import { describeLeaks } from "../../services/secrets/scan.ts";
import type { Job } from "../../tasks/job.ts";
import { guardWork, leaksBeyond } from "../../tasks/outgoing.ts";

// Pushes a task's work to a remote branch, without overwriting what others have pushed there.

/** The settings that name a program which signing or pushing runs. */
const PROGRAMS = String.raw`^(gpg\.(.*\.)?(program|defaultkeycommand)|core\.(sshcommand|askpass)|credential\.(.*\.)?helper)$`;
const MAX_HOOK_LENGTH = 100_000;

type Target = Pick<PullRequest, "remote" | "branch">;

/**
 * Moves the remote branch to the task's work, if it is still at `tip`. False when it has the work already.
 * `theirs` is another commit that is known to be published.
 */
export async function pushWork(
  job: Job,
  { remote, branch, tip, work, theirs }: Target & { tip: string | null; work: string; theirs?: string },
  env: Record<string, string>,
): Promise<boolean> {
  const { task, repo, store, journal, secrets } = job;
  const earlier = journal.eventsOfType(task.id, "push.started").findLast(({ commit }) => commit === tip);
  if (tip === work || earlier?.work === work) return false;
  await guardWork(job, work);
  await copyCommit(store, repo, work);
  const origin = originOf(task.base);
  const published = [theirs, tip, earlier?.work].filter((commit) => typeof commit === "string");
  // The base counts too: it may be another task's work, which has never been pushed.
  await refuseSecrets(job, work, published);
  const known = [origin, ...(task.merging === null ? [] : [task.merging]), ...published];
  const signed = new Map(earlier && [[earlier.work, earlier.commit]]);
  const commit = await signCommits(repo, env, work, known, signed);
  if (commit !== work) await copyCommit(repo, store, commit, "--update-shallow");
  await store.keep(task.id, "results", commit);

  const ref = `refs/heads/${branch}`;
  journal.append({ type: "push.started", task: task.id, remote, branch, commit, work });
  const lease = `--force-with-lease=${ref}:${tip ?? ""}`;
  const args = ["push", "--quiet", "--no-follow-tags", lease, "--", remote, `${commit}:${ref}`];
  const error = await runOnRemote(repo, args, env).then(
    () => null,
    (failure: unknown) => secrets.mask(messageOf(failure)),
  );
  journal.append({ type: "push.finished", task: task.id, error });
  if (error !== null) throw new Failure(error);
  return true;
}

/** Fetches the remote branch, and queues for the task whatever someone else has pushed there. */
export async function fetchRemoteCommits(
  job: Job,
  target: Target,
  env: Record<string, string>,
): Promise<{ tip: string | null; hasNewCommits: boolean }> {
  const { task, repo, store, journal } = job;
  const address = (await pushAddress(repo, target.remote)) ?? target.remote;
  const tip = await fetchTip(repo, address, `refs/heads/${target.branch}`, env);
  const { known, lastSeen } = knownCommits(job, target);
  if (tip === null || known.includes(tip)) return { tip, hasNewCommits: false };
  await takeCommit(repo, store, tip);
  let from = lastSeen;
  for (const commit of known) if (await store.isAncestor(commit, tip)) from = commit;
  if (from === undefined) {
    throw new Failure(
      `${target.remote} already has a branch ${target.branch}. Choose another name: pitwall land ${task.alias} --pr --branch NAME`,
    );
  }
  await store.keep(task.id, "edits", tip);
  const merged = await baseBroughtBy(job, from, tip, env);
  const incoming = { kind: "edits", source: "pull request", from, to: tip, merged } as const;
  journal.append({ type: "incoming.queued", task: task.id, incoming, by: null });
  return { tip, hasNewCommits: true };
}

/**
 * A push runs the person's `pre-push` hook and their signing program from their checkout. While that is on the task's
 * branch, those may be the agent's. What has landed is the person's own.
 */
export async function refuseAgentHooks({ task, repo }: Job): Promise<void> {
  const since = task.landed ?? task.base.commit;
  const log = ["log", "-z", "--no-show-signature", "--format=", "--name-only", "--no-renames"];
  const range = ["--ignore-missing", "HEAD", "--not", since, `--exclude=${task.branch}`, "--branches"];
  const written = new Set(await repo.list([...log, `--grep=^Pitwall-Task: ${task.id}`, ...range, "--"]));
  if (written.size === 0) return;
  const { folders, text } = await programsOf(repo);
  const file = [...written].find(
    (each) =>
      text.includes(each) || folders.some((folder) => each === folder || each.startsWith(`${folder}/`)),
  );
  if (file === undefined) return;
  throw new Failure(
    `Your checkout has ${task.alias}'s version of ${file}, which the push could run, so nothing was pushed. Switch to ${task.base.branch ?? "another branch"}, then try again.`,
  );
}

/**
 * Commits of the remote branch that the task has pushed or fetched, oldest first, and the last that was surely there.
 * A push that failed is among the `known`, since it may have arrived all the same.
 */
function knownCommits({ task, journal }: Job, { branch }: Target): { known: string[]; lastSeen?: string } {
  const known: string[] = [];
  let lastSeen: string | undefined;
  let pushing: string | undefined;
  for (const event of journal.eventsOf(task.id, { after: 0 })) {
    if (event.type === "push.started") pushing = event.branch === branch ? event.commit : undefined;
    if (event.type === "push.finished" && pushing !== undefined) {
      known.push(pushing);
      if (event.error === null) lastSeen = pushing;
    }
    const fetched = branch === task.pullRequest?.branch ? fetchedBy(event, task) : undefined;
    if (fetched !== undefined) known.push((lastSeen = fetched));
  }
  return { known, lastSeen };
}

/** The commit of the task's pull request that an event brought in. */
function fetchedBy(event: JournalEvent, { pullRequest }: Task): string | undefined {
  const incoming = event.type === "incoming.queued" ? event.incoming : undefined;
  if (incoming?.kind === "edits") return incoming.source === "pull request" ? incoming.to : undefined;
  const newBase = incoming?.kind === "base" ? incoming.base : undefined;
  const base = event.type === "task.created" ? event.base : newBase;
  return pullRequest && base?.follows === pullRequest.url ? base.commit : undefined;
}

/** The newest commit of the task's base branch that `to` has and `from` lacks. Its changes are not the task's. */
async function baseBroughtBy(
  { task: { base }, repo, store }: Job,
  from: string,
  to: string,
  env: Record<string, string>,
): Promise<string | undefined> {
  if (base.branch === null || base.follows?.startsWith("refs/") === false) return undefined;
  const trunk = await fetchTip(repo, (await chooseRemotes(repo)).target, `refs/heads/${base.branch}`, env);
  const shared = trunk && (await repo.ask(["merge-base", trunk, to]));
  return shared && !(await store.isAncestor(shared, from)) ? shared : undefined;
}

async function refuseSecrets(job: Job, work: string, published: string[]): Promise<void> {
  const { task, repo } = job;
  const unpushed = await repo.run(["rev-list", "--boundary", work, "--not", "--remotes", ...published]);
  if (unpushed === "") return;
  const leaks = await leaksBeyond(job, unpushed.match(/(?<=^-)\w+/gm) ?? [], [work]);
  if (leaks.length === 0) return;
  throw new Failure(
    `Commits under ${task.alias} that no remote has hold ${describeLeaks(leaks)}, so nothing was pushed. If it is no secret, push ${task.branch} yourself.`,
  );
}

/** Where in the checkout the hook and its helpers are, and every command line that may name a file. */
async function programsOf(repo: Git): Promise<{ folders: string[]; text: string }> {
  const settings = (await repo.ask(["config", "--get-regexp", PROGRAMS])) ?? "";
  const [root, hooks] = [await realpath(repo.folder), await repo.gitPath("hooks")];
  const hook = await realpath(path.join(hooks, "pre-push")).catch(() => null);
  // husky keeps its own scripts in `_`, and the project's one folder up.
  const folder = path.relative(root, await realpath(hooks).catch(() => hooks)).replace(/\/_$/, "");
  return {
    folders: [folder, ...(hook === null ? [] : [path.relative(root, hook)])],
    text: `${settings}\n${hook === null ? "" : (await readFile(hook, "utf8")).slice(0, MAX_HOOK_LENGTH)}`,
  };
}

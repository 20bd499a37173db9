// The branches that a task may read: which they are, and their copy in the store.
import { ENGINE_IDENTITY, type Git } from "./git.ts";
import { takeLfsFiles } from "./lfs.ts";
import { NO_LAZY_FETCH, sizeOfHistory } from "./partial.ts";
import { WorkspaceGitFailure } from "./sandbox-git.ts";
import { copyCommit, type Store } from "./store.ts";

export const MAX_REMOTE_BRANCHES = 100;
/** For what the branches that nobody named add to the task's own history. */
const MAX_BYTES = 100 * 2 ** 20;
const MEASURE_MS = 10_000;
/** These go before newer ones, since a release branch may be quiet for years. */
const LONG_LIVED =
  /^(main|master|trunk|develop|dev|next)$|^(releases?|stable|maint\w*|support|lts)\b|^v?\d+[.x\d-]*(stable)?$/;
/** What `freeBranchName` gives, here or on a teammate's machine. */
const TASK_BRANCH = /^pitwall[/-]t\d+(-|$)/;

export interface Branch {
  id: string;
  ref: string;
}

/** What tells the work of a project's tasks from the person's own. */
export interface TasksWork {
  /** The names under which they were pushed. */
  branches: Set<string>;
  /** The ids of those with work that has not landed. */
  unlanded: Set<string>;
  /** Commits that have landed. */
  landed: string[];
  /** The names of the branches that tasks land on. What these hold is the person's. */
  trunks: Set<string>;
}

export interface Wanted {
  /** The person's commit that the task began on. */
  origin: string;
  /** Full refs. */
  named: string[];
  /** Whether a remote branch with this full ref comes without being named. */
  includes: (ref: string) => boolean;
  work: TasksWork;
}

/** `origin/release` for `refs/remotes/origin/release`. */
export function shortName(ref: string): string {
  return ref.replace(/^refs\/(heads|remotes)\//, "");
}

/** `release` for `refs/remotes/origin/release`. */
export function ownName(ref: string): string {
  return ref.replace(/^refs\/(heads|remotes\/[^/]+)\//, "");
}

/** Local and remote ones. Sorting them, newest first, has to read each one's commit. */
export async function listBranches(repo: Git, { sorted = false } = {}): Promise<Branch[]> {
  const flags = ["--format=%(objectname) %(refname)", ...(sorted ? ["--sort=-committerdate"] : [])];
  const lines = await repo.run(["for-each-ref", ...flags, "refs/heads", "refs/remotes"], {
    env: NO_LAZY_FETCH,
  });
  const all = Array.from(lines.matchAll(/^(\w+) (.+)$/gm), ([, id = "", ref = ""]) => ({ id, ref }));
  return all.filter(({ ref }) => ownName(ref) !== "HEAD");
}

function isTaskBranch(ref: string, { branches }: TasksWork): boolean {
  return TASK_BRANCH.test(ownName(ref)) || branches.has(ownName(ref));
}

/** Those of `chosen` that are no task's branch, and add no unlanded commit of a task to `origin`. */
export async function withoutTasksWork(
  repo: Git,
  chosen: Branch[],
  all: Branch[],
  { origin, work }: Pick<Wanted, "origin" | "work">,
): Promise<Branch[]> {
  const others = chosen.filter(({ ref }) => !isTaskBranch(ref, work));
  if (others.length === 0 || work.unlanded.size === 0) return others;
  const trunks = all.filter(({ ref }) => work.trunks.has(ownName(ref)) && !isTaskBranch(ref, work));
  const known = [origin, ...work.landed, ...trunks.map(({ id }) => id)];
  const input = [...others.map(({ id }) => id), ...known.map((commit) => `^${commit}`), ""].join("\n");
  // By trailer, which a rebase, a squash or a cherry-pick keeps. Parents come before their children.
  const format = "--format=%H %P%n%B";
  const flags = ["-z", "--no-show-signature", "--topo-order", "--reverse", "--ignore-missing", "--stdin"];
  const holding = new Set<string>();
  for (const entry of await repo.list(["log", format, ...flags], { input, env: NO_LAZY_FETCH })) {
    const [id = "", ...parents] = entry.slice(0, entry.indexOf("\n")).split(" ");
    const tasks = entry.match(/(?<=^\s*Pitwall-Task: )\S+/gm) ?? [];
    if (tasks.some((task) => work.unlanded.has(task)) || parents.some((parent) => holding.has(parent)))
      holding.add(id);
  }
  return others.filter(({ id }) => !holding.has(id));
}

/** For `rev-list`: every commit of the branches that a task was given. */
export function givenTo(task: string): string {
  return `--glob=refs/tasks/${task}/branches/*`;
}

/**
 * Copies the branches into the store, once for each commit that the task builds on. One commit keeps them all, as its
 * parents, and its message names them: a ref for each would slow every later fetch into the store.
 */
export async function takeBranches(repo: Git, store: Store, task: string, wanted: Wanted): Promise<Branch[]> {
  const record = `refs/tasks/${task}/branches/${wanted.origin}`;
  const taken = await store.ask(["cat-file", "commit", record]);
  if (taken !== null) return branchesIn(taken);

  const all = await listBranches(repo, { sorted: true });
  const isNamed = ({ ref }: Branch): boolean => wanted.named.includes(ref);
  const rank = ({ ref }: Branch): number => Number(!LONG_LIVED.test(ownName(ref)));
  const remote = all
    .filter(({ ref }) => ref.startsWith("refs/remotes/") && wanted.includes(ref))
    .filter((branch) => !isNamed(branch) && !isTaskBranch(branch.ref, wanted.work))
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MAX_REMOTE_BRANCHES);
  const candidates = [...all.filter(isNamed), ...(await fitting(repo, remote, wanted.origin))];
  const branches = await withoutTasksWork(repo, candidates, all, wanted);

  const tips = [...new Set(branches.map(({ id }) => id))];
  if (tips.length > 0) {
    const copy = (): Promise<void> => copyCommit(repo, store, tips, "--update-shallow");
    // Only a change to the list of shallow commits has to wait for other imports, and make them wait.
    const isShallow = (await repo.run(["rev-parse", "--is-shallow-repository"])) === "true";
    await (isShallow ? store.importing(copy) : copy());
  }
  for (const { id } of branches.filter(isNamed)) await takeLfsFiles(repo, store, id);
  const message = ["Branches", "", ...branches.map(({ id, ref }) => `${id} ${ref}`)].join("\n");
  const commit = await store.commit(await store.run(["mktree"]), tips, message, ENGINE_IDENTITY);
  await store.run(["update-ref", record, commit]);
  return branches;
}

function branchesIn(text: string): Branch[] {
  return Array.from(text.matchAll(/^(\w+) (refs\/.+)$/gm), ([, id = "", ref = ""]) => ({ id, ref }));
}

/** All of them if they fit. Otherwise, in their order, each that is whole and fits, for as long as there is time. */
async function fitting(repo: Git, branches: Branch[], origin: string): Promise<Branch[]> {
  const measure = async (some: Branch[], known: Branch[]): Promise<number> => {
    const ids = (list: Branch[]): string[] => list.map(({ id }) => id);
    return (await sizeOfHistory(repo, ids(some), [origin, ...ids(known)], MEASURE_MS)) ?? Infinity;
  };
  if (branches.length === 0 || (await measure(branches, [])) <= MAX_BYTES) return branches;
  const kept: Branch[] = [];
  const deadline = performance.now() + MEASURE_MS;
  let room = MAX_BYTES;
  for (const branch of branches) {
    if (performance.now() > deadline) break;
    const size = await measure([branch], kept);
    if (size > room) continue;
    room -= size;
    kept.push(branch);
  }
  return kept;
}

/**
 * Throws if the agent has left the task's history for one of those branches. Its files would become one commit on
 * `base`, which undoes all that the other branch lacks.
 */
export async function refuseOtherBranch(
  store: Store,
  task: string,
  { base, named }: { base: string; named: string[] },
  checkpoint: string,
): Promise<void> {
  if (await store.isAncestor(base, checkpoint)) return;
  const records = await store.run(["for-each-ref", "--format=%(contents)", `refs/tasks/${task}/branches`]);
  for (const { id, ref } of branchesIn(records)) {
    // The agent may be on an earlier commit of the branch than its tip.
    const shared = await store.ask(["merge-base", id, checkpoint]);
    if (shared === null) continue;
    // An agent that has only amended the starting commit is also on top of each branch behind that.
    const isBehind = await store.isAncestor(shared, base);
    if (isBehind && !(named.includes(ref) && (await store.ask(["merge-base", base, checkpoint])) === id))
      continue;
    throw new WorkspaceGitFailure(
      `Your clone is on top of ${shortName(ref)}, and this task delivers on top of ${base.slice(0, 12)}, so its result would undo all that ${shortName(ref)} lacks. Go back to that commit, and cherry-pick or merge there. Work for the other branch takes a task that is started with \`--from ${shortName(ref)}\`: if that is what the developer wants, go back and tell them so.`,
    );
  }
}

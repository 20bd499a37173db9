import { Failure } from "../../../protocol/failure.ts";
import type { Task } from "../../../protocol/state.ts";
import type { Git } from "../../services/git/git.ts";
import { mergeTrees } from "../../services/git/merge.ts";

const MAX_COMMITS = 2000;
const CLOCK_SLACK_MS = 24 * 3_600_000;

/** Patches are parsed on the engine's thread. */
const MAX_PATCH_BYTES = 2 * 2 ** 20;

/** A done task's commits, and whether an earlier scan has searched the branch for them. */
export interface Work {
  task: Task;
  head: string;
  wasScanned: boolean;
}

export interface Branch {
  tip: string;
  /** Its tip at the earlier scan. */
  seen: string | undefined;
}

interface Step {
  commit: string;
  parent: string | undefined;
  files: string[];
}

interface Candidate extends Work {
  /** The commit after which the changes are the task's own. */
  from: string;
  files: string[];
  /** The branch's commits since then that touch those files, oldest first. */
  steps: Step[];
}

/** Commits, each with the one that it is compared to, if there is one. */
type Pairs = (string | undefined)[][];

/**
 * The tasks whose work a branch has taken in, each with a commit that has it. Similar content is never enough: either the
 * task's commit is in the history, or there is a commit into which merging the task changes nothing.
 * A few processes narrow all the tasks down to those that are worth such a merge.
 */
export async function findLanded(
  repo: Git,
  overlay: Git,
  works: Work[],
  branch: Branch,
): Promise<Map<Task, string>> {
  const oldest = works.reduce((least, { task }) => Math.min(least, task.createdAt), Infinity);
  const since = `--max-age=${Math.max(0, Math.floor((oldest - CLOCK_SLACK_MS) / 1000))}`;
  const [history, steps, candidates] = await Promise.all([
    repo.run(["rev-list", since, branch.tip]).then((commits) => new Set(commits.split("\n"))),
    stepsOf(repo, branch.tip, since),
    withFiles(overlay, works),
  ]);
  const positions = new Map(steps.map(({ commit }, at) => [commit, at]));
  const after = (commit = ""): number => (positions.get(commit) ?? -1) + 1;
  const unseen = new Set(steps.slice(after(branch.seen)));
  const touching = new Map<string, Step[]>();
  for (const step of steps) {
    for (const file of step.files) {
      const earlier = touching.get(file);
      if (earlier) earlier.push(step);
      else touching.set(file, [step]);
    }
  }

  const landed = new Map<Task, string>();
  const rewritten: Candidate[] = [];
  for (const candidate of candidates) {
    const byFile = candidate.files.map((file) =>
      (touching.get(file) ?? []).filter(({ commit }) => after(commit) > after(candidate.from)),
    );
    candidate.steps = [...new Set(byFile.flat())].sort((a, b) => after(a.commit) - after(b.commit));
    if (history.has(candidate.head)) {
      if (!(await isUndone(overlay, candidate, candidate.from, branch.tip)))
        landed.set(candidate.task, branch.tip);
    } else if (byFile.every(({ length }) => length > 0)) {
      if (!candidate.wasScanned || candidate.steps.some((step) => unseen.has(step)))
        rewritten.push(candidate);
    }
  }
  for (const candidate of await skipToLongestLine(overlay, rewritten)) {
    const tried = candidate.steps.filter((step) => !candidate.wasScanned || unseen.has(step));
    const landing = await landingCommit(repo, overlay, candidate, tried);
    if (!landing?.parent) continue;
    const undone = [candidate.from, landing.parent].map((before) =>
      isUndone(overlay, candidate, before, branch.tip),
    );
    if (!(await Promise.all(undone)).includes(true)) landed.set(candidate.task, landing.commit);
  }
  return landed;
}

/** The branch's first-parent history, oldest first. */
async function stepsOf(repo: Git, tip: string, since: string): Promise<Step[]> {
  const flags = ["--first-parent", "--parents", "--reverse", `--max-count=${MAX_COMMITS}`, since];
  const lines = (await repo.run(["rev-list", ...flags, tip])).split("\n").filter(Boolean);
  const pairs = lines.map((line) => line.split(" ", 2));
  const files = await changedFilesOf(repo, pairs);
  return pairs.map(([commit = "", parent], at) => ({ commit, parent, files: files[at] ?? [] }));
}

async function withFiles(overlay: Git, works: Work[]): Promise<Candidate[]> {
  const pairs = await Promise.all(works.map(async ({ head, task }) => [head, await startOf(overlay, task)]));
  const files = await changedFilesOf(overlay, pairs);
  return works
    .map((work, at) => ({ ...work, from: pairs[at]?.[1] ?? "", files: files[at] ?? [], steps: [] }))
    .filter((candidate) => candidate.files.length > 0);
}

/** What has landed before, and what the task merged from the person's branch, is not looked for. */
async function startOf(overlay: Git, { base, landed, merging, head }: Task): Promise<string> {
  const within: string[] = [];
  for (const commit of [landed, merging])
    if (commit !== null && (await overlay.isAncestor(commit, head ?? ""))) within.push(commit);
  const [first, second] = within;
  if (first && second) return (await overlay.isAncestor(first, second)) ? second : first;
  return first ?? base.commit;
}

/** Drops the steps before the one that brings the longest line that the task wrote. */
async function skipToLongestLine(overlay: Git, candidates: Candidate[]): Promise<Candidate[]> {
  const steps = [...new Set(candidates.flatMap((candidate) => candidate.steps))];
  const ofTasks = candidates.map(({ head, from }) => [head, from]);
  const ofSteps = steps.map(({ commit, parent }) => [commit, parent]);
  const [written, brought] = await Promise.all([
    addedLinesOf(overlay, ofTasks),
    addedLinesOf(overlay, ofSteps),
  ]);
  if (!written || !brought) return candidates;
  const linesOf = new Map(steps.map((step, at) => [step, brought[at]]));
  return candidates.map((candidate, at) => {
    const longest = [...(written[at] ?? [])].reduce((a, b) => (b.length > a.length ? b : a), "");
    const first = longest ? candidate.steps.findIndex((step) => linesOf.get(step)?.has(longest)) : 0;
    return { ...candidate, steps: first < 0 ? [] : candidate.steps.slice(first) };
  });
}

/** The commit that has all of the work, where its parent did not. */
async function landingCommit(
  repo: Git,
  overlay: Git,
  { from, head }: Candidate,
  steps: Step[],
): Promise<Step | undefined> {
  async function hasAll(commit: string): Promise<boolean> {
    const { tree, conflicts } = await mergeTrees(overlay, from, commit, head);
    return conflicts.length === 0 && tree === (await overlay.resolve(`${commit}^{tree}`));
  }
  for (const step of steps) {
    if (!step.parent || !(await hasAll(step.commit)) || (await hasAll(step.parent))) continue;
    // A task that reverts a commit is "in" the history before that commit.
    if (!(await repo.isAncestor(step.commit, from))) return step;
  }
  return undefined;
}

/** All the task's files are again as they were `before`, as after a revert. */
async function isUndone(overlay: Git, { files }: Candidate, before: string, tip: string): Promise<boolean> {
  const changed = new Set((await changedFilesOf(overlay, [[tip, before]]))[0]);
  return !files.some((file) => changed.has(file));
}

/** What each pair of commits changes, from one git process. */
async function changedFilesOf(git: Git, pairs: Pairs): Promise<string[][]> {
  const diffs = (await diffsOf(git, pairs, ["--raw"])) ?? [];
  return diffs.map((lines) => lines.flatMap((line) => /^:[^\t]*\t(.*)$/s.exec(line)?.[1] ?? []));
}

/** Without the lines that only move. Null when there are too many. */
async function addedLinesOf(git: Git, pairs: Pairs): Promise<Set<string>[] | null> {
  const diffs = await diffsOf(git, pairs, ["--patch", "--unified=0"], { enough: MAX_PATCH_BYTES });
  if (!diffs) return null;
  return diffs.map((lines) => {
    const marked = (mark: string): string[] =>
      lines
        .filter((line) => line.startsWith(mark) && !/^(\+\+\+|---) /.test(line))
        .map((line) => line.slice(1));
    const removed = new Set(marked("-"));
    return new Set(marked("+").filter((line) => !removed.has(line)));
  });
}

async function diffsOf(
  git: Git,
  pairs: Pairs,
  format: string[],
  limit?: { enough: number },
): Promise<string[][] | null> {
  if (pairs.length === 0) return [];
  // git repeats a line that names no object, which separates the answers.
  const input = pairs.map((pair) => `${pair.join(" ").trim()}\n=\n`).join("");
  const args = ["diff-tree", "--stdin", "-r", "--root", "--no-renames", "--no-commit-id", ...format];
  const { exitCode, stdout, stderr } = await git.attempt(args, { input, encoding: "latin1", ...limit });
  if (stdout.length > (limit?.enough ?? Infinity)) return null;
  if (exitCode !== 0) throw new Failure(`git diff-tree failed in ${git.folder}: ${stderr}`);
  return stdout.split(/(?<![^\n])=(?![^\n])/, pairs.length).map((diff) => diff.split("\n"));
}

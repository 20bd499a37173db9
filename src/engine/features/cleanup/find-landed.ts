import type { Task } from "../../../protocol/state.ts";
import type { Git } from "../../services/git/git.ts";
import { mergeTrees } from "../../services/git/merge.ts";
import { addedLinesOf, changedFilesOf } from "./changes.ts";

const MAX_COMMITS = 2000;
const CLOCK_SLACK_MS = 24 * 3_600_000;

/** A done task's commits, and whether an earlier look has been through the branch for them. */
export interface Work {
  task: Task;
  head: string;
  wasSought: boolean;
}

export interface Branch {
  tip: string;
  /** Its tip at the earlier look. */
  seen: string | undefined;
}

interface Step {
  commit: string;
  parent: string | undefined;
  files: string[];
}

interface Suspect extends Work {
  /** The commit after which the changes are the task's own. */
  from: string;
  files: string[];
  /** The branch's commits since then that touch those files, oldest first. */
  steps: Step[];
}

/**
 * The tasks whose work a branch has taken in, each with a commit that has it. Likeness is never enough: either the
 * task's commit is in the history, or there is a commit into which merging the task changes nothing.
 * A few processes narrow all the tasks down to those that are worth such a merge.
 */
export async function findLanded(
  repo: Git,
  both: Git,
  works: Work[],
  branch: Branch,
): Promise<Map<Task, string>> {
  const oldest = works.reduce((least, { task }) => Math.min(least, task.createdAt), Infinity);
  const since = `--max-age=${Math.max(0, Math.floor((oldest - CLOCK_SLACK_MS) / 1000))}`;
  const [history, steps, suspects] = await Promise.all([
    repo.run(["rev-list", since, branch.tip]).then((commits) => new Set(commits.split("\n"))),
    stepsOf(repo, branch.tip, since),
    withFiles(both, works),
  ]);
  const positions = new Map(steps.map(({ commit }, at) => [commit, at]));
  const after = (commit = ""): number => (positions.get(commit) ?? -1) + 1;
  const unseen = new Set(steps.slice(after(branch.seen)));
  const touching = new Map<string, Step[]>();
  for (const step of steps)
    for (const file of step.files)
      touching
        .set(file, touching.get(file) ?? [])
        .get(file)
        ?.push(step);

  const landed = new Map<Task, string>();
  const rewritten: Suspect[] = [];
  for (const suspect of suspects) {
    const byFile = suspect.files.map((file) =>
      (touching.get(file) ?? []).filter(({ commit }) => after(commit) > after(suspect.from)),
    );
    suspect.steps = [...new Set(byFile.flat())].sort((a, b) => after(a.commit) - after(b.commit));
    if (history.has(suspect.head)) {
      if (!(await isUndone(both, suspect, suspect.from, branch.tip))) landed.set(suspect.task, branch.tip);
    } else if (byFile.every(({ length }) => length > 0)) {
      if (!suspect.wasSought || suspect.steps.some((step) => unseen.has(step))) rewritten.push(suspect);
    }
  }
  for (const suspect of await fromFirstSign(both, rewritten)) {
    const tried = suspect.steps.filter((step) => !suspect.wasSought || unseen.has(step));
    const arrival = await arrivalAmong(repo, both, suspect, tried);
    if (!arrival?.parent) continue;
    const undone = [suspect.from, arrival.parent].map((before) =>
      isUndone(both, suspect, before, branch.tip),
    );
    if (!(await Promise.all(undone)).includes(true)) landed.set(suspect.task, arrival.commit);
  }
  return landed;
}

/** The branch's own line of commits, oldest first. */
async function stepsOf(repo: Git, tip: string, since: string): Promise<Step[]> {
  const flags = ["--first-parent", "--parents", "--reverse", `--max-count=${MAX_COMMITS}`, since];
  const lines = (await repo.run(["rev-list", ...flags, tip])).split("\n").filter(Boolean);
  const pairs = lines.map((line) => line.split(" ", 2));
  const files = await changedFilesOf(
    repo,
    pairs.map((pair) => pair.join(" ")),
  );
  return pairs.map(([commit = "", parent], at) => ({ commit, parent, files: files[at] ?? [] }));
}

async function withFiles(both: Git, works: Work[]): Promise<Suspect[]> {
  const starts = await Promise.all(works.map(({ task }) => startOf(both, task)));
  const files = await changedFilesOf(
    both,
    works.map(({ head }, at) => `${head} ${starts[at]}`),
  );
  return works
    .map((work, at) => ({ ...work, from: starts[at] ?? "", files: files[at] ?? [], steps: [] }))
    .filter((suspect) => suspect.files.length > 0);
}

/** What has landed before, and what the task merged from the person's branch, is not looked for. */
async function startOf(both: Git, { base, landed, merging, head }: Task): Promise<string> {
  const within: string[] = [];
  for (const commit of [landed, merging])
    if (commit !== null && (await both.isAncestor(commit, head ?? ""))) within.push(commit);
  const [first, second] = within;
  if (first && second) return (await both.isAncestor(first, second)) ? second : first;
  return first ?? base.commit;
}

/** Drops the steps before the one that brings the longest line that the task wrote. */
async function fromFirstSign(both: Git, suspects: Suspect[]): Promise<Suspect[]> {
  const steps = [...new Set(suspects.flatMap((suspect) => suspect.steps))];
  const [written, brought] = await Promise.all([
    addedLinesOf(
      both,
      suspects.map(({ head, from }) => `${head} ${from}`),
    ),
    addedLinesOf(
      both,
      steps.map(({ commit, parent }) => [commit, parent].join(" ").trim()),
    ),
  ]);
  if (!written || !brought) return suspects;
  const linesOf = new Map(steps.map((step, at) => [step, brought[at]]));
  return suspects.map((suspect, at) => {
    const sign = [...(written[at] ?? [])].reduce((a, b) => (b.length > a.length ? b : a), "");
    const first = sign ? suspect.steps.findIndex((step) => linesOf.get(step)?.has(sign)) : 0;
    return { ...suspect, steps: first < 0 ? [] : suspect.steps.slice(first) };
  });
}

/** The commit that has all of the work, where its parent did not. */
async function arrivalAmong(
  repo: Git,
  both: Git,
  { from, head }: Suspect,
  steps: Step[],
): Promise<Step | undefined> {
  async function hasAll(commit: string): Promise<boolean> {
    const { tree, conflicts } = await mergeTrees(both, from, commit, head);
    return conflicts.length === 0 && tree === (await both.resolve(`${commit}^{tree}`));
  }
  for (const step of steps) {
    if (!step.parent || !(await hasAll(step.commit)) || (await hasAll(step.parent))) continue;
    // A task that reverts a commit is "in" the history before that commit.
    if (!(await repo.isAncestor(step.commit, from))) return step;
  }
  return undefined;
}

/** All the task's files are again as they were `before`, as after a revert. */
async function isUndone(both: Git, { files }: Suspect, before: string, tip: string): Promise<boolean> {
  const changed = new Set((await changedFilesOf(both, [`${tip} ${before}`]))[0]);
  return !files.some((file) => changed.has(file));
}

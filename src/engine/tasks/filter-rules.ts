import type { Unlanded } from "../services/git/agents-files.ts";
import { currentBranch } from "../services/git/checkout.ts";
import type { Rules } from "../services/git/filters.ts";
import type { Job } from "../workspace/task-handle.ts";

// Which attributes and which files are the person's own, for running their filters on a task's work.

/** The checkout's attributes count while it is on the branch that the work is for. */
export async function personsRules(job: Job, isLanding: boolean): Promise<Rules[]> {
  const { repo, root, engine } = job;
  const { base, merging, exported } = root;
  const [current, baseTip, branchTip] = await Promise.all([
    currentBranch(repo),
    base.branch === null ? null : repo.resolve(`refs/heads/${base.branch}`),
    exported === null ? null : repo.resolve(`refs/heads/${root.branch}`),
  ]);
  const edits = engine.journal
    .eventsOfType(root.id, "incoming.queued")
    .flatMap(({ incoming }) => (incoming.kind === "edits" ? [{ from: incoming.from, to: incoming.to }] : []));
  // Commits on the branch count before the task has taken them in.
  if (exported !== null && branchTip !== null && branchTip !== exported)
    edits.push({ from: exported, to: branchTip });
  const commits = [baseTip, merging].filter((commit) => commit !== null && commit !== base.commit);
  return [
    ...(isLanding || current === base.branch ? [null] : []),
    ...(await changingRules(job, edits.reverse())),
    ...new Set(commits),
    base.commit,
  ];
}

/** Most edits leave the attributes alone, and need not be asked about each file. */
async function changingRules({ repo, store }: Job, edits: { from: string; to: string }[]): Promise<Rules[]> {
  const changing: Rules[] = [];
  for (const { from, to } of edits) {
    const args = ["diff-tree", "-r", "--name-only", from, to, "--", ":(glob)**/.gitattributes"];
    if ((await store.ask(args)) ?? (await repo.ask(args))) changing.push({ from, to });
  }
  return changing;
}

/** Work is the person's own once it has landed, or is on a branch that tasks start from. */
export function unlandedWork({ engine, project }: Job): Unlanded {
  const all = Object.values(engine.journal.state.tasks).filter(
    (task) => task.project === project.id && task.parent === null,
  );
  const open = all.filter(({ head, landed }) => head !== null && head !== landed);
  const taskBranches = new Set(all.map(({ branch }) => branch));
  const bases = all.flatMap(({ base: { branch } }) =>
    branch === null || taskBranches.has(branch) ? [] : [`refs/heads/${branch}`],
  );
  return {
    tasks: open.map(({ id }) => id),
    landed: [...new Set(bases), ...all.flatMap(({ landedAs }) => landedAs ?? [])],
  };
}

import { Failure } from "../../protocol/failure.ts";
import { isRoot } from "../../protocol/kinds.ts";
import type { Task } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import type { Base } from "../../protocol/values.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import { originOf } from "../services/git/base.ts";
import { currentBranch } from "../services/git/checkout.ts";
import { type Commit, commitsBetween } from "../services/git/commits.ts";
import {
  analyzeFilters,
  applyFilters,
  type AttributeSource,
  editedAsStored,
  type FilterContext,
  filteredFiles,
  firstAltered,
  type Refusal,
  supplyLfsContent,
} from "../services/git/filters.ts";
import { asUtf8 } from "../services/git/git.ts";
import type { Unlanded } from "../services/git/unsafe-commands.ts";
import { describeLeaks, findLeaks, type Leak } from "../services/secrets/scan.ts";
import { syncFingerprints } from "../services/secrets/secrets.ts";
import type { Job } from "./job.ts";

// No commit leaves the store with a secret of the person's, or with a file that has not been through their filters.
// `prepareWork` makes commits so when the agent finishes, and `guardWork` stands at each way out.
// A checkpoint is not stopped, since that would lose work.

/** The files may have changed since they were last read, and after a restart only fingerprints are known. */
export async function learnSecrets(job: Job): Promise<void> {
  const { secrets, journal, environment, project, store } = job;
  await secrets.learnFromEnvironment(environment);
  await secrets.learnFromFiles(await readIncludedFiles(project.root));
  // The work of a task that it builds on may hold that one's.
  const { tasks } = journal.state;
  for (let task: Task | undefined = job.root; task && !task.removal; task = tasks[task.base.follows ?? ""])
    await syncFingerprints(secrets, store, task.id);
}

/** The task's branch and its pull request as a person last left them. A commit that they withdrew is in neither. */
function personsTips({ journal }: Job, { id }: Task): string[] {
  const tips = journal
    .eventsOfType(id, "incoming.taken")
    .flatMap(({ incoming }) =>
      incoming.kind === "edits" && incoming.source !== "editor"
        ? [[incoming.source, incoming.to] as const]
        : [],
    );
  return [...new Map(tips).values()];
}

/** The commits that the task builds on and did not make: its base, and what it took from a branch or a pull request. */
function startsOf(job: Job, base = job.task.base.commit): string[] {
  const { task } = job;
  return [...new Set([base, task.merging, task.landed, ...personsTips(job, task)])].filter(
    (commit) => commit !== null,
  );
}

/**
 * Only the person's real starting commit excuses a secret everywhere. One that they added to the work since may stay
 * in its file, as may one that `edits` have.
 */
async function leaksIn(job: Job, commits: Commit[], edits: string[] = []): Promise<Leak[]> {
  const { store, root, secrets } = job;
  const starts = [originOf(await deliveredBase(job, root)), root.merging].filter((commit) => commit !== null);
  const theirs = [...edits, ...personsTips(job, root), root.landed].filter((commit) => commit !== null);
  const leaks = await findLeaks(store, secrets, commits, starts, theirs);
  // Now also as the work spells it.
  if (leaks.length > 0) await syncFingerprints(secrets, store, root.id);
  return leaks;
}

export async function filteringOf(job: Job, isLanding = false): Promise<FilterContext> {
  const { repo, store, root, environment: env } = job;
  const [rules, unlanded] = [await personsRules(job, isLanding), unlandedWork(job)];
  return { repo, store, env, task: root.id, rules, unlanded, history: [...startsOf(job), root.base.commit] };
}

interface Prepared {
  commit: string;
  /** What the agent has to mend. With any, `commit` must not be used. */
  faults: string[];
  /** For the person. */
  findings: string[];
  /** Earlier commits, perhaps a person's too, were left behind. */
  isJoined?: true;
}

/**
 * Passes the new commits up to `commit` through the person's filters. Where only earlier commits are at fault,
 * `squash` makes one commit of the last one's files on the given parents, and that history stays behind.
 */
export async function prepareWork(
  job: Job,
  commit: string,
  squash: (parents: [string, ...string[]]) => Promise<string>,
  known = startsOf(job),
): Promise<Prepared> {
  await learnSecrets(job);
  const first = await filterAndScan(job, commit, known);
  const [parent, ...more] = await cleanAncestors(job, first.commits, first.atFault);
  if (parent === undefined) return first;
  const second = await filterAndScan(job, await squash([parent, ...more]), known);
  const finding = `Commits were joined into one, since an earlier one could not leave: ${first.faults.join(" ")}`;
  return { ...second, findings: [...second.findings, finding], isJoined: true };
}

interface Attempt extends Prepared {
  commits: Commit[];
  atFault: Set<string>;
}

async function filterAndScan(job: Job, given: string, known: string[]): Promise<Attempt> {
  const { store } = job;
  const [context, commits] = await Promise.all([filteringOf(job), commitsBetween(store, known, [given])]);
  const files = await filteredFiles(context, commits);
  const { pending, refusals } = await analyzeFilters(context, files);
  refusals.push(...(await editedAsStored(context, pending)));
  const refused = (leaks: Leak[], original = new Map<string, string>()): Attempt => ({
    commit: given,
    commits,
    findings: [],
    faults: [...(leaks.length > 0 ? [`It holds ${describeLeaks(leaks)}.`] : []), ...textsOf(job, refusals)],
    atFault: new Set([...leaks, ...refusals].map(({ commit }) => original.get(commit) ?? commit)),
  });

  // The scan comes after a filter that may encrypt, and before LFS, which puts content into the person's repository.
  const large = pending.filter(({ filter }) => filter === "lfs");
  const others = pending.filter(({ filter }) => filter !== "lfs");
  const encoded = await applyFilters(context, commits, others);
  const halfway = encoded.get(given) ?? given;
  const scanned = halfway === given ? commits : await commitsBetween(store, known, [halfway]);
  const leaks = await leaksIn(job, scanned);
  if (leaks.length > 0 || refusals.length > 0)
    return refused(leaks, new Map(Array.from(encoded, ([old, id]) => [id, old])));

  const commit = (await applyFilters(context, scanned, large)).get(halfway) ?? halfway;
  const dropped = new Set(pending.filter(({ isDropped }) => isDropped).map(({ path }) => asUtf8(path)));
  const finding = `The work takes ${headline([...dropped].join(", "), 200)} out of a filter in .gitattributes. It went through the filter all the same, so restore that rule to read it in a checkout.`;
  return { commit, commits, faults: [], findings: dropped.size > 0 ? [finding] : [], atFault: new Set() };
}

function textsOf({ secrets }: Job, refusals: Refusal[]): string[] {
  return [...new Set(refusals.map(({ text }) => secrets.mask(text)))].slice(0, 5);
}

/** The newest commits that have nothing `atFault` in their history. None when nothing is at fault. */
async function cleanAncestors({ store }: Job, commits: Commit[], atFault: Set<string>): Promise<string[]> {
  const unsound = new Set(atFault);
  const sound = new Set<string>();
  for (const { id, parents } of commits) {
    if (parents.some((parent) => unsound.has(parent))) unsound.add(id);
    if (unsound.has(id)) for (const parent of parents) if (!unsound.has(parent)) sound.add(parent);
  }
  if (sound.size < 2) return [...sound];
  const newest = (await store.run(["merge-base", "--independent", ...sound])).split("\n");
  return [...sound].filter((commit) => newest.includes(commit));
}

/**
 * Call this before any of `commit` is copied to the person's repository. It throws unless the work is fit for that.
 * Work that an earlier version stored, or that a person has added to, was never prepared.
 */
export async function guardWork(job: Job, commit: string, { isLanding = false } = {}): Promise<void> {
  const { store, repo, task } = job;
  const { alias } = task;
  await learnSecrets(job);
  const base = await deliveredBase(job, task);
  const [context, commits] = await Promise.all([
    filteringOf(job, isLanding),
    commitsBetween(store, startsOf(job, base.commit), [commit]),
  ]);
  // The commit of the person's uncommitted changes leaves with the work, and no agent can mend it.
  const all = base.includesUncommitted
    ? await commitsBetween(store, startsOf(job, originOf(base)), [commit])
    : commits;
  const leaks = await leaksIn(job, all);
  const uncommitted = leaks.filter((leak) => leak.commit === base.commit);
  if (uncommitted.length > 0) {
    throw new Failure(
      `The uncommitted changes that ${alias} builds on hold ${describeLeaks(uncommitted)}, so its commits were held back. Take the secret out and start a new task; \`pitwall diff ${alias}\` has this one's work. If it is no secret, commit the file and run \`pitwall sync ${alias}\`.`,
    );
  }
  if (leaks.length > 0) {
    throw new Failure(
      `${alias}'s commits hold ${describeLeaks(leaks)}, so they were held back. To have the agent remove it: pitwall say ${alias} "Remove the secret"`,
    );
  }
  const files = await filteredFiles(context, commits);
  const { pending, refusals } = await analyzeFilters(context, files);
  const unfiltered = await firstAltered(context, pending);
  if (unfiltered || refusals.length > 0) {
    const branch = await currentBranch(repo);
    const wayOut =
      isLanding && branch !== null && branch !== task.base.branch
        ? `pitwall sync ${alias} --onto ${branch}`
        : `pitwall say ${alias} "Finish again"`;
    const cause = unfiltered
      ? `${asUtf8(unfiltered.path)} has not been through your filter ${unfiltered.filter}.`
      : textsOf(job, refusals).join(" ");
    throw new Failure(`${alias}'s commits were held back: ${cause} To have them made again: ${wayOut}`);
  }
  await supplyLfsContent(context, files);
}

/** A task's base, unless that is another task's work which never reached the person's repository. */
async function deliveredBase(job: Job, { base }: Task): Promise<Base> {
  const leader = job.journal.state.tasks[base.follows ?? ""];
  if (!leader || (await job.repo.resolve(`${originOf(base)}^{commit}`))) return base;
  return deliveredBase(job, leader);
}

/** The secrets that a person's edits add between `from` and `to`, and that no filter of theirs would encrypt. */
export async function leaksInEdits(job: Job, from: string, to: string): Promise<Leak[]> {
  await learnSecrets(job);
  const known = [from, ...startsOf(job)];
  const commits = await commitsBetween(job.store, known, [to]);
  if ((await leaksIn(job, commits, [from])).length === 0) return [];
  const context = await filteringOf(job);
  const files = (await filteredFiles(context, commits)).filter(({ filter }) => filter !== "lfs");
  const encoded = await applyFilters(context, commits, (await analyzeFilters(context, files)).pending);
  return leaksIn(job, await commitsBetween(job.store, known, [encoded.get(to) ?? to]), [from]);
}

/** For a push or a task's file. It takes all that `published` lack, the person's own commits from before the task too. */
export async function leaksBeyond(job: Job, published: string[], tips: string[]): Promise<Leak[]> {
  const { store, secrets } = job;
  await learnSecrets(job);
  return findLeaks(store, secrets, await commitsBetween(store, published, tips), published);
}

/** Unfinished work for a task's file, encrypted where the person's filters would. LFS content travels as it is. */
export async function filterUnfinished(job: Job, tips: string[]): Promise<string[]> {
  const context = await filteringOf(job);
  const commits = await commitsBetween(job.store, startsOf(job), tips);
  const files = (await filteredFiles(context, commits)).filter(({ filter }) => filter !== "lfs");
  const { pending, refusals } = await analyzeFilters(context, files);
  refusals.push(...(await editedAsStored(context, pending)));
  if (refusals.length > 0)
    throw new Failure(
      `Nothing was written, and the agent has to mend this first: ${textsOf(job, refusals).join(" ")}`,
    );
  const rewritten = await applyFilters(context, commits, pending);
  return tips.map((tip) => rewritten.get(tip) ?? tip);
}

/** The attributes that are the person's own. The checkout's count while it is on the branch that the work is for. */
async function personsRules(job: Job, isLanding: boolean): Promise<AttributeSource[]> {
  const { repo, root, journal } = job;
  const { base, merging, exported } = root;
  const [current, baseTip, branchTip] = await Promise.all([
    currentBranch(repo),
    base.branch === null ? null : repo.resolve(`refs/heads/${base.branch}`),
    exported === null ? null : repo.resolve(`refs/heads/${root.branch}`),
  ]);
  const edits = journal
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
async function changingRules(
  { repo, store }: Job,
  edits: { from: string; to: string }[],
): Promise<AttributeSource[]> {
  const changing: AttributeSource[] = [];
  for (const { from, to } of edits) {
    const args = ["diff-tree", "-r", "--name-only", from, to, "--", ":(glob)**/.gitattributes"];
    if ((await store.ask(args)) ?? (await repo.ask(args))) changing.push({ from, to });
  }
  return changing;
}

/** Work is the person's own once it has landed, or is on a branch that tasks start from. */
function unlandedWork({ journal, project }: Job): Unlanded {
  const all = Object.values(journal.state.tasks).filter(
    (task) => task.project === project.id && isRoot(task),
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

import type { NewEvent } from "../../protocol/events.ts";
import { Failure } from "../../protocol/failure.ts";
import { someOf } from "../../protocol/text.ts";
import type { Actor } from "../../protocol/values.ts";
import { tipOf } from "../services/git/base.ts";
import { addTrailers, commitResult, type Work } from "../services/git/branch.ts";
import { identityOf } from "../services/git/checkout.ts";
import { readLog } from "../services/git/commits.ts";
import { diffs } from "../services/git/diff.ts";
import { refuseOtherBranch } from "../services/git/other-branches.ts";
import { WorkspaceGitFailure } from "../services/git/sandbox-git.ts";
import { refuseNestedWork } from "../services/git/submodules.ts";
import { adoptCommit } from "../services/git/transfer.ts";
import { fileList, quoted } from "../services/prompts.ts";
import { askToWaive } from "../workspace/approvals.ts";
import { describeLeftOut, findLeftOut, isSourceFile } from "../workspace/left-out.ts";
import { weakenedTests } from "./checks/judge.ts";
import { acceptedBy, checksOf, scopeCheck, verify } from "./checks/verify.ts";
import { commitMessage } from "./commit-message.ts";
import { sendBackOverDrops } from "./dropped.ts";
import type { Job } from "./job.ts";
import { prepareWork } from "./outgoing.ts";
import { moveBranch } from "./task-branch.ts";

// The way from "I am finished" to done: commit the work, send it back if it is not whole, check it, move the branch.

const CONFLICT_MARKER = "^(<{7}|>{7}) ";
/** In `Job.reminded`. */
const PERSONS_LINES = "lines that a person wrote";

/** Takes one step of that way. `to` takes committed work one step nearer to a branch. */
export async function deliver(job: Job, signal: AbortSignal, to = toOwnBranch): Promise<void> {
  const { candidate } = job.execution;
  if (!candidate) return commitWork(job);
  if (candidate.verdict === null && (await stopUnfinished(job, candidate.commit))) return;
  await to(job, candidate.commit, signal);
}

export async function toOwnBranch(job: Job, commit: string, signal: AbortSignal): Promise<void> {
  const { task, execution } = job;
  const from = task.merging ?? tipOf(task);
  if (execution.candidate?.verdict || checksOf(job).length === 0) return accept(job, from, commit);
  await scopeCheck(job, commit);
  await verify(job, from, commit, signal);
}

async function accept(job: Job, from: string, commit: string): Promise<void> {
  const { task, store, journal } = job;
  if (commit !== tipOf(task)) {
    const { control } = await job.workspace.open();
    // Only for the agent's sake: if the task is reopened, its clone shows the branch as it is.
    await adoptCommit(control, store, commit, task.base.commit).catch((error: unknown) =>
      console.error(error),
    );
  }
  const findings = await weakenedTests(store, from, commit);
  const isWhole = task.plan?.entries.every(({ merged }) => merged) ?? true;
  const checkPassed = isWhole && job.execution.candidate?.verdict === "passed";
  const verified = checkPassed && job.task.changedTests === null;
  journal.append(
    { type: "work.accepted", ...job.ids, commit, verified, checkPassed },
    ...findings.map((finding) => job.finding(finding)),
  );
  const problem = job.kind.destination === "branch" ? await publish(job, commit) : null;
  if (job.task.messages.length === 0 && !job.task.incoming?.length) job.stop("done", problem);
}

/** The check passed on the whole of a done task's work, with its tests as they are now. */
export function hasPassed({ task, journal }: Job): boolean {
  return journal.eventsOfType(task.id, "work.accepted").at(-1)?.checkPassed === true;
}

/** The event by which the person accepts a done task's changed tests. `seen` is the commit that they looked at. */
export function acceptTests(job: Job, by: Actor, seen?: string): NewEvent {
  const { id: task, alias, state, head, changedTests } = job.task;
  if (changedTests === null) throw new Failure(`${alias} has no changed tests that wait for you.`);
  if (state !== "done" || head === null)
    throw new Failure(`${alias} is ${state}. Accept its changed tests when it is done.`);
  if ((seen !== undefined && seen !== head) || job.task.incoming?.length)
    throw new Failure(`${alias}'s work has changed since. Look again: pitwall diff ${alias}`);
  const commit = acceptedBy(job, "passed") ?? head;
  return { type: "tests.accepted", task, commit, verified: hasPassed(job), by };
}

/** Turns the agent's files into commits in the store, which have yet to pass the check. */
export async function commitWork(job: Job): Promise<void> {
  const { task, store, journal } = job;
  const tip = tipOf(task);
  let checkpoint: string;
  try {
    checkpoint = await job.workspace.checkpoint();
    await refuseNestedWork(store, task.merging ?? tip, checkpoint);
    const { id, references } = job.root;
    if (references)
      await refuseOtherBranch(
        store,
        id,
        { base: task.base.commit, named: references.branches ?? [] },
        checkpoint,
      );
  } catch (error) {
    // The agent gets one chance to mend its clone, such as a nested repository that git cannot add.
    if (!(error instanceof WorkspaceGitFailure) || job.retries.count("failedCommits") !== null) throw error;
    return job.tell(`Your work could not be committed. Mend the cause, then finish again.\n${error.message}`);
  }
  job.retries.forget("failedCommits");
  const undone = await sendBackOverEdits(job, checkpoint);
  if (undone === null || (await sendBackOverDrops(job, checkpoint))) return;

  let commit = tip;
  if (task.merging !== null && !(await store.isAncestor(task.merging, tip))) {
    commit = await commitTree(job, `${checkpoint}^{tree}`, [tip, task.merging]);
  } else if (checkpoint !== task.base.commit) {
    commit = await commitFiles(job, checkpoint);
    if (await cancelsOut(job, commit)) commit = task.base.commit;
  }
  const prepared = await prepareWork(job, commit, async (parents) =>
    commitTree(job, await store.treeOf(commit), parents),
  );
  if (prepared.faults.length > 0) return handBack(job, prepared.faults);
  job.retries.forget("heldBack");
  await store.keep(task.id, "results", prepared.commit);
  const kept = prepared.isJoined ? "" : " Their commits are still on the branch.";
  const overruled = `The agent changed lines that a person wrote, in ${undone.join(", ")}.${kept}`;
  journal.append(
    { type: "work.committed", ...job.ids, commit: prepared.commit },
    ...(undone.length > 0 ? [job.finding(overruled)] : []),
    ...prepared.findings.map((finding) => job.finding(finding)),
  );
}

/** The agent's commits leave the files as they were, and nobody else has any of them or has added one. */
async function cancelsOut({ task, root, kind, store, repo }: Job, commit: string): Promise<boolean> {
  const { base, branch, landed, plan } = task;
  const { id, pullRequest } = root;
  if (commit === base.commit || kind.destination === "parent" || plan || pullRequest || landed !== null)
    return false;
  if ((await store.changedFiles(base.commit, commit)).length > 0) return false;
  const commits = await readLog(store, [commit, "--not", base.commit]);
  // A merge may be the very work that was asked for, though it changes no file.
  if (commits.some(({ parents, message }) => parents.length > 1 || !message.includes(`Pitwall-Task: ${id}`)))
    return false;
  const holders = await repo.ask([
    "for-each-ref",
    "--format=%(refname)",
    "--contains",
    commits[0]?.id ?? commit,
  ]);
  return !holders || holders === `refs/heads/${branch}`;
}

/** Sends the agent back over work that must not leave. When that has not helped, the task stops and keeps the work. */
export function handBack(job: Job, faults: string[]): void {
  const { id: task, alias, plan } = job.task;
  const isPlan = plan?.stage === "proposed";
  const events: NewEvent[] = [
    ...(isPlan ? [{ type: "plan.returned", task } as const] : []),
    job.message(
      `Your work cannot go to the developer's repository.\n${faults.join("\n")}\n\nMend that. A secret of the developer's belongs in no file that git tracks: delete the file, or read the value from where it is. Earlier commits need no rewriting. Then ${isPlan ? "call `plan` again with the whole plan" : "finish again"}.`,
    ),
  ];
  if (job.retries.count("heldBack") === null) return job.journal.append(...events);
  job.stop(
    "failed",
    `The work was held back from your repository, and the agent did not mend it. ${faults.join(" ")} The work is kept: see \`pitwall diff ${alias}\`, then \`pitwall say ${alias} …\` to go on.`,
    ...events,
  );
}

/** The agent's unfinished work as commits that others can go on top of. Null in the middle of a merge. */
export async function commitSoFar(job: Job, checkpoint: string): Promise<string | null> {
  const { task, store, execution, session } = job;
  const tip = tipOf(task);
  if (execution.conflicts.length > 0) return null;
  if (task.merging !== null && !(await store.isAncestor(task.merging, tip))) return null;
  if ((await store.changedFiles(tip, checkpoint)).length === 0) return tip;
  return session ? commitFiles(job, checkpoint) : null;
}

/** The agent's own commits, and one for the rest of `checkpoint`. */
async function commitFiles(job: Job, checkpoint: string): Promise<string> {
  const tip = tipOf(job.task);
  const message = await commitMessage(job, checkpoint, [tip]);
  return commitResult(job.store, { tip, checkpoint, message, ...(await authorship(job)) });
}

/** One commit of the agent's, with its message and trailers. A tree that changes nothing gives its one parent. */
export async function commitTree(job: Job, tree: string, parents: [string, ...string[]]): Promise<string> {
  const { store } = job;
  if (parents.length === 1 && (await store.resolve(`${parents[0]}^{tree}`)) === tree) return parents[0];
  const work = await authorship(job);
  const message = await addTrailers(store, await commitMessage(job, tree, parents), work);
  return store.commit(tree, parents, message, work.author);
}

async function authorship(job: Job): Promise<Pick<Work, "author" | "trailers">> {
  const { task, root, session } = job;
  return {
    author: await identityOf(job.repo),
    trailers: {
      task: root.id,
      subtask: task.subtask,
      session: job.sessionIds.session,
      agentVersion: session?.agentVersion ?? "",
    },
  };
}

/** An agent that has changed a person's lines is sent back once, which gives null. After that, these are the files. */
async function sendBackOverEdits(job: Job, files: string): Promise<string[] | null> {
  const undone = await undoneEdits(job, files);
  if (job.reminded.delete(PERSONS_LINES) || undone.length === 0) return undone;
  job.reminded.add(PERSONS_LINES);
  job.tell(
    `You have changed lines that a person wrote, in:\n${quoted(fileList(undone))}\n\nPut theirs back, from \`git log -p\`. If the task cannot be done with them, say why. Then finish again.`,
  );
  return null;
}

/** The files in which the agent has since changed lines that a person gave it, without a new word from the developer. */
async function undoneEdits({ task, store, journal, secrets }: Job, files: string): Promise<string[]> {
  const since = Math.max(
    ...(["work.accepted", "task.instructed"] as const).map(
      (type) => journal.eventsOfType(task.id, type).at(-1)?.seq ?? 0,
    ),
  );
  const edits = journal
    .eventsOfType(task.id, "incoming.taken")
    .flatMap(({ seq, incoming }) => (seq > since && incoming.kind === "edits" ? [incoming] : []));
  const holdsSecret = (text: string): boolean => secrets.foundIn(text).length > 0;
  const undone = new Set<string>();
  // What a person has rewritten later is no longer theirs to keep.
  const rewritten = new Set<string>();
  for (const { from, to } of edits.reverse()) {
    const [theirs = [], later = []] = await diffs(store, [
      [to, from],
      [files, to],
    ]);
    for (const { path, lines, removed } of theirs) {
      const change = later.find(({ previous }) => previous === path);
      const gone = new Set(change?.removed);
      const isUndone = (text: string): boolean =>
        text.trim() !== "" && gone.has(text) && !rewritten.has(text) && !holdsSecret(text);
      // The agent is told to take a secret out, or to delete its file.
      const isDeleted = change?.lines.length === 0 && change.removed.some(holdsSecret);
      if (!isDeleted && lines.some(({ text }) => isUndone(text))) undone.add(path);
      for (const text of removed) rewritten.add(text);
    }
  }
  return [...undone];
}

/**
 * A check can pass on work that is not whole: it reads no README, and cannot miss what was never committed.
 * Each such fault goes back to the agent once, and then to the person. False when `commit` goes on to its check.
 */
async function stopUnfinished(job: Job, commit: string): Promise<boolean> {
  const { task, journal, secrets, reminded } = job;
  // What a plan's subtasks have built has been through this.
  if (!job.session) return false;
  const [marked, leftOut] = await Promise.all([
    job.execution.waiver === "markers" ? [] : filesWithMarkers(job, commit),
    job.workspace.open().then(({ control }) => findLeftOut(job, control, commit)),
  ]);
  const ignored = leftOut.ignored.filter(isSourceFile);
  const faults = [...marked, ...leftOut.inGit, ...ignored];
  if (faults.some((fault) => !reminded.has(fault))) {
    for (const fault of faults) reminded.add(fault);
    const lists = {
      "Only the files in your clone are delivered, and they lack this work of yours:": leftOut.inGit,
      "git ignores these, so they are not delivered. `git add -f` those that belong to the work:": ignored,
    };
    const parts = Object.entries(lists).flatMap(([lead, items]) =>
      items.length > 0 ? `${lead}\n${quoted(fileList(items))}` : [],
    );
    if (marked.length > 0) parts.unshift(markersIn(marked));
    job.tell(
      `${parts.join("\n\n")}\n\nMend that, or say in your answer why it should stay so. Then finish again.`,
    );
    return true;
  }
  if (marked.length > 0) {
    stopOverMarkers(job, marked);
    return true;
  }
  for (const fault of reminded) if (!faults.includes(fault)) reminded.delete(fault);
  const left = describeLeftOut(leftOut).join("; ");
  const finding = `The result leaves out ${left}. That stays in the workspace: pitwall attach ${task.alias}`;
  if (left !== "") journal.append(job.finding(secrets.mask(finding)));
  return false;
}

const markersIn = (files: string[]): string => `Conflict markers are left in: ${someOf(files, 20)}.`;

/** They may be meant, as in a test of a merge tool. */
function stopOverMarkers(job: Job, files: string[]): void {
  const problem = markersIn(files);
  if (job.policy.mode === "auto")
    return job.stop("failed", `${problem} The work is kept: \`pitwall say ${job.task.alias} …\` goes on.`);
  job.journal.append(
    ...askToWaive(job, problem, {
      kind: "question",
      waives: "markers",
      subject: `${problem} Are they meant to stay?`,
      detail: job.task.result,
      reason: "The agent was told, and finished again. Denying it sends the agent back to work.",
    }),
  );
}

/** Those with more markers than any commit has that the work builds on. */
async function filesWithMarkers({ task, store, journal }: Job, commit: string): Promise<string[]> {
  const accepted = journal.eventsOfType(task.id, "work.accepted").at(-1)?.commit;
  const flags = ["-r", "-z", "--name-only", `-G${CONFLICT_MARKER}`];
  const touched = await store.list(["diff-tree", ...flags, task.base.commit, commit]);
  if (touched.length === 0) return [];
  const countsIn = async (tree: string): Promise<Map<string, number>> => {
    const found = (await store.ask(["grep", "-czIE", CONFLICT_MARKER, tree])) ?? "";
    return new Map(
      Array.from(found.matchAll(/\w+:([^\0]+)\0(\d+)/g), ([, file = "", n]) => [file, Number(n)]),
    );
  };
  const sources = [task.base.commit, task.merging, accepted].filter((source) => typeof source === "string");
  const [now, before] = await Promise.all([countsIn(commit), Promise.all(sources.map(countsIn))]);
  const isCarried = (file: string): boolean =>
    before.some((counts) => (counts.get(file) ?? 0) >= (now.get(file) ?? 0));
  return touched.filter((file) => !isCarried(file));
}

/** Moves the task's branch in the person's repository, and its pull request after a review. Returns what stood in the way, if anything. */
export async function publish(job: Job, commit: string): Promise<string | null> {
  const error = await moveBranch(job, commit);
  return (await job.scheduler.hooks.afterPublish(job, commit)) ?? error;
}

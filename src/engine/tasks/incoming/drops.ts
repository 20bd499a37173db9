import type { NewEvent } from "../../../protocol/events.ts";
import { Failure } from "../../../protocol/failure.ts";
import { someOf } from "../../../protocol/text.ts";
import { startOfChanges, tipOf } from "../../services/git/base.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { givenTo } from "../../services/git/other-branches.ts";
import { Stripper } from "../../services/git/strip.ts";
import { fileList, quoted } from "../../services/prompts.ts";
import { weakenedTests } from "../checks/judge.ts";
import { publish, toOwnBranch } from "../delivery.ts";
import type { Job } from "../job.ts";
import type { Drop } from "../dropped.ts";

// How a drop joins a task's work: it leaves the files and the agent's commits, and finished work is checked again.

/** After one of these, the check is no longer a drop's. */
const ENDS_RECHECK = new Set(["model.requested", "task.instructed", "task.rewound"]);

/** The task once a drop has joined it. */
export interface Dropped {
  /** The workspace's files and HEAD. */
  tree: string;
  agentHead: string;
  /** `events` go around the workspace's reset, and say whether the check runs again without the agent. */
  events: (reset: Extract<NewEvent, { type: "workspace.reset" }>) => { all: NewEvent[]; rechecks: boolean };
  /** A commit that must not be rewritten has some of what was dropped. */
  staysInHistory: boolean;
}

/** The files have changed where the drop's lines were. */
class Overtaken extends Failure {}

/** Takes the oldest incoming work, between two of the task's steps. */
export async function takeDrop(job: Job, drop: Drop): Promise<void> {
  try {
    const { tree, agentHead, events, staysInHistory } = await planDrop(job, drop);
    // The command that queued the drop has long answered.
    const warnings = staysInHistory ? [job.finding(historyNotice(drop))] : [];
    await job.workspace.reset(tree, agentHead, (reset) => [...events(reset).all, ...warnings]);
  } catch (error) {
    if (!(error instanceof Overtaken)) throw error;
    const { id: task, head } = job.task;
    job.journal.append(
      { type: "incoming.taken", task, incoming: drop, head, refused: true },
      job.finding(error.message),
    );
  }
}

/** Makes the commits, and changes nothing of the task. */
export async function planDrop(job: Job, drop: Drop): Promise<Dropped> {
  const files = await job.workspace.checkpoint();
  const { store, task, execution } = job;
  const [base, tip] = [startOfChanges(task), tipOf(task)];
  const finished = execution.candidate?.commit ?? (drop.settled && wasAccepted(job) ? tip : null);
  const ownHead = execution.checkpoint === null ? tip : await store.parentOf(files);
  const stripper = await Stripper.of(store, drop);
  const strip = async (commit: string): Promise<string> => {
    const tree = await stripper.tree(commit, base);
    if (tree !== null) return tree;
    throw new Overtaken(
      `${someOf(drop.names)} could not be ${drop.restores ? "put back" : "dropped"}, since those lines have changed. Look again: pitwall diff ${task.alias}`,
    );
  };
  const tree = await strip(files);
  const fixed = await fixedCommits(job);
  const tips = [tip, ownHead, finished ?? tip];
  const latest = drop.restores ? (commit: string): string => commit : await stripper.history(tips, fixed);
  const result = finished && (await resultWith(job, drop, latest(finished), await strip(finished)));
  for (const commit of [latest(tip), result ?? tip]) await store.keep(task.id, "results", commit);

  const resolved = drop.restores ? [] : await resolvedFindings(job, base, files, tree);
  const staysInHistory = !drop.restores && (await isInHistory(job, drop, latest(finished ?? ownHead)));
  const events: Dropped["events"] = (reset) => {
    const notes = drop.settled && result !== null ? notesBesideFailure(job) : null;
    const isQuiet = notes !== null || (job.session?.final ?? true);
    const head = task.head && latest(tip);
    const all: NewEvent[] = [
      { type: "incoming.taken", task: task.id, incoming: drop, head, rechecks: notes !== null, resolved },
      // As a rewind, so that the earlier checkpoints stay on the list.
      { ...reset, conflicts: execution.conflicts, rewind: true },
      ...(notes ?? []).map((body) => ({ type: "aside.added", task: task.id, body }) as const),
      isQuiet ? job.deferredMessage(messageOf(drop)) : job.message(messageOf(drop)),
      ...(result === null ? [] : [{ type: "work.committed", ...job.ids, commit: result } as const]),
    ];
    return { all, rechecks: notes !== null };
  };
  return { tree, agentHead: latest(ownHead), events, staysInHistory };
}

export function historyNotice({ names }: Drop): string {
  return `What you dropped (${someOf(names, 3)}) stays in earlier commits, since those are yours, pushed, landed or built on. A squash leaves it out.`;
}

function messageOf({ names, restores }: Drop): string {
  return restores
    ? `The developer has put back what they had dropped from your work:\n${quoted(fileList(names))}`
    : `The developer dropped these changes from your work. They are gone from your files and commits:\n${quoted(fileList(names))}\n\nDo not bring them back unless the developer asks. If the task cannot be done without them, say so.`;
}

/** The task has been done, and its agent has had no turn since. */
function wasAccepted({ task, journal }: Job): boolean {
  const last = (type: "work.accepted" | "model.requested"): number =>
    journal.eventsOfType(task.id, type).at(-1)?.seq ?? 0;
  return last("work.accepted") > last("model.requested");
}

/** The commit to check: `commit`, or one more on top where its history could not be rewritten. */
async function resultWith(job: Job, drop: Drop, commit: string, tree: string): Promise<string> {
  const { store, task, journal, repo } = job;
  if (tree === (await store.treeOf(commit))) return commit;
  // With nothing else changed since, putting back gives the very commits that the task had.
  const wasResult = journal.eventsOfType(task.id, "work.committed").some((event) => event.commit === drop.to);
  if (drop.restores && wasResult && tree === (await store.treeOf(drop.to))) {
    const lost = ["rev-list", commit, "--not", drop.to];
    const free = await store.run([...lost, "--ignore-missing", ...(await fixedCommits(job))]);
    if (free === (await store.run(lost))) return drop.to;
  }
  const message = `${drop.restores ? "Put back" : "Drop"} ${someOf(drop.names, 2)}`;
  return store.commit(tree, [commit], message, await identityOf(repo));
}

/** With their history, the commits that stay as they are: a person's, and whatever is in use elsewhere. */
async function fixedCommits(job: Job): Promise<string[]> {
  const { task, store, journal } = job;
  const { id, base, merging, landed } = task;
  const unmarked = ["rev-list", "--invert-grep", "--grep=^Pitwall-Task: ", tipOf(task), "--not", base.commit];
  return [
    ...[base.commit, merging, landed, givenTo(id)].filter((commit) => commit !== null),
    ...(await store.run([...unmarked, merging ?? base.commit])).split("\n").filter(Boolean),
    ...journal
      .eventsOfType(id, "incoming.taken")
      .flatMap(({ incoming }) =>
        incoming.kind === "edits" && incoming.source !== "editor" ? incoming.to : [],
      ),
    ...journal.eventsOfType(id, "push.started").map(({ work }) => work),
    ...Object.values(journal.state.tasks).flatMap((other) =>
      other.base.follows === id ? other.base.commit : [],
    ),
    ...(await sharedCommits(job)),
  ];
}

/** Those that the person has pushed, tagged or merged by hand. */
async function sharedCommits({ task: { exported, branch }, repo }: Job): Promise<string[]> {
  if (exported === null || (await repo.resolve(`${exported}^{commit}`)) === null) return [];
  const others = [`--exclude=${branch}`, "--branches", "--remotes", "--tags"];
  const own = await repo.run(["rev-list", "--boundary", exported, "--not", ...others]);
  return own === "" ? [exported] : (own.match(/(?<=^-)\w+/gm) ?? []);
}

async function isInHistory(
  { store, task }: Job,
  { from, withoutHunks, to }: Drop,
  tip: string,
): Promise<boolean> {
  const range = [tip, "--not", task.base.commit, startOfChanges(task)];
  const touched = new Set(
    await store.list(["log", "-z", "--format=", "--name-only", "--no-renames", ...range]),
  );
  if ((await store.changedFiles(withoutHunks, to)).some((file) => touched.has(file))) return true;
  const hunks = await Stripper.of(store, { from, withoutHunks, to: withoutHunks });
  return ![null, await store.treeOf(tip)].includes(await hunks.tree(tip, tip));
}

/** Warnings about changes to tests that have just been dropped. */
async function resolvedFindings(
  { store, task }: Job,
  base: string,
  before: string,
  after: string,
): Promise<string[]> {
  if (task.findings.length === 0) return [];
  const [then, now] = await Promise.all([
    weakenedTests(store, base, before),
    weakenedTests(store, base, after),
  ]);
  return then.filter((finding) => !now.includes(finding));
}

/** The queued notes that need no turn, less a failed check's, which the next check replaces. Null if the agent has work. */
function notesBesideFailure({ task, journal }: Job): string[] | null {
  const check = journal.eventsOfType(task.id, "check.finished").at(-1);
  const failure = journal
    .eventsOfType(task.id, "task.notified")
    .find(({ seq }) => check?.outcome === "failed" && seq > check.seq);
  const asides = new Set(journal.eventsOfType(task.id, "aside.added").map(({ body }) => body));
  const notes = task.messages.map(({ body }) => body).filter((body) => body !== failure?.body);
  return notes.every((body) => asides.has(body)) ? notes : null;
}

/** Where the check that follows a drop stands. Null when there is none, or the agent has been called back since. */
export function recheckOf({ task, execution, journal }: Job): { drop: Drop; failed: boolean } | null {
  if (!execution.candidate) return null;
  const taken = journal.eventsOfType(task.id, "incoming.taken").findLast(({ refused }) => !refused);
  if (!taken?.rechecks || taken.incoming.kind !== "drop") return null;
  const since = journal.eventsOf(task.id, { after: taken.seq });
  const isOver = since.some(
    (event) =>
      ENDS_RECHECK.has(event.type) ||
      (event.type === "task.moved" && (event.state === "done" || event.state === "failed")),
  );
  const failed = since.some((event) => event.type === "check.finished" && event.outcome === "failed");
  return isOver || (task.messages.length > 0 && !failed) ? null : { drop: taken.incoming, failed };
}

/** One step of that check, if one is due. A failure stops the task: left to itself, the agent would undo the drop. */
export function checkAfterDrop(job: Job, signal: AbortSignal): Promise<void> | undefined {
  const { task, execution } = job;
  const recheck = recheckOf(job);
  if (!recheck || !execution.candidate) return undefined;
  const { commit } = execution.candidate;
  if (commit === task.base.commit) return endWithoutChanges(job);
  if (!recheck.failed) return toOwnBranch(job, commit, signal);
  const { names, restores } = recheck.drop;
  const reason = restores
    ? `The check fails with ${someOf(names, 3)} put back. \`pitwall resume ${task.alias}\` has the agent mend it.`
    : `The check fails without ${someOf(names, 3)}. \`pitwall drop ${task.alias} --undo\` puts that back, and \`pitwall resume ${task.alias}\` has the agent do without.`;
  return Promise.resolve(job.stop("failed", reason));
}

/** With everything dropped there is nothing to check, and nothing is verified. */
async function endWithoutChanges(job: Job): Promise<void> {
  const { commit } = job.task.base;
  job.journal.append({ type: "work.accepted", ...job.ids, commit, verified: false, checkPassed: false });
  const problem = await publish(job, commit);
  if (job.task.messages.length === 0 && !job.task.incoming?.length) job.stop("done", problem);
}

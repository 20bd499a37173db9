import { someOf } from "../../protocol/text.ts";
import type { Control, Sandbox } from "../../sandbox/sandbox.ts";
import { identityOf } from "../services/git/checkout.ts";
import { WorkspaceGitFailure } from "../services/git/inside.ts";
import { refuseNestedWork } from "../services/git/submodules.ts";
import { cloneInto, fetchSnapshot, restoreFiles } from "../services/git/transfer.ts";
import { hasHandedIn } from "./handed-in.ts";
import type { Job } from "./task-handle.ts";
import { adoptSetup } from "./setup.ts";
import { describeLeftOut, findLeftOut } from "./left-out.ts";
import { keepCompact } from "./store-upkeep.ts";

// Keeps a workspace's clone and the journal's account of it in step. Callers hold the workspace's lease.

/**
 * A task that goes on at another host leaves a copy of its workspace behind, with old files. Each copy is
 * numbered, so that on the way back that one does not pass for the latest.
 */
const NUMBER_COPY = `echo "$1" > .git/pitwall-copy`;
/** Nothing runs in a sandbox that has just started, so a lock of git's is one that a killed command left. */
const UNLOCK = `find .git -name objects -prune -o -name '*.lock' -type f -exec rm -f {} +`;
const PROBE = `
  if [[ -f .git/pitwall-copy && $(< .git/pitwall-copy) =~ ^[0-9]+$ ]] && ((BASH_REMATCH < $1)); then echo outdated
  elif [[ -d .git ]]; then ${UNLOCK}; echo clone
  elif [[ $(ls -A) ]]; then echo files; fi`;

const LOST =
  "Your workspace was lost, and is restored from the last checkpoint. Later changes and ignored files are gone.";

/** The commit with the workspace's files, as far as the store knows them. */
export function lastCheckpoint({ execution, task }: Job): string {
  return execution.checkpoint ?? task.base.commit;
}

/** Clones into a new workspace, and makes good one that has lost its files or its `.git`. One that was set up ahead has its clone. */
export async function ensureClone(job: Job, sandbox: Sandbox, setUpReport?: string): Promise<void> {
  const { control } = sandbox;
  const isNew = job.execution.workspace === "empty";
  const copies = job.engine.journal.eventsOfType(job.ids.task, "workspace.cloned").length;
  const found = isNew ? "" : (await control.run(PROBE, { args: [`${copies}`] })).stdout.toString().trim();
  if (found === "clone") return;
  if (found === "files") return clone(job, control, null);
  if (setUpReport === undefined) await clone(job, control, lastCheckpoint(job));
  await control.run(NUMBER_COPY, { args: [`${copies + 1}`] });
  const news = isNew || hasHandedIn(job) ? [] : [job.notice(LOST)];
  job.engine.journal.append({ type: "workspace.cloned", ...job.ids }, ...news);
  if (setUpReport !== undefined) adoptSetup(job, sandbox, setUpReport);
}

/** Carries out a reset that the journal has recorded. */
export async function catchUp(job: Job, control: Control): Promise<void> {
  if (!job.execution.stale) return;
  await restoreFiles(control, job.store, lastCheckpoint(job), job.root.base.commit);
  job.engine.journal.append({ type: "workspace.restored", ...job.ids });
}

export async function takeCheckpoint(job: Job, control: Control): Promise<string> {
  const { task, execution, store, engine, ids } = job;
  const previous = lastCheckpoint(job);
  const known = [task.base.commit, task.head, execution.checkpoint].filter((commit) => commit !== null);
  const seq = engine.journal.state.seq;
  let commit = await fetchSnapshot(control, store, known);
  if (commit === null) {
    await clone(job, control, null);
    commit = await fetchSnapshot(control, store, known);
  }
  if (commit === null) throw new WorkspaceGitFailure("The workspace is no longer a git repository.");
  const { attached, step } = execution;
  const atWork = attached || step?.kind === "tool" || step?.kind === "setup";
  if ((await store.changedFiles(previous, commit)).length > 0) job.course.progressed();
  // A view of the changes asks again and again while a command runs.
  else if (!execution.dirty || atWork) return previous;
  await store.keep(task.id, "checkpoints", commit);
  void keepCompact(store);

  // Whatever was at work while the snapshot was taken may have changed more.
  const overtaken = engine.journal
    .eventsOf(task.id, { after: seq })
    .some(({ type }) => /^(tool|setup|shell)\./.test(type));
  engine.journal.append({ type: "workspace.checkpointed", ...ids, commit, complete: !overtaken && !atWork });
  return commit;
}

/** What the workspace holds that `checkpoint` does not, or null when there is nothing. */
export async function workOutside(job: Job, control: Control, checkpoint: string): Promise<string | null> {
  await refuseNestedWork(job.store, job.task.base.commit, checkpoint);
  const found = describeLeftOut(await findLeftOut(job, control, checkpoint));
  if (found.length === 0) return null;
  return job.engine.secrets.mask(`it has ${someOf(found)}. Look with \`pitwall attach ${job.task.alias}\``);
}

async function clone(
  { task, execution, store, repo }: Job,
  control: Control,
  files: string | null,
): Promise<void> {
  const head = execution.checkpoint
    ? await store.run(["rev-parse", `${execution.checkpoint}^`])
    : task.base.commit;
  await cloneInto(control, store, { head, files, branch: task.branch, identity: await identityOf(repo) });
}

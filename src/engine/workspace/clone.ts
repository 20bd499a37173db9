import { readdir } from "node:fs/promises";
import path from "node:path";
import type { EventOf, JournalEvent } from "../../protocol/events.ts";
import { someOf } from "../../protocol/text.ts";
import type { Control, Sandbox } from "../../sandbox/sandbox.ts";
import { identityOf } from "../services/git/checkout.ts";
import { REPOSITORIES_FOLDER } from "../services/git/other-repositories.ts";
import { WorkspaceGitFailure } from "../services/git/sandbox-git.ts";
import { fetchSnapshot, INDEX_COPIES } from "../services/git/snapshot.ts";
import type { Store } from "../services/git/store.ts";
import { refuseNestedWork } from "../services/git/submodules.ts";
import { cloneInto, restoreFiles } from "../services/git/transfer.ts";
import { fileList } from "../services/prompts.ts";
import { describeLeftOut, findLeftOut } from "./left-out.ts";
import { forgetReferences, placeReferences } from "./references.ts";
import { adoptSetup } from "./setup.ts";
import type { TaskHandle } from "./task-handle.ts";

// Keeps a workspace's clone and the journal's account of it in step. Callers hold the workspace's lock.

/**
 * A task that goes on at another host leaves a copy of its workspace behind, with old files. Each copy is
 * numbered, so that on the way back that one does not pass for the latest.
 */
const NUMBER_COPY = `echo "$1" > .git/pitwall-copy`;
/** Nothing runs in a sandbox that has just started, so a lock of git's is one that a killed command left. */
const UNLOCK = `find .git \\( -name objects -o -path ${REPOSITORIES_FOLDER} \\) -prune -o -name '*.lock' -type f -exec rm -f {} +`;
const PROBE = `
  if [[ -f .git/pitwall-copy && $(< .git/pitwall-copy) =~ ^[0-9]+$ ]] && ((BASH_REMATCH < $1)); then echo outdated
  elif [[ -d .git ]]; then ${UNLOCK}; rm -f ${INDEX_COPIES}; echo clone
  elif [[ $(ls -A) ]]; then echo files; fi`;

const LOST =
  "Your workspace was lost, and is restored from the last checkpoint. Later changes and ignored files are gone.";

const CHANGED_BESIDE =
  "The developer has a second shell in your workspace. These files changed between your calls. Keep those changes unless you are told otherwise:";

/** Events that change no file but through a call. After any other, the next checkpoint looks at every file. */
const PART_OF_TURN =
  /^((model|tool|helper|cache|approval|baseline)\.|task\.(moved|held|instructed|notified)$|workspace\.checkpointed$)/;

const MOST_PACKS = 32;

const repacking = new Set<string>();

/** The commit with the workspace's files, as far as the store knows them. */
export function lastCheckpoint({ execution, task }: TaskHandle): string {
  return execution.checkpoint ?? task.base.commit;
}

/** Clones into a new workspace, and restores one that has lost its files or its `.git`. A prewarmed one has its clone. */
export async function ensureClone(handle: TaskHandle, sandbox: Sandbox, setupReport?: string): Promise<void> {
  const { control } = sandbox;
  const isNew = handle.execution.workspace === "empty";
  const copies = handle.journal.eventsOfType(handle.ids.task, "workspace.cloned").length;
  const found = isNew ? "" : (await control.run(PROBE, { args: [`${copies}`] })).stdout.toString().trim();
  if (found === "clone") return;
  if (found === "files") return clone(handle, control, null);
  if (setupReport === undefined) await clone(handle, control, lastCheckpoint(handle));
  await control.run(NUMBER_COPY, { args: [`${copies + 1}`] });
  const messages = isNew || handle.isSubmitted ? [] : [handle.message(describeLoss(unsavedCalls(handle)))];
  handle.journal.append({ type: "workspace.cloned", ...handle.ids }, ...messages);
  if (setupReport !== undefined) adoptSetup(handle, sandbox, setupReport);
}

/** Before each use of the sandbox: carries out a reset that the journal has recorded, and adds what is there to read. */
export async function updateClone(handle: TaskHandle, control: Control): Promise<void> {
  if (handle.execution.stale) {
    await restoreFiles(control, handle.store, lastCheckpoint(handle), handle.root.base.commit);
    handle.journal.append({ type: "workspace.restored", ...handle.ids });
  }
  await placeReferences(handle, control);
}

/** With `edited`, it looks only at the files that calls have named, if no other can have changed. */
export async function takeCheckpoint(
  handle: TaskHandle,
  sandbox: Sandbox,
  scope: "all" | "edited",
): Promise<string> {
  const { task, execution, store, journal, workspace, ids } = handle;
  const { control } = sandbox;
  const previous = lastCheckpoint(handle);
  const known = { base: task.base.commit, head: task.head, checkpoint: execution.checkpoint };
  const seq = journal.state.seq;
  const isQuiet = await sandbox.isQuiet();
  const edited = scope === "edited" && isQuiet ? editedFiles(handle) : undefined;
  workspace.edits = null;
  let commit = await fetchSnapshot(control, store, known, edited);
  if (commit === null) {
    await clone(handle, control, null);
    commit = await fetchSnapshot(control, store, known);
  }
  if (commit === null) throw new WorkspaceGitFailure("The workspace is no longer a git repository.");
  const { attached, step } = execution;
  const atWork = attached || step?.kind === "tool" || step?.kind === "setup";
  const files = commit === previous ? [] : await store.changedFiles(previous, commit);
  if (files.length > 0) workspace.changes++;
  // A view of the changes asks again and again while a command runs.
  const isNews = files.length > 0 || (execution.dirty && !atWork);
  if (isNews && commit !== previous) {
    await store.keep(task.id, "checkpoints", commit);
    void repackIfNeeded(store);
  }

  // Whatever was at work while the snapshot was taken may have changed more.
  const overtaken = journal
    .eventsOf(task.id, { after: seq })
    .some(({ type }) => /^(tool|setup|shell)\./.test(type));
  const complete = !overtaken && !atWork;
  if (complete && isQuiet) workspace.edits = { since: seq, files: [] };
  if (!isNews) return previous;
  const checkpointed = { type: "workspace.checkpointed", ...ids, commit, complete } as const;
  if (files.length > 0 && workspace.hasSecondShell && !mayHaveUnsavedWork(handle))
    journal.append(
      { ...checkpointed, byPerson: true },
      handle.message(`${CHANGED_BESIDE}\n${fileList(files)}`),
    );
  else journal.append(checkpointed);
  return commit;
}

/** The only files that can have changed since the last checkpoint, if that is known. */
function editedFiles({ workspace: { edits }, journal, task }: TaskHandle): string[] | undefined {
  if (!edits) return undefined;
  const events = journal.eventsOf(task.id, { after: edits.since });
  const areAllNamed = events.filter(isWritingCall).length === edits.files.length;
  return areAllNamed && events.every(({ type }) => PART_OF_TURN.test(type)) ? edits.files : undefined;
}

/** Whether the agent's shell or tools may have changed files since the last checkpoint that left nothing out. */
function mayHaveUnsavedWork(handle: TaskHandle): boolean {
  return (
    handle.execution.attached ||
    unsavedEvents(handle).some((event) => isWritingCall(event) || event.type === "setup.started")
  );
}

/** The calls that may have changed files, and that no checkpoint has followed. */
export function unsavedCalls(handle: TaskHandle): EventOf<"tool.started">[] {
  return handle.execution.dirty ? unsavedEvents(handle).filter(isWritingCall) : [];
}

function unsavedEvents({ journal, task }: TaskHandle): JournalEvent[] {
  const saved = (["workspace.checkpointed", "workspace.reset"] as const).map(
    (type) => journal.eventsOfType(task.id, type).findLast(savesAll)?.seq ?? 0,
  );
  return journal.eventsOf(task.id, { after: Math.max(...saved) });
}

function savesAll(event: JournalEvent): boolean {
  return event.type === "workspace.checkpointed" ? event.complete : event.type === "workspace.reset";
}

function isWritingCall(event: JournalEvent): event is EventOf<"tool.started"> {
  return event.type === "tool.started" && event.writes;
}

/**
 * For a conversation that goes on from the end of an earlier turn: it has not heard that the workspace was lost
 * before some of its calls were saved.
 */
export function lossAfter(events: JournalEvent[], turn: { askedAt: number; seq: number }): string[] {
  const lostAt = events.findIndex(({ type, seq }) => type === "workspace.cloned" && seq > turn.askedAt);
  const before = events.slice(0, Math.max(0, lostAt));
  const unsaved = before.slice(before.findLastIndex(savesAll) + 1).filter(isWritingCall);
  const calls = unsaved.filter(({ seq }) => seq <= turn.seq);
  return calls.length > 0 ? [describeLoss(calls)] : [];
}

function describeLoss(calls: EventOf<"tool.started">[]): string {
  if (calls.length === 0) return LOST;
  return `${LOST} Look at what is left of the changes of these calls:\n${fileList(calls.map(({ summary }) => summary))}`;
}

/** What the workspace holds that `checkpoint` does not, or null when there is nothing. */
export async function workOutside(
  handle: TaskHandle,
  control: Control,
  checkpoint: string,
): Promise<string | null> {
  await refuseNestedWork(handle.store, handle.task.base.commit, checkpoint);
  const found = describeLeftOut(await findLeftOut(handle, control, checkpoint));
  if (found.length === 0) return null;
  return handle.secrets.mask(`it has ${someOf(found)}. Look with \`pitwall attach ${handle.task.alias}\``);
}

async function clone(handle: TaskHandle, control: Control, files: string | null): Promise<void> {
  const { task, execution, store, repo } = handle;
  const head = execution.checkpoint ? await store.parentOf(execution.checkpoint) : task.base.commit;
  forgetReferences(control);
  await cloneInto(control, store, { head, files, branch: task.branch, identity: await identityOf(repo) });
}

/**
 * Each checkpoint adds a pack and a ref, and every git command opens each pack. Merging them geometrically
 * leaves the large ones alone, and drops no object, so a checkpoint that is on its way in is safe.
 */
async function repackIfNeeded(store: Store): Promise<void> {
  if (repacking.has(store.folder)) return;
  repacking.add(store.folder);
  try {
    const files = await readdir(path.join(store.objectsFolder, "pack"));
    if (files.filter((name) => name.endsWith(".pack")).length <= MOST_PACKS) return;
    await store.run(["repack", "-d", "-n", "--quiet", "--geometric=2", "--no-write-bitmap-index"]);
    await store.run(["pack-refs", "--all"]);
  } catch (error) {
    console.error("Could not compact the store:", error);
  } finally {
    repacking.delete(store.folder);
  }
}

import { type DiffLine, reviewOf, type Sides } from "../../../protocol/changes.ts";
import type { ChangesResults, DropRequest } from "../../../protocol/commands/changes.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { isRacing } from "../../../protocol/kinds.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { isActive } from "../../../protocol/state.ts";
import { someOf } from "../../../protocol/text.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { tipOf } from "../../services/git/base.ts";
import { type Entry, isFile, treeWith } from "../../services/git/commits.ts";
import { readableTrees } from "../../services/git/filter-records.ts";
import { ENGINE_IDENTITY } from "../../services/git/git.ts";
import { type FileChange, fileChanges, holdsLine, hunksBetween, linesOf } from "../../services/git/hunks.ts";
import { applyChange } from "../../services/git/merge.ts";
import type { Removal } from "../../services/git/strip.ts";
import { withdrawals } from "../../workspace/approvals.ts";
import type { CommandContext } from "../handlers.ts";
import { type Drop, standingDrops } from "../dropped.ts";
import { historyNotice, planDrop, recheckOf } from "../incoming/drops.ts";
import { takeBranchCommits } from "../incoming/edits.ts";
import type { Job } from "../job.ts";
import { shownDiff } from "./comments.ts";
import { keptCommit, pathFromRoot, sidesOf } from "./look.ts";

// The person takes files or hunks out of a task's work, or puts them back.

/** As in every diff that is shown. */
const CONTEXT_LINES = 3;

/** By task. */
const drops = new KeyedMutex();

type Outcome = Omit<ChangesResults["changes.restore"], "task">;

export function drop(
  job: Job,
  asked: DropRequest,
  context: CommandContext,
): Promise<Outcome & { patch: string }> {
  return drops.run(job.task.id, async () => {
    const { store, task } = job;
    await refuseUnready(job);
    const now = await sidesOf(job);
    const changes = await fileChanges(store, now.base, now.commit);
    const { files, lines } = targetsOf(job, changes, asked, context.caller.cwd);
    const seen = asked.seen && (await sidesOf(job, asked.seen));
    if (seen) await refuseUnseen(job, files, seen.commit, now.commit);

    const from = await keptCommit(job, await resultOf(job, now.commit));
    let withoutHunks = from;
    for (const line of lines) withoutHunks = await withoutHunk(job, withoutHunks, line, seen ?? now, !seen);
    const original = files.flatMap((file): Entry[] => [{ ...file.new, mode: "0" }, file.old]);
    const tree = await treeWith(store, withoutHunks, removalsFirst(original));
    if (tree === (await store.treeOf(from))) throw stale(job, someOf(lines.map(({ path }) => path)));
    const to = await store.commit(tree, [withoutHunks], "Drop", ENGINE_IDENTITY);
    const names = [
      ...files.map(({ path }) => path),
      ...lines.map(({ path, line }) => `the hunk at ${path}:${line}`),
    ];
    const patch = await store.patch(...(await readableTrees(store, to, from)));
    if (asked.dryRun)
      return {
        summary: `This would drop ${someOf(names)} from ${task.alias}.`,
        notices: [],
        checking: false,
        patch,
      };
    await store.keep(task.id, "edits", to);
    return { ...(await apply(job, { from, withoutHunks, to, names }, context)), patch };
  });
}

/** Puts back the last drop. */
export function restore(job: Job, context: CommandContext): Promise<Outcome> {
  return drops.run(job.task.id, async () => {
    const { alias, incoming = [] } = job.task;
    await refuseUnready(job);
    if (incoming.some(({ kind }) => kind === "drop"))
      throw new Failure(`${alias} has yet to take in the last drop. Try again after its current step.`);
    const last = standingDrops(job).at(-1);
    if (!last) throw new UsageError(`Nothing was dropped from ${alias}, so there is nothing to put back.`);
    const { from, to, names } = last;
    return apply(job, { from: to, withoutHunks: from, to: from, names, restores: true }, context);
  });
}

/** The task's result if it has these files, so that undoing the drop can give its commits back. */
async function resultOf({ store, execution: { candidate } }: Job, files: string): Promise<string> {
  return candidate && (await store.changedFiles(candidate.commit, files)).length === 0
    ? candidate.commit
    : files;
}

async function refuseUnready(job: Job): Promise<void> {
  job.assertNoObstacle();
  await takeBranchCommits(job);
  const { task, root, kind, execution, store } = job;
  const { alias, merging, head, landed, state } = task;
  if (kind.readOnly) throw new Failure(`${alias} is a question, so it has no result to drop from.`);
  if (task.isAttempt || isRacing(task))
    throw new Failure(`Pick one of ${root.alias}'s attempts first, and then drop from ${root.alias}.`);
  if (kind.destination === "parent")
    throw new Failure(`${alias} is a subtask. Drop from ${root.alias} when it is done.`);
  if (job.role !== "coder" || isCoordinating(task))
    throw new Failure(
      `${alias}'s plan is not finished. Drop when it is done, or tell it now: pitwall say ${alias} "…"`,
    );
  if (state === "done" && head !== null && landed === head)
    throw new Failure(`${alias} has landed. \`pitwall land --undo\` takes a landing back.`);
  if (execution.attached) throw new Failure(`Someone holds ${alias}'s shell. Hand it back first.`);
  if (execution.conflicts.length > 0 || (merging !== null && !(await store.isAncestor(merging, tipOf(task)))))
    throw new Failure(`${alias} is in the middle of a merge. Drop when it is done.`);
}

/** The changed files that go whole, and the lines whose hunks go. */
function targetsOf(
  job: Job,
  changes: FileChange[],
  { paths = [], hunks = [], fromCwd }: DropRequest,
  cwd: string,
): { files: FileChange[]; lines: DiffLine[] } {
  const { alias } = job.task;
  if (paths.length + hunks.length === 0) throw new UsageError("Name a file, a folder or a hunk to drop.");
  const resolved = (typed: string): string => (fromCwd ? pathFromRoot(job, cwd, typed) : typed).normalize();
  const under = filesByPath(changes);
  const files = new Set<FileChange>();
  const lines = hunks.map((hunk) => ({ ...hunk, path: resolved(hunk.path) }));
  for (const typed of paths) {
    const path = resolved(typed).replace(/\/+$/, "");
    const [, file = path, line] = (fromCwd && /^(.+):(\d+)$/s.exec(path)) || [];
    if (under.has(path)) for (const change of under.get(path) ?? []) files.add(change);
    else if (line !== undefined && under.has(file))
      lines.push({ path: file, line: Number(line), side: "new" });
    else {
      const changed =
        changes.length > 0 ? `It has changed ${someOf(changes.map((each) => each.path))}. ` : "";
      throw new UsageError(`${alias} has not changed ${file || "any file"}. ${changed}Nothing was dropped.`);
    }
  }
  const whole = new Set([...files].map(({ path }) => path.normalize()));
  return { files: [...files], lines: lines.filter(({ path }) => !whole.has(path)) };
}

/** Each file under its names and their folders. The root is the empty name. */
function filesByPath(changes: FileChange[]): Map<string, Set<FileChange>> {
  const under = new Map<string, Set<FileChange>>();
  for (const change of changes)
    for (const name of [change.path.normalize(), change.previous.normalize()])
      for (const { index } of name.matchAll(/^|\/|$/g))
        under.set(name.slice(0, index), (under.get(name.slice(0, index)) ?? new Set()).add(change));
  return under;
}

/** One file may go back to a name that another leaves. */
function removalsFirst(entries: Entry[]): Entry[] {
  return entries.toSorted((a, b) => Number(a.mode) - Number(b.mode));
}

async function refuseUnseen(job: Job, files: FileChange[], seen: string, now: string): Promise<void> {
  const moved = new Set(await job.store.changedFiles(...(await readableTrees(job.store, seen, now))));
  const unseen = files.filter(({ path }) => moved.has(path)).map(({ path }) => path);
  if (unseen.length > 0) throw stale(job, someOf(unseen));
}

function stale({ task: { alias } }: Job, what: string): Failure {
  return new Failure(
    `${what} has changed since you looked, so nothing was dropped. Look again: pitwall diff ${alias}`,
  );
}

/**
 * Reverts the hunk in the diff where it was named, and merges that into `onto`. So it is that hunk which goes,
 * wherever its lines are by now. A line number with no diff of its own must mean the same hunk as at the last look.
 */
async function withoutHunk(
  job: Job,
  onto: string,
  at: DiffLine,
  sides: Sides,
  isTyped: boolean,
): Promise<string> {
  const { store, task } = job;
  const hunk = await hunkAt(job, sides, at);
  const look = reviewOf(task).lastLook;
  if (isTyped && look && (await hunkAt(job, look, at))?.text !== hunk?.text) throw stale(job, at.path);
  if (!hunk)
    throw new UsageError(
      `No hunk of ${at.path} has line ${at.line}. \`pitwall diff ${task.alias}\` shows them. Nothing was dropped.`,
    );
  const reverted = await treeWith(store, sides.commit, [hunk.reverted]);
  const { tree, conflicts } = await applyChange(store, await keptCommit(job, sides.commit), reverted, onto);
  if (conflicts.length > 0) throw stale(job, at.path);
  return store.commit(tree, [onto], "Drop", ENGINE_IDENTITY);
}

/** The hunk's lines before and after, and its file without it. Null if no hunk has that line. */
async function hunkAt(
  job: Job,
  sides: Sides,
  { path, line, side }: DiffLine,
): Promise<{ text: string; reverted: Entry } | null> {
  const { store } = job;
  const isNamed = (each: FileChange): boolean => each.path.normalize() === path;
  const file = (await fileChanges(store, sides.base, sides.commit)).find(isNamed);
  if (!file) return null;
  const shown = (await shownDiff(job, sides)).files.find(isNamed);
  const isPlain = shown?.old.blob === file.old.blob && shown.new.blob === file.new.blob;
  const read = async (entry: Entry): Promise<string[] | null> =>
    Number(entry.mode) === 0 ? [] : isFile(entry) && isPlain ? linesOf(store, entry.blob) : null;
  const [before, after] = await Promise.all([read(file.old), read(file.new)]);
  if (!before || !after)
    throw new UsageError(
      `${path} is binary, a link or filtered, so it has no hunks to drop. Drop the whole file.`,
    );
  // A new or deleted file is one hunk.
  if (!isFile(file.old) || !isFile(file.new))
    return line > before.length + after.length
      ? null
      : { text: [...before, ...after].join(""), reverted: file.old };

  const hunks = await hunksBetween(store, file.old.blob, file.new.blob, CONTEXT_LINES);
  const hunk = hunks.find((each) => holdsLine(each[side], line));
  if (!hunk) return null;
  const original = before.slice(...hunk.old);
  const content = [...after.slice(0, hunk.new[0]), ...original, ...after.slice(hunk.new[1])].join("");
  const blob = await store.runBytes(["hash-object", "-w", "--no-filters", "--stdin"], content);
  return { text: JSON.stringify([original, after.slice(...hunk.new)]), reverted: { ...file.new, blob } };
}

/** At once, in one write, if the task is at rest. Otherwise the drop is queued for between two steps. */
async function apply(
  job: Job,
  change: Removal & Pick<Drop, "names" | "restores">,
  { caller, gone }: CommandContext,
): Promise<Outcome> {
  const { journal, scheduler, workspace } = job;
  const { id: task, alias, pullRequest } = job.task;
  if (!isActive(job.task.state) && job.execution.step === null) await scheduler.idle(job);
  const isRechecking = recheckOf(job) !== null;
  const incoming: Drop = { kind: "drop", ...change, settled: !isActive(job.task.state) || isRechecking };
  const queued = { type: "incoming.queued", task, incoming, by: caller.actor } as const;
  const what = `${change.restores ? "Put back" : "Dropped"} ${someOf(change.names)}`;

  const before = job.execution;
  const isAtRest = (): boolean => {
    const { task: now, execution, session } = job;
    const isBusy = execution.attached || execution.step !== null || Boolean(session?.calls.length);
    const isSame = execution.session === before.session && execution.candidate === before.candidate;
    return now.state !== "running" && !isBusy && isSame && !now.intent && !now.incoming?.length;
  };
  let taken: { rechecks: boolean; staysInHistory: boolean } | undefined;
  if (isAtRest()) {
    const { tree, agentHead, events, staysInHistory } = await planDrop(job, incoming).finally(() =>
      workspace.rest(),
    );
    await workspace.reset(tree, agentHead, (reset) => {
      if (!isAtRest()) return [];
      const { all, rechecks } = events(reset);
      taken = { rechecks, staysInHistory };
      // A question about the check was about the work as it was.
      const isMoot = rechecks && job.approvals.every(({ waives }) => waives);
      const wakes = isMoot && ["done", "failed", "waiting"].includes(job.task.state);
      return [
        queued,
        ...all,
        ...(isMoot ? withdrawals(job) : []),
        ...(wakes ? [job.moved("queued", null, caller.actor)] : []),
      ];
    });
  }
  if (taken) {
    // The person may be looking at a server that runs on these files.
    if (workspace.isOpen) await workspace.open();
  } else {
    if (job.task.intent?.kind === "land") throw new Failure(`${alias} is landing, so nothing was changed.`);
    journal.append(queued, ...(job.task.state === "done" ? [job.moved("queued", null, caller.actor)] : []));
    // That check is of files which are about to change.
    if (isRechecking && job.execution.step?.kind === "check") scheduler.interrupt(job, "");
  }
  scheduler.wake(job);
  const isQueued = (): boolean =>
    job.task.incoming?.some((each) => each.kind === "drop" && each.to === incoming.to) ?? false;
  if (!taken && isRechecking) await journal.until(() => !isQueued() || !isActive(job.task.state), gone);
  if (!isQueued() && journal.eventsOfType(task, "incoming.taken").at(-1)?.refused)
    throw stale(job, someOf(change.names));

  if (isQueued()) {
    const when = isActive(job.task.state) ? "after its current step" : "when it goes on";
    const verb = change.restores ? "gets back" : "loses";
    return { summary: `${alias} ${verb} ${someOf(change.names)} ${when}.`, notices: [], checking: false };
  }
  const checking = isActive(job.task.state) && (taken?.rechecks ?? isRechecking);
  const isEmpty = job.execution.candidate?.commit === job.task.base.commit;
  const next = isEmpty
    ? ` ${alias} now changes nothing.`
    : checking && job.task.check !== null
      ? " The check runs again."
      : "";
  const notices = [
    taken?.staysInHistory && historyNotice(incoming),
    pullRequest && `\`pitwall pr ${alias}\` updates the pull request afterwards.`,
  ];
  return {
    summary: `${what}.${next}`,
    notices: notices.filter((notice) => typeof notice === "string"),
    checking,
  };
}

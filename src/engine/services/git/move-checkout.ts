// Moves a checkout to another commit as a transaction. Everything that needs disk space or runs the person's
// programs happens first, outside the working tree. Then files and index are swapped in by rename, and moving the
// branch commits the transaction.
import { existsSync, readdirSync, renameSync, statSync } from "node:fs";
import {
  chmod,
  copyFile,
  lstat,
  mkdir,
  mkdtemp,
  open,
  readFile,
  readlink,
  rm,
  symlink,
  writeFile,
} from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { someOf } from "../../../protocol/text.ts";
import { currentBranch } from "./checkout.ts";
import { changesBetween } from "./commits.ts";
import { asUtf8, type Git, parentFolders, withProcessEnv } from "./git.ts";
import { carryEdits } from "./move-edits.ts";
import {
  isGitlink,
  MoveBlocked,
  type MovePlan,
  occupantOf,
  onDisk,
  planMove,
  type PlannedChange,
  readIndex,
  withUnstaged,
} from "./move-plan.ts";
import { codeOf, holdersOf, MoveRecord, rethrowAs, stampAt, type Steps } from "./move-record.ts";
import { draftIndex, refreshIndex, stageFiles } from "./move-staging.ts";
import type { Store } from "./store.ts";
import { UnsafeCommandError, withCommandGuard } from "./unsafe-commands.ts";

const LOCK_TRIES = 20;
const LOCK_WAIT_MS = 50;
const PROBE_BYTES = 64 * 1024;

interface Move {
  /** The branch that is checked out, and its commit. */
  branch: string;
  head: string | null;
  target: string;
  /** The commit of the person's uncommitted changes, which `target` includes. */
  included?: string;
  /** A commit on `target`, whose changes are left in the files, unstaged. */
  uncommitted?: string;
  /** The person's edits in a file that changes are merged into it. Otherwise they block the move. */
  carriesEdits?: boolean;
  /** For the reflog. */
  reason?: string;
  /** The person's environment, for their filters and their hook. */
  env?: Record<string, string>;
  /** The repository's `reference-transaction` hook may refuse the move. */
  asksHook?: boolean;
}

export interface RecoveredMove {
  /** `overtaken`: it can be neither finished nor rolled back, since the person has built on it. */
  outcome: "finished" | "rolled back" | "overtaken";
  target: string;
  /** Files that a rollback left, because the person has changed them since. */
  kept: string[];
}

/**
 * Moves the branch, the index and the files to `target`. If it throws, nothing has changed, unless the error
 * says so. Returns the files in which the person's edits were carried over.
 */
export async function moveCheckout(store: Store, repo: Git, move: Move): Promise<string[]> {
  const folder = await mkdtemp(path.join(await repo.gitFolder(), prefixOf(store))).catch(
    async (error: unknown) => {
      throw await toFailure(repo, error);
    },
  );
  const record = new MoveRecord(repo.folder, folder);
  let steps: Steps | undefined;
  try {
    steps = await prepare(await withCommandGuard(repo, move.env), record, move);
    await record.apply(steps);
    await moveBranch(repo, steps);
  } catch (error) {
    const failure = await toFailure(repo, error, record);
    const kept = steps ? await rollBack(record, steps, messageOf(error)) : [];
    await record.discard().catch(console.error);
    if (kept.length === 0) throw failure;
    throw new Failure(`${failure.message}\nWhat you saved meanwhile is kept: ${someOf(kept)}.`);
  }
  // The move is committed, so a failed cleanup is only logged.
  await finish(repo, record, steps).catch(console.error);
  const edited = steps.leaving.flatMap(({ file, isEdited }) => (isEdited ? [file] : []));
  return [...new Set([...edited, ...steps.staged.map(([file]) => file)])].map(asUtf8);
}

/** Whether a branch has made a move, whatever was committed on it since. An undo moves it to an ancestor. */
export async function hasMoved(
  repo: Git,
  { branch, head, target }: Pick<Move, "branch" | "head" | "target">,
): Promise<boolean> {
  const has = (commit: string): Promise<boolean> => repo.isAncestor(commit, `refs/heads/${branch}`);
  const isBackwards = head !== null && (await repo.isAncestor(target, head));
  return (await has(target)) && !(isBackwards && (await has(head)));
}

/** Finishes or rolls back an interrupted move. Null when there is none, or it had not begun. */
export async function recoverMove(store: Store, repo: Git): Promise<RecoveredMove | null> {
  let recovered: RecoveredMove | null = null;
  const gitFolder = await repo.gitFolder();
  for (const name of readdirSync(gitFolder).filter((each) => each.startsWith(prefixOf(store)))) {
    const record = new MoveRecord(repo.folder, path.join(gitFolder, name));
    const steps = record.read();
    if (steps) recovered = { target: steps.target, ...(await recover(repo, record, steps)) };
    if (steps && recovered?.outcome === "finished") await finish(repo, record, steps);
    else await record.discard();
  }
  return recovered;
}

/** Another state folder may be landing in the same repository, so records are named after their store. */
const prefixOf = (store: Store): string =>
  `pitwall-${path.basename(path.dirname(store.folder)).slice(0, 8)}-`;

async function prepare(repo: Git, record: MoveRecord, move: Move): Promise<Steps> {
  const { branch, head, target, included, uncommitted, carriesEdits, reason = "land", env = {} } = move;
  const from = head ?? (await repo.run(["mktree"]));
  const plan = await planMove(
    repo,
    { from, to: uncommitted ?? target, included, carriesEdits },
    record.folder,
  );
  const changes = await stageFiles(repo, plan, record.at("new"), env);
  const staged = await carryEdits(repo, plan, record, env);
  const merged = changes.map((change) => ({ ...change, entry: staged.get(change.file) ?? change.entry }));
  const indexChanges = uncommitted
    ? await withUnstaged(repo, { ...plan, changes: merged }, { from: target, to: uncommitted })
    : merged;
  const files = fileSteps(repo, record, plan, changes);
  const steps = { branch, head, target, reason, ...files, staged: [...staged], index: null };
  await record.write(steps);
  await copyToHolders(record, steps);
  await flushEdits(record, steps);
  await dryRunRefUpdate(repo, move);

  for (let tries = 1; !record.lock(); tries++) {
    if (tries === LOCK_TRIES)
      throw new Error(`another git command is at work there, or left ${record.index}.lock behind`);
    await sleep(LOCK_WAIT_MS);
  }
  const now = await Promise.all([currentBranch(repo), repo.resolve("HEAD"), readIndex(repo)]);
  if (!isDeepStrictEqual(now, [branch, head, plan.index]))
    throw new Error("another git command changed the branch or the index in the meantime");
  await draftIndex(repo, indexChanges, record.at("new-index"), target.length);
  const arriving = steps.arriving.map((moved, n) => ({
    ...moved,
    stamp: stampAt(record.newFile(moved, n)) ?? null,
  }));
  const ready = { ...steps, arriving, index: stampAt(record.at("new-index")) ?? null };
  await record.write(ready);
  return ready;
}

function fileSteps(
  { folder: root }: Git,
  record: MoveRecord,
  { leaving, emptied }: MovePlan,
  changes: PlannedChange[],
): Pick<Steps, "leaving" | "folders" | "arriving" | "emptied"> {
  const known = new Map<string, { exists: boolean; holder: string | null }>();
  const rootHolder = canRename(Buffer.from(record.folder), Buffer.from(root)) ? null : "";
  /** A rename cannot cross file systems, so each other mount gets a holder folder at its top. */
  function inspect(folder: string | undefined): { exists: boolean; holder: string | null } {
    if (folder === undefined) return { exists: true, holder: rootHolder };
    let answer = known.get(folder);
    if (answer) return answer;
    const [parent, found] = [parentFolders(folder).at(-1), occupantOf(root, folder)];
    const exists = found?.file === folder && found.stats.isDirectory();
    const isMount = exists && !canRename(onDisk(root, parent ?? ""), onDisk(root, folder));
    known.set(folder, (answer = { exists, holder: isMount ? folder : inspect(parent).holder }));
    return answer;
  }
  const holderOf = (file: string): string | null => inspect(parentFolders(file).at(-1)).holder;

  const written = changes.filter(({ write }) => write !== "no");
  const needed = written.flatMap(({ file, entry }) => [
    ...parentFolders(file),
    ...(isGitlink(entry) ? [file] : []),
  ]);
  return {
    leaving: leaving.map((each) => ({ ...each, holder: holderOf(each.file) })),
    folders: [...new Set(needed)].filter((folder) => !inspect(folder).exists),
    arriving: written.flatMap(({ file, entry }) =>
      isGitlink(entry) ? [] : [{ file, holder: holderOf(file), stamp: null }],
    ),
    emptied,
  };
}

/** Bind mounts share a device number. Renaming a missing file detects them, since EXDEV comes before ENOENT. */
function canRename(from: Buffer, to: Buffer): boolean {
  if (statSync(from).dev !== statSync(to).dev) return false;
  const missing = Buffer.from(`/.pitwall-no-such-file-${process.pid}`);
  try {
    renameSync(Buffer.concat([from, missing]), Buffer.concat([to, missing]));
  } catch (error) {
    return codeOf(error) !== "EXDEV";
  }
  return true;
}

/** Copies the new files that belong on another file system to their holder there. */
async function copyToHolders(record: MoveRecord, { leaving, arriving }: Steps): Promise<void> {
  for (const holder of holdersOf([...leaving, ...arriving])) {
    const folder = record.holderAt(holder);
    await mkdir(folder).catch(rethrowAs("write in", holder || "the folder"));
    await writeFile(Buffer.concat([folder, Buffer.from("/.gitignore")]), "*\n");
  }
  for (const [n, moved] of arriving.entries()) {
    if (moved.holder === null) continue;
    const [staged, near] = [record.newFile({ ...moved, holder: null }, n), record.newFile(moved, n)];
    const stats = await lstat(staged);
    const copy = stats.isSymbolicLink()
      ? symlink(await readlink(staged, "buffer"), near)
      : copyFile(staged, near).then(() => chmod(near, stats.mode));
    await copy.catch(rethrowAs("write", moved.file));
  }
}

/** After a power cut git can write any other file again, but the person's edits are only in these. */
async function flushEdits(record: MoveRecord, { leaving, arriving }: Steps): Promise<void> {
  const edited = new Set(leaving.flatMap(({ file, isEdited }) => (isEdited ? [file] : [])));
  for (const [n, moved] of arriving.entries()) {
    if (!edited.has(moved.file)) continue;
    const handle = await open(record.newFile(moved, n));
    await handle.sync().finally(() => handle.close());
  }
}

/**
 * Starts and aborts the ref update, to test the branch's lock and run the hook. The real update runs no hook: by
 * then the agent's files are in place, and the hook may be one of them or call one.
 */
async function dryRunRefUpdate(repo: Git, { head, target, env, asksHook }: Move): Promise<void> {
  const input = `start\nupdate HEAD ${target} ${head ?? "0".repeat(target.length)}\nprepare\nabort\n`;
  const options = { input, inherit: withProcessEnv(env), hooks: asksHook };
  const { exitCode, stderr } = await repo.attempt(["update-ref", "--stdin"], options);
  if (exitCode === 0) return;
  throw new Error(
    stderr.includes("aborted by hook") ? `your reference-transaction hook refused it: ${stderr}` : stderr,
  );
}

async function moveBranch(repo: Git, { head, target, reason }: Steps): Promise<void> {
  const args = ["update-ref", "-m", `pitwall: ${reason}`, "HEAD", target, head ?? ""];
  const { exitCode, stderr } = await repo.attempt(args);
  if (exitCode !== 0 && (await repo.resolve("HEAD")) !== target) throw new Error(stderr);
}

async function finish(repo: Git, record: MoveRecord, steps: Steps): Promise<void> {
  await record.prune(steps);
  // Only an optimisation, so it may fail on a full disk.
  if (await record.holdsLock())
    await refreshIndex(repo, record.index, record.at("draft")).catch(() => undefined);
  await record.discard();
}

function rollBack(record: MoveRecord, steps: Steps, cause: string, spared?: Set<string>): Promise<string[]> {
  return record.undo(steps, spared).catch((error: unknown) => {
    throw new Failure(
      `The checkout is half changed: ${cause}, and going back failed too: ${messageOf(error)}. Your files are safe in ${record.folder}. Mend the cause, and the next landing first puts them back.`,
    );
  });
}

async function toFailure(repo: Git, error: unknown, record?: MoveRecord): Promise<Failure> {
  if (error instanceof MoveBlocked) return error;
  if (error instanceof UnsafeCommandError) return new Failure(`${error.message}\nNothing was changed.`);
  // git does not say why a write failed, so test for a full disk.
  const probe = record && writeFile(path.join(record.folder, "probe"), Buffer.alloc(PROBE_BYTES, 1));
  const codes = [codeOf(error), await probe?.then(() => "", codeOf)];
  const cause = messageOf(error)
    .replace(/^git [\w-]+ failed in .*?: /, "")
    .replace(/\.$/, "");
  const [problem, remedy] =
    codes.some((code) => code === "ENOSPC" || code === "EDQUOT") || /no space left/i.test(cause)
      ? [`The disk that holds ${repo.folder} is full (${cause}).`, "Free some space"]
      : [`Could not update ${repo.folder}: ${cause || "git was ended by a signal"}.`, "Mend that"];
  return new Failure(`${problem}\nNothing was changed. ${remedy}, then try again.`);
}

async function recover(repo: Git, record: MoveRecord, steps: Steps): Promise<Omit<RecoveredMove, "target">> {
  const { branch, head } = steps;
  await unlockBranch(repo, steps);
  const now = await repo.resolve("HEAD");
  if (record.isReadyToCommit(steps)) {
    const isUnmoved = now === head && (await currentBranch(repo)) === branch;
    const isUntouched = stampAt(record.index) === steps.index;
    if (isUnmoved && (isUntouched || (await isStaged(repo, steps))))
      await moveBranch(repo, steps).catch(console.error);
    if (await hasMoved(repo, steps)) return { outcome: "finished", kept: [] };
    if (!isUnmoved || !isUntouched) return { outcome: "overtaken", kept: [] };
  }
  const committed = now === null || now === head ? [] : await changedSince(repo, head, now);
  const kept = await rollBack(record, steps, "it was cut off", new Set(committed));
  return { outcome: "rolled back", kept };
}

async function changedSince(repo: Git, head: string | null, commit: string): Promise<string[]> {
  const changes = await changesBetween(repo, head ?? (await repo.run(["mktree"])), commit);
  return changes.map((change) => change.path);
}

/** False once the person has taken any of the move out of the index, as with `git reset`. */
async function isStaged(repo: Git, { head, target, staged }: Steps): Promise<boolean> {
  const differing = new Set(await repo.listBytes(["diff-index", "--cached", "-z", "--name-only", target]));
  const [index, merged] = [await readIndex(repo), new Map(staged)];
  return (await changedSince(repo, head, target)).every((file) =>
    merged.has(file) ? index.get(file)?.entry === merged.get(file) : !differing.has(file),
  );
}

/** Removes the ref locks of a git that was killed with the engine. The lock is ours if it names our target. */
async function unlockBranch(repo: Git, { branch, target }: Steps): Promise<void> {
  const lock = await repo.gitPath(`refs/heads/${branch}.lock`);
  if (!existsSync(lock) || (await readFile(lock, "utf8").catch(() => "")).trim() !== target) return;
  for (const file of [lock, await repo.gitPath("HEAD.lock")]) await rm(file, { force: true });
}

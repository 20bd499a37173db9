import { existsSync, renameSync, statSync } from "node:fs";
import {
  chmod,
  copyFile,
  lstat,
  mkdir,
  mkdtemp,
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
import { AgentsFilesInCheckout, guarded } from "./agents-files.ts";
import { currentBranch } from "./checkout.ts";
import type { Git } from "./git.ts";
import {
  type Change,
  differences,
  foldersAbove,
  InTheWay,
  isGitlink,
  type MovePlan,
  occupantOf,
  onDisk,
  planMove,
  readIndex,
} from "./move-plan.ts";
import { cannot, codeOf, holdersOf, MoveRecord, stampAt, type Steps } from "./move-record.ts";
import { draftIndex, refreshIndex, stageFiles } from "./move-staging.ts";
import type { Store } from "./store.ts";

// Moves a checkout as a transaction. All that needs space or runs a program of the person's comes first, beside the
// checkout. Then files and index change places by rename, and moving the branch commits it.

const LOCK_TRIES = 20;
const LOCK_WAIT_MS = 50;
const PROBE_BYTES = 64 * 1024;

export interface Move {
  /** The branch that is checked out, and its commit. */
  branch: string;
  head: string | null;
  target: string;
  /** The commit of the uncommitted changes that `target` brings back. */
  included?: string;
  /** The person's, for their filters and their hook. */
  env?: Record<string, string>;
  /** The repository's `reference-transaction` hook may refuse the move. */
  asksHook?: boolean;
}

export interface Settled {
  /** `overtaken`: it could go neither way, since the person has built on it. */
  outcome: "finished" | "rolled back" | "overtaken";
  target: string;
  /** Files that a rollback left, because the person has changed them since. */
  kept: string[];
}

/** Another state folder may be landing in the same repository, so each store knows its own records. */
const prefixOf = (store: Store): string =>
  `pitwall-${path.basename(path.dirname(store.folder)).slice(0, 8)}-`;

const gitFolderOf = (repo: Git): Promise<string> => repo.run(["rev-parse", "--absolute-git-dir"]);

/** Moves the branch, the index and the files to `target`. If it throws, all are as they were, or it says that they are not. */
export async function moveCheckout(store: Store, repo: Git, move: Move): Promise<void> {
  const folder = await mkdtemp(path.join(await gitFolderOf(repo), prefixOf(store))).catch(
    async (error: unknown) => {
      throw await explained(repo, error);
    },
  );
  const record = new MoveRecord(repo, folder);
  let steps: Steps | undefined;
  try {
    steps = await prepare(await guarded(repo, move.env), record, move);
    await record.apply(steps);
    await moveBranch(repo, steps);
  } catch (error) {
    const failure = await explained(repo, error, record);
    if (steps) await rollBack(record, steps, messageOf(error));
    await record.discard().catch(console.error);
    throw failure;
  }
  // It has happened, whatever is left to clear away.
  await finish(repo, record, steps).catch(console.error);
}

async function prepare(repo: Git, record: MoveRecord, move: Move): Promise<Steps> {
  const { branch, head, target, included, env = {} } = move;
  const from = head ?? (await repo.run(["mktree"]));
  const plan = await planMove(repo, { from, to: target, included }, record.folder);
  const changes = await stageFiles(repo, plan, record.at("new"), env);
  const steps = { branch, head, target, ...placesOf(repo, record, plan, changes), index: null };
  await record.write(steps);
  await bringNear(record, steps);
  await rehearse(repo, move);

  for (let tries = 1; !record.lock(); tries++) {
    if (tries === LOCK_TRIES)
      throw new Error(`another git command is at work there, or left ${record.index}.lock behind`);
    await sleep(LOCK_WAIT_MS);
  }
  const now = await Promise.all([currentBranch(repo), repo.resolve("HEAD"), readIndex(repo)]);
  if (!isDeepStrictEqual(now, [branch, head, plan.index]))
    throw new Error("another git command changed the branch or the index in the meantime");
  await draftIndex(repo, changes, record.at("new-index"), target.length);
  const ready = {
    ...steps,
    arriving: steps.arriving.map((placed, n) => ({
      ...placed,
      stamp: stampAt(record.newFile(placed, n)) ?? null,
    })),
    index: stampAt(record.at("new-index")) ?? null,
  };
  await record.write(ready);
  return ready;
}

function placesOf(
  { folder: root }: Git,
  record: MoveRecord,
  { leaving, emptied }: MovePlan,
  changes: Change[],
): Pick<Steps, "leaving" | "folders" | "arriving" | "emptied"> {
  const known = new Map<string, { exists: boolean; holder: string | null }>();
  const rootHolder = canRename(Buffer.from(record.folder), Buffer.from(root)) ? null : "";
  /** A rename cannot leave its file system, so each other one holds its own files, at its top. */
  function lookAt(folder: string | undefined): { exists: boolean; holder: string | null } {
    if (folder === undefined) return { exists: true, holder: rootHolder };
    let answer = known.get(folder);
    if (answer) return answer;
    const [parent, found] = [foldersAbove(folder).at(-1), occupantOf(root, folder)];
    const exists = found?.file === folder && found.stats.isDirectory();
    const isMount = exists && !canRename(onDisk(root, parent ?? ""), onDisk(root, folder));
    known.set(folder, (answer = { exists, holder: isMount ? folder : lookAt(parent).holder }));
    return answer;
  }
  const holderOf = (file: string): string | null => lookAt(foldersAbove(file).at(-1)).holder;

  const written = changes.filter(({ write }) => write !== "no");
  const needed = written.flatMap(({ file, entry }) => [
    ...foldersAbove(file),
    ...(isGitlink(entry) ? [file] : []),
  ]);
  return {
    leaving: leaving.map((each) => ({ ...each, holder: holderOf(each.file) })),
    folders: [...new Set(needed)].filter((folder) => !lookAt(folder).exists),
    arriving: written.flatMap(({ file, entry }) =>
      isGitlink(entry) ? [] : [{ file, holder: holderOf(file), stamp: null }],
    ),
    emptied,
  };
}

/** Two mounts of one device have the same number, but the kernel tells them apart before it looks for the file. */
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
async function bringNear(record: MoveRecord, { leaving, arriving }: Steps): Promise<void> {
  for (const holder of holdersOf([...leaving, ...arriving])) {
    const folder = record.holderAt(holder);
    await mkdir(folder).catch(cannot("write in", holder || "the folder"));
    await writeFile(Buffer.concat([folder, Buffer.from("/.gitignore")]), "*\n");
  }
  for (const [n, placed] of arriving.entries()) {
    if (placed.holder === null) continue;
    const [staged, near] = [record.newFile({ ...placed, holder: null }, n), record.newFile(placed, n)];
    const stats = await lstat(staged);
    const copy = stats.isSymbolicLink()
      ? symlink(await readlink(staged, "buffer"), near)
      : copyFile(staged, near).then(() => chmod(near, stats.mode));
    await copy.catch(cannot("write", placed.file));
  }
}

/**
 * Takes the branch's lock, asks the hook, and lets go. The real update runs no hook: by then the agent's files are in
 * place, and the hook may be one of them or call one.
 */
async function rehearse(repo: Git, { head, target, env, asksHook }: Move): Promise<void> {
  const input = `start\nupdate HEAD ${target} ${head ?? "0".repeat(target.length)}\nprepare\nabort\n`;
  const inherit = { ...(process.env as Record<string, string>), ...env };
  const { exitCode, stderr } = await repo.attempt(["update-ref", "--stdin"], {
    input,
    inherit,
    hooks: asksHook,
  });
  if (exitCode === 0) return;
  throw new Error(
    stderr.includes("aborted by hook") ? `your reference-transaction hook refused it: ${stderr}` : stderr,
  );
}

async function moveBranch(repo: Git, { head, target }: Steps): Promise<void> {
  const { exitCode, stderr } = await repo.attempt([
    "update-ref",
    "-m",
    "pitwall: land",
    "HEAD",
    target,
    head ?? "",
  ]);
  if (exitCode !== 0 && (await repo.resolve("HEAD")) !== target) throw new Error(stderr);
}

async function finish(repo: Git, record: MoveRecord, steps: Steps): Promise<void> {
  await record.prune(steps);
  // Without room for this, git only has more to read.
  if (await record.holdsLock())
    await refreshIndex(repo, record.index, record.at("draft")).catch(() => undefined);
  await record.discard();
}

function rollBack(record: MoveRecord, steps: Steps, cause: string, spared?: Set<string>): Promise<string[]> {
  return record.undo(steps, spared).catch((error: unknown) => {
    throw new Failure(
      "failed",
      `The checkout is half changed: ${cause}, and going back failed too: ${messageOf(error)}. Your files are safe in ${record.folder}. Mend the cause, and the next landing first puts them back.`,
    );
  });
}

async function explained(repo: Git, error: unknown, record?: MoveRecord): Promise<Failure> {
  if (error instanceof InTheWay) return error;
  if (error instanceof AgentsFilesInCheckout)
    return new Failure("failed", `${error.message}\nNothing was changed.`);
  // git only says that it could not write.
  const probe = record && writeFile(path.join(record.folder, "probe"), Buffer.alloc(PROBE_BYTES, 1));
  const codes = [codeOf(error), await probe?.then(() => "", codeOf)];
  const cause = messageOf(error)
    .replace(/^git [\w-]+ failed in .*?: /, "")
    .replace(/\.$/, "");
  const [problem, remedy] =
    codes.some((code) => code === "ENOSPC" || code === "EDQUOT") || /no space left/i.test(cause)
      ? [`The disk that holds ${repo.folder} is full (${cause}).`, "Free some space"]
      : [`Could not update ${repo.folder}: ${cause || "git was ended by a signal"}.`, "Mend that"];
  return new Failure("failed", `${problem}\nNothing was changed. ${remedy}, then land again.`);
}

/** Finishes or rolls back a move that was cut off. Null when there is none, or it had not begun. */
export async function settleMove(store: Store, repo: Git): Promise<Settled | null> {
  let settled: Settled | null = null;
  for (const record of MoveRecord.allIn(repo, await gitFolderOf(repo), prefixOf(store))) {
    const steps = record.read();
    if (steps) settled = { target: steps.target, ...(await settle(repo, record, steps)) };
    if (steps && settled?.outcome === "finished") await finish(repo, record, steps);
    else await record.discard();
  }
  return settled;
}

async function settle(repo: Git, record: MoveRecord, steps: Steps): Promise<Omit<Settled, "target">> {
  const { branch, head, target } = steps;
  await unlockBranch(repo, steps);
  const now = await repo.resolve("HEAD");
  if (record.isReadyToCommit(steps)) {
    const isUnmoved = now === head && (await currentBranch(repo)) === branch;
    const isUntouched = stampAt(record.index) === steps.index;
    if (isUnmoved && (isUntouched || (await isStaged(repo, steps))))
      await moveBranch(repo, steps).catch(console.error);
    const tip = await repo.resolve(`refs/heads/${branch}`);
    if (tip !== head && tip !== null && (await repo.isAncestor(target, tip)))
      return { outcome: "finished", kept: [] };
    if (!isUnmoved || !isUntouched) return { outcome: "overtaken", kept: [] };
  }
  const committed = now === null || now === head ? [] : await changedSince(repo, head, now);
  return {
    outcome: "rolled back",
    kept: await rollBack(record, steps, "it was cut off", new Set(committed)),
  };
}

async function changedSince(repo: Git, head: string | null, commit: string): Promise<string[]> {
  return [...(await differences(repo, head ?? (await repo.run(["mktree"])), commit)).keys()];
}

/** False once the person has taken any of the move out of the index, as with `git reset`. */
async function isStaged(repo: Git, { head, target }: Steps): Promise<boolean> {
  const differing = new Set(await repo.listBytes(["diff-index", "--cached", "-z", "--name-only", target]));
  return (await changedSince(repo, head, target)).every((file) => !differing.has(file));
}

/** A git that was killed along with the engine leaves its locks. The branch's names the commit, so it is known for ours. */
async function unlockBranch(repo: Git, { branch, target }: Steps): Promise<void> {
  const lock = await repo.gitPath(`refs/heads/${branch}.lock`);
  if (!existsSync(lock) || (await readFile(lock, "utf8").catch(() => "")).trim() !== target) return;
  for (const file of [lock, await repo.gitPath("HEAD.lock")]) await rm(file, { force: true });
}

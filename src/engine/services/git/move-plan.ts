// Plans a move of a checkout: what would change, and which of the person's changes block it. Paths are bytes in
// Latin-1, as `Git.listBytes` gives them. An index entry is `MODE ID`.
import { type BigIntStats, lstatSync, readdirSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { copyIndex, withIndex } from "./checkout.ts";
import { changesBetween, GITLINK } from "./commits.ts";
import { asUtf8, type Git, type GitOptions, parentFolders } from "./git.ts";

type IndexEntry = string | undefined;

export interface PlannedChange {
  file: string;
  /** Undefined takes the file out of the index. */
  entry: IndexEntry;
  /** `if-wanted` is a new file, which a sparse checkout may leave out. */
  write: "yes" | "no" | "if-wanted";
  skipWorktree: boolean;
  assumeUnchanged: boolean;
}

export interface MovePlan {
  /** The index that the plan was made for. */
  index: Map<string, Staged>;
  changes: PlannedChange[];
  /** What must be moved out of the way, each folder after its files. A folder has no stamp. */
  leaving: { file: string; stamp: string | null; isEdited?: boolean }[];
  edits: Edit[];
  /** Folders to remove afterwards if they are empty, deepest first. */
  emptied: string[];
}

/** An uncommitted change of the person's, in a regular file that the move changes too. */
export interface Edit {
  file: string;
  head: IndexEntry;
  staged: IndexEntry;
  target: string;
  /** The file on disk, and what it was edited from. Null if it is the old or the new version. */
  unstaged: { base: string; current: string } | null;
  /** To throw if it does not merge. */
  blocked: MoveBlocked;
}

interface Staged {
  entry: string;
  isUnmerged: boolean;
  skipWorktree: boolean;
  assumeUnchanged: boolean;
}

interface Versions {
  head: IndexEntry;
  target: IndexEntry;
  /** The person's uncommitted version that the task included, or null. */
  included: IndexEntry | null;
  /** The version that the person's later edits start from. */
  base: IndexEntry;
}

interface MoveRange {
  from: string;
  to: string;
  included?: string;
  carriesEdits?: boolean;
}

/**
 * `included` is the commit of the uncommitted changes that the task began with. They are part of its work, so
 * they do not block the move if they are unchanged. Throws `MoveBlocked`, and writes only in `scratch`.
 */
export async function planMove(
  repo: Git,
  { from, to, included, carriesEdits }: MoveRange,
  scratch: string,
): Promise<MovePlan> {
  const [versions, index, emptyBlob] = await Promise.all([
    versionsOf(repo, from, to, included),
    readIndex(repo),
    repo.run(["hash-object", "--stdin"]),
  ]);
  // Before the files are read, so that an edit in between is noticed.
  const stamps = new Map<string, string>();
  for (const [file, { included: taken }] of versions) {
    const found = index.has(file) || taken ? occupantOf(repo.folder, file) : undefined;
    if (found?.file === file && !found.stats.isDirectory()) stamps.set(file, stampOf(found.stats));
  }
  const hashed = await hashFiles(repo, index, [...stamps.keys()], path.join(scratch, "hashed"));

  const plan: MovePlan = { index, changes: [], leaving: [], edits: [], emptied: [] };
  for (const [file, { head, target, included: taken, base }] of versions) {
    const { entry, isUnmerged, skipWorktree = false, assumeUnchanged = false } = index.get(file) ?? {};
    if (isUnmerged) throw new MoveBlocked(`${asUtf8(file)} has an unresolved conflict.`, "Resolve it");
    // An empty blob is how `git add --intent-to-add` shows, and there is nothing in it to lose.
    const staged = head === undefined && entry?.endsWith(emptyBlob) ? undefined : entry;
    const stamp = stamps.get(file);
    const hasNoFile = stamp === undefined && (skipWorktree || isGitlink(staged));
    const current = hasNoFile ? staged : stamp && hashed.get(file)?.entry;
    let unstaged: Edit["unstaged"] = null;

    if (taken === current || (taken && isGitlink(taken) && stamp === undefined)) {
      if (![head, taken, target].includes(staged))
        throw new MoveBlocked(
          `${asUtf8(file)} is partly staged, and landing would lose the staged version.`,
          "Commit that, or give it up with `git add` or `git restore --staged`",
        );
    } else if (head === target || staged === target) {
      continue;
    } else if (staged !== head || (current !== head && (current ?? target) !== undefined)) {
      const flag = skipWorktree ? "skip-worktree" : assumeUnchanged && "assume-unchanged";
      const blocked = flag
        ? new MoveBlocked(
            `Your changes to ${asUtf8(file)} are in the way, though ${flag} hides them from git status.`,
            `Run \`git update-index --no-${flag}\` on it, and commit or stash them`,
          )
        : uncommittedError(file);
      if (!carriesEdits || stamp === undefined || !isRegular(current) || !isRegular(target)) throw blocked;
      if (current !== head && current !== target) {
        if (!isRegular(base)) throw blocked;
        unstaged = { base, current };
      }
      plan.edits.push({ file, head, staged: staged === taken ? head : staged, target, unstaged, blocked });
    }

    if (stamp !== undefined && current !== target)
      plan.leaving.push({ file, stamp, isEdited: unstaged !== null });
    const isNeeded = target !== undefined && current !== target && !(skipWorktree && hasNoFile);
    const write = !isNeeded ? "no" : current === undefined ? "if-wanted" : "yes";
    plan.changes.push({ file, entry: target, write, skipWorktree, assumeUnchanged });
  }
  refuseStagedClash(plan);
  await checkDestinations(repo, plan);
  plan.emptied = emptiedBy(plan);
  return plan;
}

/** Adds the changes to the index that leave the difference between two commits unstaged, where it is staged as it is. */
export async function withUnstaged(
  repo: Git,
  { index, changes }: Pick<MovePlan, "index" | "changes">,
  { from, to }: MoveRange,
): Promise<PlannedChange[]> {
  const all = new Map(changes.map((change) => [change.file, change]));
  for (const [file, [committed, uncommitted]] of await differences(repo, from, to)) {
    const { entry, skipWorktree = false, assumeUnchanged = false } = all.get(file) ?? index.get(file) ?? {};
    if (entry === uncommitted)
      all.set(file, { file, entry: committed, write: "no", skipWorktree, assumeUnchanged });
  }
  refuseStagedClash({ index, changes: [...all.values()] });
  return [...all.values()];
}

/** The person's changes or untracked files block the move. */
export class MoveBlocked extends Failure {
  /** The problem alone, if an ignored file causes it. */
  readonly ignored: string | undefined;

  constructor(problem: string, remedy: string, isIgnored = false) {
    super(`${problem} Nothing was changed. ${remedy}, then try again.`);
    this.ignored = isIgnored ? problem : undefined;
  }
}

export function isGitlink(entry: IndexEntry): boolean {
  return entry?.startsWith(GITLINK) === true;
}

export function isRegular(entry: IndexEntry): entry is string {
  return entry?.startsWith("100") === true;
}

export function onDisk(folder: string, file: string): Buffer {
  return Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(file, "latin1")]);
}

/** Changes when a file is edited or replaced, and not when it is renamed. */
export function stampOf({ ino, size, mtimeNs, mode }: BigIntStats): string {
  return [ino, size, mtimeNs, mode].join(":");
}

/** What exists at `file`, or the non-folder that blocks the path to it. Follows no symlink. */
export function occupantOf(root: string, file: string): { file: string; stats: BigIntStats } | undefined {
  for (const place of [...parentFolders(file), file]) {
    const stats = lstatSync(onDisk(root, place), { bigint: true, throwIfNoEntry: false });
    if (!stats) return undefined;
    if (place === file || !stats.isDirectory()) return { file: place, stats };
  }
  return undefined;
}

/** Everything under a folder, at any depth, except folders. */
export function* filesIn(root: string, folder: string): Generator<string> {
  for (const name of readdirSync(onDisk(root, folder), "latin1")) {
    const file = `${folder}/${name}`;
    if (lstatSync(onDisk(root, file)).isDirectory()) yield* filesIn(root, file);
    else yield file;
  }
}

export async function readIndex(repo: Git, options?: GitOptions): Promise<Map<string, Staged>> {
  const index = new Map<string, Staged>();
  for (const line of await repo.listBytes(["ls-files", "-z", "--stage", "-v"], options)) {
    const [, tag = "", entry = "", stage, file = ""] = /^(.) (\d+ \w+) (\d)\t(.*)$/s.exec(line) ?? [];
    const flags = { skipWorktree: /s/i.test(tag), assumeUnchanged: /[a-z]/.test(tag) };
    index.set(file, { entry, isUnmerged: stage !== "0", ...flags });
  }
  return index;
}

/** The old and new entry of each file that differs. */
async function differences(repo: Git, from: string, to: string): Promise<Map<string, IndexEntry[]>> {
  const entryOf = (mode: string, id: string | null): IndexEntry =>
    Number(mode) === 0 ? undefined : `${mode} ${id ?? ""}`;
  const entries = new Map<string, IndexEntry[]>();
  for (const { path: file, modeBefore, before, mode, blob } of await changesBetween(repo, from, to))
    entries.set(file, [entryOf(modeBefore, before), entryOf(mode, blob)]);
  return entries;
}

async function versionsOf(
  repo: Git,
  from: string,
  to: string,
  included?: string,
): Promise<Map<string, Versions>> {
  const versions = new Map<string, Versions>();
  for (const [file, [head, target]] of await differences(repo, from, to))
    versions.set(file, { head, target, included: null, base: head });
  if (included === undefined) return versions;
  const later = await differences(repo, included, to);
  for (const [file, [origin, taken]] of await differences(repo, `${included}^`, included)) {
    const target = later.has(file) ? later.get(file)?.[1] : taken;
    const { head } = versions.get(file) ?? { head: target };
    versions.set(file, { head, target, included: taken, base: head === origin ? taken : head });
  }
  return versions;
}

/** The entries that `git add` would make of these files, whatever flag hides their changes. */
async function hashFiles(
  repo: Git,
  index: Map<string, Staged>,
  files: string[],
  scratch: string,
): Promise<Map<string, Staged>> {
  if (files.length === 0) return new Map();
  const options = withIndex(scratch);
  await copyIndex(repo, scratch);
  const flagged = files.flatMap((file) => {
    const staged = index.get(file);
    return staged?.skipWorktree || staged?.assumeUnchanged ? [`${staged.entry}\t${file}`] : [];
  });
  await repo.feed(["update-index", "-z", "--index-info"], flagged, options);
  await repo.feed(["update-index", "--add", "--replace", "--info-only", "-z", "--stdin"], files, options);
  return readIndex(repo, options);
}

function uncommittedError(file: string): MoveBlocked {
  return new MoveBlocked(
    `Your uncommitted changes are in the way (${asUtf8(file)}).`,
    "Commit or stash them",
  );
}

/** An index cannot hold both `a` and `a/b`, and git would silently drop the person's entry. */
function refuseStagedClash({ index, changes }: Pick<MovePlan, "index" | "changes">): void {
  const changed = new Set(changes.map(({ file }) => file));
  const added = new Set(changes.flatMap(({ file, entry }) => (entry && !index.has(file) ? [file] : [])));
  if (added.size === 0) return;
  const folders = new Set([...added].flatMap(parentFolders));
  for (const file of index.keys())
    if (!changed.has(file) && (folders.has(file) || parentFolders(file).some((above) => added.has(above))))
      throw uncommittedError(file);
}

/** Throws if a file that stays is where a new file has to go. A folder whose files all leave is moved away too. */
async function checkDestinations(repo: Git, { changes, leaving }: MovePlan): Promise<void> {
  const ignoresCase = (await repo.ask(["config", "--type=bool", "core.ignoreCase"])) === "true";
  const nameOf = (file: string): string => (ignoresCase ? file.toLowerCase() : file);
  const stamps = new Map(leaving.map(({ file, stamp }) => [nameOf(file), stamp]));
  const stays = (file: string): boolean => {
    const stamp = stamps.get(nameOf(file));
    return stamp !== stampOf(lstatSync(onDisk(repo.folder, file), { bigint: true }));
  };
  for (const { file, entry, write } of changes) {
    const found = write === "no" ? undefined : occupantOf(repo.folder, file);
    if (!found || (found.stats.isDirectory() && isGitlink(entry))) continue;
    for (const other of found.stats.isDirectory() ? filesIn(repo.folder, file) : [found.file])
      if (stays(other)) throw await untrackedError(repo, other);
    if (found.stats.isDirectory()) leaving.push({ file, stamp: null });
  }
}

/** git would silently overwrite an ignored file, which may be the person's only copy of `.env`. */
async function untrackedError(repo: Git, file: string): Promise<MoveBlocked> {
  const input = Buffer.from(`./${file}\0`, "latin1");
  const { exitCode } = await repo.attempt(["check-ignore", "-z", "--stdin"], { input });
  return exitCode === 0
    ? new MoveBlocked(`Your ignored file ${asUtf8(file)} is in the way.`, "Move it aside", true)
    : uncommittedError(file);
}

function emptiedBy({ index, changes, leaving }: MovePlan): string[] {
  const removed = new Set(leaving.map(({ file }) => file));
  const kept = new Set(changes.flatMap(({ file, entry }) => (entry ? [file] : [])));
  const folders = changes.flatMap(({ file, entry }) => {
    if (entry) return [];
    if (isGitlink(index.get(file)?.entry)) return [...parentFolders(file), file];
    return removed.has(file) ? parentFolders(file) : [];
  });
  return [...new Set(folders)].filter((folder) => !kept.has(folder)).sort((a, b) => b.length - a.length);
}

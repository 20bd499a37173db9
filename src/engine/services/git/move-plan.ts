import { type BigIntStats, lstatSync, readdirSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { copyIndex, withIndex } from "./checkout.ts";
import { type Git, type GitOptions, asUtf8 } from "./git.ts";

// What moving a checkout to another commit would change, and what of the person's is in the way.
// Paths have one character for each byte, as `Git.listBytes` gives them. An entry is `MODE ID`.

type Entry = string | undefined;

export interface Change {
  file: string;
  /** Undefined takes the file out of the index. */
  entry: Entry;
  /** `if-wanted` is a new file, which a sparse checkout may leave out. */
  write: "yes" | "no" | "if-wanted";
  skipWorktree: boolean;
  assumeUnchanged: boolean;
}

export interface MovePlan {
  /** The index that the plan was made for. */
  index: Map<string, Staged>;
  changes: Change[];
  /** What has to make room, each folder after its files. A folder has no stamp. */
  leaving: { file: string; stamp: string | null }[];
  /** Folders that go afterwards if they are empty, the deepest first. */
  emptied: string[];
}

interface Staged {
  entry: string;
  isUnmerged: boolean;
  skipWorktree: boolean;
  assumeUnchanged: boolean;
}

/** Something of the person's keeps the checkout from moving. */
export class InTheWay extends Failure {
  /** The first sentence, where that is about an ignored file. */
  readonly ignored: string | undefined;

  constructor(problem: string, remedy: string, isIgnored = false) {
    super("failed", `${problem} Nothing was changed. ${remedy}, then land again.`);
    this.ignored = isIgnored ? problem : undefined;
  }
}

export const isGitlink = (entry: Entry): boolean => entry?.startsWith("160000") === true;

export function onDisk(folder: string, file: string): Buffer {
  return Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(file, "latin1")]);
}

/** The outermost first. */
export function foldersAbove(file: string): string[] {
  return Array.from(file.matchAll(/\//g), ({ index }) => file.slice(0, index));
}

/** Changes when a file is edited or replaced, and not when it is renamed. */
export function stampOf({ ino, size, mtimeNs, mode }: BigIntStats): string {
  return [ino, size, mtimeNs, mode].join(":");
}

/** What stands at `file`, or in the place of a folder above it. No link is followed. */
export function occupantOf(root: string, file: string): { file: string; stats: BigIntStats } | undefined {
  for (const place of [...foldersAbove(file), file]) {
    const stats = lstatSync(onDisk(root, place), { bigint: true, throwIfNoEntry: false });
    if (!stats) return undefined;
    if (place === file || !stats.isDirectory()) return { file: place, stats };
  }
  return undefined;
}

/** All that a folder holds at any depth, other than folders. */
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

export async function differences(repo: Git, from: string, to: string): Promise<Map<string, [Entry, Entry]>> {
  const fields = await repo.listBytes(["diff-tree", "-r", "-z", "--ignore-submodules=none", from, to]);
  const entryOf = (mode = "", id = ""): Entry => (Number(mode) === 0 ? undefined : `${mode} ${id}`);
  const found = new Map<string, [Entry, Entry]>();
  for (let n = 0; n < fields.length; n += 2) {
    const [oldMode, newMode, oldId, newId] = fields[n]?.slice(1).split(" ") ?? [];
    found.set(fields[n + 1] ?? "", [entryOf(oldMode, oldId), entryOf(newMode, newId)]);
  }
  return found;
}

interface Versions {
  head: Entry;
  target: Entry;
  /** The uncommitted version that the task took along. Null where it took none. */
  included: Entry | null;
}

async function versionsOf(
  repo: Git,
  from: string,
  to: string,
  included?: string,
): Promise<Map<string, Versions>> {
  const versions = new Map<string, Versions>();
  for (const [file, [head, target]] of await differences(repo, from, to))
    versions.set(file, { head, target, included: null });
  if (included === undefined) return versions;
  const later = await differences(repo, included, to);
  for (const [file, [, taken]] of await differences(repo, `${included}^`, included)) {
    const target = later.has(file) ? later.get(file)?.[1] : taken;
    versions.set(file, { head: target, target, ...versions.get(file), included: taken });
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

/**
 * `included` is the commit of uncommitted changes that a task took along. They come back as part of its work,
 * so those that are still the same are not in the way. Throws `InTheWay`, and writes only in `scratch`.
 */
export async function planMove(
  repo: Git,
  { from, to, included }: { from: string; to: string; included?: string },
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

  const plan: MovePlan = { index, changes: [], leaving: [], emptied: [] };
  for (const [file, { head, target, included: taken }] of versions) {
    const {
      entry,
      isUnmerged = false,
      skipWorktree = false,
      assumeUnchanged = false,
    } = index.get(file) ?? {};
    if (isUnmerged) throw new InTheWay(`${asUtf8(file)} has an unresolved conflict.`, "Resolve it");
    // That is how `git add --intent-to-add` shows, and it holds nothing to lose.
    const staged = head === undefined && entry?.endsWith(emptyBlob) ? undefined : entry;
    const stamp = stamps.get(file);
    const hasNoFile = stamp === undefined && (skipWorktree || isGitlink(staged));
    const current = hasNoFile ? staged : stamp && hashed.get(file)?.entry;

    if (taken === current || (taken && isGitlink(taken) && stamp === undefined)) {
      if (![head, taken, target].includes(staged))
        throw new InTheWay(
          `${asUtf8(file)} is partly staged, and landing would lose the staged version.`,
          "Commit that, or give it up with `git add` or `git restore --staged`",
        );
    } else if (head === target || staged === target) {
      continue;
    } else if (staged !== head || (current !== head && (current ?? target) !== undefined)) {
      const flag = skipWorktree ? "skip-worktree" : assumeUnchanged && "assume-unchanged";
      throw flag
        ? new InTheWay(
            `Your changes to ${asUtf8(file)} are in the way, though ${flag} hides them from git status.`,
            `Run \`git update-index --no-${flag}\` on it, and commit or stash them`,
          )
        : uncommitted(file);
    }

    if (stamp !== undefined && current !== target) plan.leaving.push({ file, stamp });
    const isNeeded = target !== undefined && current !== target && !(skipWorktree && hasNoFile);
    const write = !isNeeded ? "no" : current === undefined ? "if-wanted" : "yes";
    plan.changes.push({ file, entry: target, write, skipWorktree, assumeUnchanged });
  }
  refuseStagedClash(plan);
  await makeRoom(repo, plan);
  plan.emptied = emptiedBy(plan);
  return plan;
}

function uncommitted(file: string): InTheWay {
  return new InTheWay(`Your uncommitted changes are in the way (${asUtf8(file)}).`, "Commit or stash them");
}

/** An index cannot hold both `a` and `a/b`, and git would drop the person's without a word. */
function refuseStagedClash({ index, changes }: MovePlan): void {
  const changed = new Set(changes.map(({ file }) => file));
  const added = new Set(changes.flatMap(({ file, entry }) => (entry && !index.has(file) ? [file] : [])));
  if (added.size === 0) return;
  const folders = new Set([...added].flatMap(foldersAbove));
  for (const file of index.keys())
    if (!changed.has(file) && (folders.has(file) || foldersAbove(file).some((above) => added.has(above))))
      throw uncommitted(file);
}

/** Refuses if anything that stays is where a file has to go. A folder that would be left without files gives way. */
async function makeRoom(repo: Git, { changes, leaving }: MovePlan): Promise<void> {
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
      if (stays(other)) throw await untracked(repo, other);
    if (found.stats.isDirectory()) leaving.push({ file, stamp: null });
  }
}

/** git would overwrite an ignored file without a word, and it may be the person's only copy of their `.env`. */
async function untracked(repo: Git, file: string): Promise<InTheWay> {
  const input = Buffer.from(`./${file}\0`, "latin1");
  const { exitCode } = await repo.attempt(["check-ignore", "-z", "--stdin"], { input });
  return exitCode === 0
    ? new InTheWay(`Your ignored file ${asUtf8(file)} is in the way.`, "Move it aside", true)
    : uncommitted(file);
}

function emptiedBy({ index, changes, leaving }: MovePlan): string[] {
  const removed = new Set(leaving.map(({ file }) => file));
  const kept = new Set(changes.flatMap(({ file, entry }) => (entry ? [file] : [])));
  const folders = changes.flatMap(({ file, entry }) => {
    if (entry) return [];
    if (isGitlink(index.get(file)?.entry)) return [...foldersAbove(file), file];
    return removed.has(file) ? foldersAbove(file) : [];
  });
  return [...new Set(folders)].filter((folder) => !kept.has(folder)).sort((a, b) => b.length - a.length);
}

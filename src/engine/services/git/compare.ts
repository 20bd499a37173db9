// Compares two changes: which files both touch, and whether git can merge them.
import { createHash } from "node:crypto";
import { type Git, parentFolders } from "./git.ts";
import { fileChanges } from "./hunks.ts";
import { applyChange, type Merged } from "./merge.ts";
import { WITHOUT_LARGE_FILES } from "./patch.ts";

const NUMSTAT_ENTRY = /(\d+|-)\t(\d+|-)\t(?:\0[^\0]+\0)?([^\0]+)\0/g;
/** Where a file and a folder want one name, git moves the file to `NAME~SIDE`. */
const MOVED_ASIDE = /~(HEAD|[0-9a-f]{40,64})$/;

interface FileChange {
  /** Two for a rename. */
  names: string[];
  /** Each is a mode and a blob. */
  before: string;
  after: string;
}

export interface ChangeSet {
  from: string;
  to: string;
  /** By each of their names. */
  files: Map<string, FileChange>;
  /** Those that hold a changed file. */
  folders: Set<string>;
}

export type Pair = [ChangeSet, ChangeSet];

export interface LineCount {
  file: string;
  added: number;
  removed: number;
}

export async function readChangeSet(git: Git, from: string, to: string): Promise<ChangeSet> {
  const files: ChangeSet["files"] = new Map();
  for (const { path, previous, old, new: fresh } of await fileChanges(git, from, to)) {
    const names = [...new Set([previous, path])];
    const change = { names, before: `${old.mode} ${old.blob}`, after: `${fresh.mode} ${fresh.blob}` };
    for (const each of names) files.set(each, change);
  }
  return { from, to, files, folders: new Set([...files.keys()].flatMap(parentFolders)) };
}

/** A binary file has no lines. */
export async function countChangedLines(git: Git, from: string, to: string): Promise<LineCount[]> {
  const format = ["-r", "-z", "--numstat", "--find-renames", "--ignore-submodules=none"];
  const listing = await git.run([...WITHOUT_LARGE_FILES, "diff-tree", ...format, from, to]);
  return Array.from(listing.matchAll(NUMSTAT_ENTRY), ([, added, removed, file = ""]) => ({
    file,
    added: Number(added) || 0,
    removed: Number(removed) || 0,
  }));
}

/** The names that both change, sorted. A file does not count where one starts from what the other made of it. */
export function sharedFiles(a: ChangeSet, b: ChangeSet): string[] {
  const shared: string[] = [];
  for (const [name, ours] of a.files) {
    const theirs = b.files.get(name);
    const buildsOn = a.from !== b.from && (ours.after === theirs?.before || ours.before === theirs?.after);
    if (theirs ? !buildsOn : b.folders.has(name)) shared.push(name);
  }
  for (const name of b.files.keys()) if (a.folders.has(name) && !a.files.has(name)) shared.push(name);
  return shared.sort();
}

/** The same for any two changes that do the same to the shared files, so other files can change without a new merge. */
export function mergeKey(a: ChangeSet, b: ChangeSet, shared: string[]): string {
  const sides = [a, b].map(({ files }) => JSON.stringify(shared.map((name) => files.get(name) ?? name)));
  return createHash("sha256").update(sides.sort().join()).digest("base64");
}

/**
 * The shared files in which the two changes conflict. Where they start from different commits, applying one to the
 * other's result also meets what lies between those, so a conflict counts only if it is there in both directions.
 */
export async function trialMerge(git: Git, repo: Git, [a, b]: Pair, shared: string[]): Promise<string[]> {
  let files = shared;
  for (const [change, onto] of [[a, b] as const, ...(a.from === b.from ? [] : [[b, a] as const])]) {
    if (files.length === 0) break;
    const merged = await applyChange(git, change.from, change.to, onto.to);
    const conflicts = await withoutUnionMerges(repo, merged);
    const failed = new Set(conflicts.map((name) => name.replace(MOVED_ASIDE, "")));
    // A renamed file's conflict is under its new name.
    files = files.filter((file) =>
      [a, b].some((side) => side.files.get(file)?.names.some((name) => failed.has(name))),
    );
  }
  return files;
}

/** The conflicts, but for those that the attributes in the person's checkout settle by keeping both sides' lines. */
async function withoutUnionMerges(repo: Git, { conflicts, versions }: Merged): Promise<string[]> {
  if (conflicts.length === 0) return [];
  const input = `${conflicts.join("\0")}\0`;
  const fields = (await repo.attempt(["check-attr", "-z", "--stdin", "merge"], { input })).stdout.split("\0");
  const bothHave = [...versions.values()].map(([, ours, theirs]) => ours && theirs);
  return conflicts.filter((_, index) => !(bothHave[index] && fields[3 * index + 2] === "union"));
}

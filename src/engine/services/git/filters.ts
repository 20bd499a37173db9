import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import {
  type Change,
  changesIn,
  type Commit,
  type Entry,
  isFile,
  readObjects,
  rewrite,
  startsOf,
} from "./commits.ts";
import { asUtf8 } from "./git.ts";
import { driverOf, FilterFailure, filtersAt, type Host, isGitCrypt, runFilter } from "./filter-driver.ts";
import { lfsFolderOf, lfsObject, parsePointer, POINTER_BYTES } from "./lfs.ts";
import { type Filtered, filteredBlobs, filterRecords, GIT_CRYPT_MARK, remember } from "./readable.ts";
import type { Store } from "./store.ts";

// Decides which files of a task's commits have yet to pass through the person's clean filters, and passes them.

const COMPARED_BYTES = 64 * 1024;
const BLOBS_PER_SEARCH = 1000;
const RAW_LOG = "log --format= --no-show-signature --root -m --raw -z --no-abbrev --no-renames".split(" ");

/** The attributes of a commit, those of the checkout (null), or those that `to` has and `from` lacks. */
export type Rules = string | null | { from: string; to: string };

export interface Filtering extends Host {
  task: string;
  /** The attributes that are the person's word, the newest first. */
  rules: Rules[];
  /** The person's commits. What their history has under a filter has been through it. */
  history: string[];
}

export interface FilteredFile extends Change {
  commit: string;
  filter: string;
  /** Only attributes that the work brings put it under the filter. */
  isByAgent: boolean;
  /** The work's own attributes no longer put it there. */
  isDropped: boolean;
}

/** A fault of the work, which its agent can mend. */
export interface Refusal {
  commit: string;
  text: string;
}

const keyOf = (filter: string, blob: string): string => `${filter} ${blob}`;
const isWellKnown = (filter: string): boolean => filter === "lfs" || isGitCrypt(filter);
const blobsOf = (files: Entry[]): string[] => files.map(({ blob }) => blob);

function byFilter(files: FilteredFile[]): Map<string, FilteredFile[]> {
  const groups = new Map(files.map(({ filter }): [string, FilteredFile[]] => [filter, []]));
  for (const file of files) groups.get(file.filter)?.push(file);
  return groups;
}

async function filtersBy(context: Filtering, rules: Rules, paths: string[]): Promise<Map<string, string>> {
  if (rules === null || typeof rules === "string") return filtersAt(context, rules, paths);
  const [old, now] = await Promise.all([
    filtersAt(context, rules.from, paths),
    filtersAt(context, rules.to, paths),
  ]);
  return new Map([...now].filter(([path, filter]) => old.get(path) !== filter));
}

/** The filter of each path that has one, by the person's rules or else by those of `tree`. */
async function filtersOf(context: Filtering, tree: string, files: Entry[]): Promise<Map<string, string>> {
  const paths = [...new Set(files.map(({ path }) => path))];
  const found = await Promise.all([...context.rules, tree].map((rules) => filtersBy(context, rules, paths)));
  return new Map(found.reverse().flatMap((filters) => [...filters]));
}

/** Every file that `commits` write under a filter. */
export async function filteredFiles(context: Filtering, commits: Commit[]): Promise<FilteredFile[]> {
  const written = ({ changes }: Commit): Change[] =>
    changes.filter((each) => isFile(each) && each.blob !== each.before);
  const paths = [...new Set(commits.flatMap(written).map(({ path }) => path))];
  const last = commits.at(-1);
  if (!last || paths.length === 0) return [];
  const [final = new Map<string, string>(), ...persons] = await Promise.all(
    [last.id, ...context.rules].map((rules) => filtersBy(context, rules, paths)),
  );
  const changesRules = commits.some(({ changes }) =>
    changes.some(({ path }) => path.endsWith(".gitattributes")),
  );
  const files: FilteredFile[] = [];
  for (const commit of commits) {
    const changes = written(commit);
    const names = changes.map(({ path }) => path);
    const own = changesRules && commit !== last ? await filtersAt(context, commit.id, names) : final;
    for (const change of changes) {
      const theirs = persons.find((filters) => filters.has(change.path))?.get(change.path);
      const filter = theirs ?? own.get(change.path) ?? final.get(change.path);
      if (filter === undefined) continue;
      const isDropped = final.get(change.path) !== filter && persons.at(-1)?.get(change.path) === filter;
      files.push({ ...change, commit: commit.id, filter, isByAgent: theirs === undefined, isDropped });
    }
  }
  return files;
}

/** Those that have not been through their filter, and those that cannot go through it. No clean filter runs on them. */
export async function surveyFilters(
  context: Filtering,
  files: FilteredFile[],
): Promise<{ pending: FilteredFile[]; refusals: Refusal[] }> {
  const pending: FilteredFile[] = [];
  const refusals: Refusal[] = [];
  if (files.length === 0) return { pending, refusals };
  const { repo, store } = context;
  const done = new Set((await filterRecords(store)).map(({ filter, stored }) => keyOf(filter, stored)));
  const isOpen = ({ filter, blob }: FilteredFile): boolean => !done.has(keyOf(filter, blob));
  const starts = await startsOf(store, blobsOf(files.filter(isOpen)), POINTER_BYTES);
  const startOf = ({ blob }: FilteredFile): string => starts.get(blob) ?? "";
  const doubtful = files.filter((file) => isOpen(file) && mayBeStored(file.filter, startOf(file)));
  for (const key of await storedInHistory(context, doubtful)) done.add(key);
  const lfsFolder = await lfsFolderOf(repo);

  for (const file of files.filter(isOpen)) {
    const { filter, commit } = file;
    const refuse = (why: string): void => void refusals.push({ commit, text: `${asUtf8(file.path)} ${why}` });
    const pointer = parsePointer(startOf(file));
    if (filter === "lfs" && mayBeStored(filter, startOf(file))) {
      if (!pointer) refuse("is a Git LFS pointer that was edited. Restore it, or replace the whole file.");
      else if (!existsSync(lfsObject(lfsFolder, pointer.oid)))
        refuse(
          "is a Git LFS pointer to content that the developer does not have. Commit the content itself: run `git lfs uninstall` if you installed it, then `git add --renormalize` the file.",
        );
    } else if (isGitCrypt(filter) && mayBeStored(filter, startOf(file))) {
      if (!(await decrypts(context, file)))
        refuse("is encrypted, and was edited as it is stored. Restore it, or replace the whole file.");
    } else if (file.isByAgent && !isWellKnown(filter)) {
      refuse(
        `is under the filter ${filter} only by the work's own .gitattributes. Only the developer may add that rule.`,
      );
    } else if (file.path.startsWith("-") && !isWellKnown(filter)) {
      refuse(`has a name that the filter ${filter} could take for an option. Rename it.`);
    } else if (filter !== "lfs" || startOf(file) !== "") pending.push(file);
  }
  return { pending, refusals };
}

/** LFS and git-crypt mark what they store. With any other filter, every blob may be its output. */
function mayBeStored(filter: string, start: string): boolean {
  if (filter === "lfs") return start.startsWith("version https://git-lfs.github.com/spec/");
  return !isGitCrypt(filter) || start.startsWith(GIT_CRYPT_MARK);
}

/** The keys of the blobs that were only moved, copied or brought back. */
async function storedInHistory(context: Filtering, files: Entry[]): Promise<string[]> {
  const { repo, store, history } = context;
  if (files.length === 0) return [];
  // The search reads the whole history, so it is only for blobs that the repository has at all.
  const input = [...new Set(blobsOf(files))].join("\n");
  const env = { GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" };
  const { stdout, exitCode } = await repo.attempt(["cat-file", "--batch-check"], { input, env });
  const blobs = exitCode === 0 ? (stdout.match(/^\w+(?= blob)/gm) ?? []) : blobsOf(files);
  // Uncommitted changes that a task took along are in the store alone.
  const found = changesIn(
    await store.run([...RAW_LOG, "--no-walk", ...history, "--"], { encoding: "latin1" }),
  );
  for (let at = 0; at < blobs.length; at += BLOBS_PER_SEARCH) {
    const wanted = blobs.slice(at, at + BLOBS_PER_SEARCH).map((blob) => `--find-object=${blob}`);
    for (const change of changesIn(
      await store.run([...RAW_LOG, ...wanted, ...history, "--"], { encoding: "latin1" }),
    ))
      found.push(change);
  }
  const paths = [...new Set(found.map(({ path }) => path))];
  const rules = await Promise.all(context.rules.map((each) => filtersBy(context, each, paths)));
  return found.flatMap(({ path, blob }) => rules.map((filters) => keyOf(filters.get(path) ?? "", blob)));
}

/** git-crypt notices any change to what it has encrypted. */
function decrypts(context: Filtering, file: FilteredFile): Promise<boolean> {
  return runFilter(context, file.filter, "smudge", [file]).then(
    () => true,
    (error: unknown) => {
      if (
        error instanceof FilterFailure &&
        /tampered|not found in the key|does not contain/i.test(error.message)
      )
        return false;
      throw error;
    },
  );
}

/** What a checkout shows of a stored blob. Null unless the filter encodes, rather than strips or fills in. */
async function decoded(context: Filtering, filter: string, file: Entry): Promise<string | null> {
  await driverOf(context, filter, file.path);
  const run = (way: "clean" | "smudge"): Promise<string[]> =>
    runFilter(context, filter, way, [file]).catch(() => []);
  const [shown = file.blob] = await run("smudge");
  return shown === file.blob || (await run("clean"))[0] === file.blob ? null : shown;
}

/** The paths of those `versions` that are encrypted, encoded or a pointer, so that markers in them mean nothing. */
export async function encodedFiles(context: Filtering, tree: string, versions: Entry[]): Promise<string[]> {
  const filters = await filtersOf(context, tree, versions);
  const starts = await startsOf(context.store, blobsOf(versions), POINTER_BYTES);
  const paths = new Set<string>();
  for (const version of versions) {
    const [filter, start = ""] = [filters.get(version.path), starts.get(version.blob)];
    if (filter === undefined || paths.has(version.path)) continue;
    if (isWellKnown(filter) ? mayBeStored(filter, start) : await decoded(context, filter, version))
      paths.add(version.path);
  }
  return [...paths];
}

export interface MergedFile extends Entry {
  /** The two blobs that it was made of. */
  sides: string[];
}

/** The files of `tree` that both sides have, and that are neither's. */
export async function mergedFiles(
  store: Store,
  sides: [string, string],
  tree: string,
): Promise<MergedFile[]> {
  const changes = async (side: string): Promise<Change[]> =>
    changesIn(await store.run(["diff-tree", "-r", "-z", "--no-renames", side, tree], { encoding: "latin1" }));
  const [ours, theirs] = await Promise.all([changes(sides[0]), changes(sides[1])]);
  const others = new Map(theirs.map(({ path, before }) => [path, before]));
  return ours.filter(isFile).flatMap(({ before, ...entry }) => {
    const other = others.get(entry.path);
    return before && other && ![before, other].includes(entry.blob)
      ? [{ ...entry, sides: [before, other] }]
      : [];
  });
}

/** Records those of `files` as filtered whose two sides are. Agents can read one if they wrote every line of it. */
export async function adoptMerged(context: Filtering, tree: string, files: MergedFile[]): Promise<void> {
  const { store } = context;
  const filters = await filtersOf(context, tree, files);
  const filtered = files.filter(({ path }) => !isWellKnown(filters.get(path) ?? "lfs"));
  if (filtered.length === 0) return;
  const versions = filtered.flatMap((file) => file.sides.map((blob) => ({ ...file, blob })));
  const done = new Set(await storedInHistory(context, versions));
  for (const { filter, stored } of await filterRecords(store)) done.add(keyOf(filter, stored));
  const readable = await filteredBlobs(store);
  const records: Filtered[] = [];
  for (const file of filtered) {
    const [filter = "", stored] = [filters.get(file.path), file.blob];
    if (!file.sides.every((blob) => done.has(keyOf(filter, blob)))) continue;
    const written = file.sides.flatMap((blob) => readable.get(blob)?.content ?? []);
    const [shown = stored] = written.length === 2 ? await runFilter(context, filter, "smudge", [file]) : [];
    const texts = await startsOf(store, [shown, ...written], Infinity);
    const linesOf = (blob: string): string[] => texts.get(blob)?.split("\n") ?? [];
    const known = new Set(written.flatMap(linesOf));
    const content = linesOf(shown).every((line) => known.has(line)) ? shown : stored;
    records.push({ filter, stored, content, isRestored: content !== stored });
  }
  await remember(store, context.task, records);
}

/**
 * An agent sees the person's files as they are stored. Where a filter encodes them, a file that keeps
 * lines of that form would be encoded twice.
 */
export async function editedAsStored(context: Filtering, pending: FilteredFile[]): Promise<Refusal[]> {
  const edited = pending.filter(({ filter, before }) => before !== null && !isWellKnown(filter));
  if (edited.length === 0) return [];
  const [own, readable] = [new Set(blobsOf(pending)), await filteredBlobs(context.store)];
  const refusals: Refusal[] = [];
  for (const [filter, files] of byFilter(edited)) {
    for (const file of files) {
      const before = file.before ?? "";
      if (own.has(before) || readable.has(before)) continue;
      const shown = await decoded(context, filter, { ...file, blob: before });
      if (shown === null) continue;
      const texts = await startsOf(context.store, [before, shown, file.blob], COMPARED_BYTES);
      const [old = "", plain = "", now = ""] = [before, shown, file.blob].map((blob) => texts.get(blob));
      if (old.split("\n").some((line) => line.length >= 4 && now.includes(line) && !plain.includes(line)))
        refusals.push({
          commit: file.commit,
          text: `${asUtf8(file.path)} is encoded by the filter ${filter}, and was edited as it is stored. Restore it, or replace the whole file.`,
        });
    }
  }
  return refusals;
}

/** One of `pending` that its filter would change. A file that it leaves as it is needs no filtering. */
export async function firstAltered(
  context: Filtering,
  pending: FilteredFile[],
): Promise<FilteredFile | undefined> {
  for (const [filter, files] of byFilter(pending)) {
    const stored = isWellKnown(filter) ? [] : await runFilter(context, filter, "clean", files);
    const altered = files.find(({ blob }, i) => blob !== stored[i]);
    if (altered) return altered;
  }
  return undefined;
}

/** Writes `commits` again with the `pending` files filtered. Returns the new id of each commit that changed. */
export async function applyFilters(
  context: Filtering,
  commits: Commit[],
  pending: FilteredFile[],
): Promise<Map<string, string>> {
  if (pending.length === 0) return new Map();
  const replacements = new Map<string, string>();
  const records: Filtered[] = [];
  const distinct = new Map(pending.map((file) => [`${file.blob} ${file.path}`, file]));
  for (const [filter, files] of byFilter([...distinct.values()])) {
    const stored = await runFilter(context, filter, "clean", files);
    const results = files.map((file, i) => ({ ...file, content: file.blob, blob: stored[i] ?? "" }));
    // What a smudge filter adds may be a secret, so it only tells whether a checkout differs from the stored form.
    const shown = isWellKnown(filter) ? blobsOf(files) : await runFilter(context, filter, "smudge", results);
    for (const [i, { path, content, blob }] of results.entries()) {
      replacements.set(`${content} ${path}`, blob);
      records.push({ filter, stored: blob, content, isRestored: shown[i] !== blob });
    }
  }
  await remember(context.store, context.task, records);
  return rewrite(context.store, commits, ({ blob, path }) => replacements.get(`${blob} ${path}`));
}

/** Puts LFS content into the person's LFS store where that lacks it: after `git lfs prune`, a new clone or an import. */
export async function supplyLfsContent(context: Filtering, files: FilteredFile[]): Promise<void> {
  const pointers = files.filter(({ filter }) => filter === "lfs");
  if (pointers.length === 0) return;
  const { repo, store } = context;
  const [lfsFolder, filtered] = await Promise.all([lfsFolderOf(repo), filteredBlobs(store)]);
  const starts = await startsOf(store, blobsOf(pointers), POINTER_BYTES);
  const missing = pointers.flatMap((file) => {
    const oid = parsePointer(starts.get(file.blob) ?? "")?.oid;
    const blob = filtered.get(file.blob)?.content;
    return oid && blob && !existsSync(lfsObject(lfsFolder, oid)) ? [{ ...file, blob }] : [];
  });
  await runFilter(context, "lfs", "clean", missing);
}

/** Records that a teammate's files have been through their filters. `spare` are blobs that may be LFS content. */
export async function adoptFiltered(
  context: Filtering,
  commits: Commit[],
  spare: () => Promise<string[]>,
): Promise<void> {
  const { store, task } = context;
  const files = await filteredFiles(context, commits);
  if (files.length === 0) return;
  const starts = await startsOf(store, blobsOf(files), POINTER_BYTES);
  const contents = new Map<string, string>();
  let hash = createHash("sha256");
  for await (const { id, size, offset, bytes } of readObjects(store, await spare())) {
    if (offset === 0) hash = createHash("sha256");
    hash.update(bytes);
    if (offset + bytes.length === size) contents.set(hash.digest("hex"), id);
  }
  const records = files.flatMap(({ filter, blob: stored }): Filtered[] => {
    const start = starts.get(stored) ?? "";
    if (isGitCrypt(filter) || !mayBeStored(filter, start)) return [];
    const content = (filter === "lfs" && contents.get(parsePointer(start)?.oid ?? "")) || stored;
    return [{ filter, stored, content, isRestored: content !== stored }];
  });
  await remember(store, task, records);
}

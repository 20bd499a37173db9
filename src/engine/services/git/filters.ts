// Finds the files in a task's commits that have yet to pass through the person's clean filters, and filters them.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import {
  blobIds,
  type Change,
  changesBetween,
  changesIn,
  type Commit,
  type Entry,
  isFile,
  readObjects,
  readPrefixes,
  rewriteCommits,
} from "./commits.ts";
import {
  driverOf,
  FilterFailure,
  type FilterHost,
  filtersAt,
  isGitCrypt,
  runFilter,
} from "./filter-driver.ts";
import {
  filteredBlobs,
  type FilterRecord,
  filterRecords,
  GIT_CRYPT_MARK,
  saveFilterRecords,
} from "./filter-records.ts";
import { asUtf8 } from "./git.ts";
import { lfsFolderOf, lfsObject, parsePointer, POINTER_BYTES } from "./lfs.ts";
import type { Store } from "./store.ts";

const COMPARED_BYTES = 64 * 1024;
const BLOBS_PER_SEARCH = 1000;
const RAW_LOG = "log --format= --no-show-signature --root -m --raw -z --no-abbrev --no-renames".split(" ");

/** The attributes of a commit, those of the checkout (null), or those that `to` has and `from` lacks. */
export type AttributeSource = string | null | { from: string; to: string };

export interface FilterContext extends FilterHost {
  task: string;
  /** The person's attributes, newest first. */
  rules: AttributeSource[];
  /** The person's commits. Files under a filter in their history are already filtered. */
  history: string[];
}

interface FilteredFile extends Change {
  commit: string;
  filter: string;
  /** Only attributes that the agent added put it under the filter. */
  isByAgent: boolean;
  /** The agent's attributes no longer put it under the filter. */
  isDropped: boolean;
}

/** A problem with a commit that the agent can fix. */
export interface Refusal {
  commit: string;
  text: string;
}

interface MergedFile extends Entry {
  /** The two blobs that were merged. */
  sides: string[];
}

/** Every file that `commits` write under a filter. */
export async function filteredFiles(context: FilterContext, commits: Commit[]): Promise<FilteredFile[]> {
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

/** Finds the files that still need filtering, and those that cannot be filtered. Runs no clean filter. */
export async function analyzeFilters(
  context: FilterContext,
  files: FilteredFile[],
): Promise<{ pending: FilteredFile[]; refusals: Refusal[] }> {
  const pending: FilteredFile[] = [];
  const refusals: Refusal[] = [];
  if (files.length === 0) return { pending, refusals };
  const { repo, store } = context;
  const done = new Set((await filterRecords(store)).map(({ filter, stored }) => keyOf(filter, stored)));
  const isUnrecorded = ({ filter, blob }: FilteredFile): boolean => !done.has(keyOf(filter, blob));
  const prefixes = await readPrefixes(store, blobIds(files.filter(isUnrecorded)), POINTER_BYTES);
  const prefixOf = ({ blob }: FilteredFile): string => prefixes.get(blob) ?? "";
  const maybeFiltered = files.filter(
    (file) => isUnrecorded(file) && mayBeStored(file.filter, prefixOf(file)),
  );
  for (const key of await storedInHistory(context, maybeFiltered)) done.add(key);
  const lfsFolder = await lfsFolderOf(repo);

  for (const file of files.filter(isUnrecorded)) {
    const { filter, commit } = file;
    const refuse = (why: string): void => void refusals.push({ commit, text: `${asUtf8(file.path)} ${why}` });
    const pointer = parsePointer(prefixOf(file));
    if (filter === "lfs" && mayBeStored(filter, prefixOf(file))) {
      if (!pointer) refuse("is a Git LFS pointer that was edited. Restore it, or replace the whole file.");
      else if (!existsSync(lfsObject(lfsFolder, pointer.oid)))
        refuse(
          "is a Git LFS pointer to content that the developer does not have. Commit the content itself: run `git lfs uninstall` if you installed it, then `git add --renormalize` the file.",
        );
    } else if (isGitCrypt(filter) && mayBeStored(filter, prefixOf(file))) {
      if (!(await decrypts(context, file)))
        refuse("is encrypted, and was edited as it is stored. Restore it, or replace the whole file.");
    } else if (file.isByAgent && !isWellKnown(filter)) {
      refuse(
        `is under the filter ${filter} only by the work's own .gitattributes. Only the developer may add that rule.`,
      );
    } else if (file.path.startsWith("-") && !isWellKnown(filter)) {
      refuse(`has a name that the filter ${filter} could take for an option. Rename it.`);
    } else if (filter !== "lfs" || prefixOf(file) !== "") pending.push(file);
  }
  return { pending, refusals };
}

/** The paths whose `versions` are encrypted, encoded or an LFS pointer, so that conflict markers are useless. */
export async function encodedFiles(
  context: FilterContext,
  tree: string,
  versions: Entry[],
): Promise<string[]> {
  const filters = await filtersOf(context, tree, versions);
  const prefixes = await readPrefixes(context.store, blobIds(versions), POINTER_BYTES);
  const paths = new Set<string>();
  for (const version of versions) {
    const [filter, prefix = ""] = [filters.get(version.path), prefixes.get(version.blob)];
    if (filter === undefined || paths.has(version.path)) continue;
    if (isWellKnown(filter) ? mayBeStored(filter, prefix) : await decoded(context, filter, version))
      paths.add(version.path);
  }
  return [...paths];
}

/** The files of `tree` that were merged by line: both sides have them, and they equal neither side. */
export async function mergedFiles(
  store: Store,
  sides: [string, string],
  tree: string,
): Promise<MergedFile[]> {
  const [ours, theirs] = await Promise.all([
    changesBetween(store, sides[0], tree),
    changesBetween(store, sides[1], tree),
  ]);
  const others = new Map(theirs.map(({ path, before }) => [path, before]));
  return ours.filter(isFile).flatMap(({ before, ...entry }) => {
    const other = others.get(entry.path);
    return before && other && ![before, other].includes(entry.blob)
      ? [{ ...entry, sides: [before, other] }]
      : [];
  });
}

/** Records a merged file as filtered if both its sides are. Agents may read it only if they wrote every line. */
export async function recordMerged(context: FilterContext, tree: string, files: MergedFile[]): Promise<void> {
  const { store } = context;
  const filters = await filtersOf(context, tree, files);
  const filtered = files.filter(({ path }) => !isWellKnown(filters.get(path) ?? "lfs"));
  if (filtered.length === 0) return;
  const versions = filtered.flatMap((file) => file.sides.map((blob) => ({ ...file, blob })));
  const done = new Set(await storedInHistory(context, versions));
  for (const { filter, stored } of await filterRecords(store)) done.add(keyOf(filter, stored));
  const readable = await filteredBlobs(store);
  const records: FilterRecord[] = [];
  for (const file of filtered) {
    const [filter = "", stored] = [filters.get(file.path), file.blob];
    if (!file.sides.every((blob) => done.has(keyOf(filter, blob)))) continue;
    const written = file.sides.flatMap((blob) => readable.get(blob)?.content ?? []);
    const [shown = stored] = written.length === 2 ? await runFilter(context, filter, "smudge", [file]) : [];
    const texts = await readPrefixes(store, [shown, ...written], Infinity);
    const linesOf = (blob: string): string[] => texts.get(blob)?.split("\n") ?? [];
    const known = new Set(written.flatMap(linesOf));
    const content = linesOf(shown).every((line) => known.has(line)) ? shown : stored;
    records.push({ filter, stored, content, isRestored: content !== stored });
  }
  await saveFilterRecords(store, context.task, records);
}

/**
 * Refuses edits to an encoded file that keep encoded lines, which would be encoded twice. Agents see the
 * person's files in their stored form.
 */
export async function editedAsStored(context: FilterContext, pending: FilteredFile[]): Promise<Refusal[]> {
  const edited = pending.filter(({ filter, before }) => before !== null && !isWellKnown(filter));
  if (edited.length === 0) return [];
  const [own, readable] = [new Set(blobIds(pending)), await filteredBlobs(context.store)];
  const refusals: Refusal[] = [];
  for (const [filter, files] of byFilter(edited)) {
    for (const file of files) {
      const before = file.before ?? "";
      if (own.has(before) || readable.has(before)) continue;
      const shown = await decoded(context, filter, { ...file, blob: before });
      if (shown === null) continue;
      const texts = await readPrefixes(context.store, [before, shown, file.blob], COMPARED_BYTES);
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

/** The first pending file that its filter would change. */
export async function firstAltered(
  context: FilterContext,
  pending: FilteredFile[],
): Promise<FilteredFile | undefined> {
  for (const [filter, files] of byFilter(pending)) {
    const stored = isWellKnown(filter) ? [] : await runFilter(context, filter, "clean", files);
    const altered = files.find(({ blob }, i) => blob !== stored[i]);
    if (altered) return altered;
  }
  return undefined;
}

/** Rewrites `commits` with the `pending` files filtered. Returns the new id of each commit that changed. */
export async function applyFilters(
  context: FilterContext,
  commits: Commit[],
  pending: FilteredFile[],
): Promise<Map<string, string>> {
  if (pending.length === 0) return new Map();
  const replacements = new Map<string, string>();
  const records: FilterRecord[] = [];
  const distinct = new Map(pending.map((file) => [`${file.blob} ${file.path}`, file]));
  for (const [filter, files] of byFilter([...distinct.values()])) {
    const stored = await runFilter(context, filter, "clean", files);
    const results = files.map((file, i) => ({ ...file, content: file.blob, blob: stored[i] ?? "" }));
    // Smudged content may hold a secret, so it is only compared with the stored form, and never recorded.
    const shown = isWellKnown(filter) ? blobIds(files) : await runFilter(context, filter, "smudge", results);
    for (const [i, { path, content, blob }] of results.entries()) {
      replacements.set(`${content} ${path}`, blob);
      records.push({ filter, stored: blob, content, isRestored: shown[i] !== blob });
    }
  }
  await saveFilterRecords(context.store, context.task, records);
  return rewriteCommits(context.store, commits, ({ blob, path }) => replacements.get(`${blob} ${path}`));
}

/** Puts LFS content into the person's LFS store where that lacks it: after `git lfs prune`, a new clone or an import. */
export async function supplyLfsContent(context: FilterContext, files: FilteredFile[]): Promise<void> {
  const pointers = files.filter(({ filter }) => filter === "lfs");
  if (pointers.length === 0) return;
  const { repo, store } = context;
  const [lfsFolder, filtered] = await Promise.all([lfsFolderOf(repo), filteredBlobs(store)]);
  const prefixes = await readPrefixes(store, blobIds(pointers), POINTER_BYTES);
  const missing = pointers.flatMap((file) => {
    const oid = parsePointer(prefixes.get(file.blob) ?? "")?.oid;
    const blob = filtered.get(file.blob)?.content;
    return oid && blob && !existsSync(lfsObject(lfsFolder, oid)) ? [{ ...file, blob }] : [];
  });
  await runFilter(context, "lfs", "clean", missing);
}

/** Records the files of an imported task as already filtered. `extraBlobs` lists blobs that may be LFS content. */
export async function recordImported(
  context: FilterContext,
  commits: Commit[],
  extraBlobs: () => Promise<string[]>,
): Promise<void> {
  const { store, task } = context;
  const files = await filteredFiles(context, commits);
  if (files.length === 0) return;
  const prefixes = await readPrefixes(store, blobIds(files), POINTER_BYTES);
  const contents = new Map<string, string>();
  let hash = createHash("sha256");
  for await (const { id, size, offset, bytes } of readObjects(store, await extraBlobs())) {
    if (offset === 0) hash = createHash("sha256");
    hash.update(bytes);
    if (offset + bytes.length === size) contents.set(hash.digest("hex"), id);
  }
  const records = files.flatMap(({ filter, blob: stored }): FilterRecord[] => {
    const prefix = prefixes.get(stored) ?? "";
    if (isGitCrypt(filter) || !mayBeStored(filter, prefix)) return [];
    const content = (filter === "lfs" && contents.get(parsePointer(prefix)?.oid ?? "")) || stored;
    return [{ filter, stored, content, isRestored: content !== stored }];
  });
  await saveFilterRecords(store, task, records);
}

const keyOf = (filter: string, blob: string): string => `${filter} ${blob}`;
const isWellKnown = (filter: string): boolean => filter === "lfs" || isGitCrypt(filter);

function byFilter(files: FilteredFile[]): Map<string, FilteredFile[]> {
  const groups = new Map(files.map(({ filter }): [string, FilteredFile[]] => [filter, []]));
  for (const file of files) groups.get(file.filter)?.push(file);
  return groups;
}

async function filtersBy(
  context: FilterContext,
  rules: AttributeSource,
  paths: string[],
): Promise<Map<string, string>> {
  if (rules === null || typeof rules === "string") return filtersAt(context, rules, paths);
  const [old, now] = await Promise.all([
    filtersAt(context, rules.from, paths),
    filtersAt(context, rules.to, paths),
  ]);
  return new Map([...now].filter(([path, filter]) => old.get(path) !== filter));
}

/** The filter of each path that has one, by the person's rules or else by those of `tree`. */
async function filtersOf(context: FilterContext, tree: string, files: Entry[]): Promise<Map<string, string>> {
  const paths = [...new Set(files.map(({ path }) => path))];
  const found = await Promise.all([...context.rules, tree].map((rules) => filtersBy(context, rules, paths)));
  return new Map(found.reverse().flatMap((filters) => [...filters]));
}

/** Whether a blob may be a filter's output. LFS and git-crypt mark theirs; with other filters, any blob may be. */
function mayBeStored(filter: string, prefix: string): boolean {
  if (filter === "lfs") return prefix.startsWith("version https://git-lfs.github.com/spec/");
  return !isGitCrypt(filter) || prefix.startsWith(GIT_CRYPT_MARK);
}

/** The keys of blobs that the person's history already has under a filter: moved, copied or restored files. */
async function storedInHistory(context: FilterContext, files: Entry[]): Promise<string[]> {
  const { repo, store, history } = context;
  if (files.length === 0) return [];
  // The search reads the whole history, so only look for blobs that the repository has.
  const input = [...new Set(blobIds(files))].join("\n");
  const env = { GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" };
  const { stdout, exitCode } = await repo.attempt(["cat-file", "--batch-check"], { input, env });
  const blobs = exitCode === 0 ? (stdout.match(/^\w+(?= blob)/gm) ?? []) : blobIds(files);
  const log = async (args: string[]): Promise<Change[]> =>
    changesIn(await store.run([...RAW_LOG, ...args, ...history, "--"], { encoding: "latin1" }));
  // The commit of the person's uncommitted changes is only in the store.
  let found = await log(["--no-walk"]);
  for (let at = 0; at < blobs.length; at += BLOBS_PER_SEARCH) {
    const wanted = blobs.slice(at, at + BLOBS_PER_SEARCH).map((blob) => `--find-object=${blob}`);
    found = found.concat(await log(wanted));
  }
  const paths = [...new Set(found.map(({ path }) => path))];
  const rules = await Promise.all(context.rules.map((each) => filtersBy(context, each, paths)));
  return found.flatMap(({ path, blob }) => rules.map((filters) => keyOf(filters.get(path) ?? "", blob)));
}

/** git-crypt fails on an encrypted file that was edited. */
function decrypts(context: FilterContext, file: FilteredFile): Promise<boolean> {
  return runFilter(context, file.filter, "smudge", [file]).then(
    () => true,
    (error: unknown) => {
      const isTampered = /tampered|not found in the key|does not contain/i;
      if (error instanceof FilterFailure && isTampered.test(error.message)) return false;
      throw error;
    },
  );
}

/** The smudged blob. Null unless the filter is an encoding, rather than one that strips or inserts text. */
async function decoded(context: FilterContext, filter: string, file: Entry): Promise<string | null> {
  await driverOf(context, filter, file.path);
  const run = (direction: "clean" | "smudge"): Promise<string[]> =>
    runFilter(context, filter, direction, [file]).catch(() => []);
  const [shown = file.blob] = await run("smudge");
  return shown === file.blob || (await run("clean"))[0] === file.blob ? null : shown;
}

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { type Change, changesIn, type Commit, isFile, readObjects, rewrite, startsOf } from "./commits.ts";
import { asUtf8 } from "./git.ts";
import { driverOf, FilterFailure, filtersAt, type Host, isGitCrypt, runFilter } from "./filter-driver.ts";
import { lfsFolderOf, lfsObject, parsePointer, POINTER_BYTES } from "./lfs.ts";
import { type Filtered, filteredBlobs, filterRecords, GIT_CRYPT_MARK, remember } from "./readable.ts";

// Decides which files of a task's commits have yet to pass through the person's clean filters, and passes them.

const COMPARED_BYTES = 64 * 1024;
const BLOBS_PER_SEARCH = 1000;
const RAW_LOG = "log --format= --no-show-signature --root -m --raw -z --no-abbrev --no-renames".split(" ");

export interface Filtering extends Host {
  task: string;
  /** The commits whose attributes are the person's word, the newest first. Null is their checkout. */
  rules: (string | null)[];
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
const blobsOf = (files: Change[]): string[] => files.map(({ blob }) => blob);

function byFilter(files: FilteredFile[]): Map<string, FilteredFile[]> {
  const groups = new Map(files.map(({ filter }): [string, FilteredFile[]] => [filter, []]));
  for (const file of files) groups.get(file.filter)?.push(file);
  return groups;
}

/** Every file that `commits` write under a filter. */
export async function filteredFiles(context: Filtering, commits: Commit[]): Promise<FilteredFile[]> {
  const written = ({ changes }: Commit): Change[] =>
    changes.filter((each) => isFile(each) && each.blob !== each.before);
  const paths = [...new Set(commits.flatMap(written).map(({ path }) => path))];
  const last = commits.at(-1);
  if (!last || paths.length === 0) return [];
  const [final = new Map<string, string>(), ...persons] = await Promise.all(
    [last.id, ...context.rules].map((commit) => filtersAt(context, commit, paths)),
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
async function storedInHistory(context: Filtering, files: FilteredFile[]): Promise<string[]> {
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
  const rules = await Promise.all(context.rules.map((commit) => filtersAt(context, commit, paths)));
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
      await driverOf(context, filter, file.path);
      const run = (way: "clean" | "smudge"): Promise<string[]> =>
        runFilter(context, filter, way, [{ ...file, blob: before }]).catch(() => []);
      const [shown = before] = await run("smudge");
      if (shown === before || (await run("clean"))[0] === before) continue;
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

// A task's commits hold files as the person's clean filters store them: encrypted, or as a pointer. The store
// records each filter's input, so that sandboxes and diffs can show it without the person's keys or filters.
import { existsSync } from "node:fs";
import { stat, writeFile } from "node:fs/promises";
import path from "node:path";
import type { Control } from "../../../sandbox/sandbox.ts";
import { KeyedMutex } from "../../base/locks.ts";
import {
  blobIds,
  changesBetween,
  commitsBetween,
  entriesOf,
  type Entry,
  isFile,
  readPrefixes,
  treeWith,
} from "./commits.ts";
import { asUtf8, ENGINE_IDENTITY } from "./git.ts";
import { cachedLfsFiles, lfsCachePath, parsePointer, POINTER_BYTES } from "./lfs.ts";
import { literalPattern, runInWorkspace, sendFile } from "./sandbox-git.ts";
import type { Store } from "./store.ts";

export const GIT_CRYPT_MARK = "\0GITCRYPT\0";
const MAX_DIFF_BYTES = 4 * 2 ** 20;

const refUpdates = new KeyedMutex();

const SENT = `cat .git/filtered/sent 2> /dev/null || :`;

const RECEIVE = `
  file=$1 stored=$2 filter=$3 tables=.git/filtered/$4 attribute=$5 way=$6 mark=$7
  mkdir -p "$tables"/{clean,smudge} .git/info
  content=$tables/$way/$stored
  cat > "$content"
  id=$(git hash-object --no-filters "$content")
  git cat-file blob "$stored" > "$tables/clean/$id"
  if [[ $way == clean ]]; then
    rm "$content"
  elif [[ -f $file && ! -L $file && $(git hash-object --no-filters -- "$file") == "$stored" ]]; then
    cat "$content" > "$file"
  fi
  printf '%s\\n' "$attribute" >> .git/info/attributes
  printf '%s\\0' "$mark" >> .git/filtered/sent`;

/** Installs a filter of the same name that swaps content and stored form by lookup, so that no file looks changed. */
const INSTALL_FILTERS = `
  while (($#)); do
    for way in clean smudge; do
      git config "filter.$1.$way" 'given=$(mktemp) && cat > "$given" &&
        { cat ".git/filtered/'$2/$way'/$(git hash-object --no-filters "$given")" 2> /dev/null || cat "$given"; } && rm "$given"'
    done
    shift 2
  done
  git read-tree HEAD
  git update-index -q --refresh || :`;

export interface FilterRecord {
  filter: string;
  /** The clean filter's output blob, and its input blob. */
  stored: string;
  content: string;
  /** False where a checkout has the stored form too, as with a filter that only strips something. */
  isRestored: boolean;
}

interface Readable extends Omit<FilterRecord, "content"> {
  file: string;
  /** A blob, or a file on the host. */
  from: { content: string } | { source: string };
}

/** Stores the records as a tree on a ref of the task, so that the content lives as long as the task. */
export async function saveFilterRecords(store: Store, task: string, records: FilterRecord[]): Promise<void> {
  if (records.length === 0) return;
  const ref = `refs/tasks/${task}/filtered`;
  const entries = records.map(({ filter, stored, content, isRestored }) => ({
    path: `${Buffer.from(filter).toString("hex")}/${stored}-${content}-${isRestored ? "restored" : "stored"}`,
    mode: "100644",
    blob: content,
  }));
  await writeFile(markerOf(store), "");
  await refUpdates.run(ref, async () => {
    const tree = await treeWith(store, await store.resolve(ref), entries);
    await store.run(["update-ref", ref, await store.commit(tree, [], "Filtered files", ENGINE_IDENTITY)]);
  });
}

/** The records of every task, since one may build on another. */
export async function filterRecords(store: Store): Promise<FilterRecord[]> {
  if (!existsSync(markerOf(store))) return [];
  const tips = await store.run(["for-each-ref", "--format=%(objectname)", "refs/tasks/*/filtered"]);
  const commits = tips === "" ? [] : await commitsBetween(store, [], tips.split("\n"));
  return commits
    .flatMap(({ changes }) => changes)
    .map(({ path: name, blob: content }) => {
      const [hex = "", stored = "", , kind] = name.split(/[/-]/);
      return { filter: Buffer.from(hex, "hex").toString(), stored, content, isRestored: kind === "restored" };
    });
}

/** The records whose content a checkout restores, by stored blob. */
export async function filteredBlobs(store: Store): Promise<Map<string, FilterRecord>> {
  const restored = (await filterRecords(store)).filter(({ isRestored }) => isRestored);
  return new Map(restored.map((record) => [record.stored, record]));
}

/** The files that agents could read in `from`, but only see encoded in `to` after a merge. */
export async function noLongerReadable(store: Store, from: string, to: string): Promise<string[]> {
  const records = await filterRecords(store);
  if (records.length === 0) return [];
  const isRestored = new Map(records.map((record) => [record.stored, record.isRestored]));
  return (await changesBetween(store, from, to))
    .filter(({ before, blob }) => isRestored.get(before ?? "") === true && isRestored.get(blob) === false)
    .map((change) => asUtf8(change.path));
}

/** Sends a workspace at `commit` the content of its filtered files: what agents wrote, and what LFS has fetched. */
export async function sendReadableFiles(control: Control, store: Store, commit: string): Promise<void> {
  const files = await readableFiles(store, commit);
  if (files.length === 0) return;
  const sent = new Set((await runInWorkspace(control, "look at filtered files", SENT, {})).split("\0"));
  const tables = new Map<string, string>();
  for (const { file, stored, filter, isRestored, from } of files) {
    const mark = `${stored} ${file} ${"content" in from ? from.content : ""}.`;
    if (sent.has(mark)) continue;
    const table = Buffer.from(filter).toString("hex");
    tables.set(filter, table);
    // The attribute may come from the person's own files, or the agent may have removed it.
    const attribute = `"${literalPattern(file).replace(/["\\]/g, "\\$&")}" filter=${filter}`;
    const args = [file, stored, filter, table, attribute, isRestored ? "smudge" : "clean", mark];
    const send = (source: string): Promise<void> =>
      sendFile(source, (input) => runInWorkspace(control, `copy ${file}`, RECEIVE, { args, input }));
    if ("source" in from) await send(from.source);
    else
      await store.withScratchFile(async (output) => {
        await store.run(["cat-file", "blob", from.content], { files: { output } });
        await send(output);
      });
  }
  if (tables.size > 0)
    await runInWorkspace(control, "set up filtered files", INSTALL_FILTERS, { args: [...tables].flat() });
}

/** A commit with the files of `commit`, and in place of each stored form what an agent wrote. */
export async function readableCommit(store: Store, commit: string): Promise<string> {
  const filtered = await filteredBlobs(store);
  if (filtered.size === 0) return commit;
  const entries = (await entriesOf(store, commit)).flatMap((entry) => {
    const blob = filtered.get(entry.blob)?.content;
    return blob === undefined ? [] : [{ ...entry, blob }];
  });
  return store.commit(await treeWith(store, commit, entries), [], "Readable", ENGINE_IDENTITY);
}

/** The two trees to diff for display, with content in place of stored forms. */
export async function readableTrees(store: Store, from: string, to: string): Promise<[string, string]> {
  if (!existsSync(markerOf(store)) && !existsSync(lfsCachePath(store))) return [from, to];
  const filtered = await filteredBlobs(store);
  const changes = (await changesBetween(store, from, to)).filter(isFile);
  const old = changes.flatMap(({ before, ...entry }) =>
    before === null ? [] : [{ ...entry, blob: before }],
  );
  const prefixes = await readPrefixes(store, blobIds([...old, ...changes]), POINTER_BYTES);
  const readable = async (blob: string, isOld: boolean): Promise<string | undefined> => {
    const prefix = prefixes.get(blob) ?? "";
    const pointer = parsePointer(prefix);
    if (pointer && pointer.size > MAX_DIFF_BYTES) return undefined;
    if (filtered.has(blob)) return filtered.get(blob)?.content;
    if (pointer && (await stat(lfsCachePath(store, pointer.oid)).catch(() => null)))
      return store.run(["hash-object", "-w", "--no-filters", lfsCachePath(store, pointer.oid)]);
    // A placeholder, or git would treat the whole diff as binary.
    return isOld && prefix.startsWith(GIT_CRYPT_MARK)
      ? store.run(["hash-object", "-w", "--stdin"], { input: "(encrypted)\n" })
      : undefined;
  };
  const side = async (commit: string, entries: Entry[]): Promise<string> => {
    const modes = new Map((await entriesOf(store, commit)).map((entry) => [entry.path, entry.mode]));
    const replaced: Entry[] = [];
    for (const { path: name, blob: stored } of entries) {
      const blob = await readable(stored, commit === from);
      if (blob !== undefined) replaced.push({ path: name, mode: modes.get(name) ?? "100644", blob });
    }
    return replaced.length > 0 ? treeWith(store, commit, replaced) : commit;
  };
  return [await side(from, old), await side(to, changes)];
}

/** A marker file, so that projects without filters skip reading the records. */
const markerOf = (store: Store): string => path.join(store.folder, "has-filtered");

async function readableFiles(store: Store, commit: string): Promise<Readable[]> {
  const [records, kept] = await Promise.all([filterRecords(store), cachedLfsFiles(store, commit)]);
  if (records.length === 0 && kept.length === 0) return [];
  const sources = new Map(kept.map(({ file, source }) => [file, source]));
  const byBlob = new Map<string, FilterRecord[]>();
  for (const record of records.filter(({ stored, content }) => stored !== content))
    byBlob.set(record.stored, [...(byBlob.get(record.stored) ?? []), record]);
  return (await entriesOf(store, commit))
    .filter(isFile)
    .flatMap(({ path: name, blob: stored }): Readable[] => {
      const file = asUtf8(name);
      const source = sources.get(file);
      if (source !== undefined) return [{ file, stored, filter: "lfs", isRestored: true, from: { source } }];
      return (byBlob.get(stored) ?? []).map(({ content, ...rest }) => ({ file, ...rest, from: { content } }));
    });
}

import { existsSync } from "node:fs";
import { stat, writeFile } from "node:fs/promises";
import path from "node:path";
import type { Control } from "../../../sandbox/sandbox.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { literalPattern } from "../environment/included-files.ts";
import { changesIn, commitsBetween, entriesOf, type Entry, isFile, startsOf, treeWith } from "./commits.ts";
import { asUtf8 } from "./git.ts";
import { inside, sendFile } from "./inside.ts";
import { keptAt, keptLfsFiles, parsePointer, POINTER_BYTES } from "./lfs.ts";
import { ENGINE_IDENTITY } from "./merge.ts";
import type { Store } from "./store.ts";

// A task's commits hold files as the person's clean filters store them: encrypted, or as a pointer. The store
// remembers what went into each, so that sandboxes and diffs can show it without a key or a filter of the person's.

export const GIT_CRYPT_MARK = "\0GITCRYPT\0";
const LARGEST_IN_DIFF = 4 * 2 ** 20;

export interface Filtered {
  filter: string;
  /** The blob that came out of the filter, and the one that went in. */
  stored: string;
  content: string;
  /** False where a checkout has the stored form too, as with a filter that only strips something. */
  isRestored: boolean;
}

const refUpdates = new KeyedMutex();

/** Spares a repository without filters every look at the records. */
const markerOf = (store: Store): string => path.join(store.folder, "has-filtered");

/** The records are a tree on a ref of the task's, which keeps the content for as long as the task. */
export async function remember(store: Store, task: string, records: Filtered[]): Promise<void> {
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

/** Those of every task, since one may build on another. */
export async function filterRecords(store: Store): Promise<Filtered[]> {
  if (!existsSync(markerOf(store))) return [];
  const tips = await store.run(["for-each-ref", "--format=%(objectname)", "refs/tasks/*/filtered"]);
  const commits = tips === "" ? [] : await commitsBetween(store, [], tips.split("\n"));
  return commits
    .flatMap(({ changes }) => changes)
    .map(({ path: name, blob: content }) => {
      const [filter = "", stored = "", , kind] = name.split(/[/-]/);
      return {
        filter: Buffer.from(filter, "hex").toString(),
        stored,
        content,
        isRestored: kind === "restored",
      };
    });
}

/** What a checkout makes of a stored blob, by that blob. */
export async function filteredBlobs(store: Store): Promise<Map<string, Filtered>> {
  const restored = (await filterRecords(store)).filter(({ isRestored }) => isRestored);
  return new Map(restored.map((record) => [record.stored, record]));
}

/** The files that agents could read in `from`, and that `to` has as a merge which they cannot. */
export async function noLongerReadable(store: Store, from: string, to: string): Promise<string[]> {
  const records = await filterRecords(store);
  if (records.length === 0) return [];
  const isRestored = new Map(records.map((record) => [record.stored, record.isRestored]));
  return changesIn(await store.run(["diff-tree", "-r", "-z", "--no-renames", from, to]))
    .filter(({ before, blob }) => isRestored.get(before ?? "") === true && isRestored.get(blob) === false)
    .map((change) => change.path);
}

// The clone gets a filter of the same name that swaps content and stored form by table, so that no file looks changed.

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

interface Readable extends Omit<Filtered, "content"> {
  file: string;
  /** A blob, or a file on the host. */
  from: { content: string } | { source: string };
}

/** Gives a clone that has `commit` the content of its filtered files: what agents wrote, and what LFS has fetched. */
export async function sendReadableFiles(control: Control, store: Store, commit: string): Promise<void> {
  const files = await readableFiles(store, commit);
  if (files.length === 0) return;
  const sent = new Set((await inside(control, "look at filtered files", SENT, {})).split("\0"));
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
      sendFile(source, (input) => inside(control, `copy ${file}`, RECEIVE, { args, input }));
    if ("source" in from) await send(from.source);
    else
      await store.withScratchFile(async (output) => {
        await store.run(["cat-file", "blob", from.content], { files: { output } });
        await send(output);
      });
  }
  if (tables.size > 0)
    await inside(control, "set up filtered files", INSTALL_FILTERS, { args: [...tables].flat() });
}

async function readableFiles(store: Store, commit: string): Promise<Readable[]> {
  const [records, kept] = await Promise.all([filterRecords(store), keptLfsFiles(store, commit)]);
  if (records.length === 0 && kept.length === 0) return [];
  const sources = new Map(kept.map(({ file, source }) => [file, source]));
  const byBlob = new Map<string, Filtered[]>();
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

/** The two sides of a patch for a person to read, with content in place of stored forms. */
export async function readableTrees(store: Store, from: string, to: string): Promise<[string, string]> {
  if (!existsSync(markerOf(store)) && !existsSync(keptAt(store))) return [from, to];
  const filtered = await filteredBlobs(store);
  const raw = await store.run(["diff-tree", "-r", "-z", "--no-renames", from, to], { encoding: "latin1" });
  const changes = changesIn(raw).filter(isFile);
  const old = changes.flatMap(({ before, ...entry }) =>
    before === null ? [] : [{ ...entry, blob: before }],
  );
  const starts = await startsOf(
    store,
    [...old, ...changes].map(({ blob }) => blob),
    POINTER_BYTES,
  );
  const readable = async (blob: string, isOld: boolean): Promise<string | undefined> => {
    const start = starts.get(blob) ?? "";
    const pointer = parsePointer(start);
    if (pointer && pointer.size > LARGEST_IN_DIFF) return undefined;
    if (filtered.has(blob)) return filtered.get(blob)?.content;
    if (pointer && (await stat(keptAt(store, pointer.oid)).catch(() => null)))
      return store.run(["hash-object", "-w", "--no-filters", keptAt(store, pointer.oid)]);
    // Next to the old bytes, git would call the new text binary too.
    return isOld && start.startsWith(GIT_CRYPT_MARK)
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

// Reads and rewrites commits in bulk. Paths are bytes in Latin-1, so that a name that is not UTF-8 survives.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setImmediate as breathe } from "node:timers/promises";
import { Failure } from "../../../protocol/failure.ts";
import type { Git, Identity } from "./git.ts";
import type { Store } from "./store.ts";

export const GITLINK = "160000";

export interface Entry {
  path: string;
  mode: string;
  blob: string;
}

export interface Change extends Entry {
  /** The first parent's blob, or null for a new file. */
  before: string | null;
  modeBefore: string;
}

export interface Commit {
  id: string;
  parents: string[];
  /** The files that differ from every parent. A deleted file has the mode 000000. */
  changes: Change[];
}

export interface LogEntry {
  id: string;
  tree: string;
  parents: string[];
  author: Identity & { date: string };
  message: string;
}

export interface Chunk {
  id: string;
  /** The size of the whole object. */
  size: number;
  /** Where in the object `bytes` begin. */
  offset: number;
  bytes: Buffer;
}

export function isFile({ mode }: Entry): boolean {
  return mode.startsWith("100");
}

export function blobIds(entries: Entry[]): string[] {
  return entries.map(({ blob }) => blob);
}

/** The commits that `git log` lists for `args`, oldest first. */
export async function readLog(git: Git, args: string[]): Promise<LogEntry[]> {
  const format = ["--no-show-signature", "--date=raw", "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%B"];
  return (await git.list(["log", "-z", "--reverse", ...format, ...args])).map((entry) => {
    const [id = "", tree = "", parents = "", name = "", email = "", date = "", ...lines] = entry.split("\n");
    const author = { name, email, date };
    return { id, tree, parents: parents.split(" ").filter(Boolean), author, message: lines.join("\n") };
  });
}

export async function changesBetween(git: Git, from: string, to: string): Promise<Change[]> {
  const args = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to];
  return changesIn(await git.run(args, { encoding: "latin1" }));
}

/** The commits that `tips` have and `known` lack, parents first. */
export async function commitsBetween(store: Store, known: string[], tips: string[]): Promise<Commit[]> {
  const input = [...tips, ...known.map((commit) => `^${commit}`), ""].join("\n");
  const listed = await store.run(["rev-list", "--reverse", "--topo-order", "--parents", "--stdin"], {
    input,
  });
  if (listed === "") return [];
  const commits = new Map<string, Commit>();
  for (const [id = "", ...parents] of listed.split("\n").map((line) => line.split(" ")))
    commits.set(id, { id, parents, changes: [] });
  const flags = ["--stdin", "--root", "-r", "-z", "-c", "--raw", "--no-abbrev", "--no-renames"];
  const fields = (await store.runBytes(["diff-tree", ...flags], `${listed}\n`)).split("\0");
  let current: Commit | undefined;
  for (let i = 0; i < fields.length; i++) {
    const field = fields[i] ?? "";
    if (field.startsWith(":")) current?.changes.push(changeOf(field, fields[++i] ?? ""));
    else current = commits.get(field);
  }
  return [...commits.values()];
}

/** The changes in the output of a git command that was given `--raw -z`. */
export function changesIn(printed: string): Change[] {
  return Array.from(printed.matchAll(/(:[^\0]+)\0([^\0]+)\0/g), ([, line = "", path = ""]) =>
    changeOf(line, path),
  );
}

export async function entriesOf(git: Git, tree: string, ...flags: string[]): Promise<Entry[]> {
  return (await git.listBytes(["ls-tree", "-r", "-z", ...flags, tree])).map((line) => {
    const [, mode = "", blob = "", path = ""] = /^(\d+) \w+ (\w+)\t(.*)$/s.exec(line) ?? [];
    return { path, mode, blob };
  });
}

/** Puts `entries` into the index. */
export async function updateIndex(git: Git, entries: Entry[], env: Record<string, string>): Promise<void> {
  const input = entries.map(({ mode, blob, path }) => `${mode} ${blob}\t${path}\0`).join("");
  await git.runBytes(["update-index", "-z", "--index-info"], input, env);
}

/** A tree with `entries` put into it. */
export function treeWith(store: Store, tree: string | null, entries: Entry[]): Promise<string> {
  return store.withScratchFile(async (index) => {
    const env = { GIT_INDEX_FILE: index };
    if (tree !== null) await store.run(["read-tree", tree], { env });
    await updateIndex(store, entries, env);
    return store.run(["write-tree"], { env });
  });
}

/** Rewrites commits with some blobs replaced. Returns the new id of each commit that changed. */
export async function rewriteCommits(
  store: Store,
  commits: Commit[],
  replacement: (entry: Entry) => string | undefined,
): Promise<Map<string, string>> {
  const rewritten = new Map<string, string>();
  for (const { id, parents } of commits) {
    const replaced = (await entriesOf(store, id)).flatMap((entry) => {
      const blob = replacement(entry) ?? entry.blob;
      return blob === entry.blob ? [] : [{ ...entry, blob }];
    });
    if (replaced.length === 0 && !parents.some((parent) => rewritten.has(parent))) continue;
    const head = [
      `tree ${await treeWith(store, id, replaced)}\n`,
      ...parents.map((parent) => `parent ${rewritten.get(parent) ?? parent}\n`),
    ];
    const { stdout } = await store.attempt(["cat-file", "commit", id], { encoding: "latin1" });
    const text = stdout
      .replace(/^tree \w+\n(parent \w+\n)*/, head.join(""))
      .replace(/^gpgsig.*\n( .*\n)*/m, "");
    rewritten.set(id, await store.runBytes(["hash-object", "-w", "-t", "commit", "--stdin"], text));
  }
  return rewritten;
}

/** Streams objects through one process, in chunks of a pipe's size. An empty object gives one empty chunk. */
export async function* readObjects(store: Store, ids: Iterable<string>): AsyncGenerator<Chunk> {
  const wanted = [...new Set(ids)];
  if (wanted.length === 0) return;
  const git = spawn("git", ["--git-dir", store.folder, "cat-file", "--batch", "--buffer"], {
    env: { PATH: process.env.PATH },
    stdio: ["pipe", "pipe", "ignore"],
  });
  await once(git, "spawn");
  git.stdin.on("error", () => undefined).end(`${wanted.join("\n")}\n`);
  let [header, offset, done] = ["", 0, 0];
  let object: { id: string; size: number } | undefined;
  try {
    for await (let data of git.stdout as AsyncIterable<Buffer>) {
      // Yield to the event loop, or a full pipe would block it for megabytes.
      await breathe();
      while (data.length > 0) {
        if (object) {
          const bytes = data.subarray(0, object.size - offset);
          if (bytes.length > 0 || object.size === 0) yield { ...object, offset, bytes };
          offset += bytes.length;
          // A line end follows the content.
          if (data.length > bytes.length) [object, offset, done] = [undefined, 0, done + 1];
          data = data.subarray(bytes.length + 1);
          continue;
        }
        const end = data.indexOf("\n");
        header += data.toString("latin1", 0, end < 0 ? undefined : end);
        if (end < 0) break;
        const [id = "", , size] = header.split(" ");
        if (size === undefined) throw new Failure(`${store.folder} lacks the object ${id}.`);
        [object, header, data] = [{ id, size: Number(size) }, "", data.subarray(end + 1)];
      }
    }
  } finally {
    git.kill();
  }
  if (done < wanted.length) throw new Failure(`git could not read the objects in ${store.folder}.`);
}

/** The first bytes of each object, as Latin-1. */
export async function readPrefixes(
  store: Store,
  ids: Iterable<string>,
  length: number,
): Promise<Map<string, string>> {
  const starts = new Map<string, string>();
  for await (const { id, offset, bytes } of readObjects(store, ids))
    if (offset < length)
      starts.set(id, (starts.get(id) ?? "") + bytes.toString("latin1", 0, length - offset));
  return starts;
}

/** Reads a raw diff's line, which has a mode and an id for each parent and then for the commit. */
function changeOf(line: string, path: string): Change {
  const words = line.replace(/^:+/, "").split(" ");
  const sides = (words.length - 1) / 2;
  const before = words[sides] ?? "";
  return {
    path,
    mode: words[sides - 1] ?? "",
    blob: words.at(-2) ?? "",
    modeBefore: words[0] ?? "",
    before: /^0+$/.test(before) ? null : before,
  };
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { setImmediate as breathe } from "node:timers/promises";
import { Failure } from "../../../protocol/failure.ts";
import type { Git } from "./git.ts";
import type { Store } from "./store.ts";

// Reads and rewrites commits in bulk. Paths are bytes in Latin-1, so that a name that is not UTF-8 survives.

export interface Entry {
  path: string;
  mode: string;
  blob: string;
}

export interface Change extends Entry {
  /** What the first parent has there, or null. */
  before: string | null;
}

export interface Commit {
  id: string;
  parents: string[];
  /** What it has that none of its parents has. A deleted file has the mode 000000. */
  changes: Change[];
}

export const isFile = ({ mode }: Entry): boolean => mode.startsWith("100");

/** Runs git with bytes in and out. */
export function withBytes(
  git: Git,
  args: string[],
  input: string,
  env?: Record<string, string>,
): Promise<string> {
  return git.run(args, { input: Buffer.from(input, "latin1"), env, encoding: "latin1" });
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
  const fields = (await withBytes(store, ["diff-tree", ...flags], `${listed}\n`)).split("\0");
  let current: Commit | undefined;
  for (let i = 0; i < fields.length; i++) {
    const field = fields[i] ?? "";
    if (field.startsWith(":")) current?.changes.push(changeOf(field, fields[++i] ?? ""));
    else current = commits.get(field);
  }
  return [...commits.values()];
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
    before: /^0+$/.test(before) ? null : before,
  };
}

/** The changes in the output of a git command that was given `--raw -z`. */
export function changesIn(printed: string): Change[] {
  return Array.from(printed.matchAll(/(:[^\0]+)\0([^\0]+)\0/g), ([, line = "", path = ""]) =>
    changeOf(line, path),
  );
}

export async function entriesOf(store: Store, tree: string): Promise<Entry[]> {
  const listed = await store.run(["ls-tree", "-r", "-z", tree], { encoding: "latin1" });
  return Array.from(
    listed.matchAll(/(\d+) \w+ (\w+)\t([^\0]+)\0/g),
    ([, mode = "", blob = "", path = ""]) => ({
      path,
      mode,
      blob,
    }),
  );
}

export const indexInfo = (entries: Entry[]): string =>
  entries.map(({ mode, blob, path }) => `${mode} ${blob}\t${path}\0`).join("");

/** A tree with `entries` put into it. */
export function treeWith(store: Store, tree: string | null, entries: Entry[]): Promise<string> {
  return store.withScratchFile(async (index) => {
    const env = { GIT_INDEX_FILE: index };
    if (tree !== null) await store.run(["read-tree", tree], { env });
    await withBytes(store, ["update-index", "-z", "--index-info"], indexInfo(entries), env);
    return store.run(["write-tree"], { env });
  });
}

/** Writes commits again with other blobs, and all else as it was. Returns the new id of each that changed. */
export async function rewrite(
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
    rewritten.set(id, await withBytes(store, ["hash-object", "-w", "-t", "commit", "--stdin"], text));
  }
  return rewritten;
}

export interface Chunk {
  id: string;
  /** Of the whole object. */
  size: number;
  /** Where in the object `bytes` begin. */
  offset: number;
  bytes: Buffer;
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
      // A full pipe would otherwise be read for megabytes before anything else has a turn.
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
        if (size === undefined) throw new Failure("failed", `${store.folder} lacks the object ${id}.`);
        [object, header, data] = [{ id, size: Number(size) }, "", data.subarray(end + 1)];
      }
    }
  } finally {
    git.kill();
  }
  if (done < wanted.length) throw new Failure("failed", `git could not read the objects in ${store.folder}.`);
}

/** The first bytes of each object, as Latin-1. */
export async function startsOf(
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

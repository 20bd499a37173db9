// Reads git's patches, whatever their size. Text is Latin-1 here, which keeps every byte.
import type { FileStat } from "../../../protocol/commands/diff.ts";
import { asUtf8, type Git } from "./git.ts";

/** git does not compare a larger file, and calls it binary. */
export const MAX_FILE_BYTES = 16 * 2 ** 20;
export const WITHOUT_LARGE_FILES = ["-c", `core.bigFileThreshold=${MAX_FILE_BYTES}`];
/** Limits on a patch for display, per file and in total. */
const SHOWN = { fileBytes: 2 ** 20, fileLines: 20_000, bytes: 4 * 2 ** 20, lines: 50_000, files: 2000 };
/** Stop reading git's output after this much, since views reload often. */
const MAX_BYTES_READ = 64 * 2 ** 20;
const PATCH = ["diff-tree", "-r", "--patch", "--find-renames"];
const FILE_START = "\ndiff --git ";
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

interface ShownPatch {
  files: string[];
  /** Whole files only. */
  patch: string;
  /** Those of `files` that `patch` lacks, for their size or their number. Absent when it is whole. */
  omitted?: string[];
}

interface FileHeader {
  path: string;
  /** Where the file was before, if it was renamed. */
  previous: string;
  /** Before and after. None when only the name or the mode changes. */
  blobs: string[];
  isBinary: boolean;
}

/** Streams the complete patch. */
export function wholePatch(git: Git, from: string, to: string): AsyncGenerator<string, void> {
  return git.read([...PATCH, from, to]);
}

/** A patch for display, cut to the limits of `SHOWN`. */
export async function shownPatch(git: Git, from: string, to: string): Promise<ShownPatch> {
  const [files, parts] = await Promise.all([git.changedFiles(from, to), partsThatFit(git, [from, to])]);
  const headers = parts.map(headerOf);
  const binaryBlobs = headers.flatMap(({ isBinary, blobs }) => (isBinary ? blobs : []));
  const tooLarge = await largeObjects(git, binaryBlobs);
  const shown = new Set<string>();
  let patch = "";
  for (const [index, { path, previous, blobs }] of headers.entries()) {
    if (blobs.some((blob) => tooLarge.has(blob))) continue;
    shown.add(path).add(previous);
    patch += parts[index] ?? "";
  }
  const omitted = files.filter((file) => !shown.has(file));
  return { files, patch: asUtf8(patch), ...(omitted.length > 0 && { omitted }) };
}

/** The patch of each file, or null where it does not fit in the limits of `SHOWN`. */
export async function filePatches(
  git: Git,
  from: string,
  to: string,
  files: Pick<FileStat, "path" | "previous">[],
): Promise<(string | null)[]> {
  const patchesOf = async (names: string[], ...flags: string[]): Promise<Map<string, string>> => {
    const patches = new Map<string, string>();
    if (names.length === 0) return patches;
    for (const part of await partsThatFit(git, [...flags, from, to, "--", ...names.map(pathspecOf)])) {
      // A file that becomes a link has two parts.
      const { path } = headerOf(part);
      patches.set(path, (patches.get(path) ?? "") + asUtf8(part));
    }
    return patches;
  };
  // Apart, since among a few files git could find a rename that it did not find among all.
  const renamedNames = files.flatMap(({ path, previous }) => (previous === null ? [] : [previous, path]));
  const otherNames = files.flatMap(({ path, previous }) => (previous === null ? path : []));
  const [renamed, others] = await Promise.all([
    patchesOf(renamedNames),
    patchesOf(otherNames, "--no-renames"),
  ]);
  return files.map(({ path, previous }) => (previous === null ? others : renamed).get(path) ?? null);
}

export function countLines(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

/** Reads one file's lines from `diff --git` to its first hunk. */
export function parseHeader(header: string): FileHeader {
  const field = (name: string): string | undefined => new RegExp(`\n${name} ([^\n]*)`).exec(header)?.[1];
  const [from, to] = [field("rename from"), field("rename to")];
  // Without a rename the two names are the same, and so of one length.
  const names = (header.split("\n", 1)[0] ?? "").slice("diff --git ".length);
  const path = to ? unquotePath(to) : unquotePath(names.slice((names.length + 1) / 2)).slice("b/".length);
  return {
    path,
    previous: from ? unquotePath(from) : path,
    blobs: field("index")?.split(" ", 1)[0]?.split("..") ?? [],
    isBinary: field("Binary files") !== undefined,
  };
}

/** In bytes, or null where there is no such object. One git call serves all. */
export async function sizesOf(git: Git, names: string[]): Promise<(number | null)[]> {
  if (names.length === 0) return [];
  const input = await batchInput(git, names);
  const output = await git.run(["cat-file", "--batch-check=%(objectsize)"], { input });
  return output.split("\n").map((answer) => (/^\d+$/.test(answer) ? Number(answer) : null));
}

/** One line for each name, for `cat-file --batch`. Its `-z` needs git 2.38, so an id stands for a name with a line break. */
export async function batchInput(git: Git, names: string[]): Promise<string> {
  let input = "";
  for (const name of names) input += `${/[\r\n]/.test(name) ? ((await git.resolve(name)) ?? "") : name}\n`;
  return input;
}

/** The objects that are larger than `MAX_FILE_BYTES`. */
export async function largeObjects(git: Git, names: string[]): Promise<Set<string>> {
  const sizes = await sizesOf(git, names);
  return new Set(names.filter((_, index) => (sizes[index] ?? 0) > MAX_FILE_BYTES));
}

/** Decodes a path that git printed, with or without C-style quotes. */
export function unquotePath(name: string): string {
  const bytes = !name.startsWith('"')
    ? name
    : name
        .slice(1, -1)
        .replace(/\\(\d{3}|.)/g, (_, code: string) =>
          code.length === 3 ? String.fromCharCode(parseInt(code, 8)) : (ESCAPES[code] ?? code),
        );
  return asUtf8(bytes);
}

function headerOf(part: string): FileHeader {
  return parseHeader(part.split("\n@@", 1)[0] ?? "");
}

/** Bytes that are not UTF-8 cannot be passed as an argument, so a wildcard stands for them. */
function pathspecOf(name: string): string {
  return name.includes("\ufffd")
    ? `:(glob)${name.replace(/[\\*?[]/g, "\\$&").replace(/\ufffd+/g, "*")}`
    : `:(literal)${name}`;
}

async function partsThatFit(git: Git, args: string[]): Promise<string[]> {
  const parts: string[] = [];
  const total = { read: 0, bytes: 0, lines: 0 };
  /** Null while skipping a file that is too large. */
  let part: string | null = "";
  const add = (text: string): void => {
    part = part !== null && part.length + text.length <= SHOWN.fileBytes ? part + text : null;
  };
  /** False once there is no more room. */
  const finish = (): boolean => {
    const [text, lines] = [part, countLines(part ?? "")];
    part = "";
    if (!text || lines > SHOWN.fileLines) return true;
    if ((total.bytes += text.length) > SHOWN.bytes || (total.lines += lines) > SHOWN.lines) return false;
    return parts.push(text) < SHOWN.files;
  };
  let rest = "";
  for await (const piece of git.read([...WITHOUT_LARGE_FILES, ...PATCH, ...args])) {
    rest += piece;
    for (let at = rest.indexOf(FILE_START); at >= 0; at = rest.indexOf(FILE_START)) {
      add(rest.slice(0, at + 1));
      rest = rest.slice(at + 1);
      if (!finish()) return parts;
    }
    // The start of a file may lie across two pieces.
    add(rest.slice(0, -FILE_START.length));
    rest = rest.slice(-FILE_START.length);
    if ((total.read += piece.length) > MAX_BYTES_READ) return parts;
  }
  add(rest);
  finish();
  return parts;
}

import type { Git } from "./git.ts";
import { largeObjects, MAX_FILE_BYTES, parseHeader, WITHOUT_LARGE_FILES } from "./patch.ts";

// Parses git's diffs as they stream in, so that a diff of any size takes bounded memory. Lines are Latin-1.

/** Lines of diff in one file, context and removed lines included. */
const MAX_FILE_LINES = 50_000;
/** What `diffs` keeps of all its commits together. */
const MAX_TOTAL = { files: 10_000, lines: 250_000, bytes: 32 * 2 ** 20 };
const MEASURES = ["files", "lines", "bytes"] as const;

const figure = (count: number): string => count.toLocaleString("en-US");
const megabytes = (bytes: number): string => `${bytes / 2 ** 20} MB`;

/** Why a file's lines are left out. Each ends a sentence, and the warehouse stores it verbatim. */
export const SKIP_REASONS = {
  binary: "git takes the file for binary",
  size: `the file is over ${megabytes(MAX_FILE_BYTES)}`,
  change: `the change to the file is over ${figure(MAX_FILE_LINES)} lines`,
  total: `the work as a whole is over ${figure(MAX_TOTAL.files)} files, ${figure(MAX_TOTAL.lines)} lines or ${megabytes(MAX_TOTAL.bytes)}`,
};

export interface FileDiff {
  path: string;
  /** Where the file was before, if it was renamed. */
  previous: string;
  /** The ids of its content before and after. Where there is none, zeros. */
  earlierBlob: string;
  blob: string;
  /** Added lines and their context, numbered as in the new file. */
  lines: { number: number; text: string; added: boolean }[];
  removed: string[];
  /** Why its lines are left out, if they are. */
  skipped: string | null;
}

type Pairs = (readonly [commit: string, parent?: string])[];

interface Entry {
  /** The index of its pair of commits. */
  pair: number;
  file: FileDiff;
  size: typeof MAX_TOTAL;
}

interface DiffOptions {
  /** Lines of context. */
  context?: number;
  ignoreSpace?: boolean;
  pathspecs?: string[];
  /** A file with more lines of diff is skipped. */
  maxFileLines?: number;
}

/**
 * What each commit changes against the given parent, or else its own, ignoring white space.
 * Every changed file is listed, and those past the limits are `skipped`.
 */
export async function diffs(git: Git, pairs: Pairs, context = 0): Promise<FileDiff[][]> {
  let fits = budget();
  let entries = await readEntries(git, pairs, context, (entry) => fits(entry));
  if (entries.some(({ file }) => file.skipped === SKIP_REASONS.total)) {
    fits = budget();
    const chosen = new Set(smallFoldersFirst(entries).filter((index) => fits(entries[index])));
    entries = [];
    entries = await readEntries(git, pairs, context, (_, index) => chosen.has(index));
  }
  const binary = entries.flatMap(({ file }) => (file.skipped === SKIP_REASONS.binary ? [file] : []));
  const large = await largeObjects(git, binary.flatMap(blobsOf));
  for (const file of binary)
    if (blobsOf(file).some((blob) => large.has(blob))) file.skipped = SKIP_REASONS.size;

  const commits = pairs.map((): FileDiff[] => []);
  for (const { pair, file } of entries) commits[pair]?.push(file);
  return commits;
}

export function blobsOf({ earlierBlob, blob }: FileDiff): [string, string] {
  return [earlierBlob, blob];
}

async function readEntries(
  git: Git,
  pairs: Pairs,
  context: number,
  keeps: (entry: Entry, index: number) => boolean,
): Promise<Entry[]> {
  const entries: Entry[] = [];
  for await (const entry of eachDiff(git, pairs, { context, ignoreSpace: true })) {
    if (!entry.file.skipped && !keeps(entry, entries.length)) skip(entry.file, SKIP_REASONS.total);
    entries.push(entry);
  }
  return entries;
}

/** Says whether one more file fits in `MAX_TOTAL`, and counts it if so. */
function budget(): (entry: Entry | undefined) => boolean {
  const left = { ...MAX_TOTAL };
  return (entry) => {
    if (!entry || MEASURES.some((measure) => entry.size[measure] > left[measure])) return false;
    for (const measure of MEASURES) left[measure] -= entry.size[measure];
    return true;
  };
}

/** The indexes of the entries, ordered so that a huge generated folder does not use up the limit before the source files. */
function smallFoldersFirst(entries: Entry[]): number[] {
  const prefixesOf = (path: string): string[] =>
    [...path.matchAll(/\/|$/g)].map(({ index }) => path.slice(0, index));
  const lines = new Map<string, number>();
  for (const { file, size } of entries)
    for (const prefix of prefixesOf(file.path)) lines.set(prefix, (lines.get(prefix) ?? 0) + size.lines);
  const weights = entries.map(({ file }) => prefixesOf(file.path).map((prefix) => lines.get(prefix) ?? 0));
  const difference = (a: number[] = [], b: number[] = []): number =>
    a.map((weight, depth) => weight - (b[depth] ?? 0)).find(Boolean) ?? 0;
  return [...entries.keys()].sort((a, b) => difference(weights[a], weights[b]));
}

function skip(file: FileDiff, reason: string): void {
  [file.lines, file.removed, file.skipped] = [[], [], reason];
}

/** Like `diffs`, but one file at a time, and so with a limit only for each. One git call serves all. */
export async function* eachDiff(
  git: Git,
  pairs: Pairs,
  { context = 0, ignoreSpace = false, pathspecs = [], maxFileLines = MAX_FILE_LINES }: DiffOptions = {},
): AsyncGenerator<Entry> {
  if (pairs.length === 0) return;
  const format = ["-p", ...(ignoreSpace ? ["-w"] : []), "-M", "--full-index", `-U${context}`];
  const flags = ["--stdin", "--always", "--root", "-r", ...format];
  const input = pairs.map((pair) => `${pair.join(" ").trim()}\n`).join("");
  let [pair, number, rest] = [-1, 0, ""];
  let header: string[] = [];
  let entry: Entry | undefined;
  const finish = (): Entry[] => {
    // A file without a hunk counts only if git would not compare it.
    const last = entry ?? (header.at(-1)?.startsWith("Binary files ") ? entryFor(pair, header) : undefined);
    [entry, header] = [undefined, []];
    return last ? [last] : [];
  };
  const args = [...WITHOUT_LARGE_FILES, "diff-tree", ...flags, "--", ...pathspecs];
  for await (const piece of git.read(args, input)) {
    const lines = piece.split("\n");
    lines[0] = rest + (lines[0] ?? "");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      const sign = line.charAt(0);
      if (entry && "+- \\".includes(sign)) {
        const { file, size } = entry;
        if (file.skipped || sign === "\\") continue;
        if (sign === "-") file.removed.push(line.slice(1));
        else file.lines.push({ number: number++, text: line.slice(1), added: sign === "+" });
        size.bytes += line.length;
        if (++size.lines <= maxFileLines) continue;
        skip(file, SKIP_REASONS.change);
        entry.size = { files: 0, lines: 0, bytes: 0 };
      } else if (sign === "@") {
        entry ??= entryFor(pair, header);
        number = Number(/ \+(\d+)/.exec(line)?.[1]);
      } else if (/^[0-9a-f]{40,64}$/.test(line)) {
        yield* finish();
        pair++;
      } else {
        if (line.startsWith("diff ")) yield* finish();
        header.push(line);
      }
    }
  }
  yield* finish();
}

function entryFor(pair: number, header: string[]): Entry {
  const { path, previous, blobs, isBinary } = parseHeader(header.join("\n"));
  const skipped = isBinary ? SKIP_REASONS.binary : null;
  const [earlierBlob = "", blob = ""] = blobs;
  const file = { path, previous, earlierBlob, blob, lines: [], removed: [], skipped };
  return { pair, file, size: { files: Number(!isBinary), lines: 0, bytes: 0 } };
}

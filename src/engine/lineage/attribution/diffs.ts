import { createHash } from "node:crypto";
import type { Git } from "../../repo/git.ts";
import { fingerprint } from "./fingerprints.ts";

export interface FileDiff {
  path: string;
  /** Where the file was before, if it was renamed. */
  previous: string;
  /** Added lines and their context, numbered as in the new file. */
  lines: { number: number; text: string; added: boolean }[];
  removed: string[];
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** What each commit changes against the given parent, or else its own, white space aside. One git call serves all. */
export async function diffs(
  git: Git,
  pairs: (readonly [commit: string, parent?: string])[],
  context = 0,
): Promise<FileDiff[][]> {
  if (pairs.length === 0) return [];
  const output = await git.run(
    ["diff-tree", "--stdin", "--always", "--root", "-r", "-p", "-w", "-M", `-U${context}`],
    { input: pairs.map((pair) => `${pair.join(" ").trim()}\n`).join(""), encoding: "latin1" },
  );
  const commits: FileDiff[][] = [];
  let file: FileDiff | undefined;
  let [number, inHeader, previous] = [0, false, ""];
  for (const line of output.split("\n")) {
    if (/^[0-9a-f]{40,64}$/.test(line)) commits.push([]);
    else if (line.startsWith("diff ")) inHeader = true;
    else if (line.startsWith("@@")) [inHeader, number] = [false, Number(/ \+(\d+)/.exec(line)?.[1])];
    else if (inHeader && line.startsWith("--- ")) previous = pathIn(line);
    else if (inHeader && line.startsWith("+++ ")) {
      const path = pathIn(line) || previous;
      commits.at(-1)?.push((file = { path, previous: previous || path, lines: [], removed: [] }));
    } else if (inHeader || line.startsWith("\\")) continue;
    else if (line.startsWith("-")) file?.removed.push(line.slice(1));
    else file?.lines.push({ number: number++, text: line.slice(1), added: line.startsWith("+") });
  }
  return commits;
}

/** Identifies a change by its lines alone, for one that adds none to be known by. Null for no change. */
export function patchDigest(files: FileDiff[]): string | null {
  if (files.length === 0) return null;
  const changes = files.map(({ path, lines, removed }) => [
    path,
    lines.flatMap(({ added, text }) => (added ? [fingerprint(text)] : [])).sort(),
    removed.map(fingerprint).sort(),
  ]);
  return createHash("sha256").update(JSON.stringify(changes)).digest("hex").slice(0, 32);
}

function pathIn(header: string): string {
  const name = header.slice("+++ ".length).replace(/\t$/, "");
  return name === "/dev/null" ? "" : unquotePath(name).slice("b/".length);
}

/** A path as git prints it, read as Latin-1. */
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

export function asUtf8(latin1: string): string {
  return Buffer.from(latin1, "latin1").toString();
}

import { UsageError } from "../../../../protocol/failure.ts";
import { shorten } from "../../../../protocol/text.ts";
import { asUtf8, type Git } from "../../../services/git/git.ts";
import { batchInput, countLines, MAX_FILE_BYTES, sizesOf } from "../../../services/git/patch.ts";
import { batches } from "../warehouse/reader.ts";

/** The longest file in which a rewritten commit's lines are looked for. */
export const MAX_MATCHED_LINES = 500_000;
const MAX_SUBJECT_LENGTH = 2000;
/** Stands for the content of a file that is too large to read. No file's is the same, being Latin-1. */
const UNREAD = "\u2026";

export interface Commit {
  id: string;
  parents: string[];
  committedAt: number;
  subject: string;
  /** What its trailers say. A squash may hold many, indented or not. */
  claims: { task: string; session: string; agentVersion: string }[];
}

/** The content of each object, as Latin-1, or null where there is none. One git call serves all. */
export async function readObjects(git: Git, names: string[]): Promise<(string | null)[]> {
  if (names.length === 0) return [];
  const input = await batchInput(git, names);
  const output = `${await git.run(["cat-file", "--batch"], { input, encoding: "latin1" })}\n`;
  let at = 0;
  return names.map(() => {
    const start = output.indexOf("\n", at) + 1;
    const size = /^[0-9a-f]+ \w+ (\d+)\n$/.exec(output.slice(at, start))?.[1];
    at = size ? start + Number(size) + 1 : start;
    return size ? output.slice(start, at - 1) : null;
  });
}

/** Each item with the content of its two files. They are read a few at a time, so that all need not fit in memory. */
export async function* readFilePairs<Item>(
  git: Git,
  items: Item[],
  namesOf: (item: Item) => [string, string],
): AsyncGenerator<[Item, string | null, string | null]> {
  const names = items.flatMap(namesOf);
  const sizes = new Map((await sizesOf(git, names)).map((size, index) => [names[index], size ?? 0]));
  const sizeOf = (name: string): number => sizes.get(name) ?? 0;
  const weightOf = (item: Item): number => namesOf(item).reduce((sum, name) => sum + sizeOf(name), 0);
  for (const batch of batches(items, weightOf, MAX_FILE_BYTES)) {
    const wanted = [...new Set(batch.flatMap(namesOf))].filter((name) => sizeOf(name) <= MAX_FILE_BYTES);
    const read = new Map((await readObjects(git, wanted)).map((text, index) => [wanted[index], text]));
    const textOf = (name: string): string | null => (read.has(name) ? (read.get(name) ?? null) : UNREAD);
    for (const item of batch) {
      const [first, second] = namesOf(item);
      yield [item, textOf(first), textOf(second)];
    }
  }
}

/** Too large to look for recorded lines in. */
export function isTooLong(content: string | null | undefined): boolean {
  return content === UNREAD || countLines(content ?? "") > MAX_MATCHED_LINES;
}

export function linesOf(content: string | null | undefined): string[] {
  return content ? content.replace(/\n$/, "").split("\n") : [];
}

export async function readCommits(git: Git, ids: string[]): Promise<Commit[]> {
  const objects = await readObjects(git, ids);
  return ids.map((id, index) => parseCommit(id, objects[index] ?? ""));
}

export function parseCommit(id: string, object: string): Commit {
  const [header = "", message = ""] = object.split(/\n\n([^]*)/);
  const claims: Commit["claims"] = [];
  const current = { task: "", session: "" };
  for (const [, key, value = ""] of message.matchAll(
    /^[ \t*]*Pitwall-(Task|Session|Agent-Version): *([0-9a-f-]{36,64})\s*$/gm,
  )) {
    if (key === "Task") current.task = value;
    else if (key === "Session") current.session = value;
    else if (current.task && current.session) claims.push({ ...current, agentVersion: value });
  }
  return {
    id,
    parents: [...header.matchAll(/^parent (\w+)$/gm)].map(([, parent = ""]) => parent),
    committedAt: Number(/^committer .* (\d+) \S+$/m.exec(header)?.[1] ?? 0) * 1000,
    subject: shorten(asUtf8(message.trimStart().split("\n", 1)[0] ?? ""), MAX_SUBJECT_LENGTH),
    claims,
  };
}

/** Null when the repository has no such commit. */
export function findCommit(git: Git, revision: string): Promise<string | null> {
  if (/^-|[\0\n]/.test(revision)) return Promise.resolve(null);
  return git.resolve(`${revision}^{commit}`);
}

export async function commitNamed(git: Git, revision: string): Promise<string> {
  const commit = await findCommit(git, revision);
  if (commit) return commit;
  throw new UsageError(`This repository has no commit or tag "${revision}". Check the name, or fetch it.`);
}

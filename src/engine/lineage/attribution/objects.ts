import { Failure } from "../../../protocol/failure.ts";
import type { Git } from "../../repo/git.ts";
import { asUtf8 } from "./diffs.ts";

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
  const input = names.map((name) => `${name}\0`).join("");
  const output = `${await git.run(["cat-file", "--batch", "-z"], { input, encoding: "latin1" })}\n`;
  let at = 0;
  return names.map((name) => {
    const start = output.indexOf("\n", at) + 1;
    const size = /^[0-9a-f]+ \w+ (\d+)\n$/.exec(output.slice(at, start))?.[1];
    // The answer about a missing object repeats its name, which may hold a line break.
    at = size ? start + Number(size) + 1 : output.indexOf("\n", at + Buffer.byteLength(name)) + 1;
    return size ? output.slice(start, at - 1) : null;
  });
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
    subject: asUtf8(message.trimStart().split("\n", 1)[0] ?? ""),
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
  throw new Failure(
    "usage",
    `This repository has no commit or tag "${revision}". Check the name, or fetch it.`,
  );
}

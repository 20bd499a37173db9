// What a repository has of its own objects. Nothing here makes a partial clone fetch.
import { existsSync, readdirSync } from "node:fs";
import path from "node:path";
import type { Git } from "./git.ts";

/** Older versions of git know only the second. */
export const NO_LAZY_FETCH = { GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" };

const MARKS_PARTIAL = /^(extensions\.partialclone|remote\..*\.promisor)$/;

/** Whether git allows it to lack objects. It may have them all the same. */
export async function isMarkedPartial(repo: Git): Promise<boolean> {
  const packs = path.join(await repo.commonFolder(), "objects", "pack");
  return (
    [...(await repo.settings()).keys()].some((name) => MARKS_PARTIAL.test(name)) ||
    (existsSync(packs) && readdirSync(packs).some((name) => name.endsWith(".promisor")))
  );
}

/** The bytes on disk of all that `tips` reach and `known` do not. Null if an object is missing, or time runs out. */
export async function sizeOfHistory(
  repo: Git,
  tips: string[],
  known: string[] = [],
  timeoutMs?: number,
): Promise<number | null> {
  // In the commits' order, git stops at the first missing file, and does not read every commit before.
  const flags = ["--objects", "--in-commit-order", "--disk-usage", "--ignore-missing", "--stdin"];
  const input = [...tips, ...known.map((commit) => `^${commit}`), ""].join("\n");
  const { exitCode, stdout } = await repo.attempt(["rev-list", ...flags], {
    input,
    env: NO_LAZY_FETCH,
    timeoutMs,
  });
  return exitCode === 0 ? Number(stdout) : null;
}

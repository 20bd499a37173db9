import type { Git } from "../../../services/git/git.ts";
import { changesWhere, fingerprint } from "./change.ts";
import { isTooLong, linesOf, readFilePairs } from "./objects.ts";
import type { BaseScope } from "./scope.ts";

interface Survival {
  written: number;
  surviving: number;
  /** Files that are left out of both. */
  unattributed: number;
}

/** Of the lines with words that these sessions delivered, how many HEAD has. `since` is when the first task began. */
export async function survivalOf(
  { git, records }: BaseScope,
  { tasks, since, ...own }: { tasks: string[]; sessions: string[]; since: string },
): Promise<Survival> {
  const sessions = new Set(own.sessions);
  const renamed = await renamesSince(git, since);
  const blobAt = await blobsInHead(git);
  const total = { written: 0, surviving: 0, unattributed: 0 };
  for (const task of tasks) {
    for await (const changes of changesWhere(records, "task = ?", task)) {
      const pairs = readFilePairs(git, changes, ({ row: { path } }) => [
        blobAt(path),
        blobAt(renamed.get(path) ?? path),
      ]);
      for await (const [change, ...contents] of pairs) {
        if (contents.some(isTooLong)) {
          total.unattributed++;
          continue;
        }
        const lines = change.evidence.filter((index) => sessions.has(change.writerAt(index)?.session ?? ""));
        const found = [...new Set(contents)].map((text) => change.placesIn(linesOf(text).map(fingerprint)));
        total.written += lines.length;
        total.surviving += lines.filter((index) => found.some((places) => places.has(index))).length;
      }
    }
    const skipped = await records.all<{ id: string; files: number }>(
      "SELECT session AS id, count(*) AS files FROM unattributed WHERE task = ? GROUP BY session",
      task,
    );
    for (const { id, files } of skipped) if (sessions.has(id)) total.unattributed += files;
  }
  return total;
}

/** git would read a folder's whole listing again for each `HEAD:path`. */
async function blobsInHead(git: Git): Promise<(path: string) => string> {
  const entries = (await git.ask(["ls-tree", "-r", "-z", "HEAD"]))?.split("\0") ?? [];
  const blobs = new Map(
    entries.map((entry) => [entry.slice(entry.indexOf("\t") + 1), entry.split(/[ \t]/, 3)[2]]),
  );
  return (path) => blobs.get(path) ?? "0".repeat(40);
}

/** From each name that a file has had to its latest. */
async function renamesSince(git: Git, since: string): Promise<Map<string, string>> {
  const flags = ["-z", "-M", "--diff-filter=R", "--name-status", "--format=", "--no-show-signature"];
  const fields = (await git.ask(["log", `--since=${since}`, ...flags]))?.split("\0") ?? [];
  const latest = new Map<string, string>();
  // The newest comes first.
  for (let at = 2; at < fields.length; at += 3) {
    const [from = "", to = ""] = fields.slice(at - 1, at + 1);
    latest.set(from, latest.get(to) ?? to);
  }
  return latest;
}

// The changes in a repository's history that might make a case, judged by their files' names alone.
import type { Candidate, PassedOver } from "../../../protocol/commands/evals.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { type LogEntry, readLog } from "../../services/git/commits.ts";
import type { Git } from "../../services/git/git.ts";
import { isTestFile } from "../../tasks/checks/roles.ts";

const COMMITS_READ = 2000;
const MAX_FILES = 40;
const REVERT = /^Revert\b|^This reverts commit /m;
/** More than `isTestFile` takes, since what a file holds, or how the check uses it, may make it a test. */
const MAY_HOLD_TESTS = /test|spec|check|verify|\.rs$/i;

interface Change {
  /** Its newest commit. */
  tip: LogEntry;
  base: string | undefined;
  isMerge: boolean;
}

export function taskOf({ message }: LogEntry): string | undefined {
  return /^Pitwall-Task: (\S+)$/m.exec(message)?.[1];
}

/** Newest first. */
export async function findCandidates(repo: Git): Promise<Candidate[]> {
  if (!(await repo.resolve("HEAD^{commit}")))
    throw new UsageError("This repository has no commit yet, so there is no history to make cases from.");
  const changes = changesIn(
    await readLog(repo, ["--topo-order", `--max-count=${COMMITS_READ}`, "HEAD", "--"]),
  );
  const files = await filesOf(repo, changes);
  return changes.map((change) => {
    const { tip, base = "" } = change;
    const passedOver = faultOf(change, files.get(tip.id) ?? []);
    return {
      commit: tip.id,
      subject: headline(tip.message, 72),
      ...(passedOver ? { passedOver } : { base }),
    };
  });
}

/** A task's commits make one change, since its tests and its fix may lie in different ones. `log` is oldest first. */
function changesIn(log: LogEntry[]): Change[] {
  const byTip = new Map<string, Change>();
  for (const commit of log) {
    const [parent] = commit.parents;
    const task = taskOf(commit);
    const earlier = byTip.get(parent ?? "");
    const isMerge = commit.parents.length > 1;
    const goesOn =
      earlier && !isMerge && task !== undefined && task === taskOf(earlier.tip) && !earlier.isMerge;
    if (goesOn) byTip.delete(earlier.tip.id);
    byTip.set(commit.id, { tip: commit, base: goesOn ? earlier.base : parent, isMerge });
  }
  return [...byTip.values()].reverse();
}

async function filesOf(repo: Git, changes: Change[]): Promise<Map<string, string[]>> {
  const input = changes
    .map(({ tip, base, isMerge }) => (base && !isMerge ? `${tip.id} ${base}\n` : ""))
    .join("");
  const files = new Map(changes.map(({ tip }): [string, string[]] => [tip.id, []]));
  let current: string[] = [];
  for (const field of await repo.list(["diff-tree", "--stdin", "-r", "-z", "--name-only"], { input })) {
    const next = files.get(field);
    if (next) current = next;
    else current.push(field);
  }
  return files;
}

function faultOf({ tip, base, isMerge }: Change, files: string[]): PassedOver | null {
  if (isMerge) return "merge";
  if (base === undefined) return "root";
  if (REVERT.test(tip.message)) return "revert";
  if (!files.some((file) => isTestFile(file) || MAY_HOLD_TESTS.test(file))) return "noTests";
  if (files.every(isTestFile)) return "noCode";
  return files.length > MAX_FILES ? "large" : null;
}

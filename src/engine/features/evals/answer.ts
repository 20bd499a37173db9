// The code of a case's real fix, and whether a set-up brings it into the sandbox.
import path from "node:path";
import { someOf } from "../../../protocol/text.ts";
import { CACHE_PATH } from "../../../sandbox/backend.ts";
import type { Store } from "../../services/git/store.ts";
import { onCleanCheckout } from "../../tasks/checks/run.ts";
import { recordedCheck } from "../../tasks/checks/verify.ts";
import type { Job } from "../../tasks/job.ts";
import { isSourceFile } from "../../workspace/left-out.ts";

/** Shorter lines are in any code. */
const MIN_LINE_LENGTH = 16;
const LINES_SOUGHT = 12;
const SEARCH_TIMEOUT_MS = 10 * 60_000;

/** Prints FILE:LINE for each of its input's lines that is in a file of one of the names given. */
const FIND_LINES = String.raw`
  lines=$(mktemp) && cat > "$lines" || exit
  for name; do
    find . "$HOME" /tmp ${CACHE_PATH} -type f -name "$name" -exec grep -HoF -f "$lines" {} + 2> /dev/null
  done | sort -u`;

/** The lines that a change adds to source files, trimmed. */
export async function addedCode(store: Store, from: string, to: string): Promise<string[]> {
  const files = (await store.changedFiles(from, to)).filter(isSourceFile);
  if (files.length === 0) return [];
  const patch = await store.run(["--literal-pathspecs", "diff-tree", "-r", "-U0", from, to, "--", ...files]);
  return Array.from(patch.matchAll(/^\+(?!\+\+ )(.*\S.*)$/gm), ([, line = ""]) => line.trim());
}

/**
 * Sets up the task's base as for an agent. A dependency may depend on the project itself, as a test runner may on a
 * parser, and then a later release of the project is installed too.
 */
export async function trySetup(
  job: Job,
  unfixed: string,
  fixed: string,
  signal: AbortSignal,
): Promise<"fails" | "brings the fix" | "works"> {
  const { store, task, setup } = job;
  if (setup === null) return "works";
  const lines = await newLines(store, task.base.commit, await addedCode(store, unfixed, fixed));
  const files = (await store.changedFiles(unfixed, fixed)).filter(isSourceFile);
  const args = [...new Set(files.map((file) => path.posix.basename(file).replace(/[*?[\\]/g, "\\$&")))];
  const { commit } = task.base;
  const { outcome, holders } = await recordedCheck(job, setup, commit, async () => {
    let found: string[] = [];
    const ran = await onCleanCheckout(job, commit, signal, async (run, control) => {
      const options = { args, input: Buffer.from(lines.join("\n")), signal, timeoutMs: SEARCH_TIMEOUT_MS };
      if (lines.length > 0) found = (await control.run(FIND_LINES, options)).stdout.toString().split("\n");
      return run("true");
    });
    // The release may have changed some of the lines again, and one alone may be chance.
    const copied = lines.filter((line) => found.some((match) => match.endsWith(`:${line}`)));
    const holders =
      copied.length > lines.length / 3 ? found.filter(Boolean).map((match) => match.replace(/:.*/, "")) : [];
    const report = `After the set-up, lines of the fix are in ${someOf([...new Set(holders)])}.`;
    return {
      ...ran,
      holders,
      command: setup,
      ...(holders.length > 0 && ({ outcome: "failed", report } as const)),
    };
  });
  signal.throwIfAborted();
  return holders.length > 0 ? "brings the fix" : outcome === "passed" ? "works" : "fails";
}

/** The longest of `lines` that the commit does not have. */
async function newLines(store: Store, commit: string, lines: string[]): Promise<string[]> {
  const longest = [...new Set(lines)]
    .filter(({ length }) => length >= MIN_LINE_LENGTH)
    .sort((a, b) => b.length - a.length)
    .slice(0, 4 * LINES_SOUGHT);
  if (longest.length === 0) return [];
  const { stdout } = await store.attempt(["grep", "-hIF", "-f", "-", commit], { input: longest.join("\n") });
  return longest.filter((line) => !stdout.includes(line)).slice(0, LINES_SOUGHT);
}

// The agent controls its workspace's config, hooks and symlinks, so git runs there only inside the sandbox.
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { Failure } from "../../../protocol/failure.ts";
import type { Control, ControlOptions } from "../../../sandbox/sandbox.ts";

/** The paths, each ended by NUL, that snapshots leave out. Not in `.git`, which the agent may remove. */
export const NEVER_COMMITTED = '"$HOME/.never-committed"';
const TIMEOUT_MS = 15 * 60_000;
const PRELUDE = `set -eo pipefail; git() { GIT_CONFIG_NOSYSTEM=1 command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c gc.auto=0 "$@"; }`;

/** Runs a script in the workspace, and returns what it printed. */
export async function runInWorkspace(
  control: Control,
  purpose: string,
  script: string,
  options: ControlOptions,
): Promise<string> {
  const { exitCode, stdout, stderr } = await control.run(`${PRELUDE}\n${script}`, {
    ...options,
    timeoutMs: TIMEOUT_MS,
  });
  if (exitCode !== 0) throw new WorkspaceGitFailure(`Could not ${purpose}: ${stderr.trim()}`);
  return stdout.toString().trim();
}

export async function sendFile(
  file: string,
  send: (input: ControlOptions["input"]) => Promise<unknown>,
): Promise<void> {
  const { size } = await stat(file);
  // The file may fail to open before the stream has a reader. The reader still gets the error.
  const stream = createReadStream(file).on("error", () => undefined);
  await send({ size, stream }).finally(() => stream.destroy());
}

/** git failed inside the sandbox. The agent may be able to fix the cause. */
export class WorkspaceGitFailure extends Failure {}

/** The ignore pattern that matches this path only. */
export function literalPattern(file: string): string {
  return `/${file.replace(/[\\*?[]| $/g, "\\$&").replaceAll("\n", "?")}`;
}

import type { Shell } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/quote.ts";

/** Takes the shell to a folder, and says whether it got there. */
export async function enterFolder(shell: Shell, folder: string, signal: AbortSignal): Promise<boolean> {
  if (shell.cwd !== folder) await shell.run(`cd -- ${quote(folder)}`, { timeoutMs: 10_000, signal });
  signal.throwIfAborted();
  return shell.cwd === folder;
}

import { createInterface } from "node:readline/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** What is typed before a question has been on screen this long was not meant for it. */
const READING_MS = 300;

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** One line from the person. Null when `signal` ends the question, or they press Ctrl-D. */
export async function askLine(question: string, signal?: AbortSignal): Promise<string | null> {
  const ignore = (): void => undefined;
  process.stdin.setRawMode(true).on("data", ignore).resume();
  await sleep(READING_MS);
  process.stdin.off("data", ignore);

  const reader = createInterface({ input: process.stdin, output: process.stderr });
  reader.on("SIGINT", () => {
    reader.close();
    process.kill(process.pid, "SIGINT");
  });
  const closed = new Promise<null>((resolve) => reader.once("close", () => resolve(null)));
  const answer = await Promise.race([reader.question(question, { signal }).catch(() => null), closed]);
  reader.close();
  return answer?.trim() ?? null;
}

export async function confirm(question: string): Promise<boolean> {
  return /^y(es)?$/i.test((await askLine(`${question} [y/N] `)) ?? "");
}

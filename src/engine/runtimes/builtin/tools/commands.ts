import { z } from "zod";
import type { CommandResult } from "../../../../sandbox/sandbox.ts";
import { judgeCommand, type Policy } from "../../../services/policy/judge.ts";
import { describeResult } from "../../../workspace/commands.ts";
import { keptWhole } from "./long-output.ts";
import type { Review, ToolContext } from "./tool.ts";

// What the tools that run commands share.

export const DEFAULT_TIMEOUT = 600;
const LONGEST_TIMEOUT = 24 * 3600;

export const Seconds = z.number().positive().optional();

export function inMilliseconds(timeout: number): number {
  return Math.min(timeout, LONGEST_TIMEOUT) * 1000;
}

export async function reviewCommand(command: string, policy: Policy): Promise<Review> {
  return { ...(await judgeCommand(command, policy)), kind: "command", subject: command, detail: null };
}

export function hasFailed({ ending, exitCode }: CommandResult): boolean {
  return ending === "exited" ? exitCode !== 0 : ending !== "waiting" && ending !== "running";
}

/** Puts what else happened in the shell, under headings of its own, before a command's result. */
export async function withNews(
  own: string,
  { previous, background }: Pick<CommandResult, "previous" | "background">,
  { sandbox: { control } }: ToolContext,
): Promise<string> {
  const news: string[] = [];
  if (previous?.ending === "interrupted") {
    news.push("[The previous command had not ended, and was stopped first.]");
    news.push((await keptWhole(control, previous)).replace(/\^C\s*$/, "").trim());
  } else if (previous) {
    const output = await keptWhole(control, previous);
    news.push("[The previous command has ended meanwhile:]", describeResult({ ...previous, output }));
  }
  if (background) news.push("[Background jobs printed:]", (await keptWhole(control, background)).trim());
  if (news.length > 0 && own) news.push("[This command:]");
  return [...news, own].filter(Boolean).join("\n");
}

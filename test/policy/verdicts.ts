import { judgeCommand, type Policy } from "../../src/engine/services/policy/judge.ts";

export function judge(command: string, policy: Partial<Policy> = {}) {
  return judgeCommand(command, { mode: "normal", allow: [], ask: [], deny: [], ...policy });
}

export async function decide(command: string, policy: Partial<Policy> = {}) {
  return (await judge(command, policy)).decision;
}

/** One command a line, exactly as written, with `⏎` for a line break and `´` for a backtick. */
export function commands(text: TemplateStringsArray) {
  return String.raw(text)
    .trim()
    .split("\n")
    .map((line) => line.trim().replaceAll("⏎", "\n").replaceAll("´", "`").replaceAll("$\\{", "${"));
}

import fuzzysort from "fuzzysort";
import { commandLine, type CustomCommand } from "../../protocol/habits.ts";
import type { Draft } from "./draft.ts";

const MOST_SUGGESTIONS = 5;

/** A line for each custom command that the `/word` at the start could mean. */
export function commandsMeant({ before }: Draft, commands: CustomCommand[]): string[] {
  const typed = /^\/([^\s/]*)$/.exec(before)?.[1];
  if (typed === undefined) return [];
  // One that is typed in full and takes nothing more is ready to be sent.
  if (commands.some(({ name, hint }) => name === typed && hint === "")) return [];
  const meant =
    typed === "" ? commands : fuzzysort.go(typed, commands, { key: "name" }).map(({ obj }) => obj);
  const exact = commands.filter(({ name }) => name === typed);
  return [...new Set([...exact, ...meant])].slice(0, MOST_SUGGESTIONS).map(commandLine);
}

/** No file of a repository starts with a slash. */
export function isCommandLine(suggestion: string): boolean {
  return suggestion.startsWith("/");
}

export function withCommand(draft: Draft, line: string): Draft {
  return { ...draft, before: line.slice(0, line.indexOf(" ") + 1) };
}

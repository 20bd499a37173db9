import type { Parser } from "web-tree-sitter";
import { parseScript, type SimpleCommand } from "./shell/parse.ts";
import { UnparsableScript } from "./shell/simplify.ts";
import { isAssignment, UNKNOWN, withoutMarks } from "./shell/words.ts";
import { unwrap } from "./wrappers.ts";

export const WORKSPACE = "/workspace";
const MAX_WRAPPER_DEPTH = 24;
/** Wrappers can multiply text, so the total parsed for one command line is bounded. */
const MAX_GROWTH = 10;
const BASE_BUDGET = 100_000;

/** One program that the command line starts, directly or through wrappers. */
export interface Invocation extends Omit<SimpleCommand, "guessedWords"> {
  /** The wrapper that runs it. */
  outer: Invocation | undefined;
  /** It is a wrapper that does nothing of its own. */
  transparent: boolean;
  /** It is a copy of another invocation, with the script's variables filled in. */
  guessed: boolean;
}

export interface CommandAnalysis {
  invocations: Invocation[];
  writes: string[];
  stateChanges: string[];
  /** The scripts, top-level or nested, that could not be parsed. */
  unparsable: string[];
}

/** Lists everything that a command line would run, write or change in the shell. */
export function analyzeCommand(parser: Parser, commandLine: string): CommandAnalysis {
  const found: CommandAnalysis = { invocations: [], writes: [], stateChanges: [], unparsable: [] };
  let budget = commandLine.length * MAX_GROWTH + BASE_BUDGET;

  function readScript(source: string, outer: Invocation | undefined, depth: number): void {
    try {
      spend(source.length, depth);
      const { commands, writes, stateChanges } = parseScript(parser, source, outer?.folder ?? WORKSPACE);
      found.writes = found.writes.concat(writes);
      found.stateChanges = found.stateChanges.concat(stateChanges);
      // A variable that is interpolated into a script can be any code at all.
      if (outer && source.includes(UNKNOWN)) found.stateChanges.push(source);
      for (const { guessedWords, ...own } of commands) {
        const assignments = [...(outer?.assignments ?? []), ...own.assignments];
        const command = { ...own, assignments, outer, guessed: outer?.guessed ?? false };
        readCommand(command, depth);
        if (guessedWords.join() !== own.words.join())
          readCommand({ ...command, words: guessedWords, guessed: true }, depth);
      }
    } catch (error) {
      if (!(error instanceof UnparsableScript)) throw error;
      found.unparsable.push(source);
    }
  }

  function readCommand(command: Omit<Invocation, "transparent">, depth: number): void {
    spend([...command.assignments, ...command.words].join().length, depth);
    const { commands, scripts, transparent } = unwrap(command.words, command.input);
    const outer = { ...command, transparent };
    found.invocations.push(outer);
    for (const script of scripts) readScript(script, outer, depth + 1);
    for (const inner of commands) {
      // `env` and `sudo` take assignments before the program.
      const start = inner.findIndex((word) => !isAssignment(word));
      const words = start < 0 ? [] : inner.slice(start);
      const assignments = [...command.assignments, ...inner.slice(0, inner.length - words.length)];
      readCommand({ ...command, assignments, words, outer }, depth + 1);
    }
  }

  function spend(characters: number, depth: number): void {
    budget -= characters;
    if (budget < 0 || depth > MAX_WRAPPER_DEPTH) throw new UnparsableScript();
  }

  readScript(withoutMarks(commandLine), undefined, 0);
  return found;
}

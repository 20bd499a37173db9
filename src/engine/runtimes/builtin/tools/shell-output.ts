// What the tools that run commands share.
import { z } from "zod";
import {
  type CommandResult,
  type Control,
  MAX_WHOLE_MEGABYTES,
  type CapturedOutput,
} from "../../../../sandbox/sandbox.ts";
import { describeResult } from "../../../workspace/shell-commands.ts";
import type { ToolContext } from "./tool.ts";

export const DEFAULT_TIMEOUT = 600;
const LONGEST_TIMEOUT = 24 * 3600;

const FILES_KEPT = 10;

// Files are numbered in order, and each new one takes the place of the one that is $1 older.
const SAVE_OUTPUT = `
  set -e
  folder=$HOME/.pitwall/output
  mkdir -p "$folder"
  number=1
  for file in "$folder"/*.txt; do
    name=\${file##*/}
    if [[ $name =~ ^([1-9][0-9]*)\\.txt$ ]] && ((BASH_REMATCH[1] >= number)); then number=$((BASH_REMATCH[1] + 1)); fi
  done
  rm -f "$folder/$((number - $1)).txt"
  cat > "$folder/$number.txt"
  printf %s "$folder/$number.txt"`;

export const Seconds = z.number().positive().optional();

export function inMilliseconds(timeout: number): number {
  return Math.min(timeout, LONGEST_TIMEOUT) * 1000;
}

export function hasFailed({ ending, exitCode }: CommandResult): boolean {
  return ending === "exited" ? exitCode !== 0 : ending !== "waiting" && ending !== "running";
}

/** Puts what else happened in the shell, under headings of its own, before a command's result. */
export async function withOtherOutput(
  own: string,
  { previous, background }: Pick<CommandResult, "previous" | "background">,
  { sandbox: { control } }: ToolContext,
): Promise<string> {
  const parts: string[] = [];
  if (previous?.ending === "interrupted") {
    parts.push("[The previous command had not ended, and was stopped first.]");
    parts.push((await savedIfCut(control, previous)).replace(/\^C\s*$/, "").trim());
  } else if (previous) {
    parts.push("[The previous command has ended meanwhile:]", await describeSaved(control, previous));
  }
  if (background) parts.push("[Background jobs printed:]", (await savedIfCut(control, background)).trim());
  if (parts.length > 0 && own) parts.push("[This command:]");
  return [...parts, own].filter(Boolean).join("\n");
}

/** A command's output, as `savedIfCut` shows it, followed by how the command ended. */
export async function describeSaved(control: Control, result: CommandResult): Promise<string> {
  return describeResult({ ...result, output: await savedIfCut(control, result) });
}

/** The output to show. If it was cut, the whole goes into a file in the sandbox, which a last line names. */
export async function savedIfCut(control: Control, { output, whole }: CapturedOutput): Promise<string> {
  return whole === undefined ? output : `${output.trimEnd()}\n${await saveOutput(control, whole)}\n`;
}

/** Returns the line that says where the text is. */
export async function saveOutput(control: Control, whole: string): Promise<string> {
  const input = Buffer.from(whole);
  const kept = await control.run(SAVE_OUTPUT, { args: [String(FILES_KEPT)], input }).catch(() => null);
  const extent =
    input.length > MAX_WHOLE_MEGABYTES * 2 ** 20
      ? `The first ${MAX_WHOLE_MEGABYTES} MB and the end of this output are`
      : "The whole output is";
  const note =
    kept?.exitCode === 0 ? `${extent} in ${kept.stdout.toString()}` : "The whole output could not be kept.";
  return `[${note}]`;
}

// What the tools that run commands share.
import { z } from "zod";
import { headline, plural, someOf } from "../../../../protocol/text.ts";
import {
  type CommandResult,
  type Control,
  MAX_WHOLE_MEGABYTES,
  type CapturedOutput,
  type ShellJob,
  type ShellState,
} from "../../../../sandbox/sandbox.ts";
import { describeResult } from "../../../workspace/shell-commands.ts";
import { bytesOf, cutToFit } from "../../../base/fit.ts";
import type { ToolContext } from "./tool.ts";

export const DEFAULT_TIMEOUT = 600;
const LONGEST_TIMEOUT = 24 * 3600;
/** After which a command that listens on a port is taken for a server. */
export const SERVER_SILENCE_MS = 10_000;

const MAX_JOBS_LISTED = 10;
const MAX_COMMAND_LENGTH = 120;

const FILES_KEPT = 10;
/** No longer than the lines that would stand in its place. */
const ALWAYS_SHOWN_BYTES = 120;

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

type OtherOutput = Pick<CommandResult, "previous" | "background">;

export const Seconds = z.number().positive().optional();

export function inMilliseconds(timeout: number): number {
  return Math.min(timeout, LONGEST_TIMEOUT) * 1000;
}

export function hasFailed({ ending, exitCode }: CommandResult): boolean {
  return ending === "exited" ? exitCode !== 0 : ending !== "waiting" && ending !== "running";
}

/** The room for a command's own output: half, if the result also tells of other output. */
export function ownRoom({ previous, background }: OtherOutput, room: number): number {
  return previous?.output || background ? Math.floor(room / 2) : room;
}

/** Puts what else happened in the shell, under headings of its own, before a command's result. */
export async function withOtherOutput(
  own: string,
  { previous, background }: OtherOutput,
  { sandbox: { control }, room }: ToolContext,
): Promise<string> {
  const each = Math.floor((room - bytesOf(own)) / (previous && background ? 2 : 1));
  const parts: string[] = [];
  if (previous?.ending === "interrupted") {
    parts.push("[The previous command had not ended, and was stopped first.]");
    parts.push((await savedIfCut(control, previous, each)).replace(/\^C\s*$/, "").trim());
  } else if (previous?.server) {
    parts.push(
      `[The previous command goes on as a background job, without the commands that were to follow it. terminal waits for its output and exit code. ${howToStop(previous.server)}]`,
      (await savedIfCut(control, previous, each)).trim(),
    );
  } else if (previous) {
    parts.push("[The previous command has ended meanwhile:]", await describeSaved(control, previous, each));
  }
  if (background)
    parts.push("[Background jobs printed:]", (await savedIfCut(control, background, each)).trim());
  if (parts.length > 0 && own) parts.push("[This command:]");
  return [...parts, own].filter(Boolean).join("\n");
}

/** A command's output, as `savedIfCut` shows it, followed by how the command ended. */
export async function describeSaved(control: Control, result: CommandResult, room: number): Promise<string> {
  const output = await savedIfCut(control, result, room);
  if (!result.server) return describeResult({ ...result, output });
  return `${output.trimEnd()}\n[${describeServer(result.server)}]`.replace(/^\n/, "");
}

/** For the opening of a window, whose agent no longer sees the commands that led here. */
export function describeShell({ cwd, jobs, command }: ShellState): string {
  const listed = jobs.slice(0, MAX_JOBS_LISTED).map((job) => {
    const state = job.isStopped ? " (suspended)" : job.ports.length > 0 ? ` (${listening(job)})` : "";
    return `- ${headline(job.command, MAX_COMMAND_LENGTH)}${state}. ${howToStop(job)}`;
  });
  return [
    `Your shell is in ${cwd}, and has ${jobs.length > 0 ? `${plural(jobs.length, "background job")}:` : "no background jobs."}`,
    ...listed,
    ...(command
      ? [`Your last command, \`${headline(command.text, MAX_COMMAND_LENGTH)}\`: ${stateOf(command)}`]
      : []),
  ].join("\n");
}

function stateOf({ state, server }: NonNullable<ShellState["command"]>): string {
  if (state === "ended") return "it has ended, and the terminal tool gives its result.";
  if (state === "running" && server) return describeServer(server);
  return describeResult({ output: "", exitCode: null, ending: state });
}

function describeServer(server: ShellJob): string {
  return `still running, and ${listening(server)}, with no timeout. If it is to end by itself, wait with the terminal tool. Otherwise go on: your next command moves it to the background, and drops the commands that were to follow it. ${howToStop(server)}`;
}

function listening({ ports }: ShellJob): string {
  return `listening on ${ports.length > 1 ? "ports" : "port"} ${someOf(ports.map(String))}`;
}

function howToStop({ group }: ShellJob): string {
  return `To stop it: kill -- -${group}`;
}

/** The output to show in `room` bytes. If it is cut, the whole goes into a file in the sandbox, which a last line names. */
export async function savedIfCut(
  control: Control,
  { output, whole }: CapturedOutput,
  room: number,
): Promise<string> {
  const fits = bytesOf(output) <= Math.max(room, ALWAYS_SHOWN_BYTES);
  if (fits && whole === undefined) return output;
  const shown = fits ? output : cutToFit(whole ?? output, room);
  return `${shown.trimEnd()}\n${await saveOutput(control, whole ?? output)}\n`;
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

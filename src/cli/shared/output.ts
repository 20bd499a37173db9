import { styleText } from "node:util";
import type { TaskState } from "../../protocol/state.ts";
import { printable } from "../../protocol/text.ts";
import type { TaskOutcome } from "../../protocol/views.ts";

// What commands print: text, JSON and exit codes.

export interface JsonOption {
  json?: boolean;
}

export const EXIT = { ok: 0, failed: 1, usage: 2, needsPerson: 3, timedOut: 124 } as const;

export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

/** Every piece of text goes through here, so no escape code from a model, a file or a command reaches the terminal. */
export function styled(text: string, style?: Style, stream: NodeJS.WriteStream = process.stdout): string {
  const safe = printable(text.replaceAll("\r\n", "\n"));
  return style && stream.isTTY && stream.hasColors() && !process.env.NO_COLOR
    ? styleText(style, safe, { validateStream: false })
    : safe;
}

export function printJson(value: unknown, indent = 2): void {
  process.stdout.write(`${toJson(value, indent)}\n`);
}

/** JSON that is safe on a terminal: `JSON.stringify` leaves DEL and the C1 control characters as they are. */
export function toJson(value: unknown, indent = 2): string {
  return JSON.stringify(value, null, indent).replace(
    /[\x7f-\x9f]/g,
    (c) => `\\u00${c.charCodeAt(0).toString(16)}`,
  );
}

/** Prints `data` as JSON, or else the lines that a person reads, which must come from `styled`. */
export function print({ json }: JsonOption, data: unknown, lines: () => string[]): void {
  if (json) printJson(data);
  else
    process.stdout.write(
      lines()
        .map((line) => `${line}\n`)
        .join(""),
    );
}

export function printReport<Report>(
  options: JsonOption,
  report: Report,
  linesOf: (report: Report) => string[],
): void {
  print(options, report, () => linesOf(report).map((line) => styled(line)));
}

/** For the person, never for a program: goes to standard error. */
export function printStderr(text: string, style?: Style): void {
  process.stderr.write(`${styled(text, style, process.stderr)}\n`);
}

export function printNotices(notices: string[]): void {
  for (const notice of notices) printStderr(notice, "yellow");
}

export function printOutcome(
  options: JsonOption,
  { task, notices }: TaskOutcome,
  sentence = `${task.id} is ${task.state}.`,
): void {
  print(options, task, () => [styled(sentence)]);
  printNotices(notices);
}

/** The exit code of a command that waited for a task. */
export function exitCodeOf(state: TaskState): number {
  if (state === "done") return EXIT.ok;
  return state === "waiting" || state === "paused" ? EXIT.needsPerson : EXIT.failed;
}

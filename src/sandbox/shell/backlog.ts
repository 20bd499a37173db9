import type { Printed } from "../sandbox.ts";
import { Capture } from "./capture.ts";
import { withoutCodes } from "./escapes.ts";

const MAX_OUTPUT_BYTES = 8000;

// How readline goes on in the next row, and how it draws the last character again when that fills its row.
const WRAP = / \r(?!\n)/g;
const WRAP_AT_END = /\x1b\[A[^\n]*/g;

/** What background jobs print between the agent's commands. */
export class Backlog {
  private capture = new Capture(MAX_OUTPUT_BYTES);
  /** White space alone does not count. */
  isEmpty = true;

  add(text: string): void {
    if (this.capture.add(text).trim()) this.isEmpty = false;
  }

  take(): Printed | undefined {
    const printed = this.isEmpty ? undefined : this.capture.printed();
    this.capture = new Capture(MAX_OUTPUT_BYTES);
    this.isEmpty = true;
    return printed?.output.trim() ? printed : undefined;
  }
}

/** What background jobs printed while the engine typed a line. Their lines can break into its echo anywhere. */
export function besideEcho(text: string, typed: string): string {
  let expected = typed;
  const rows = withoutCodes(text.replace(WRAP_AT_END, "").replace(WRAP, ""))
    .split(/(?<=\n)/)
    .map((row) => {
      let length = 0;
      while (length < expected.length && row[length] === expected[length]) length++;
      expected = expected.slice(length) || typed;
      return row.slice(length);
    });
  // What is left of an echo that came twice, from the terminal and from readline.
  return rows.filter((row) => row.trim() && !row.includes("__pw_")).join("");
}

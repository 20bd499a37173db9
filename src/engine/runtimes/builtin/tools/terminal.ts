import { z } from "zod";
import type { Dialogue } from "../../../../sandbox/sandbox.ts";
import {
  describeSaved,
  hasFailed,
  inMilliseconds,
  ownRoom,
  Seconds,
  SERVER_SILENCE_MS,
  withOtherOutput,
} from "./shell-output.ts";
import { defineTool, ToolError } from "./tool.ts";

const FOLLOW_SECONDS = 60;
const LISTEN_SECONDS = 1;
/** A terminal that edits lines itself drops what is longer. */
const MAX_LINE_BYTES = 4095;
/** All that a command was told is judged again with each answer. */
const MAX_DIALOGUE_LENGTH = 200_000;

const KEYS = { "ctrl-c": "\x03", "ctrl-d": "\x04" };

const Input = z.object({
  text: z
    .string()
    // These would edit, complete or recall a line, so that it is no longer the one that was judged.
    .refine(
      (text) => !/[\x00-\x09\x0b-\x1f\x7f-\x9f]/.test(text),
      "Must hold no control character or tab. Indent with spaces, and use `key` for Ctrl-C and Ctrl-D",
    )
    .optional(),
  enter: z.boolean().optional().describe("Press Enter after the text. Default: true."),
  key: z.enum(["ctrl-c", "ctrl-d"]).optional().describe("Pressed after any text."),
  timeout: Seconds.describe("Seconds to wait at most. The command is not stopped."),
});

function keysOf({ text, enter = text !== undefined, key }: z.infer<typeof Input>): string {
  const typed = enter ? `${(text ?? "").replace(/\n$/, "")}\n` : (text ?? "");
  return typed.replaceAll("\n", "\r") + (key ? KEYS[key] : "");
}

export const terminal = defineTool({
  name: "terminal",
  description:
    "Type into the command that waits for input, and get what it prints until it ends or waits again. With no input, get what was printed since the last result, by that command or by background jobs.",
  input: Input,
  summary: ({ text, key, enter }) =>
    text === undefined && !key && !enter
      ? "read the terminal"
      : `type ${[text, key].filter(Boolean).join(" ") || "Enter"}`,
  action(input, { sandbox }) {
    const keys = keysOf(input);
    const { dialogue } = sandbox.shell;
    // Nothing would be typed, or only Ctrl-C or Ctrl-D.
    if (!dialogue || keysOf({ ...input, key: undefined }) === "" || lengthProblem(keys, dialogue))
      return { kind: "read" };
    const unfinished = /[^\r\x03]*$/.exec(dialogue.typed.join("").slice(-MAX_LINE_BYTES))?.[0] ?? "";
    return { kind: "input", keys, dialogue, line: unfinished + (input.text ?? "") };
  },
  async run(input, context) {
    const { shell, control } = context.sandbox;
    const keys = keysOf(input);
    const { dialogue } = shell;
    const problem = dialogue && lengthProblem(keys, dialogue);
    if (problem) throw new ToolError(`Nothing was typed: ${problem} Put the text in a file, and pass that.`);

    const timeoutMs = inMilliseconds(input.timeout ?? (dialogue ? FOLLOW_SECONDS : LISTEN_SECONDS));
    const { result, typed, background } = await shell.answer(keys, {
      timeoutMs,
      serverSilenceMs: SERVER_SILENCE_MS,
      signal: context.signal,
    });
    const own = result ? await describeSaved(control, result, ownRoom({ background }, context.room)) : "";
    const text = await withOtherOutput(own, { background }, context);
    if (keys && !typed)
      throw new ToolError(
        `Nothing was typed: no command waits for input. Use bash to run one.\n${text}`.trim(),
      );
    if (result && hasFailed(result)) throw new ToolError(text);
    return text || "No command is running, and nothing was printed.";
  },
});

function lengthProblem(keys: string, { typed }: Dialogue): string | undefined {
  const all = typed.join("") + keys;
  if (keys.length > 1 && all.length > MAX_DIALOGUE_LENGTH)
    return `one command takes ${MAX_DIALOGUE_LENGTH} characters of input at most.`;
  if (all.split(/[\r\x03\x04]/).some((line) => Buffer.byteLength(line) > MAX_LINE_BYTES))
    return `a terminal would cut a line of more than ${MAX_LINE_BYTES} bytes.`;
  return undefined;
}

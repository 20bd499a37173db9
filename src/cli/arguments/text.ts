import { readTextStream } from "../../engine/base/limited-input.ts";

/** The words as one text, or standard input for a lone `-`. */
export async function textArgument(words: string[]): Promise<string> {
  const text = words.join(" ");
  return text === "-" ? (await readTextStream(process.stdin, "Standard input")).trimEnd() : text;
}

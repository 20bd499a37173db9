import { buffer } from "node:stream/consumers";
import { decodeText } from "../engine/encoding.ts";

/** The words as one text, or standard input for a lone `-`. */
export async function textArgument(words: string[]): Promise<string> {
  const text = words.join(" ");
  return text === "-" ? decodeText(await buffer(process.stdin)).text.trimEnd() : text;
}

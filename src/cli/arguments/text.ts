/** The words as one text, or standard input for a lone `-`. */
export async function textArgument(words: string[]): Promise<string> {
  const text = words.join(" ");
  if (text !== "-") return text;
  const { readTextStream } = await import("../../engine/base/encoding.ts");
  return (await readTextStream(process.stdin, "Standard input")).trimEnd();
}

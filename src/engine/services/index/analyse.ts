import { chunksOf, textOf } from "./chunks.ts";
import type { Analysed } from "./database.ts";
import { indexableText } from "./files/skip.ts";
import { type Facts, lastName } from "./syntax/facts.ts";
import { aliasesIn } from "./syntax/manifests.ts";
import { factsOf } from "./syntax/parse.ts";
import { termsOf } from "./terms.ts";

/** All that is stored about a content. A skipped one gets no chunks. */
export async function analyse(path: string, bytes: Buffer | null): Promise<Analysed> {
  const text = bytes && indexableText(path, bytes);
  const { definitions, imports, references } = await factsIn(path, text);
  const lines = text === null ? [] : text.trimEnd().split("\n");
  const chunks = chunksOf(lines, definitions);
  const terms = chunks.map((chunk) => termsOf(textOf(chunk, lines, definitions)));
  const used = new Set(imports.map(({ name }) => name));
  for (const [chain] of references) used.add(lastName(chain, definitions));
  return {
    lengths: JSON.stringify(terms.map(({ length }) => length)),
    imports: JSON.stringify(imports),
    chunks: JSON.stringify(chunks),
    definitions: JSON.stringify(definitions),
    references: JSON.stringify(references),
    defined: definitions.map(({ name }) => name).join(" "),
    used: [...used].join(" "),
    terms: terms.map((ofChunk) => ofChunk.join(" ")),
  };
}

async function factsIn(path: string, text: string | null): Promise<Facts> {
  const none = { definitions: [], imports: [], references: [] };
  if (text === null) return none;
  try {
    return (await factsOf(path, text)) ?? { ...none, imports: aliasesIn(path, text) };
  } catch (error) {
    // Nesting deep enough to overflow the stack costs this file its definitions, and no more.
    if (error instanceof RangeError) return none;
    throw error;
  }
}

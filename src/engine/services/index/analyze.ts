import { chunksOf, termsOf, textOf } from "./chunks.ts";
import type { Analysis, Traits } from "./database.ts";
import { hasNotice, indexableText, isGenerated } from "./files.ts";
import { aliasesIn } from "./modules.ts";
import { ATTRIBUTES, attributesIn } from "./roles.ts";
import { type Facts, lastName } from "./syntax/facts.ts";
import { factsOf } from "./syntax/parse.ts";

const BRANCH = /^\s*(\} ?)?(if|elif|else|for|while|match|switch|case|try)\b/;

/** Everything that the database stores about a file's content. A skipped file gets no chunks. */
export async function analyzeFile(path: string, bytes: Buffer | null): Promise<Analysis> {
  const text = bytes && indexableText(path, bytes);
  const { definitions, imports, references } = await factsIn(path, text);
  const lines = text === null ? [] : text.trimEnd().split("\n");
  const chunks = chunksOf(lines, definitions);
  const generated = text !== null && isGenerated(path, text);
  // Generated code is searched by the names that it defines, and not by its lines.
  const terms = chunks.map((chunk) => termsOf(textOf(chunk, generated ? [] : lines, definitions)));
  const used = new Set(imports.map(({ name }) => name));
  for (const [chain] of references) used.add(lastName(chain, definitions));
  for (const base of definitions.flatMap(({ bases = [] }) => bases)) used.add(lastName(base, definitions));
  const traits: Traits = {
    isGenerated: generated,
    hasNotice: text !== null && hasNotice(text),
    branches: lines.filter((line) => BRANCH.test(line)).length,
  };
  return {
    traits: JSON.stringify(traits),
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
  if (path.endsWith(ATTRIBUTES)) return { ...none, imports: attributesIn(text) };
  try {
    return (await factsOf(path, text)) ?? { ...none, imports: aliasesIn(path, text) };
  } catch (error) {
    // A file nested deeply enough to overflow the stack is indexed as plain text.
    if (error instanceof RangeError) return none;
    throw error;
  }
}

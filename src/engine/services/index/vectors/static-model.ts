import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import type { Embedder } from "./embedder.ts";
import { tensorIn } from "./safetensors.ts";

export const MODEL_FILES = ["tokenizer.json", "model.safetensors"] as const;

/** Model2Vec's, a static Sentence Transformer's, or the token table at the bottom of a BERT encoder. */
const TABLE = /^embeddings$|^embedding\.weight$|word_embeddings\.weight$/;
const MAX_REMEMBERED = 200_000;

/** The package's own types do not resolve under Node's rules for modules. */
type TokenizerClass = new (
  vocabulary: unknown,
  config: object,
) => {
  token_to_id: (token: string) => number | undefined;
  encode: (text: string, options: { add_special_tokens: boolean }) => { ids: number[] };
};

/** A model that looks each token up and adds the rows together, so there is no network to run. */
export async function loadStaticModel(folder: string): Promise<Embedder> {
  const [vocabulary, file] = await Promise.all([
    readFile(path.join(folder, MODEL_FILES[0]), "utf8"),
    readFile(path.join(folder, MODEL_FILES[1])),
  ]);
  const { values: table, shape: [, width] = [] } = tensorIn(file, TABLE) ?? {};
  if (!table || !width) throw new Error("model.safetensors has no table of token vectors");
  const weights = tensorIn(file, /^weights$/)?.values;
  const rows = tensorIn(file, /^mapping$/)?.values;
  const tokensOf = wordTokenizer(new (Tokenizer as TokenizerClass)(JSON.parse(vocabulary), {}));

  const embed = (text: string): Float32Array => {
    const counts = new Map<number, number>();
    for (const word of text.match(/[\p{L}\p{N}]+/gu) ?? [])
      for (const token of tokensOf(word)) counts.set(token, (counts.get(token) ?? 0) + 1);
    const sum = new Float32Array(width);
    for (const [token, count] of counts) {
      const [start, weight] = [(rows?.[token] ?? token) * width, count * (weights?.[token] ?? 1)];
      for (let at = 0; at < width; at++) sum[at] = (sum[at] ?? 0) + weight * (table[start + at] ?? 0);
    }
    return sum;
  };
  const id = createHash("sha1").update(vocabulary).update(file).digest("hex");
  return { id, embed: (texts) => Promise.resolve(texts.map(embed)) };
}

/** Code repeats its words, so each is tokenised once. A name in camel case is read as its parts. */
function wordTokenizer(tokenizer: InstanceType<TokenizerClass>): (word: string) => number[] {
  const unknown = ["[UNK]", "<unk>"].map((token) => tokenizer.token_to_id(token));
  const remembered = new Map<string, number[]>();
  return (word) => {
    let tokens = remembered.get(word);
    if (!tokens) {
      if (remembered.size >= MAX_REMEMBERED) remembered.clear();
      const parts = word.slice(0, 100).replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})/gu, " ");
      tokens = tokenizer
        .encode(parts, { add_special_tokens: false })
        .ids.filter((id) => !unknown.includes(id));
      remembered.set(Buffer.from(word).toString(), tokens);
    }
    return tokens;
  };
}

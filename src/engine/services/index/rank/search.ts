// Ranks files by a weighted sum of signals, and picks the chunks to show from each.
import type { Hit } from "../../../../protocol/commands/search.ts";
import { chunkId } from "../chunks.ts";
import type { Role } from "../roles.ts";
import { symbolOf } from "../syntax/facts.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";
import type { Query } from "./query.ts";
import { addScore, type ChunkScores, type Scores } from "./scores.ts";
import { type Evidence, gatherEvidence } from "./scoring.ts";

/**
 * How much each signal counts. Each scores a file from 0 to about 1, and vectors more where keywords fail. The weights
 * are rounded from a softmax regression on the tuning cases of bench/localisation. There is no reranker: small ones
 * gained two points at best, and would need ONNX Runtime.
 */
const WEIGHTS = {
  file: 1,
  chunk: 1.4,
  rare: 0.35,
  pair: 0.3,
  phrase: 0.15,
  name: 0.35,
  frame: 0.9,
  route: 1.2,
  fileName: 0.5,
  folder: 0.6,
  imported: 0.4,
  tested: 0.3,
  logic: 0.8,
  vector: 0.3,
};

/**
 * A bug report is about source files, even if a test or a page matches better. A short query may be about
 * anything.
 */
const ROLE_WEIGHTS: Record<"report" | "words", Record<Role, number>> = {
  report: { source: 1, test: 0.35, auxiliary: 0.35, foreign: 0.35, text: 0.35 },
  words: { source: 1, test: 0.5, auxiliary: 0.5, foreign: 0.4, text: 0.6 },
};

/** Someone who types a name wants its definition, and not the file that uses it most. */
const SHORT_QUERY_WEIGHTS: Partial<typeof WEIGHTS> = { phrase: 1, route: 3, frame: 3, logic: 0.6 };
const NAME_QUERY_WEIGHTS: Partial<typeof WEIGHTS> = { ...SHORT_QUERY_WEIGHTS, name: 4, logic: 0 };

export type Signal = keyof typeof WEIGHTS;

/** Best first. A report gets one hit per file. For a short query, each further hit in a file counts half. */
export function search(tree: Tree, query: Query, similar: ChunkScores, limit: number): Hit[] {
  const evidence = gatherEvidence(tree, query, similar);
  const hits = rankFiles(tree, evidence, query)
    .slice(0, limit)
    .flatMap(([file, fileScore]) => {
      const { chunks, definitions } = tree.outline(file);
      const ranked = chunks
        .map((chunk, position) => ({
          chunk,
          own: evidence.chunks.get(chunkId(file.content.id, position)) ?? 0,
        }))
        .sort((a, b) => b.own - a.own);
      const best = ranked[0]?.own ?? 0;
      const shown = ranked.slice(0, query.isReport ? 1 : limit).filter(({ own }, at) => at === 0 || own > 0);
      return shown.map(({ chunk, own }, at): Hit => {
        const definition = definitions[chunk.definition];
        const score = (fileScore * (at === 0 ? 1 : own / best)) / 2 ** at;
        return {
          path: file.path,
          line:
            definition && definition.line <= chunk.endLine
              ? Math.max(definition.line, chunk.line)
              : chunk.line,
          endLine: Math.max(chunk.line, Math.min(chunk.endLine, definition?.endLine ?? Infinity)),
          symbol: definition ? symbolOf(definition) : null,
          signature: definition?.signature ?? null,
          score: Number(score.toPrecision(4)),
        };
      });
    });
  return hits.sort((a, b) => b.score - a.score).slice(0, limit);
}

export function weightsFor({ isReport, title }: Query): typeof WEIGHTS {
  return { ...WEIGHTS, ...(isReport ? {} : /\s/.test(title) ? SHORT_QUERY_WEIGHTS : NAME_QUERY_WEIGHTS) };
}

export function rankFiles(
  tree: Tree,
  { signals }: Evidence,
  query: Query,
  weights: Partial<typeof WEIGHTS> = weightsFor(query),
): [IndexedFile, number][] {
  const sums: Scores = new Map();
  for (const [signal, weight] of Object.entries(weights))
    for (const [file, score] of signals[signal as Signal]) addScore(sums, file, weight * score);
  const roles = ROLE_WEIGHTS[query.isReport ? "report" : "words"];
  const wantsTests = !query.isReport && query.terms.has("test");
  const weightOf = (role: Role): number => (role === "test" && wantsTests ? 1 : roles[role]);
  return [...sums]
    .map(([file, sum]): [IndexedFile, number] => [file, sum * weightOf(tree.roles.of(file.path))])
    .sort(([a, first], [b, second]) => second - first || byPath(a, b));
}

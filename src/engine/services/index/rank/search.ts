import type { Hit } from "../../../../protocol/commands/search.ts";
import { MAX_CHUNKS } from "../chunks.ts";
import { symbolOf } from "../syntax/facts.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";
import { add, type ChunkScores, type Scores } from "./evidence.ts";
import type { Query } from "./query.ts";
import { type Role, roleOf } from "./roles.ts";
import { type Evidence, gatherEvidence, type Signal, WEIGHTS } from "./signals.ts";

/** A report is about the source, however well a test or a page repeats its words. A few words may be about anything. */
const ROLE_WEIGHTS: Record<"report" | "words", Record<Role, number>> = {
  report: { source: 1, test: 0.35, aside: 0.35, text: 0.35 },
  words: { source: 1, test: 0.5, aside: 0.5, text: 0.6 },
};

/** Someone who types a name wants its definition, and not the big file that uses it most. */
const FOR_WORDS: Partial<typeof WEIGHTS> = { phrase: 1, route: 3, frame: 3, size: 0, central: 0.1 };
const FOR_A_NAME: Partial<typeof WEIGHTS> = { ...FOR_WORDS, name: 4 };

export function weightsFor({ isReport, title }: Query): typeof WEIGHTS {
  return { ...WEIGHTS, ...(isReport ? {} : /\s/.test(title) ? FOR_WORDS : FOR_A_NAME) };
}

export function rankFiles(
  { signals }: Evidence,
  query: Query,
  weights: Partial<typeof WEIGHTS> = weightsFor(query),
): [IndexedFile, number][] {
  const sums: Scores = new Map();
  for (const [signal, weight] of Object.entries(weights))
    for (const [file, score] of signals[signal as Signal]) add(sums, file, weight * score);
  const roles = ROLE_WEIGHTS[query.isReport ? "report" : "words"];
  const wantsTests = !query.isReport && query.terms.has("test");
  const weightOf = (role: Role): number => (role === "test" && wantsTests ? 1 : roles[role]);
  return [...sums]
    .map(([file, sum]): [IndexedFile, number] => [file, sum * weightOf(roleOf(file.path))])
    .sort(([a, first], [b, second]) => second - first || byPath(a, b));
}

/** Best first. A report gets one place in each file. For a few words, each further place in a file counts half. */
export function search(tree: Tree, query: Query, similar: ChunkScores, limit: number): Hit[] {
  const evidence = gatherEvidence(tree, query, similar);
  const hits = rankFiles(evidence, query)
    .slice(0, limit)
    .flatMap(([file, fileScore]) => {
      const { chunks, definitions } = tree.outline(file);
      const ranked = chunks
        .map((chunk, place) => ({
          chunk,
          own: evidence.chunks.get(file.content.id * MAX_CHUNKS + place) ?? 0,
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

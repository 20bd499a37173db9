import { Resolver } from "../graph/resolver.ts";
import type { IndexedFile, Tree } from "../tree.ts";
import { add, bestOf, chunkAt, type ChunkScores, highest, raise, type Scores } from "./evidence.ts";
import { matchKeywords, matchPhrases } from "./keywords.ts";
import {
  asExactName,
  filesOfNames,
  matchFrames,
  matchNames,
  matchPaths,
  matchRoutes,
  withOwnFrames,
} from "./mentions.ts";
import { calledFrom, importersIn, linkedFrom } from "./nearness.ts";
import type { Query } from "./query.ts";
import { roleOf } from "./roles.ts";

/** How much each signal counts. Each scores a file from 0 to about 1. */
export const WEIGHTS = {
  file: 1,
  chunk: 1,
  title: 0.6,
  titleFile: 0.3,
  phrase: 0.3,
  name: 0.4,
  frame: 0.7,
  route: 0.6,
  fileName: 0.35,
  folder: 0.45,
  called: 0.2,
  imported: 0.3,
  tested: 0.35,
  central: 0.2,
  size: 0.3,
  vector: 0.3,
};

export type Signal = keyof typeof WEIGHTS;

export interface Evidence {
  signals: Record<Signal, Scores>;
  /** Which part of a file to show. */
  chunks: ChunkScores;
}

/** Scaled so that the best source file has 1, and nothing has much more. */
function scaled(scores: Scores, least = 0): Scores {
  const best = highest(scores.values());
  const inSource = highest([...scores].map(([{ path }, score]) => (roleOf(path) === "source" ? score : 0)));
  const unit = Math.max(inSource, best / 2, least);
  return unit > 0 ? new Map([...scores].map(([file, score]) => [file, score / unit])) : scores;
}

/** `similar` has the chunks whose vectors are nearest to the query's, from 0 to 1. */
export function gatherEvidence(tree: Tree, asked: Query, similar: ChunkScores): Evidence {
  const exact = asExactName(tree, asked);
  const query = exact ?? withOwnFrames(tree, asked);
  const resolver = new Resolver(tree);
  const keywords = matchKeywords(tree, query);
  const phrases = matchPhrases(tree, query);
  const frames = matchFrames(tree, query);
  const names = matchNames(tree, resolver, query);
  const paths = matchPaths(tree, query);

  const top = highest(keywords.chunks.values());
  const chunks: ChunkScores = new Map([...keywords.chunks].map(([chunk, score]) => [chunk, score / top]));
  const named: ChunkScores = new Map();
  for (const { site, weight } of names)
    raise(named, chunkAt(tree, site.file, site.definition.line), weight / 2);
  for (const more of [phrases, frames, named]) for (const [chunk, score] of more) add(chunks, chunk, score);

  const file = scaled(keywords.files);
  const chunk = scaled(bestOf(tree, keywords.chunks));
  const links = linkedFrom(
    tree,
    new Map([...file].map(([one, score]) => [one, score + (chunk.get(one) ?? 0)])),
  );
  const called: Scores = exact ? new Map<IndexedFile, number>() : calledFrom(tree, resolver, chunks);
  for (const [id, score] of similar) add(chunks, id, score / 4);

  const matching = [...file.keys()];
  const importers = importersIn(tree);
  const signals = {
    file,
    chunk,
    title: scaled(bestOf(tree, keywords.titleChunks)),
    titleFile: scaled(keywords.titleFiles),
    phrase: bestOf(tree, phrases),
    name: scaled(filesOfNames(names), 1),
    frame: bestOf(tree, frames),
    route: matchRoutes(tree, query),
    fileName: scaled(paths.name),
    folder: scaled(paths.folder, highest(paths.name.values()) / 2),
    called: scaled(called, 0.1),
    imported: scaled(links.imported, 0.1),
    tested: links.tested,
    central: scaled(new Map(matching.map((one) => [one, Math.log1p(importers.get(one.path) ?? 0)]))),
    // More code has more faults, which BM25's allowance for length takes away.
    size: scaled(new Map(matching.map((one) => [one, Math.log1p(one.content.length / 100)]))),
    vector: bestOf(tree, similar),
  };
  return { signals, chunks };
}

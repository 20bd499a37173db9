// Scores of files and chunks, and the arithmetic that the signals share.
import { MAX_CHUNKS } from "../chunks.ts";
import type { IndexedFile, Tree } from "../tree.ts";

/** One signal's score for each file. */
export type Scores = Map<IndexedFile, number>;
/** By chunk id. */
export type ChunkScores = Map<number, number>;

export function addScore<Key>(scores: Map<Key, number>, key: Key, amount: number): void {
  scores.set(key, (scores.get(key) ?? 0) + amount);
}

export function keepMax<Key>(scores: Map<Key, number>, key: Key, least: number): void {
  if (least > (scores.get(key) ?? 0)) scores.set(key, least);
}

/** Each file's best chunk. */
export function bestOf(tree: Tree, chunks: ChunkScores): Scores {
  const scores: Scores = new Map();
  for (const [chunk, score] of chunks)
    for (const file of tree.filesWith(contentOf(chunk))) keepMax(scores, file, score);
  return scores;
}

export function highest(values: Iterable<number>): number {
  let most = 0;
  for (const value of values) most = Math.max(most, value);
  return most;
}

/** Scaled so that the best source file has 1, and nothing has much more. */
export function scaled(tree: Tree, scores: Scores, least = 0): Scores {
  const best = highest(scores.values());
  const inSource = highest(
    [...scores].map(([{ path }, score]) => (tree.roles.of(path) === "source" ? score : 0)),
  );
  const unit = Math.max(inSource, best / 2, least);
  return unit > 0 ? new Map([...scores].map(([file, score]) => [file, score / unit])) : scores;
}

export function contentOf(chunk: number): number {
  return Math.floor(chunk / MAX_CHUNKS);
}

/** BM25's inverse document frequency. */
export function idf(count: number, total: number): number {
  return Math.log(1 + (total - count + 0.5) / (count + 0.5));
}

/** A sum in which each further value, from the highest down, counts half as much as the one before. */
export function diminishing(values: number[]): number {
  return values.toSorted((a, b) => b - a).reduce((sum, value, at) => sum + value / 2 ** at, 0);
}

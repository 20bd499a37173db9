import { MAX_CHUNKS } from "../chunks.ts";
import type { IndexedFile, Tree } from "../tree.ts";

/** What one signal makes of each file. */
export type Scores = Map<IndexedFile, number>;
/** By chunk id. */
export type ChunkScores = Map<number, number>;

export function add<Key>(scores: Map<Key, number>, key: Key, amount: number): void {
  scores.set(key, (scores.get(key) ?? 0) + amount);
}

export function raise<Key>(scores: Map<Key, number>, key: Key, least: number): void {
  if (least > (scores.get(key) ?? 0)) scores.set(key, least);
}

export function contentOf(chunk: number): number {
  return Math.floor(chunk / MAX_CHUNKS);
}

/** BM25's measure of how rare something is that `count` of `total` have. */
export function rarity(count: number, total: number): number {
  return Math.log(1 + (total - count + 0.5) / (count + 0.5));
}

/** Each file's best chunk. */
export function bestOf(tree: Tree, chunks: ChunkScores): Scores {
  const scores: Scores = new Map();
  for (const [chunk, score] of chunks)
    for (const file of tree.holding(contentOf(chunk))) raise(scores, file, score);
  return scores;
}

/** The id of the chunk that holds a line. */
export function chunkAt(tree: Tree, file: IndexedFile, line: number): number {
  const place = tree.outline(file).chunks.findLastIndex((chunk) => chunk.line <= line);
  return file.content.id * MAX_CHUNKS + Math.max(0, place);
}

export function highest(values: Iterable<number>): number {
  let most = 0;
  for (const value of values) most = Math.max(most, value);
  return most;
}

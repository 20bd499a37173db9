import { MAX_CHUNKS } from "../chunks.ts";
import type { Tree } from "../tree.ts";
import { add, type ChunkScores, contentOf, rarity, type Scores } from "./evidence.ts";
import type { Query } from "./query.ts";

const SATURATION = 1.2;
const LENGTH_MATTERS = 0.75;
const PHRASE_TERMS = 5;
const MAX_PHRASES = 120;
/** A phrase in more files than this is an idiom. */
const MAX_PHRASE_FILES = 8;

export interface KeywordMatches {
  chunks: ChunkScores;
  files: Scores;
  /** By the title's terms alone. */
  titleChunks: ChunkScores;
  titleFiles: Scores;
}

function saturated(count: number, length: number, average: number): number {
  return (
    (count * (SATURATION + 1)) /
    (count + SATURATION * (1 - LENGTH_MATTERS + (LENGTH_MATTERS * length) / average))
  );
}

/**
 * BM25 of chunks and of whole files. FTS5's own `bm25()` would count every version of every file that the index
 * has seen, so the same query on the same tree would rank differently from day to day.
 */
export function matchKeywords(tree: Tree, query: Pick<Query, "terms" | "titleTerms">): KeywordMatches {
  const matches: KeywordMatches = {
    chunks: new Map(),
    files: new Map(),
    titleChunks: new Map(),
    titleFiles: new Map(),
  };
  const [chunkAverage, fileAverage] = [tree.termCount / tree.chunkCount, tree.termCount / tree.files.size];
  for (const [term, weight] of query.terms) {
    const inChunks: { chunk: number; count: number; length: number }[] = [];
    const inContents = new Map<number, number>();
    for (const chunk of tree.database.occurrences(term)) {
      const last = inChunks.at(-1);
      if (last?.chunk === chunk) {
        last.count++;
        continue;
      }
      const length = tree.holding(contentOf(chunk))[0]?.content.lengths[chunk % MAX_CHUNKS];
      if (length !== undefined) inChunks.push({ chunk, count: 1, length });
    }

    const amongChunks = rarity(inChunks.length, tree.chunkCount);
    const isInTitle = query.titleTerms.has(term);
    for (const { chunk, count, length } of inChunks) {
      const score = amongChunks * saturated(count, length, chunkAverage);
      add(matches.chunks, chunk, weight * score);
      if (isInTitle) add(matches.titleChunks, chunk, score);
      add(inContents, contentOf(chunk), count);
    }
    const amongFiles = rarity(inContents.size, tree.files.size);
    for (const [content, count] of inContents) {
      for (const file of tree.holding(content)) {
        const score = amongFiles * saturated(count, file.content.length, fileAverage);
        add(matches.files, file, weight * score);
        if (isInTitle) add(matches.titleFiles, file, score);
      }
    }
  }
  return matches;
}

/** The chunks that a query quotes, as a report does with an error's message or a piece of code. From 0 to 1. */
export function matchPhrases(tree: Tree, { lines, isReport }: Query): ChunkScores {
  const phrases = lines.flatMap((terms) => {
    if (terms.length < PHRASE_TERMS) return terms.length >= (isReport ? 4 : 2) ? [terms] : [];
    const starts = [...Array(terms.length - PHRASE_TERMS + 1).keys()].filter((start) => start % 2 === 0);
    return starts.map((start) => terms.slice(start, start + PHRASE_TERMS));
  });
  const scores: ChunkScores = new Map();
  // Of too many, those from both ends: a stack trace ends in its message.
  const spare = phrases.length - MAX_PHRASES;
  for (const phrase of spare > 0 ? phrases.toSpliced(MAX_PHRASES / 2, spare) : phrases) {
    const chunks = tree.database.phrase(phrase).filter((chunk) => tree.holding(contentOf(chunk)).length > 0);
    const files = new Set(chunks.map(contentOf)).size;
    if (files <= MAX_PHRASE_FILES) for (const chunk of chunks) add(scores, chunk, 1 / files);
  }
  return new Map([...scores].map(([chunk, sum]) => [chunk, sum / (sum + 1)]));
}

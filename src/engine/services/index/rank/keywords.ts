// The signals that come from a query's words: BM25, rare words, pairs of words and quoted phrases.
import { pushTo } from "../../../base/maps.ts";
import { MAX_CHUNKS } from "../chunks.ts";
import type { IndexedFile, Tree } from "../tree.ts";
import type { Query } from "./query.ts";
import {
  addScore,
  type ChunkScores,
  contentOf,
  diminishing,
  highest,
  idf,
  keepMax,
  type Scores,
} from "./scores.ts";

/** BM25's parameters. Chunks are short anyway, so their length matters less. */
const K1 = 1.2;
const FILE_B = 0.75;
const CHUNK_B = 0.5;
const MAX_PAIRS = 100;
const PHRASE_TERMS = 5;
const MAX_PHRASES = 120;
/** A phrase in more files than this is too common to count. */
const MAX_PHRASE_FILES = 8;

interface KeywordMatches {
  chunks: ChunkScores;
  files: Scores;
  /** Each file's rarest word of the query, such as an error's code, which a sum over many common words drowns. */
  rare: Scores;
  /** The largest share of a short query, by weight and rarity, that one source file or any one chunk holds. */
  coverage: number;
}

/**
 * BM25 of chunks and of whole files. FTS5's own `bm25()` would count every version of every file that the index
 * has seen, so the same query on the same tree would rank differently from day to day.
 */
export function matchKeywords(tree: Tree, { terms, isReport }: Query): KeywordMatches {
  const matches: Omit<KeywordMatches, "coverage"> = { chunks: new Map(), files: new Map(), rare: new Map() };
  const held = new Map<IndexedFile | number, number>();
  let whole = 0;
  const average = tree.termCount / tree.chunkCount;
  for (const [term, weight] of terms) {
    const inChunks: { chunk: number; count: number; length: number }[] = [];
    for (const chunk of tree.database.occurrences(term)) {
      const last = inChunks.at(-1);
      if (last?.chunk === chunk) {
        last.count++;
        continue;
      }
      const length = tree.filesWith(contentOf(chunk))[0]?.content.lengths[chunk % MAX_CHUNKS];
      if (length !== undefined) inChunks.push({ chunk, count: 1, length });
    }

    const rarity = idf(inChunks.length, tree.chunkCount);
    const inContents = new Map<number, number>();
    for (const { chunk, count, length } of inChunks) {
      addScore(matches.chunks, chunk, weight * rarity * termFrequency(count, length / average, CHUNK_B));
      addScore(inContents, contentOf(chunk), count);
    }
    addFileScores(tree, matches.files, inContents, weight);
    const inSource = [...inContents.keys()]
      .flatMap((content) => tree.filesWith(content))
      .filter(({ path }) => tree.roles.of(path) === "source");
    for (const file of inSource) keepMax(matches.rare, file, weight / inSource.length);

    if (isReport) continue;
    const share = weight * idf(inContents.size, tree.files.size);
    for (const holder of [...inSource, ...inChunks.map(({ chunk }) => chunk)]) addScore(held, holder, share);
    whole += share;
  }
  return { ...matches, coverage: whole && highest(held.values()) / whole };
}

/** BM25 of files, with each two neighbouring words of the query as a term. */
export function matchPairs(tree: Tree, { lines, terms }: Query): Scores {
  const pairs = new Map<string, number>();
  for (const line of lines)
    line.slice(1).forEach((second, at) => {
      const first = line[at] ?? "";
      pairs.set(`${first} ${second}`, Math.min(terms.get(first) ?? 0, terms.get(second) ?? 0));
    });
  const scores: Scores = new Map();
  for (const [pair, weight] of [...pairs].sort(([, a], [, b]) => b - a).slice(0, MAX_PAIRS)) {
    const inContents = new Map<number, number>();
    for (const content of tree.database.phrase([pair]).map(contentOf))
      if (tree.filesWith(content).length > 0) addScore(inContents, content, 1);
    addFileScores(tree, scores, inContents, weight);
  }
  return scores;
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
    const chunks = tree.database
      .phrase(phrase)
      .filter((chunk) => tree.filesWith(contentOf(chunk)).length > 0);
    const files = new Set(chunks.map(contentOf)).size;
    if (files <= MAX_PHRASE_FILES) for (const chunk of chunks) addScore(scores, chunk, 1 / files);
  }
  return new Map([...scores].map(([chunk, sum]) => [chunk, sum / (sum + 1)]));
}

/** Each file's chunks together, the best counting most. */
export function chunksByFile(tree: Tree, chunks: ChunkScores): Scores {
  const byFile = new Map<IndexedFile, number[]>();
  for (const [chunk, score] of chunks)
    for (const file of tree.filesWith(contentOf(chunk))) pushTo(byFile, file, score);
  return new Map([...byFile].map(([file, scores]) => [file, diminishing(scores)]));
}

/** Adds one term's BM25, given how often each content has it. */
function addFileScores(tree: Tree, scores: Scores, counts: Map<number, number>, weight: number): void {
  const [rarity, average] = [idf(counts.size, tree.files.size), tree.termCount / tree.files.size];
  for (const [content, count] of counts)
    for (const file of tree.filesWith(content))
      addScore(scores, file, weight * rarity * termFrequency(count, file.content.length / average, FILE_B));
}

function termFrequency(count: number, relativeLength: number, b: number): number {
  return (count * (K1 + 1)) / (count + K1 * (1 - b + b * relativeLength));
}

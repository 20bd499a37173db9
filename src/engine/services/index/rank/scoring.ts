// The signals that search ranks by: keywords, quoted phrases, names, paths, stack frames, calls and imports.
import { posix } from "node:path";
import { getOrCompute, pushTo } from "../../../base/maps.ts";
import { chunkId, MAX_CHUNKS, termsOf } from "../chunks.ts";
import { isSite, Resolver, type Site } from "../graph/resolver.ts";
import { isOwnCode, type Role } from "../roles.ts";
import { isData } from "../syntax/facts.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";
import type { Query } from "./query.ts";
import type { Signal } from "./search.ts";

/** BM25's parameters. */
const K1 = 1.2;
const B = 0.75;
const PHRASE_TERMS = 5;
const MAX_PHRASES = 120;
/** A phrase in more files than this is too common to count. */
const MAX_PHRASE_FILES = 8;
/** A name that more files than this define is too common to count. */
const MAX_DEFINING_FILES = 60;
const MAX_FRAMES = 200;
const INSTALLED = /-packages\/|node_modules\/|\/lib\w*\/|\/python[\d.]*\//i;

const pathTerms = new WeakMap<IndexedFile, { name: Set<string>; folder: Set<string> }>();

const SEED_CHUNKS = 20;
const SEED_FILES = 10;

const importerCounts = new WeakMap<Tree, Map<string, number>>();

export interface Evidence {
  signals: Record<Signal, Scores>;
  /** Which part of a file to show. */
  chunks: ChunkScores;
}

interface KeywordMatches {
  chunks: ChunkScores;
  files: Scores;
  /** By the title's terms alone. */
  titleChunks: ChunkScores;
  titleFiles: Scores;
}

/** One signal's score for each file. */
export type Scores = Map<IndexedFile, number>;
/** By chunk id. */
export type ChunkScores = Map<number, number>;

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
    keepMax(named, chunkAt(tree, site.file, site.definition.line), weight / 2);
  for (const more of [phrases, frames, named])
    for (const [chunk, score] of more) addScore(chunks, chunk, score);

  const file = scaled(tree, keywords.files);
  const chunk = scaled(tree, bestOf(tree, keywords.chunks));
  const links = relatedFiles(
    tree,
    new Map([...file].map(([one, score]) => [one, score + (chunk.get(one) ?? 0)])),
  );
  const called: Scores = exact ? new Map<IndexedFile, number>() : calledFiles(tree, resolver, chunks);
  for (const [id, score] of similar) addScore(chunks, id, score / 4);

  const matching = [...file.keys()];
  const importers = importerCountsOf(tree);
  const signals = {
    file,
    chunk,
    title: scaled(tree, bestOf(tree, keywords.titleChunks)),
    titleFile: scaled(tree, keywords.titleFiles),
    phrase: bestOf(tree, phrases),
    name: scaled(tree, filesOfNames(names), 1),
    frame: bestOf(tree, frames),
    route: matchRoutes(tree, query),
    fileName: scaled(tree, paths.name),
    folder: scaled(tree, paths.folder, highest(paths.name.values()) / 2),
    called: scaled(tree, called, 0.1),
    imported: scaled(tree, links.imported, 0.1),
    tested: links.tested,
    central: scaled(tree, new Map(matching.map((one) => [one, Math.log1p(importers.get(one.path) ?? 0)]))),
    // Larger files have more bugs, so this offsets the length normalization of BM25.
    size: scaled(tree, new Map(matching.map((one) => [one, Math.log1p(one.content.length / 100)]))),
    vector: bestOf(tree, similar),
  };
  return { signals, chunks };
}

/**
 * BM25 of chunks and of whole files. FTS5's own `bm25()` would count every version of every file that the index
 * has seen, so the same query on the same tree would rank differently from day to day.
 */
function matchKeywords(tree: Tree, query: Pick<Query, "terms" | "titleTerms">): KeywordMatches {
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
      const length = tree.filesWith(contentOf(chunk))[0]?.content.lengths[chunk % MAX_CHUNKS];
      if (length !== undefined) inChunks.push({ chunk, count: 1, length });
    }

    const amongChunks = idf(inChunks.length, tree.chunkCount);
    const isInTitle = query.titleTerms.has(term);
    for (const { chunk, count, length } of inChunks) {
      const score = amongChunks * termFrequency(count, length, chunkAverage);
      addScore(matches.chunks, chunk, weight * score);
      if (isInTitle) addScore(matches.titleChunks, chunk, score);
      addScore(inContents, contentOf(chunk), count);
    }
    const amongFiles = idf(inContents.size, tree.files.size);
    for (const [content, count] of inContents) {
      for (const file of tree.filesWith(content)) {
        const score = amongFiles * termFrequency(count, file.content.length, fileAverage);
        addScore(matches.files, file, weight * score);
        if (isInTitle) addScore(matches.titleFiles, file, score);
      }
    }
  }
  return matches;
}

/** The chunks that a query quotes, as a report does with an error's message or a piece of code. From 0 to 1. */
function matchPhrases(tree: Tree, { lines, isReport }: Query): ChunkScores {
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

/** The definitions that a query names. A name's weight is shared among the files that define it. */
function matchNames(tree: Tree, resolver: Resolver, query: Query): { site: Site; weight: number }[] {
  const named = (name: string): Site[] =>
    query.isReport && tree.withName("defined", name).length > MAX_DEFINING_FILES ? [] : resolver.named(name);
  const found = new Map<string, { sites: Site[]; weight: number }>();
  for (const [written, weight] of query.names) {
    written.split(".").forEach((name, at, steps) => {
      const members = named(steps[at - 1] ?? "")
        .filter(({ definition }) => definition.kind === "class" || definition.kind === "type")
        .flatMap((owner) => resolver.membersNamed(owner, name));
      const key = members.length > 0 ? `${steps[at - 1] ?? ""}.${name}` : name;
      const share = at === steps.length - 1 ? weight : weight / 2;
      if (share > (found.get(key)?.weight ?? 0))
        found.set(key, { sites: members.length > 0 ? members : named(name), weight: share });
    });
  }

  return [...found].flatMap(([name, { sites: all, weight }]) => {
    const inSource = all.filter(({ file }) => tree.roles.of(file.path) === "source");
    const sites = inSource.length > 0 || query.isReport ? inSource : all;
    const files = new Set(sites.map(({ file }) => file)).size;
    // Discount widely used names, which appear in every report's example code.
    const users = query.isReport && files > 0 ? tree.withName("used", name).length : 0;
    const rarity = idf(users, tree.files.size) / idf(0, tree.files.size);
    return sites.map((site) => ({
      site,
      weight: (weight * rarity * (isData(site.definition) ? 0.5 : 1)) / files,
    }));
  });
}

/** Each further name in a file counts half as much as the one before. */
function filesOfNames(names: { site: Site; weight: number }[]): Scores {
  const byFile = new Map<IndexedFile, Map<string, number>>();
  for (const { site, weight } of names) {
    const weights = getOrCompute(byFile, site.file, () => new Map<string, number>());
    keepMax(weights, site.definition.name, weight);
  }
  const total = (weights: number[]): number =>
    weights.sort((a, b) => b - a).reduce((sum, weight, at) => sum + weight / 2 ** at, 0);
  return new Map([...byFile].map(([file, weights]) => [file, total([...weights.values()])]));
}

/** If the query is just a defined name, searches for that whole name rather than its parts. Otherwise null. */
function asExactName(tree: Tree, query: Query): Query | null {
  const steps = query.title.split(/\.|::/);
  const isDefined = (name: string): boolean => tree.withName("defined", name).length > 0;
  if (query.isReport || !steps.every(isDefined)) return null;
  return {
    ...query,
    terms: new Map(steps.flatMap((step) => termsOf(step).slice(0, 1)).map((term) => [term, 1])),
  };
}

/** Keeps only the stack frames that are in this repository, and adds their words to the query. */
function withOwnFrames(tree: Tree, query: Query): Query {
  const frames = query.frames.slice(-MAX_FRAMES).filter(({ path }) => filesAt(tree, path).length > 0);
  const words = frames.map(({ path, name = "" }) => `${posix.parse(path).name} ${name}`).join(" ");
  const terms = new Map([...termsOf(words).map((term) => [term, 1] as const), ...query.terms]);
  return { ...query, frames, terms };
}

/** The deeper a frame is among those of this repository, the more it counts. From 0 to 1. */
function matchFrames(tree: Tree, { frames }: Query): ChunkScores {
  const scores: ChunkScores = new Map();
  const depths = [...new Set(frames.map(({ depth }) => depth))].sort((a, b) => a - b);
  for (const { path, line, name, depth } of frames) {
    const files = filesAt(tree, path);
    for (const file of files) {
      // The trace may be from another version, whose lines have moved.
      const sameName = tree.outline(file).definitions.filter((definition) => definition.name === name);
      const isInside = sameName.some((one) => one.line <= line && line <= one.endLine);
      const at = isInside ? line : (sameName[0]?.line ?? line);
      keepMax(scores, chunkAt(tree, file, at), 1 / (1 + depths.indexOf(depth)) / files.length);
    }
  }
  return scores;
}

/** Files that are named by their path or as a dotted module. */
function matchRoutes(tree: Tree, { routes }: Query): Scores {
  const scores: Scores = new Map();
  for (const [route, confidence] of routes) {
    let files = filesAt(tree, route);
    // `pkg.module.Class.method` lies in the longest part that is a file.
    for (let steps = route.split("/"); files.length === 0 && steps.length > 1; steps = steps.slice(0, -1)) {
      const paths = [".py", ".rs", ".java"].flatMap((ending) =>
        tree.modules.layout.endingIn(steps.join("/") + ending),
      );
      files = paths.flatMap((path) => tree.files.get(path) ?? []);
    }
    for (const file of files) keepMax(scores, file, confidence / files.length);
  }
  return scores;
}

/** The query's words in each file's name, and in the names of its folders. */
function matchPaths(tree: Tree, { terms }: Query): { name: Scores; folder: Scores } {
  const scoresOf = (part: "name" | "folder"): Scores => {
    const having = new Map<string, IndexedFile[]>();
    for (const file of tree.files.values())
      for (const term of termsOfPath(file)[part]) if (terms.has(term)) pushTo(having, term, file);
    const scores: Scores = new Map();
    for (const [term, files] of having) {
      const weight = (terms.get(term) ?? 0) * idf(files.length, tree.files.size);
      for (const file of files) addScore(scores, file, weight / Math.sqrt(termsOfPath(file)[part].size));
    }
    return scores;
  };
  return { name: scoresOf("name"), folder: scoresOf("folder") };
}

/** How many files import each path. */
function importerCountsOf(tree: Tree): Map<string, number> {
  return getOrCompute(importerCounts, tree, () => {
    const counts = new Map<string, number>();
    for (const file of tree.files.values())
      for (const path of tree.modules.importsOf(file)) addScore(counts, path, 1);
    return counts;
  });
}

/**
 * The files that the best chunks call. A report describes a test or a public function, and the bug is often in a
 * callee.
 */
function calledFiles(tree: Tree, resolver: Resolver, seeds: ChunkScores): Scores {
  const best = [...seeds]
    .flatMap(([chunk, score]) => {
      const [file] = tree.filesWith(contentOf(chunk));
      return file && isOwnCode(tree.roles.of(file.path))
        ? [{ file, position: chunk % MAX_CHUNKS, score }]
        : [];
    })
    .sort((a, b) => b.score - a.score || byPath(a.file, b.file) || a.position - b.position)
    .slice(0, SEED_CHUNKS);
  const scores: Scores = new Map();
  best.forEach(({ file, position }, rank) => {
    const { line = 0, endLine = 0 } = tree.outline(file).chunks[position] ?? {};
    const targets = tree.database
      .references(file.content.id)
      .filter(([, at]) => line <= at && at <= endLine)
      .map(([chain, , from]) => resolver.resolve(chain, file, from))
      .filter(isSite);
    const others = new Set(targets.map((target) => target.file).filter((target) => target !== file));
    for (const target of others)
      addScore(scores, target, specificity(tree, target) / (rank + 3) / Math.sqrt(others.size));
  });
  return scores;
}

/** The files that the best files import, and the file that a well-matching test is named after. */
function relatedFiles(tree: Tree, seeds: Scores): { imported: Scores; tested: Scores } {
  const [imported, tested] = [new Map<IndexedFile, number>(), new Map<IndexedFile, number>()];
  const ranked = [...seeds].sort(([a, first], [b, second]) => second - first || byPath(a, b));
  const topFiles = (test: (role: Role) => boolean): IndexedFile[] =>
    ranked.flatMap(([file]) => (test(tree.roles.of(file.path)) ? [file] : [])).slice(0, SEED_FILES);

  topFiles(isOwnCode).forEach((file, rank) => {
    const targets = tree.modules.importsOf(file).flatMap((path) => tree.files.get(path) ?? []);
    for (const target of targets)
      addScore(imported, target, specificity(tree, target) / (rank + 3) / Math.sqrt(targets.length));
  });
  topFiles((role) => role === "test").forEach(({ path }, rank) => {
    const name = path.replace(/.*\/(test_)?|([._](test|spec)|Tests?)(?=\.\w+$)/g, "");
    const subjects = [name, `_${name}`].flatMap((one) => tree.modules.layout.endingIn(one, path));
    const subject = tree.files.get(subjects.find((one) => tree.roles.of(one) === "source") ?? "");
    if (subject) keepMax(tested, subject, 1 / (rank + 1));
  });
  return { imported, tested };
}

export function addScore<Key>(scores: Map<Key, number>, key: Key, amount: number): void {
  scores.set(key, (scores.get(key) ?? 0) + amount);
}

function keepMax<Key>(scores: Map<Key, number>, key: Key, least: number): void {
  if (least > (scores.get(key) ?? 0)) scores.set(key, least);
}

/** Each file's best chunk. */
function bestOf(tree: Tree, chunks: ChunkScores): Scores {
  const scores: Scores = new Map();
  for (const [chunk, score] of chunks)
    for (const file of tree.filesWith(contentOf(chunk))) keepMax(scores, file, score);
  return scores;
}

/** The id of the chunk that holds a line. */
function chunkAt(tree: Tree, file: IndexedFile, line: number): number {
  const position = tree.outline(file).chunks.findLastIndex((chunk) => chunk.line <= line);
  return chunkId(file.content.id, Math.max(0, position));
}

function highest(values: Iterable<number>): number {
  let most = 0;
  for (const value of values) most = Math.max(most, value);
  return most;
}

/** Scaled so that the best source file has 1, and nothing has much more. */
function scaled(tree: Tree, scores: Scores, least = 0): Scores {
  const best = highest(scores.values());
  const inSource = highest(
    [...scores].map(([{ path }, score]) => (tree.roles.of(path) === "source" ? score : 0)),
  );
  const unit = Math.max(inSource, best / 2, least);
  return unit > 0 ? new Map([...scores].map(([file, score]) => [file, score / unit])) : scores;
}

function termFrequency(count: number, length: number, average: number): number {
  return (count * (K1 + 1)) / (count + K1 * (1 - B + (B * length) / average));
}

/** The files that share the longest suffix with a path, which may be from another machine. */
function filesAt(tree: Tree, written: string): IndexedFile[] {
  const steps = written.split("/");
  for (let from = 0; from < steps.length; from++) {
    const route = steps.slice(from).join("/");
    const paths = tree.modules.layout.endingIn(route);
    // For a path in an installed library, a matching file name alone is not enough.
    const isForeign = from > 0 && from === steps.length - 1 && INSTALLED.test(written);
    if (paths.length > 0 && !isForeign) return paths.flatMap((path) => tree.files.get(path) ?? []);
  }
  return [];
}

function termsOfPath(file: IndexedFile): { name: Set<string>; folder: Set<string> } {
  return getOrCompute(pathTerms, file, () => {
    // An index file goes by the name of its folder.
    const { dir, name } = posix.parse(file.path.replace(/\/(__init__|index|mod)\.\w+$/, ""));
    return { name: new Set(termsOf(name)), folder: new Set(termsOf(dir)) };
  });
}

/** Discounts links to widely imported files. */
function specificity(tree: Tree, { path }: IndexedFile): number {
  return 1 / Math.log2(2 + (importerCountsOf(tree).get(path) ?? 0));
}

function contentOf(chunk: number): number {
  return Math.floor(chunk / MAX_CHUNKS);
}

/** BM25's inverse document frequency. */
function idf(count: number, total: number): number {
  return Math.log(1 + (total - count + 0.5) / (count + 0.5));
}

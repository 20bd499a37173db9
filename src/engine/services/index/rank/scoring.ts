// Gathers the signals that search ranks by, and computes those of names, paths, stack frames and imports.
import { posix } from "node:path";
import { getOrCompute, pushTo } from "../../../base/maps.ts";
import { chunkId, termsOf } from "../chunks.ts";
import { Resolver, type Site } from "../graph/resolver.ts";
import { isOwnCode, type Role } from "../roles.ts";
import { isData } from "../syntax/facts.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";
import { chunksByFile, matchKeywords, matchPairs, matchPhrases } from "./keywords.ts";
import type { Query } from "./query.ts";
import {
  addScore,
  bestOf,
  type ChunkScores,
  diminishing,
  highest,
  idf,
  keepMax,
  scaled,
  type Scores,
} from "./scores.ts";
import type { Signal } from "./search.ts";

/** A name that more files than this define is too common to count. */
const MAX_DEFINING_FILES = 60;
/** When no place holds this much of a short query, its keywords match by chance, and vectors count for more. */
const ENOUGH_COVERAGE = 0.6;
const MAX_VECTOR_BOOST = 70;
const MAX_FRAMES = 200;
const INSTALLED = /-packages\/|node_modules\/|\/lib\w*\/|\/python[\d.]*\//i;

const pathTerms = new WeakMap<IndexedFile, { name: Set<string>; folder: Set<string> }>();

const SEED_FILES = 10;

const importerCounts = new WeakMap<Tree, Map<string, number>>();

export interface Evidence {
  signals: Record<Signal, Scores>;
  /** Which part of a file to show. */
  chunks: ChunkScores;
}

/** `similar` has the chunks whose vectors are nearest to the query's, from 0 to 1. */
export function gatherEvidence(tree: Tree, asked: Query, similar: ChunkScores): Evidence {
  const query = asExactName(tree, asked) ?? withOwnFrames(tree, asked);
  const keywords = matchKeywords(tree, query);
  const phrases = matchPhrases(tree, query);
  const frames = matchFrames(tree, query);
  const names = matchNames(tree, query);
  const paths = matchPaths(tree, query);

  const top = highest(keywords.chunks.values());
  const chunks: ChunkScores = new Map([...keywords.chunks].map(([chunk, score]) => [chunk, score / top]));
  const named: ChunkScores = new Map();
  for (const { site, weight } of names)
    keepMax(named, chunkAt(tree, site.file, site.definition.line), weight / 2);
  for (const more of [phrases, frames, named])
    for (const [chunk, score] of more) addScore(chunks, chunk, score);

  const file = scaled(tree, keywords.files);
  const chunk = scaled(tree, chunksByFile(tree, keywords.chunks));
  const links = relatedFiles(
    tree,
    new Map([...file].map(([one, score]) => [one, score + (chunk.get(one) ?? 0)])),
  );
  const lacking = query.isReport ? 0 : Math.max(0, 1 - keywords.coverage / ENOUGH_COVERAGE);
  const near: ChunkScores = new Map(
    [...similar].map(([id, score]) => [id, score * (1 + MAX_VECTOR_BOOST * lacking)]),
  );
  for (const [id, score] of near) addScore(chunks, id, score / 4);

  const signals = {
    file,
    chunk,
    rare: scaled(tree, keywords.rare),
    pair: scaled(tree, matchPairs(tree, query)),
    phrase: bestOf(tree, phrases),
    name: scaled(tree, filesOfNames(names), 1),
    frame: bestOf(tree, frames),
    route: matchRoutes(tree, query),
    fileName: scaled(tree, paths.name),
    folder: scaled(tree, paths.folder, highest(paths.name.values()) / 2),
    imported: scaled(tree, links.imported, 0.1),
    tested: links.tested,
    logic: scaled(tree, new Map([...file.keys()].map((one) => [one, logicOf(one)]))),
    vector: bestOf(tree, near),
  };
  return { signals, chunks };
}

/** The definitions that a query names. A name's weight is shared among the files that define it. */
function matchNames(tree: Tree, query: Query): { site: Site; weight: number }[] {
  const resolver = new Resolver(tree);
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
  return new Map([...byFile].map(([file, weights]) => [file, diminishing([...weights.values()])]));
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

/** Bugs are in code that decides things, more than in declarations, tables or comments of the same length. */
function logicOf({ content: { traits, length } }: IndexedFile): number {
  return Math.log1p((100 * traits.branches) / (100 + length));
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

/** The id of the chunk that holds a line. */
function chunkAt(tree: Tree, file: IndexedFile, line: number): number {
  const position = tree.outline(file).chunks.findLastIndex((chunk) => chunk.line <= line);
  return chunkId(file.content.id, Math.max(0, position));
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

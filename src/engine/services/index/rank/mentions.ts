// What a query names outright: definitions, files, and the frames of a stack trace.
import { posix } from "node:path";
import { isSite, type Resolver, type Site } from "../graph/resolver.ts";
import { isData, LOCAL } from "../syntax/facts.ts";
import { termsOf } from "../terms.ts";
import type { IndexedFile, Tree } from "../tree.ts";
import { add, chunkAt, type ChunkScores, raise, rarity, type Scores } from "./evidence.ts";
import type { Query } from "./query.ts";
import { roleOf } from "./roles.ts";

/** A name with more homes than this points nowhere. */
const MAX_DEFINING_FILES = 60;
const MAX_FRAMES = 200;
const INSTALLED = /-packages\/|node_modules\/|\/lib\w*\/|\/python[\d.]*\//i;

/** The definitions that a query names. A name's weight is shared among the files that define it. */
export function matchNames(tree: Tree, resolver: Resolver, query: Query): { site: Site; weight: number }[] {
  const named = (name: string): Site[] =>
    query.isReport && tree.naming("defined", name).length > MAX_DEFINING_FILES ? [] : resolver.named(name);
  const found = new Map<string, { sites: Site[]; weight: number }>();
  for (const [written, weight] of query.names) {
    written.split(".").forEach((name, at, steps) => {
      const members = named(steps[at - 1] ?? "")
        .filter(({ definition }) => definition.kind === "class" || definition.kind === "type")
        .map(({ file, place }) => resolver.resolve(`${LOCAL}${place}.${name}`, file))
        .filter(isSite);
      const key = members.length > 0 ? `${steps[at - 1] ?? ""}.${name}` : name;
      const share = at === steps.length - 1 ? weight : weight / 2;
      if (share > (found.get(key)?.weight ?? 0))
        found.set(key, { sites: members.length > 0 ? members : named(name), weight: share });
    });
  }

  return [...found].flatMap(([name, { sites: all, weight }]) => {
    const inSource = all.filter(({ file }) => roleOf(file.path) === "source");
    const sites = inSource.length > 0 || query.isReport ? inSource : all;
    const files = new Set(sites.map(({ file }) => file)).size;
    // Every report's example uses the names that every file uses.
    const users = query.isReport && files > 0 ? tree.naming("used", name).length : 0;
    const telling = rarity(users, tree.files.size) / rarity(0, tree.files.size);
    return sites.map((site) => ({
      site,
      weight: (weight * telling * (isData(site.definition) ? 0.5 : 1)) / files,
    }));
  });
}

/** Each further name in a file counts half as much as the one before. */
export function filesOfNames(names: { site: Site; weight: number }[]): Scores {
  const byFile = new Map<IndexedFile, Map<string, number>>();
  for (const { site, weight } of names) {
    const weights = byFile.get(site.file) ?? new Map<string, number>();
    raise(weights, site.definition.name, weight);
    byFile.set(site.file, weights);
  }
  const total = (weights: number[]): number =>
    weights.sort((a, b) => b - a).reduce((sum, weight, at) => sum + weight / 2 ** at, 0);
  return new Map([...byFile].map(([file, weights]) => [file, total([...weights.values()])]));
}

/** The files that share the longest ending with a path from some other machine. */
function filesAt(tree: Tree, written: string): IndexedFile[] {
  const steps = written.split("/");
  for (let from = 0; from < steps.length; from++) {
    const route = steps.slice(from).join("/");
    const paths = tree.modules.layout.endingIn(route);
    // A name alone is not enough for a file of some installed library.
    const isForeign = from > 0 && from === steps.length - 1 && INSTALLED.test(written);
    if (paths.length > 0 && !isForeign) return paths.flatMap((path) => tree.files.get(path) ?? []);
  }
  return [];
}

/** A query that is one defined name means that name, and not whatever shares a part of it. Null for any other. */
export function asExactName(tree: Tree, query: Query): Query | null {
  const steps = query.title.split(/\.|::/);
  const isDefined = (name: string): boolean => tree.naming("defined", name).length > 0;
  if (query.isReport || !steps.every(isDefined)) return null;
  return {
    ...query,
    terms: new Map(steps.flatMap((step) => termsOf(step).slice(0, 1)).map((term) => [term, 1])),
  };
}

/** The query with the words of its frames in this repository. Those in other people's code only mislead. */
export function withOwnFrames(tree: Tree, query: Query): Query {
  const frames = query.frames.slice(-MAX_FRAMES).filter(({ path }) => filesAt(tree, path).length > 0);
  const words = frames.map(({ path, name = "" }) => `${posix.parse(path).name} ${name}`).join(" ");
  const terms = new Map([...termsOf(words).map((term) => [term, 1] as const), ...query.terms]);
  return { ...query, frames, terms };
}

/** The deeper a frame is among those of this repository, the more it counts. From 0 to 1. */
export function matchFrames(tree: Tree, { frames }: Query): ChunkScores {
  const scores: ChunkScores = new Map();
  const depths = [...new Set(frames.map(({ depth }) => depth))].sort((a, b) => a - b);
  for (const { path, line, name, depth } of frames) {
    const files = filesAt(tree, path);
    for (const file of files) {
      // The trace may be from another version, whose lines have moved.
      const namesakes = tree.outline(file).definitions.filter((definition) => definition.name === name);
      const isInside = namesakes.some((one) => one.line <= line && line <= one.endLine);
      const at = isInside ? line : (namesakes[0]?.line ?? line);
      raise(scores, chunkAt(tree, file, at), 1 / (1 + depths.indexOf(depth)) / files.length);
    }
  }
  return scores;
}

/** Files that are named by their path or as a dotted module. */
export function matchRoutes(tree: Tree, { routes }: Query): Scores {
  const scores: Scores = new Map();
  for (const [route, sureness] of routes) {
    let files = filesAt(tree, route);
    // `pkg.module.Class.method` lies in the longest part that is a file.
    for (let steps = route.split("/"); files.length === 0 && steps.length > 1; steps = steps.slice(0, -1)) {
      const paths = [".py", ".rs", ".java"].flatMap((ending) =>
        tree.modules.layout.endingIn(steps.join("/") + ending),
      );
      files = paths.flatMap((path) => tree.files.get(path) ?? []);
    }
    for (const file of files) raise(scores, file, sureness / files.length);
  }
  return scores;
}

const pathTerms = new WeakMap<IndexedFile, { name: Set<string>; folder: Set<string> }>();

function termsOfPath(file: IndexedFile): { name: Set<string>; folder: Set<string> } {
  let terms = pathTerms.get(file);
  if (!terms) {
    // An index file goes by the name of its folder.
    const { dir, name } = posix.parse(file.path.replace(/\/(__init__|index|mod)\.\w+$/, ""));
    pathTerms.set(file, (terms = { name: new Set(termsOf(name)), folder: new Set(termsOf(dir)) }));
  }
  return terms;
}

/** The query's words in each file's name, and in the names of its folders. */
export function matchPaths(tree: Tree, { terms }: Query): { name: Scores; folder: Scores } {
  const scoresOf = (part: "name" | "folder"): Scores => {
    const having = new Map<string, IndexedFile[]>();
    for (const file of tree.files.values())
      for (const term of termsOfPath(file)[part])
        if (terms.has(term) && !having.get(term)?.push(file)) having.set(term, [file]);
    const scores: Scores = new Map();
    for (const [term, files] of having) {
      const weight = (terms.get(term) ?? 0) * rarity(files.length, tree.files.size);
      for (const file of files) add(scores, file, weight / Math.sqrt(termsOfPath(file)[part].size));
    }
    return scores;
  };
  return { name: scoresOf("name"), folder: scoresOf("folder") };
}

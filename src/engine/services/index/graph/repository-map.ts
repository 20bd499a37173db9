import { shorten } from "../../../../protocol/text.ts";
import { getOrCompute, pushTo } from "../../../base/maps.ts";
import { isOwnCode } from "../roles.ts";
import { type Chain, type Definition, isData, lastName } from "../syntax/facts.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";
import { idOf, isSite, Resolver } from "./resolver.ts";

const DAMPING = 0.85;
const ROUNDS = 20;
const MAX_FILES = 80;
/** Uses are counted in this many of the most central files, so that a large repository takes no longer. */
const MAX_USING_FILES = 500;
const MAX_DEFINITIONS_OF_FILE = 6;
const MAX_LINE_LENGTH = 100;

/**
 * The most used definitions of the most central files, in at most `room` characters.
 * It has no line numbers and is ordered by path, so most commits leave it, and the cached prompt, as it was.
 */
export function repositoryMap(tree: Tree, room: number): string {
  const code = [...tree.files.values()].filter(({ path }) => isOwnCode(tree.roles.of(path))).sort(byPath);
  const ranks = centrality(tree, code);
  // PageRank favours small helpers that import nothing, so also weigh how much a file imports.
  const weightOf = (file: IndexedFile): number =>
    Math.sqrt(ranks.get(file.path) ?? 0) * Math.log(2 + tree.modules.importsOf(file).length);
  const ranked = code.map((file) => ({ file, weight: weightOf(file) })).sort((a, b) => b.weight - a.weight);
  const resolver = new Resolver(tree);
  const central = ranked
    .filter(({ file }) => tree.roles.of(file.path) === "source")
    .slice(0, MAX_FILES)
    .map(({ file, weight }) => ({
      weight,
      sites: resolver.within(file, (one) => isListed(tree, file, one)),
    }));
  const users = usersOf(
    tree,
    resolver,
    new Set(central.flatMap(({ sites }) => sites.map(({ definition }) => definition.name))),
    ranked.slice(0, MAX_USING_FILES).map(({ file }) => file),
  );
  const candidates = central
    .flatMap(({ sites, weight }) =>
      sites
        .map((site) => ({ ...site, score: weight * Math.log(2 + (users.get(idOf(site))?.size ?? 0)) }))
        .sort((a, b) => b.score - a.score)
        .slice(0, MAX_DEFINITIONS_OF_FILE)
        .map((one, at) => ({ ...one, score: one.score / Math.sqrt(1 + at) })),
    )
    .sort((a, b) => b.score - a.score);

  const chosen = new Map<IndexedFile, { line: number; text: string }[]>();
  for (const { file, definition } of candidates) {
    const text = `  ${shorten(definition.signature.replace(/^export (default )?/, ""), MAX_LINE_LENGTH)}`;
    room -= text.length + 1 + (chosen.has(file) ? 0 : file.path.length + 1);
    if (room < 0) break;
    pushTo(chosen, file, { line: definition.line, text });
  }
  return [...chosen]
    .sort(([a], [b]) => byPath(a, b))
    .flatMap(([{ path }, lines]) => [path, ...lines.sort((a, b) => a.line - b.line).map(({ text }) => text)])
    .join("\n");
}

/** PageRank over imports. */
function centrality(tree: Tree, files: IndexedFile[]): Map<string, number> {
  const links = files.map((file) => [file.path, tree.modules.importsOf(file)] as const);
  let ranks = new Map(files.map(({ path }) => [path, 1]));
  for (let round = 0; round < ROUNDS; round++) {
    const next = new Map(files.map(({ path }) => [path, 1 - DAMPING]));
    for (const [path, targets] of links)
      for (const target of targets)
        next.set(target, (next.get(target) ?? 0) + (DAMPING * (ranks.get(path) ?? 0)) / targets.length);
    ranks = next;
  }
  return ranks;
}

function isListed(tree: Tree, file: IndexedFile, definition: Definition): boolean {
  const { name, parent } = definition;
  const isAtTop = parent < 0 || tree.outline(file).definitions[parent]?.kind === "module";
  return isAtTop && !isData(definition) && !name.startsWith("_");
}

/**
 * By the id of each definition with one of these names, the files that use it and the types that extend it.
 * Uses are resolved, since by name alone a class `List` would be credited with those of any other list.
 */
function usersOf(
  tree: Tree,
  resolver: Resolver,
  names: Set<string>,
  files: IndexedFile[],
): Map<string, Set<string>> {
  const users = new Map<string, Set<string>>();
  for (const file of files) {
    const { definitions } = tree.outline(file);
    const add = (user: string, chain: Chain): void => {
      const used = names.has(lastName(chain, definitions)) ? resolver.resolve(chain, file) : undefined;
      if (isSite(used)) getOrCompute(users, idOf(used), () => new Set()).add(user);
    };
    for (const chain of new Set(tree.database.references(file.content.id).map(([chain]) => chain)))
      add(file.path, chain);
    for (const { name, owner = name, bases = [] } of definitions)
      for (const base of bases) add(`${owner} ${file.path}`, base);
  }
  return users;
}

import { shorten } from "../../../../protocol/text.ts";
import { pushTo } from "../../../base/maps.ts";
import { isOwnCode } from "../roles.ts";
import { isData } from "../syntax/facts.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";

const DAMPING = 0.85;
const ROUNDS = 20;
const MAX_FILES = 80;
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
  const candidates = code
    .filter(({ path }) => tree.roles.of(path) === "source")
    .map((file) => ({ file, weight: weightOf(file) }))
    .sort((a, b) => b.weight - a.weight)
    .slice(0, MAX_FILES)
    .flatMap(({ file, weight }) =>
      tree
        .outline(file)
        .definitions.filter((one) => !isData(one) && !one.name.startsWith("_"))
        .filter((one) => one.parent < 0 || tree.outline(file).definitions[one.parent]?.kind === "module")
        .slice(0, 40)
        .map((definition) => ({
          file,
          definition,
          score: weight * Math.log(2 + usersOf(tree, definition.name)),
        }))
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

/** A name with several definitions shares its users among them. */
function usersOf(tree: Tree, name: string): number {
  const count = (role: "used" | "defined"): number =>
    tree.database.withName(role, name).reduce((sum, content) => sum + tree.filesWith(content).length, 0);
  return count("used") / Math.max(1, count("defined"));
}

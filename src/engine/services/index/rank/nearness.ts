// What the graph says about files that the words may have missed.
import { MAX_CHUNKS } from "../chunks.ts";
import { isSite, type Resolver } from "../graph/resolver.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";
import { add, type ChunkScores, contentOf, raise, type Scores } from "./evidence.ts";
import { roleOf } from "./roles.ts";

const SEED_CHUNKS = 20;
const SEED_FILES = 10;

const importerCounts = new WeakMap<Tree, Map<string, number>>();

/** How many files import each path. */
export function importersIn(tree: Tree): Map<string, number> {
  let counts = importerCounts.get(tree);
  if (!counts) {
    importerCounts.set(tree, (counts = new Map<string, number>()));
    for (const file of tree.files.values())
      for (const path of tree.modules.importedBy(file)) add(counts, path, 1);
  }
  return counts;
}

/** A link to a file that everything uses says little. */
function specificity(tree: Tree, { path }: IndexedFile): number {
  return 1 / Math.log2(2 + (importersIn(tree).get(path) ?? 0));
}

/** The files that the best chunks call. A report describes what a test or a public function does, and the fault lies below. */
export function calledFrom(tree: Tree, resolver: Resolver, seeds: ChunkScores): Scores {
  const best = [...seeds]
    .flatMap(([chunk, score]) => {
      const [file] = tree.holding(contentOf(chunk));
      return file && roleOf(file.path) !== "text" ? [{ file, place: chunk % MAX_CHUNKS, score }] : [];
    })
    .sort((a, b) => b.score - a.score || byPath(a.file, b.file) || a.place - b.place)
    .slice(0, SEED_CHUNKS);
  const scores: Scores = new Map();
  best.forEach(({ file, place }, rank) => {
    const { line = 0, endLine = 0 } = tree.outline(file).chunks[place] ?? {};
    const targets = tree.database
      .references(file.content.id)
      .filter(([, at]) => line <= at && at <= endLine)
      .map(([chain, , from]) => resolver.resolve(chain, file, from))
      .filter(isSite);
    const others = new Set(targets.map((target) => target.file).filter((target) => target !== file));
    for (const target of others)
      add(scores, target, specificity(tree, target) / (rank + 3) / Math.sqrt(others.size));
  });
  return scores;
}

/** The files that the best files import, and the file that a well-matching test is named after. */
export function linkedFrom(tree: Tree, seeds: Scores): { imported: Scores; tested: Scores } {
  const [imported, tested] = [new Map<IndexedFile, number>(), new Map<IndexedFile, number>()];
  const ranked = [...seeds].sort(([a, first], [b, second]) => second - first || byPath(a, b));
  const bestOf = (test: (role: string) => boolean): IndexedFile[] =>
    ranked.flatMap(([file]) => (test(roleOf(file.path)) ? [file] : [])).slice(0, SEED_FILES);

  bestOf((role) => role !== "text").forEach((file, rank) => {
    const targets = tree.modules.importedBy(file).flatMap((path) => tree.files.get(path) ?? []);
    for (const target of targets)
      add(imported, target, specificity(tree, target) / (rank + 3) / Math.sqrt(targets.length));
  });
  bestOf((role) => role === "test").forEach(({ path }, rank) => {
    const name = path.replace(/.*\/(test_)?|([._](test|spec)|Tests?)(?=\.\w+$)/g, "");
    const subjects = [name, `_${name}`].flatMap((one) => tree.modules.layout.endingIn(one, path));
    const subject = tree.files.get(subjects.find((one) => roleOf(one) === "source") ?? "");
    if (subject) raise(tested, subject, 1 / (rank + 1));
  });
  return { imported, tested };
}

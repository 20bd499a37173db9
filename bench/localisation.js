// How often a bug report finds the file that its fix changed. docs/search-figures.md has the results.
//   node bench/localisation.js CASES.jsonl FOLDER [MODEL]
// FOLDER holds the releases that bench/localisation/fetch.py unpacks. MODEL is a name on the hub, or a folder.
import { plainBm25 } from "./localisation/bm25.js";
import { index, releasesOf } from "./localisation/cases.js";

const [casesFile, folder, model] = process.argv.slice(2);
if (!folder) throw new Error("Usage: node bench/localisation.js CASES.jsonl FOLDER [MODEL]");

const GROUPS = {
  "split terms, chunks, title, kind of file": ["file", "chunk", "title", "titleFile"],
  "paths and size": ["fileName", "folder", "size"],
  "names, quotes and stack traces": ["name", "phrase", "frame", "route"],
  graph: ["called", "imported", "tested", "central"],
  ...(model && { vectors: ["vector"] }),
};
const names = Object.keys(GROUPS);
const variants = [
  ...names.map((name, at) => [`+ ${name}`, names.slice(0, at + 1)]),
  ...names.slice(1, -1).map((name) => [`all but ${name}`, names.filter((other) => other !== name)]),
];

const [results, skipped] = [[], []];
for await (const { root, cases, tree, vectors } of releasesOf(casesFile, folder, model, skipped)) {
  const bm25 = plainBm25(
    root,
    [...tree.files.keys()].filter((file) => file.endsWith(".py")),
  );
  for (const { package: name, query: text, files } of cases) {
    const rankIn = (paths) => Math.max(...files.map((file) => paths.indexOf(file) + 1 || Infinity));
    const query = index.parseQuery(text);
    const similar = (await vectors?.similar(tree, query.title, text)) ?? new Map();
    const evidence = index.gatherEvidence(tree, query, similar);
    const ranks = { "plain BM25 over .py files": rankIn(bm25(text)) };
    for (const [label, groups] of variants) {
      const signals = groups.flatMap((group) => GROUPS[group]);
      const weights = Object.entries(index.weightsFor(query)).filter(([signal]) => signals.includes(signal));
      ranks[label] = rankIn(
        index.rankFiles(tree, evidence, query, Object.fromEntries(weights)).map(([file]) => file.path),
      );
    }
    ranks.pitwall = rankIn(index.rankFiles(tree, evidence, query).map(([file]) => file.path));
    results.push({ name, ranks });
  }
}

const accuracy = (some, label, k) =>
  Number(((100 * some.filter(({ ranks }) => ranks[label] <= k).length) / some.length).toFixed(1));
const row = (some, label, prefix = "") =>
  Object.fromEntries([1, 3, 5, 10].map((k) => [`${prefix}Acc@${k}`, accuracy(some, label, k)]));
const [baseline, ...labels] = Object.keys(results[0].ranks);

console.log(
  `${results.length} cases, ${skipped.length} skipped ${skipped.join(" ")}\nVectors: ${model ?? "none"}`,
);
console.table(Object.fromEntries([baseline, ...labels].map((label) => [label, row(results, label)])));
const byPackage = [...new Set(results.map(({ name }) => name))].map((name) => {
  const some = results.filter((result) => result.name === name);
  return [name, { cases: some.length, ...row(some, baseline, "BM25 "), ...row(some, "pitwall") }];
});
console.table(Object.fromEntries(byPackage));

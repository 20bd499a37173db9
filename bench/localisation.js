// How often a query finds the file that answers it. docs/figures.md has the results.
//   node bench/localisation.js CASES.jsonl FOLDER [MODEL [ENDPOINT]]
// FOLDER holds the trees that bench/localisation/fetch.py or history.js unpacks. MODEL and ENDPOINT are as in the config.
import { readFileSync } from "node:fs";
import path from "node:path";
import { plainBm25 } from "./localisation/bm25.js";
import { index, releasesOf } from "./localisation/cases.js";

const [casesFile, folder, embeddings = null, endpoint] = process.argv.slice(2);
if (!folder) throw new Error("Usage: node bench/localisation.js CASES.jsonl FOLDER [MODEL [ENDPOINT]]");

const GROUPS = {
  keywords: ["file", "chunk"],
  "rare words, pairs and quotes": ["rare", "pair", "phrase"],
  paths: ["fileName", "folder"],
  "names and stack traces": ["name", "frame", "route"],
  "graph and logic": ["imported", "tested", "logic"],
  ...(embeddings && { vectors: ["vector"] }),
};
const variants = Object.keys(GROUPS).map((name, at) => [
  `+ ${name}`,
  Object.values(GROUPS)
    .slice(0, at + 1)
    .flat(),
]);
if (embeddings) variants.push(["vectors alone", GROUPS.vectors]);

const [results, skipped] = [[], []];
for await (const { root, cases, tree, vectors } of releasesOf(
  casesFile,
  folder,
  { embeddings, endpoint },
  skipped,
)) {
  const endings = new Set(cases.flatMap(({ files }) => files.map((file) => path.extname(file))));
  const bm25 = plainBm25(
    root,
    [...tree.files.keys()].filter((file) => endings.has(path.extname(file))),
  );
  for (const { package: name, query: text, files } of cases) {
    const rankIn = (paths) => Math.max(...files.map((file) => paths.indexOf(file) + 1 || Infinity));
    const query = index.parseQuery(text);
    const similar = (await vectors?.similar(tree, query.title, text)) ?? new Map();
    const evidence = index.gatherEvidence(tree, query, similar);
    const rankBy = (weights) =>
      rankIn(index.rankFiles(tree, evidence, query, weights).map(([file]) => file.path));
    const ranks = { "plain BM25": rankIn(bm25(text)) };
    for (const [label, signals] of variants) {
      const weights = Object.entries(index.weightsFor(query)).filter(([signal]) => signals.includes(signal));
      ranks[label] = rankBy(Object.fromEntries(weights));
    }
    ranks.pitwall = rankBy();
    const answer = files.map((file) => `${file} ${readFileSync(path.join(root, file), "utf8")}`).join("\n");
    results.push({ name, ranks, sharesWord: index.termsOf(answer).some((term) => query.terms.has(term)) });
  }
}

const percent = (share) => Number((100 * share).toFixed(1));
const accuracy = (some, label, k) => some.filter(({ ranks }) => ranks[label] <= k).length / some.length;
const row = (some, label, prefix = "") =>
  Object.fromEntries([1, 3, 5, 10].map((k) => [`${prefix}Acc@${k}`, percent(accuracy(some, label, k))]));

const atFive = accuracy(results, "pitwall", 5);
console.log(`${results.length} cases, ${skipped.length} skipped ${skipped.join(" ")}
${results.filter(({ sharesWord }) => !sharesWord).length} share no word with their file
Vectors: ${embeddings ?? "none"}
Acc@5 is within ${percent(1.96 * Math.sqrt((atFive * (1 - atFive)) / results.length))} points, at 95%`);
console.table(Object.fromEntries(Object.keys(results[0].ranks).map((label) => [label, row(results, label)])));
const byPackage = [...new Set(results.map(({ name }) => name))].map((name) => {
  const some = results.filter((result) => result.name === name);
  return [name, { cases: some.length, ...row(some, "plain BM25", "BM25 "), ...row(some, "pitwall") }];
});
console.table(Object.fromEntries(byPackage));

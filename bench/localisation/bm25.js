import { readFileSync } from "node:fs";
import path from "node:path";

const [K1, B] = [1.2, 0.75];
const wordsOf = (text) => text.toLowerCase().match(/\w+/g) ?? [];

/** Textbook BM25 over whole files and their paths, which shares no code with the index. Gives a function that ranks. */
export function plainBm25(root, paths) {
  const files = paths.map((file) => {
    const words = wordsOf(`${file} ${readFileSync(path.join(root, file), "utf8")}`);
    const counts = new Map();
    for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
    return { file, counts, length: words.length };
  });
  const average = files.reduce((sum, { length }) => sum + length, 0) / files.length;
  return (query) => {
    const scores = new Map();
    for (const word of wordsOf(query)) {
      const having = files.filter(({ counts }) => counts.has(word));
      const rarity = Math.log(1 + (files.length - having.length + 0.5) / (having.length + 0.5));
      for (const { file, counts, length } of having) {
        const count = counts.get(word);
        const score = (rarity * count * (K1 + 1)) / (count + K1 * (1 - B + (B * length) / average));
        scores.set(file, (scores.get(file) ?? 0) + score);
      }
    }
    return [...scores].sort((a, b) => b[1] - a[1]).map(([file]) => file);
  };
}

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";

/** Writes the notice of each package that has code in dist/: those that esbuild read, and the grammars. */
export function writeLicences(builds) {
  const bundled = builds
    .flatMap(({ metafile }) => Object.keys(metafile.inputs))
    .flatMap((file) => /^[^:]*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const grammars = readdirSync("dist/grammars").map(grammarPackage);
  const notices = new Set([...new Set([...bundled, ...grammars])].map(noticeOf));
  writeFileSync("dist/THIRD-PARTY-LICENSES.txt", [...notices].sort().join(`\n${"=".repeat(80)}\n\n`));
}

function grammarPackage(file) {
  return `node_modules/tree-sitter-${path.basename(file, ".wasm").replace("tsx", "typescript")}`;
}

function noticeOf(folder) {
  const read = (file) => readFileSync(path.join(folder, file), "utf8").trim();
  const { name, version, license, author } = JSON.parse(read("package.json"));
  const texts = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isFile() && /^(licen[cs]e|copying|notice)/i.test(entry.name))
    .map((entry) => read(entry.name));
  const credit = `The package has no licence file.${author ? ` Its author is ${author.name ?? author}.` : ""}`;
  return `${name} ${version} (${license})\n\n${texts.join("\n\n") || credit}\n`;
}

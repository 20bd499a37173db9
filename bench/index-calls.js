// The index's call edges against the TypeScript compiler's. docs/figures.md has the results.
//   node bench/index-calls.js PROJECT [FOLDER]
// PROJECT is a git repository, and FOLDER (default: src) holds the TypeScript to compare.
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import ts from "typescript";
import { importSource } from "../scripts/import-source.js";

const [project, folder = "src"] = process.argv.slice(2);
if (!project) throw new Error("Usage: node bench/index-calls.js PROJECT [FOLDER]");
const root = realpathSync(project);
const { CallGraph, Checkout, Database, Indexer } = await importSource(
  "src/engine/services/index/database.ts",
  "src/engine/services/index/indexer.ts",
  "src/engine/services/index/files.ts",
  "src/engine/services/index/graph/call-graph.ts",
);

const scratch = mkdtempSync(path.join(os.tmpdir(), "pitwall-calls-"));
const tree = await new Indexer(new Database(path.join(scratch, "index.db"))).treeOf(
  await new Checkout(root).list(),
);
const files = [...tree.files.values()].filter(
  (file) => file.path.startsWith(`${folder}/`) && /\.tsx?$/.test(file.path),
);

const options = {
  target: "esnext",
  module: "preserve",
  jsx: "preserve",
  strict: true,
  allowImportingTsExtensions: true,
};
const program = ts.createProgram(
  files.map((file) => path.join(root, file.path)),
  ts.convertCompilerOptionsFromJson(options, root).options,
);
const checker = program.getTypeChecker();

function placeOf(node) {
  const source = node.getSourceFile();
  return `${path.relative(root, source.fileName)}:${source.getLineAndCharacterOfPosition(node.getStart()).line + 1}`;
}

/** Parameters and local variables hold callbacks, which are no definitions. */
function isDefinition(declaration) {
  if (!tree.files.has(path.relative(root, declaration.getSourceFile().fileName))) return false;
  if (ts.isParameter(declaration)) return ts.isParameterPropertyDeclaration(declaration, declaration.parent);
  if (!ts.isVariableDeclaration(declaration)) return !ts.isBindingElement(declaration);
  return ts.isSourceFile(declaration.parent.parent.parent) || ts.isFunctionLike(declaration.initializer);
}

/** For each call of something in the project: where it is, and the declarations that the compiler finds. */
const truth = [];
function visit(node) {
  const isElement = ts.isJsxOpeningLikeElement(node);
  if (ts.isCallExpression(node) || ts.isNewExpression(node) || isElement) {
    const callee = isElement ? node.tagName : node.expression;
    const name = ts.isPropertyAccessExpression(callee) ? callee.name : callee;
    let symbol = ts.isMemberName(name) ? checker.getSymbolAtLocation(name) : undefined;
    if (symbol?.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
    const targets = (symbol?.declarations ?? []).filter(isDefinition).map((one) => placeOf(one.name ?? one));
    if (targets.length > 0) truth.push(targets.map((target) => `${placeOf(name)} ${target}`));
  }
  ts.forEachChild(node, visit);
}
for (const file of files) visit(program.getSourceFile(path.join(root, file.path)));

const graph = new CallGraph(tree);
const links = files.flatMap((file) => graph.callsIn(file));
const trueEdges = new Set(truth.flat());
const percent = (part, whole) => Number(((100 * part) / whole).toFixed(1));

function score(some) {
  const edges = new Set(
    some.map(({ file, line, to }) => `${file.path}:${line} ${to.file.path}:${to.definition.line}`),
  );
  const right = [...edges].filter((edge) => trueEdges.has(edge)).length;
  const found = truth.filter((targets) => targets.some((edge) => edges.has(edge))).length;
  return { edges: edges.size, precision: percent(right, edges.size), recall: percent(found, truth.length) };
}

// The baseline links a call to every definition of its name.
const byName = files.flatMap((file) =>
  tree.database
    .references(file.content.id)
    .filter(([, , , isCall]) => isCall)
    .flatMap(([chain, line]) => {
      const last = chain.split(".").at(-1);
      const name = last.startsWith("@")
        ? graph.resolver.site(file, Number(last.slice(1))).definition.name
        : last;
      return graph.resolver.named(name).map((to) => ({ file, line, to }));
    }),
);

console.log(
  `${files.length} files, in which TypeScript ${ts.version} finds ${truth.length} calls within the project`,
);
console.table({
  "by name alone": score(byName),
  resolved: score(links.filter(({ guess }) => !guess)),
  "resolved and guessed": score(links),
});
rmSync(scratch, { recursive: true });

// An ESLint rule for the shape that docs/architecture.md describes: imports point down, and folders form no cycle.
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));

/** What each part of `src` may import. Only `cli` sees everything. */
const PARTS = { protocol: [], sandbox: [], standin: [], ui: ["protocol"], engine: ["protocol", "sandbox"] };
/** The engine's layers, from the top. */
const LAYERS = ["server", "features", "tasks", "runtimes", "workspace", "services", "base"];

/** The source files that `file` imports, types included, as paths from `src`. */
function importsOf(file) {
  const text = readFileSync(path.join(SOURCE, file), "utf8");
  return Array.from(text.matchAll(/(?:from |import\(?\s*)"(\.[^"]+\.tsx?)"/g), ([, target]) =>
    path.join(path.dirname(file), target),
  );
}

/** The two entries of one folder, each a file or a subfolder, that an import joins. */
function edgeOf(from, to) {
  const [a, b] = [from.split("/"), to.split("/")];
  const depth = a.findIndex((name, index) => name !== b[index]);
  return [a, b].map((parts) => parts.slice(0, depth + 1).join("/"));
}

function folderGraph() {
  const graph = new Map();
  for (const file of readdirSync(SOURCE, { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
    for (const target of importsOf(file)) {
      const [from, to] = edgeOf(file, target);
      graph.set(from, new Set([...(graph.get(from) ?? []), to]));
    }
  }
  return graph;
}

function shortestPath(graph, from, to) {
  const paths = new Map([[from, [from]]]);
  for (const [folder, steps] of paths) {
    if (folder === to) return steps;
    for (const next of graph.get(folder) ?? []) if (!paths.has(next)) paths.set(next, [...steps, next]);
  }
  return null;
}

/** Why the file `from` may not import `to`, or null when it may. Both are paths from `src`. */
export function importProblem(graph, from, to) {
  if (path.dirname(from) === path.dirname(to)) return null;
  const edge = edgeOf(from, to);
  const [[part, layer], [otherPart, otherLayer]] = [from.split("/"), to.split("/")];
  if (part !== otherPart) {
    const allowed = !PARTS[part] || !otherLayer || PARTS[part].includes(otherPart);
    return allowed ? null : `${part} may not import ${otherPart}: ui -> protocol <- engine -> sandbox.`;
  }
  if (part === "engine" && layer !== otherLayer) {
    if (layer === "server" && otherLayer === "features" && from !== "engine/server/engine.ts")
      return "Only the wiring, engine/server/engine.ts, imports a feature.";
    const [own, other] = [LAYERS.indexOf(layer), LAYERS.indexOf(otherLayer)];
    return own >= 0 && own < other ? null : `Imports point down only: ${LAYERS.join(" -> ")}.`;
  }
  if (path.dirname(edge[0]) === "engine/features")
    return "One feature may not import another. Have the wiring in engine/server pass in what it needs.";
  const cycle = shortestPath(graph, edge[1], edge[0]);
  return cycle && `This import closes a cycle between folders: ${[edge[0], ...cycle].join(" -> ")}.`;
}

let graph;

export const layers = {
  create(context) {
    const file = path.relative(SOURCE, context.filename);
    const check = ({ source }) => {
      if (!/^\..*\.tsx?$/.test(source?.value)) return;
      const message = importProblem(
        (graph ??= folderGraph()),
        file,
        path.join(path.dirname(file), source.value),
      );
      if (message) context.report({ node: source, message });
    };
    return {
      "ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration, TSImportType":
        check,
    };
  },
};

// Works out which of the person's files a custom agent's program is made of, so that a sandbox gets those alone.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { isBuiltin } from "node:module";
import path from "node:path";
import { readAt } from "../../../sandbox/backends/elf.ts";
import { isWithin } from "../../../sandbox/backends/program-needs.ts";
import { findDependency, manifestOf, packageRootOf } from "./installed.ts";

const JAVASCRIPT = /\.[cm]?[jt]s$/;
const IMPORT = /\b(?:from|import|(?:import|require)\s*\()\s*["']([^"'\n]+)["']/g;
const ENDINGS = ["", ".js", ".cjs", ".json", "/index.js"];

export function isJavaScript(file: string): boolean {
  return JAVASCRIPT.test(file) || /^#!.*\bnode\b/.test(readAt(file, 0, 200).toString());
}

/**
 * The file, and for JavaScript what it imports by name. An installed package comes whole, with its dependencies.
 * Links are listed along with what they lead to.
 */
export function filesOf(program: string): string[] {
  const found = new Set<string>();
  const isNew = (file: string): boolean => !found.has(file) && Boolean(found.add(file));

  function addPackage(root: string): void {
    if (!isNew(root)) return;
    const { dependencies, optionalDependencies, peerDependencies } = manifestOf(root);
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies }))
      addDependency(name, root);
  }

  function addDependency(name: string, from: string): void {
    const place = findDependency(name, from);
    if (!place) return;
    addPackage(realpathSync(place));
    found.add(place);
  }

  function addFile(file: string): void {
    const root = packageRootOf(file);
    if (root) return addPackage(root);
    if (!isNew(file) || !isJavaScript(file)) return;
    const folder = path.dirname(file);
    // It says which kind of module such a file is.
    const manifest = /\.[cm][jt]s$/.test(file) ? undefined : nearestManifest(folder);
    if (manifest) found.add(manifest);
    for (const [, name = ""] of readFileSync(file, "utf8").matchAll(IMPORT)) {
      if (name.startsWith(".")) {
        const target = ENDINGS.map((ending) => path.join(folder, name + ending)).find(isCode);
        if (target) addFile(target);
      } else if (!isBuiltin(name)) {
        addDependency(/^(@[^/]+\/)?[^/]*/.exec(name)?.[0] ?? name, folder);
      }
    }
  }

  addFile(program);
  const all = [...found];
  return all.filter((file) => !all.some((other) => other !== file && isWithin(file, other)));
}

function isCode(file: string): boolean {
  return (JAVASCRIPT.test(file) || file.endsWith(".json")) && existsSync(file) && statSync(file).isFile();
}

function nearestManifest(folder: string): string | undefined {
  const file = path.join(folder, "package.json");
  if (existsSync(file)) return file;
  return folder === path.dirname(folder) ? undefined : nearestManifest(path.dirname(folder));
}

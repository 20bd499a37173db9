import { readdirSync, readFileSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import path from "node:path";

/** This code is in `src` or in `dist`. */
const packageRoot = path.dirname(import.meta.dirname);

/** What an engine reads long after its start. */
const HELD = ["prompts", "sandbox-images", "dist/phone", "dist/lineage.js", "dist/grammars/bash.wasm"];

const held = new Map<string, Buffer>();
let heldInstall: string | undefined;

/** A file that ships with pitwall, whether this code runs from the source or from the bundle. */
export function assetPath(...parts: string[]): string {
  return path.join(packageRoot, ...parts);
}

export function readAsset(...parts: string[]): Buffer {
  const file = assetPath(...parts);
  return held.get(file) ?? readFileSync(file);
}

/** The names of the files in one of the package's folders. */
export async function listAssets(...parts: string[]): Promise<string[]> {
  const folder = assetPath(...parts);
  if (heldInstall === undefined) return readdir(folder);
  return [...held.keys()].filter((file) => path.dirname(file) === folder).map((file) => path.basename(file));
}

/** Takes these files into memory, so that an upgrade cannot change them under this process. */
export function holdAssets(): void {
  const hold = (file: string): void => {
    if (statSync(file).isFile()) held.set(file, readFileSync(file));
    else for (const name of readdirSync(file)) hold(path.join(file, name));
  };
  heldInstall = installMark();
  for (const name of HELD) hold(assetPath(name));
}

/** Whether pitwall was upgraded, rebuilt or removed since `holdAssets`. */
export function isInstallReplaced(): boolean {
  return heldInstall !== undefined && heldInstall !== installMark();
}

/** npm gives every file the same time of modification, and a new file may get an old one's inode. */
function installMark(): string {
  const stats = statSync(assetPath("dist", "engine.js"), { throwIfNoEntry: false });
  return [stats?.ino, stats?.size, stats?.mtimeMs, stats?.birthtimeMs].join();
}

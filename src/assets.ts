import { createRequire } from "node:module";
import path from "node:path";

const packageRoot = path.dirname(createRequire(import.meta.url).resolve("pitwall/package.json"));

/** A file that ships with pitwall, whether this code runs from the source or from the bundle. */
export function assetPath(...parts: string[]): string {
  return path.join(packageRoot, ...parts);
}

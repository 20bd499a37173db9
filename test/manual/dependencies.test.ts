import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

const IMPORT = /^(?:import [^"]*|\} from )"((?:@[\w.-]+\/)?\w[\w.-]*)(?:\/[^"]*)?";$/gm;

// A package that was taken off the list may still be in node_modules, where it hides the import.
test("every package that is imported is in package.json", () => {
  const { dependencies, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const files = execFileSync("git", ["ls-files", "src", "test", "bench", "scripts"], { encoding: "utf8" })
    .split("\n")
    .filter((file) => /\.(tsx?|js)$/.test(file));
  const imported = new Set(
    files.flatMap((file) => Array.from(readFileSync(file, "utf8").matchAll(IMPORT), ([, name]) => name)),
  );
  expect(imported).toContain("zod");
  expect([...imported].filter((name) => !(name in dependencies || name in devDependencies))).toEqual([]);
});

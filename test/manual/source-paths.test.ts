import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";

const root = path.join(import.meta.dirname, "..", "..");

test.each(["docs/architecture.md", "CONTRIBUTING.md"])("every source path that %s names is there", (page) => {
  const text = readFileSync(path.join(root, page), "utf8");
  const named = text.match(/(?<=`(?:src\/)?)(?:cli|engine|protocol|sandbox|standin|ui)\/[\w./-]*(?=`)/g);
  expect(named.length).toBeGreaterThan(3);
  expect(named.filter((file) => !existsSync(path.join(root, "src", file)))).toEqual([]);
});

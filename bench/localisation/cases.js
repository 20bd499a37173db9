import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { importSource } from "../../scripts/import-source.js";

export const index = await importSource(
  "src/engine/services/index/chunks.ts",
  "src/engine/services/index/client.ts",
  "src/engine/services/index/database.ts",
  "src/engine/services/index/files.ts",
  "src/engine/services/index/indexer.ts",
  "src/engine/services/index/rank/query.ts",
  "src/engine/services/index/rank/scoring.ts",
  "src/engine/services/index/rank/search.ts",
  "src/engine/services/index/vectors.ts",
);

/**
 * Each release with its cases, its tree and its vectors. A package's releases share one index, which stays in
 * `folder`, so a second run only ranks. Cases whose release or file is missing are counted in `skipped`.
 */
export async function* releasesOf(casesFile, folder, config, skipped = []) {
  const byRelease = new Map();
  for (const line of readFileSync(casesFile, "utf8").trim().split("\n")) {
    const one = JSON.parse(line);
    const root = path.join(folder, `${one.package}-${one.release}`);
    if (!one.files.every((file) => existsSync(path.join(root, file)))) skipped.push(one.id);
    else byRelease.set(root, [...(byRelease.get(root) ?? []), one]);
  }

  const choice = index.chooseModel(config, process.env, {
    configFolder: ".",
    cache: path.join(folder, "models"),
  });
  let open;
  for (const [root, cases] of [...byRelease].sort()) {
    const name = cases[0].package;
    if (open?.name !== name) {
      open?.database.sql.close();
      const database = new index.Database(path.join(folder, "indexes", `${name}.db`));
      open = {
        name,
        database,
        indexer: new index.Indexer(database),
        vectors: choice && new index.Vectors(database, choice),
      };
    }
    execFileSync("git", ["init", "--quiet", root]);
    const tree = await open.indexer.treeOf(await new index.Checkout(root).list());
    await open.vectors?.fill(tree);
    if (open.vectors?.hasFailed) throw new Error(open.vectors.status(tree).reason);
    yield { root, cases, tree, vectors: open.vectors };
  }
}

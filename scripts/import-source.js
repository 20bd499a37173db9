import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build, stop } from "esbuild";
import { BUNDLING } from "./bundling.js";

const root = fileURLToPath(new URL("..", import.meta.url));

/** The exports of TypeScript files, named from the package's root. Node 20 cannot import them itself. */
export async function importSource(...files) {
  // Beside the other bundles, so that it finds them, dependencies and shipped files as they do.
  const outfile = path.join(root, "dist", `source-${randomUUID()}.mjs`);
  try {
    await build({
      ...BUNDLING,
      stdin: { contents: files.map((file) => `export * from "./${file}";`).join(""), resolveDir: root },
      outdir: undefined,
      outfile,
    });
    return await import(pathToFileURL(outfile).href);
  } finally {
    for (const file of [outfile, `${outfile}.LEGAL.txt`]) rmSync(file, { force: true });
    await stop();
  }
}

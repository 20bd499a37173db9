import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build, stop } from "esbuild";
import { BUNDLING } from "./bundling.js";

const root = fileURLToPath(new URL("..", import.meta.url));

/** The exports of TypeScript files, named from the package's root. Node 20 cannot import them itself. */
export async function importSource(...files) {
  // Inside the package and outside node_modules, so that the bundle finds dependencies and shipped files.
  mkdirSync(path.join(root, "dist"), { recursive: true });
  const folder = mkdtempSync(path.join(root, "dist", "source-"));
  const outfile = path.join(folder, "bundle.js");
  try {
    await build({
      ...BUNDLING,
      stdin: { contents: files.map((file) => `export * from "./${file}";`).join(""), resolveDir: root },
      outdir: undefined,
      outfile,
    });
    return await import(pathToFileURL(outfile).href);
  } finally {
    rmSync(folder, { recursive: true });
    await stop();
  }
}

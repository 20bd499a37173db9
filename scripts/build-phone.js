import { cpSync } from "node:fs";
import { build } from "esbuild";

/** Bundles the phone page into dist/phone/. */
export async function buildPhonePage() {
  const result = await build({
    absWorkingDir: process.cwd(),
    entryPoints: ["src/ui/phone/page.tsx", "src/ui/phone/page.css"],
    outdir: "dist/phone",
    bundle: true,
    minify: true,
    metafile: true,
    format: "esm",
    target: ["safari16", "chrome110", "firefox115"],
    logLevel: "warning",
  });
  for (const file of ["index.html", "icon.svg"]) cpSync(`src/ui/phone/${file}`, `dist/phone/${file}`);
  return result;
}

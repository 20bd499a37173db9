import { parse } from "jsonc-parser";
import { z } from "zod";
import type { Import } from "./facts.ts";

const MANIFEST = /(?:^|\/)(package\.json|[tj]sconfig[\w.]*\.json|go\.mod|Cargo\.toml)$/;

const Package = z.object({ name: z.string() });
const TsConfig = z.object({
  compilerOptions: z.object({
    baseUrl: z.string().optional(),
    paths: z.record(z.string(), z.array(z.string())).default({}),
  }),
});

export function manifestOf(file: string): string | undefined {
  return MANIFEST.exec(file)?.[1];
}

/** The names that a manifest gives to folders: `local` is the name, and `module` the path from the manifest. */
export function aliasesIn(file: string, text: string): Import[] {
  const alias = (local: string | undefined, module: string): Import[] =>
    local ? [{ local, module, name: "" }] : [];
  switch (manifestOf(file)) {
    case undefined:
      return [];
    case "go.mod":
      return alias(/^module\s+"?([^\s"]+)/m.exec(text)?.[1], ".");
    case "Cargo.toml":
      return alias(/^\[package\][^[]*?^name\s*=\s*"(.+?)"/m.exec(text)?.[1]?.replaceAll("-", "_"), "src");
    case "package.json": {
      const name = Package.safeParse(parse(text)).data?.name;
      return [".", "src"].flatMap((folder) => [
        ...alias(name, folder),
        ...alias(name && `${name}/*`, `${folder}/*`),
      ]);
    }
    default: {
      const { baseUrl, paths = {} } = TsConfig.safeParse(parse(text)).data?.compilerOptions ?? {};
      return Object.entries(baseUrl === undefined ? paths : { ...paths, "*": ["*"] }).flatMap(
        ([pattern, targets]) => targets.flatMap((target) => alias(pattern, `${baseUrl ?? "."}/${target}`)),
      );
    }
  }
}

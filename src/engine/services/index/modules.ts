// Resolves import names to files, by each language's conventions and the project's manifests.
import { basename, dirname, join, parse as parsePath } from "node:path/posix";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { z } from "zod";
import { getOrCompute, pushTo } from "../../base/maps.ts";
import { type Family, familyOf, type Import } from "./syntax/facts.ts";
import type { IndexedFile } from "./tree.ts";

const SCRIPT_ENDINGS = ["", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts"];

/** Finds the files that a module's name stands for, as each language's own tools would in the usual set-up. */
const MODULE_RESOLVERS: Record<Family, (module: string, from: string, layout: Layout) => string[]> = {
  script(module, from, layout) {
    const bases = module.startsWith(".") ? [join(dirname(from), module)] : layout.aliased(module, from);
    const stems = bases.flatMap((base) => [base, base.replace(/\.[cm]?jsx?$/, ""), join(base, "index")]);
    return layout.first(stems.flatMap((stem) => SCRIPT_ENDINGS.map((ending) => stem + ending)));
  },

  python(module, from, layout) {
    const dots = module.search(/[^.]|$/);
    const route = module.slice(dots).replaceAll(".", "/");
    const at = (root: string): string[] => {
      const base = join(root, route);
      return [join(base, "__init__.py"), `${base}.py`, `${base}.pyi`];
    };
    if (dots > 0) return layout.first(at(join(dirname(from), "../".repeat(dots - 1))));
    // Any folder that is not itself a package may be on `sys.path`.
    const isRoot = (folder: string): boolean => folder === "." || !layout.has(join(folder, "__init__.py"));
    const above = layout.foldersAbove(from).filter(isRoot);
    const near = layout.first(above.flatMap(at));
    if (near.length > 0) return near;
    const [top = ""] = route.split("/");
    const elsewhere = layout.endingIn(`${top}/__init__.py`, from).map((file) => dirname(dirname(file)));
    return layout.first([...elsewhere.filter(isRoot), "src"].flatMap(at));
  },

  go(module, from, layout) {
    if (module === ".") return layout.inFolder(dirname(from), ".go");
    const [folder] = layout.prefixed(module, "go.mod");
    return folder ? layout.inFolder(folder, ".go").filter((file) => !file.endsWith("_test.go")) : [];
  },

  rust(module, from, layout) {
    const fileOf = (folder: string): string[] =>
      layout.first([`${folder}.rs`, ...["mod.rs", "lib.rs", "main.rs"].map((name) => join(folder, name))]);
    const own = /(^|\/)(mod|lib|main)\.rs$/.test(from) ? dirname(from) : from.slice(0, -".rs".length);
    const [head = "", ...rest] = module.split("::");
    const along = (start: string): string =>
      join(start, ...rest.map((step) => (step === "super" ? ".." : step)));
    const isCrate = (folder: string): boolean =>
      ["lib.rs", "main.rs"].some((name) => layout.has(join(folder, name)));
    if (head === "crate") return fileOf(along(layout.foldersAbove(from).find(isCrate) ?? dirname(from)));
    if (head === "self") return rest.length === 0 ? [from] : fileOf(along(own));
    if (head === "super") return fileOf(along(dirname(own)));
    return [join(own, head), ...layout.prefixed(head, "Cargo.toml")].flatMap((start) => fileOf(along(start)));
  },

  java(module, from, layout) {
    if (module === ".") return layout.inFolder(dirname(from), ".java");
    const route = module.replaceAll(".", "/");
    const files = layout.foldersEndingIn(route).flatMap((folder) => layout.inFolder(folder, ".java"));
    return files.length > 0 ? files : layout.endingIn(`${route}.java`, from).slice(0, 1);
  },

  c: (module, from, layout) => layout.first([join(dirname(from), module), ...layout.endingIn(module, from)]),
};

const MANIFEST = /(?:^|\/)(package\.json|[tj]sconfig[\w.]*\.json|go\.mod|Cargo\.toml)$/;

const Package = z.object({ name: z.string() });
const Crate = z.object({ package: Package });
const TsConfig = z.object({
  compilerOptions: z.object({
    baseUrl: z.string().optional(),
    paths: z.record(z.string(), z.array(z.string())).default({}),
  }),
});

interface Alias {
  manifest: string;
  /** The folder of the manifest. */
  folder: string;
  name: string;
  target: string;
}

/** Resolves imports to files. The results are valid for every tree with the same paths and manifests. */
export class Modules {
  private readonly found = new Map<string, string[]>();
  private readonly imported = new Map<string, { imports: Import[]; paths: string[] }>();
  private cachedLayout: Layout | undefined;

  constructor(private readonly files: Map<string, IndexedFile>) {}

  get layout(): Layout {
    return (this.cachedLayout ??= new Layout(this.files));
  }

  isValidFor(files: Map<string, IndexedFile>): boolean {
    if (files.size !== this.files.size) return false;
    for (const { path, content } of files.values()) {
      const own = this.files.get(path)?.content;
      if (!own || (own.id !== content.id && manifestOf(path))) return false;
    }
    return true;
  }

  /** Several for a package of Go or Java, and none for a module from outside the repository. */
  find(module: string, from: string): string[] {
    const family = familyOf(from);
    if (!family || !module) return family ? [from] : [];
    const key = `${family}\0${family === "rust" ? from : dirname(from)}\0${module}`;
    return getOrCompute(this.found, key, () => MODULE_RESOLVERS[family](module, from, this.layout));
  }

  /** The module `name` within `module`, in the languages where modules nest. */
  within(module: string, name: string, from: string): string {
    if (familyOf(from) === "rust") return `${module}::${name}`;
    return familyOf(from) === "python" ? module + (module.endsWith(".") ? "" : ".") + name : "";
  }

  /** The files that a file imports. Those of its own package do not count. */
  importsOf({ path, content: { imports } }: IndexedFile): string[] {
    const known = this.imported.get(path);
    if (known?.imports === imports) return known.paths;
    const targets = imports.flatMap(({ module, name }) => {
      const inner = name && this.within(module, name, path);
      const nested = inner ? this.find(inner, path) : [];
      const found = nested.length > 0 ? nested : this.find(module, path);
      if (found.includes(path)) return [];
      return name && found.length > 1 ? found.filter((file) => parsePath(file).name === name) : found;
    });
    const paths = [...new Set(targets)];
    this.imported.set(path, { imports, paths });
    return paths;
  }
}

/** A tree's paths and manifest aliases, indexed for lookup. */
class Layout {
  readonly #paths: ReadonlyMap<string, unknown>;
  readonly #byName = new Map<string, string[]>();
  readonly #byEnding = new Map<string, string[]>();
  readonly #byFolder = new Map<string, string[]>();
  readonly #foldersByName = new Map<string, string[]>();
  readonly #aliases: Alias[] = [];

  constructor(files: Map<string, IndexedFile>) {
    this.#paths = files;
    for (const file of [...files.keys()].sort()) {
      const folder = dirname(file);
      if (!this.#byFolder.has(folder)) pushTo(this.#foldersByName, basename(folder), folder);
      pushTo(this.#byFolder, folder, file);
      pushTo(this.#byName, basename(file), file);
      const manifest = manifestOf(file);
      if (!manifest) continue;
      for (const { local, module } of files.get(file)?.content.imports ?? [])
        this.#aliases.push({ manifest, folder, name: local, target: join(folder, module) });
    }
    // The innermost manifest and the longest name go first.
    this.#aliases.sort((a, b) => b.folder.length - a.folder.length || b.name.length - a.name.length);
  }

  has(file: string): boolean {
    return this.#paths.has(file);
  }

  /** The first that exists, as a list of one or none. */
  first(candidates: string[]): string[] {
    const found = candidates.find((file) => this.has(file));
    return found ? [found] : [];
  }

  inFolder(folder: string, ending: string): string[] {
    return this.#byFolder.get(folder)?.filter((file) => file.endsWith(ending)) ?? [];
  }

  /** From the file's own folder up to the root. */
  foldersAbove(file: string): string[] {
    const folder = dirname(file);
    return folder === "." ? [folder] : [folder, ...this.foldersAbove(folder)];
  }

  /** The files whose path ends in these segments, those closest to `near` first. */
  endingIn(route: string, near = ""): string[] {
    const shared = (file: string): number => {
      let length = 0;
      while (length < near.length && file[length] === near[length]) length++;
      return length;
    };
    return getOrCompute(this.#byEnding, route, () => endingIn(this.#byName, route)).toSorted(
      (a, b) => shared(b) - shared(a),
    );
  }

  foldersEndingIn(route: string): string[] {
    return endingIn(this.#foldersByName, route);
  }

  /** Where a script's bare module may be, by the `paths` of a tsconfig above it or a package's name. */
  aliased(module: string, from: string): string[] {
    return this.#aliases.flatMap(({ manifest, folder, name, target }) => {
      const applies = manifest === "package.json" || folder === "." || from.startsWith(`${folder}/`);
      if (!manifest.endsWith(".json") || !applies) return [];
      const [start = "", end] = name.split("*");
      if (end === undefined) return module === name ? [target] : [];
      if (!module.startsWith(start) || !module.endsWith(end)) return [];
      return [target.replace("*", () => module.slice(start.length, module.length - end.length))];
    });
  }

  /** The folders of a module that lies within a Go module or a crate of this repository. */
  prefixed(module: string, manifest: string): string[] {
    return this.#aliases
      .filter((alias) => alias.manifest === manifest && `${module}/`.startsWith(`${alias.name}/`))
      .map(({ name, target }) => join(target, module.slice(name.length)));
  }
}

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
      return alias(crateName(text), "src");
    case "package.json": {
      const name = Package.safeParse(parseJsonc(text)).data?.name;
      return [".", "src"].flatMap((folder) => [
        ...alias(name, folder),
        ...alias(name && `${name}/*`, `${folder}/*`),
      ]);
    }
    default: {
      const { baseUrl, paths = {} } = TsConfig.safeParse(parseJsonc(text)).data?.compilerOptions ?? {};
      return Object.entries(baseUrl === undefined ? paths : { ...paths, "*": ["*"] }).flatMap(
        ([pattern, targets]) => targets.flatMap((target) => alias(pattern, `${baseUrl ?? "."}/${target}`)),
      );
    }
  }
}

function endingIn(byName: Map<string, string[]>, route: string): string[] {
  return byName.get(basename(route))?.filter((one) => one === route || one.endsWith(`/${route}`)) ?? [];
}

/** As Rust code spells it. Undefined for a workspace's manifest, or one that does not parse. */
function crateName(text: string): string | undefined {
  try {
    return Crate.parse(parseToml(text)).package.name.replaceAll("-", "_");
  } catch {
    return undefined;
  }
}

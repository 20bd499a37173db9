import { dirname, join, parse } from "node:path/posix";
import type { Import } from "../syntax/facts.ts";
import { type Family, familyOf } from "../syntax/grammar-of.ts";
import { manifestOf } from "../syntax/manifests.ts";
import type { IndexedFile } from "../tree.ts";
import { Layout } from "./layout.ts";

const SCRIPT_ENDINGS = ["", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts"];

/** Finds the files that a module's name stands for, as each language's own tools would in the usual set-up. */
const FINDERS: Record<Family, (module: string, from: string, layout: Layout) => string[]> = {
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
    // A package may be on the path from anywhere. Its own modules are only reached through it.
    const isRoot = (folder: string): boolean => folder === "." || !layout.has(join(folder, "__init__.py"));
    const above = layout.foldersAbove(from).filter(isRoot);
    const [top = ""] = route.split("/");
    const elsewhere = layout.endingIn(`${top}/__init__.py`, from).map((file) => dirname(dirname(file)));
    return layout.first([...above, ...elsewhere.filter(isRoot), "src"].flatMap(at));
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

/** Where imports lead. The answers hold for every tree with the same paths and manifests. */
export class Modules {
  readonly #files: Map<string, IndexedFile>;
  readonly #found = new Map<string, string[]>();
  readonly #imported = new Map<string, { imports: Import[]; paths: string[] }>();
  #layout: Layout | undefined;

  constructor(files: Map<string, IndexedFile>) {
    this.#files = files;
  }

  get layout(): Layout {
    return (this.#layout ??= new Layout(this.#files));
  }

  holdsFor(files: Map<string, IndexedFile>): boolean {
    if (files.size !== this.#files.size) return false;
    for (const { path, content } of files.values()) {
      const own = this.#files.get(path)?.content;
      if (!own || (own.id !== content.id && manifestOf(path))) return false;
    }
    return true;
  }

  /** Several for a package of Go or Java, and none for a module from outside the repository. */
  find(module: string, from: string): string[] {
    const family = familyOf(from);
    if (!family || !module) return family ? [from] : [];
    const key = `${family}\0${family === "rust" ? from : dirname(from)}\0${module}`;
    const found = this.#found.get(key) ?? FINDERS[family](module, from, this.layout);
    this.#found.set(key, found);
    return found;
  }

  /** The module `name` within `module`, in the languages where modules nest. */
  within(module: string, name: string, from: string): string {
    if (familyOf(from) === "rust") return `${module}::${name}`;
    return familyOf(from) === "python" ? module + (module.endsWith(".") ? "" : ".") + name : "";
  }

  /** The files that a file imports. Those of its own package do not count. */
  importedBy({ path, content: { imports } }: IndexedFile): string[] {
    const known = this.#imported.get(path);
    if (known?.imports === imports) return known.paths;
    const targets = imports.flatMap(({ module, name }) => {
      const inner = name && this.within(module, name, path);
      const nested = inner ? this.find(inner, path) : [];
      const found = nested.length > 0 ? nested : this.find(module, path);
      if (found.includes(path)) return [];
      return name && found.length > 1 ? found.filter((file) => parse(file).name === name) : found;
    });
    const paths = [...new Set(targets)];
    this.#imported.set(path, { imports, paths });
    return paths;
  }
}

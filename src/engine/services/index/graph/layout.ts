import { basename, dirname, join } from "node:path/posix";
import { manifestOf } from "../syntax/manifests.ts";
import type { IndexedFile } from "../tree.ts";

interface Alias {
  manifest: string;
  /** The folder of the manifest. */
  folder: string;
  name: string;
  target: string;
}

/** The paths of a tree, arranged for looking up. */
export class Layout {
  readonly #paths: ReadonlyMap<string, unknown>;
  readonly #byName = new Map<string, string[]>();
  readonly #byFolder = new Map<string, string[]>();
  readonly #foldersByName = new Map<string, string[]>();
  readonly #aliases: Alias[] = [];

  constructor(files: Map<string, IndexedFile>) {
    this.#paths = files;
    const add = (map: Map<string, string[]>, key: string, value: string): unknown =>
      map.get(key)?.push(value) ?? map.set(key, [value]);
    for (const file of [...files.keys()].sort()) {
      const folder = dirname(file);
      if (!this.#byFolder.has(folder)) add(this.#foldersByName, basename(folder), folder);
      add(this.#byFolder, folder, file);
      add(this.#byName, basename(file), file);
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

  /** The files whose path ends in these whole steps, those closest to `near` first. */
  endingIn(route: string, near = ""): string[] {
    const shared = (file: string): number => {
      let length = 0;
      while (length < near.length && file[length] === near[length]) length++;
      return length;
    };
    return endingIn(this.#byName, route).sort((a, b) => shared(b) - shared(a));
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

function endingIn(byName: Map<string, string[]>, route: string): string[] {
  return byName.get(basename(route))?.filter((one) => one === route || one.endsWith(`/${route}`)) ?? [];
}

import { posix } from "node:path";
import {
  type Chain,
  type Definition,
  EVERYTHING,
  type Import,
  isData,
  LOCAL,
  SUPER,
  UNKNOWN,
} from "../syntax/facts.ts";
import { familyOf } from "../syntax/grammar-of.ts";
import type { IndexedFile, Tree } from "../tree.ts";

/** A definition at a path. */
export interface Site {
  file: IndexedFile;
  place: number;
  definition: Definition;
}

interface Module {
  module: string;
  from: string;
}

/** The name comes from a module that is not in the repository, so nothing here can be meant. */
export const OUTSIDE = "outside";

type Meaning = Site | Module | typeof OUTSIDE | undefined;

/** Imports and bases can run in circles. */
const MAX_DEPTH = 12;

export function isSite(meaning: Meaning): meaning is Site {
  return typeof meaning === "object" && "definition" in meaning;
}

export function idOf({ file, place }: Pick<Site, "file" | "place">): string {
  return `${place} ${file.path}`;
}

/** Follows a chain of names through imports, types and bases to its definition. It remembers, so use one for one question. */
export class Resolver {
  readonly #tree: Tree;
  readonly #globals = new Map<string, Meaning>();
  readonly #named = new Map<string, Site[]>();

  constructor(tree: Tree) {
    this.#tree = tree;
  }

  site(file: IndexedFile, place: number): Site | undefined {
    const definition = this.#tree.outline(file).definitions[place];
    return definition && { file, place, definition };
  }

  /** Every definition with this name. */
  named(name: string): Site[] {
    const sites =
      this.#named.get(name) ??
      this.#tree.naming("defined", name).flatMap((file) => this.#within(file, (one) => one.name === name));
    this.#named.set(name, sites);
    return sites;
  }

  /** `from` is the place of the definition that holds the chain. */
  resolve(chain: Chain, file: IndexedFile, from = -1, depth = 0): Meaning {
    const [head = "", ...rest] = chain.split(".");
    if (head === UNKNOWN || depth > MAX_DEPTH) return undefined;
    let meaning = head.startsWith(LOCAL)
      ? this.site(file, Number(head.slice(1)))
      : (this.#inherited(head, file, from) ?? this.#global(file, head) ?? this.#implied(head, file, rest));
    rest.forEach((name, at) => {
      if (name === SUPER) return;
      const isSuper = rest[at - 1] === SUPER && isSite(meaning);
      meaning = isSuper ? this.#ofBases(meaning as Site, name, depth) : this.#member(meaning, name, depth);
    });
    return meaning;
  }

  #within(file: IndexedFile, test: (definition: Definition) => boolean): Site[] {
    const sites: Site[] = [];
    this.#tree.outline(file).definitions.forEach((definition, place) => {
      if (test(definition)) sites.push({ file, place, definition });
    });
    return sites;
  }

  /** In Java and C++, a bare name may be a member that the class inherits or defines in another file. */
  #inherited(name: string, file: IndexedFile, from: number): Meaning {
    const owner = /^(java|c)$/.test(familyOf(file.path) ?? "") && this.site(file, from)?.definition.owner;
    if (!owner || owner === name) return undefined;
    const member = this.#member(this.resolve(owner, file), name, 0);
    return isSite(member) ? member : undefined;
  }

  /** What a name means at the top of a file. */
  #global(file: IndexedFile, name: string): Meaning {
    const key = `${name} ${file.path}`;
    if (this.#globals.has(key)) return this.#globals.get(key);
    this.#globals.set(key, undefined);
    const { imports } = file.content;
    const own = this.#within(file, (one) => one.name === name && one.parent < 0 && !one.owner);
    // A type and a value may share a name.
    let meaning: Meaning = own.findLast(({ definition }) => definition.kind !== "type") ?? own[0];
    const imported = imports.find(({ local }) => local === name);
    if (imported && (!meaning || isData(meaning.definition)))
      meaning = this.#imported(imported, file) ?? meaning;
    for (const { local, module } of imports)
      if (local === EVERYTHING) meaning ??= this.#exported({ module, from: file.path }, name);
    this.#globals.set(key, meaning);
    return meaning;
  }

  #imported({ module, name }: Import, { path: from }: IndexedFile): Meaning {
    const found = this.#tree.modules.find(module, from);
    if (name) return this.#exported({ module, from }, name) ?? (found.length > 0 ? undefined : OUTSIDE);
    if (found.length === 0) return OUTSIDE;
    // What `module.exports = thing` gives to `require`.
    const isWhole = found.some((path) => this.#tree.files.get(path)?.content.imports.some(isDefaultOfScript));
    return (
      (isWhole && /\.c?js$/.test(from) && this.#exported({ module, from }, "default")) || { module, from }
    );
  }

  #exported({ module, from }: Module, name: string): Meaning {
    const { modules, files } = this.#tree;
    const paths = modules.find(module, from);
    if (paths.length > 1 || /^(go|java)$/.test(familyOf(from) ?? "")) {
      // A package passes on nothing that it imports. A static import of Java names a class.
      const sites = this.named(name).filter(({ file }) => paths.includes(file.path));
      const isClass = /\.[A-Z]\w*$/.test(module);
      return sites.find(({ definition: { parent, owner } }) => isClass || (parent < 0 && !owner));
    }
    const file = files.get(paths[0] ?? "");
    const inner = modules.within(module, name, from);
    const meaning = file && this.#global(file, name);
    return meaning ?? (inner && modules.find(inner, from).length > 0 ? { module: inner, from } : undefined);
  }

  /** Names that need no import: a path of Rust, and in C whatever the linker would find only once. */
  #implied(name: string, { path }: IndexedFile, rest: string[]): Meaning {
    const family = familyOf(path);
    if (family === "rust" && this.#tree.modules.find(name, path).length > 0)
      return { module: name, from: path };
    if (family !== "c") return undefined;
    if (name === "std") return OUTSIDE;
    const linked = this.named(name).filter(
      ({ file, definition: { owner, signature } }) =>
        familyOf(file.path) === "c" && !owner && !/^static\b/.test(signature),
    );
    // With no such definition, the name is a namespace.
    if (linked.length === 0 && rest.length > 0) return { module: "", from: path };
    return linked.length === 1 ? linked[0] : undefined;
  }

  #member(holder: Meaning, name: string, depth: number): Meaning {
    if (!holder || holder === OUTSIDE || depth > MAX_DEPTH) return holder === OUTSIDE ? holder : undefined;
    if (!isSite(holder)) {
      const file = this.#tree.files.get(holder.from);
      return (
        this.#exported(holder, name) ?? (file && !holder.module ? this.#implied(name, file, []) : undefined)
      );
    }
    const { file, place, definition } = holder;
    const hasMembers = definition.kind !== "function" && definition.kind !== "method";
    const own = this.#within(
      file,
      (one) =>
        one.name === name &&
        (one.parent === place ? hasMembers : one.owner === definition.name && this.#isDetached(one, file)),
    );
    const member = own.find((site) => !isData(site.definition)) ?? own[0] ?? this.#elsewhere(holder, name);
    if (member) return member;
    const type = definition.type && this.resolve(definition.type, file, -1, depth + 1);
    return (type ? this.#member(type, name, depth + 1) : undefined) ?? this.#ofBases(holder, name, depth);
  }

  /** Whether a member is written outside its type. */
  #isDetached({ parent, owner }: Definition, file: IndexedFile): boolean {
    return this.site(file, parent)?.definition.name !== owner;
  }

  /** Go, Rust and C++ may define a method in another file than its type. */
  #elsewhere({ file, definition }: Site, name: string): Site | undefined {
    const family = familyOf(file.path);
    if (family !== "go" && family !== "rust" && family !== "c") return undefined;
    const sites = this.named(name).filter(
      (site) => site.definition.owner === definition.name && familyOf(site.file.path) === family,
    );
    const beside = sites.find((site) => posix.dirname(site.file.path) === posix.dirname(file.path));
    return beside ?? (family !== "go" && sites.length === 1 ? sites[0] : undefined);
  }

  #ofBases({ file, definition }: Site, name: string, depth: number): Meaning {
    let fallback: Meaning;
    for (const base of definition.bases ?? []) {
      const member = this.#member(this.resolve(base, file, -1, depth + 1), name, depth + 1);
      if (isSite(member)) return member;
      fallback ??= member;
    }
    return fallback;
  }
}

function isDefaultOfScript({ local, module }: Import): boolean {
  return local === "default" && module === "";
}

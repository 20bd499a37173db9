import { posix } from "node:path";
import { getOrCompute } from "../../../base/maps.ts";
import {
  type Chain,
  type Definition,
  EVERYTHING,
  familyOf,
  type Import,
  isData,
  LOCAL,
  SUPER,
  UNKNOWN,
} from "../syntax/facts.ts";
import { byPath, type IndexedFile, type Tree } from "../tree.ts";

/** The name comes from a module outside the repository. */
export const EXTERNAL = "outside";
/** Imports and base classes can form cycles. */
const MAX_DEPTH = 12;

/** A definition at a path. */
export interface Site {
  file: IndexedFile;
  position: number;
  definition: Definition;
}

interface Module {
  module: string;
  from: string;
}

type Resolution = Site | Module | typeof EXTERNAL | undefined;

/**
 * Resolves a chain of names to its definition, through imports, types and base classes. It caches, so use one
 * per request.
 */
export class Resolver {
  private readonly globals = new Map<string, Resolution>();
  private readonly byName = new Map<string, Site[]>();

  constructor(private readonly tree: Tree) {}

  site(file: IndexedFile, position: number): Site | undefined {
    const definition = this.tree.outline(file).definitions[position];
    return definition && { file, position, definition };
  }

  /** Every definition with this name. */
  named(name: string): Site[] {
    return getOrCompute(this.byName, name, () =>
      this.tree.withName("defined", name).flatMap((file) => this.within(file, (one) => one.name === name)),
    );
  }

  /** A type's own or inherited member, as a list of one or none. */
  membersNamed({ file, position }: Site, name: string): Site[] {
    return [this.resolve(`${LOCAL}${position}.${name}`, file)].filter(isSite);
  }

  /** `from` is the position of the definition that contains the chain. */
  resolve(chain: Chain, file: IndexedFile, from = -1, depth = 0): Resolution {
    const [head = "", ...rest] = chain.split(".");
    if (head === UNKNOWN || depth > MAX_DEPTH) return undefined;
    let resolved = head.startsWith(LOCAL)
      ? this.site(file, Number(head.slice(1)))
      : (this.inherited(head, file, from) ?? this.global(file, head) ?? this.implied(head, file, rest));
    rest.forEach((name, at) => {
      if (name === SUPER) return;
      const isSuper = rest[at - 1] === SUPER && isSite(resolved);
      resolved = isSuper ? this.ofBases(resolved as Site, name, depth) : this.member(resolved, name, depth);
    });
    return resolved;
  }

  /** The names that these definitions go by, with each alias that an import gives them, and the files that use one. */
  usersOf(sites: Site[]): { names: Set<string>; files: IndexedFile[] } {
    const ids = new Set(sites.map(idOf));
    // Iterating a set visits entries added meanwhile.
    const names = new Set(sites.map(({ definition }) => definition.name));
    const files = new Set<IndexedFile>();
    for (const name of names) {
      for (const file of this.tree.withName("used", name)) {
        files.add(file);
        for (const { name: imported, local } of file.content.imports) {
          const resolved = imported === name && local !== name ? this.resolve(local, file) : undefined;
          if (isSite(resolved) && ids.has(idOf(resolved))) names.add(local);
        }
      }
    }
    return { names, files: [...files].sort(byPath) };
  }

  within(file: IndexedFile, test: (definition: Definition) => boolean): Site[] {
    const sites: Site[] = [];
    this.tree.outline(file).definitions.forEach((definition, position) => {
      if (test(definition)) sites.push({ file, position, definition });
    });
    return sites;
  }

  /** In Java and C++, a bare name may be a member that the class inherits or defines in another file. */
  private inherited(name: string, file: IndexedFile, from: number): Resolution {
    const owner = /^(java|c)$/.test(familyOf(file.path) ?? "") && this.site(file, from)?.definition.owner;
    if (!owner || owner === name) return undefined;
    const member = this.member(this.resolve(owner, file), name, 0);
    return isSite(member) ? member : undefined;
  }

  /** What a name means at the top of a file. */
  private global(file: IndexedFile, name: string): Resolution {
    const key = `${name} ${file.path}`;
    if (this.globals.has(key)) return this.globals.get(key);
    this.globals.set(key, undefined);
    const { imports } = file.content;
    const own = this.within(file, (one) => one.name === name && one.parent < 0 && !one.owner);
    // A type and a value may share a name.
    let resolved: Resolution = own.findLast(({ definition }) => definition.kind !== "type") ?? own[0];
    const imported = imports.find(({ local }) => local === name);
    if (imported && (!resolved || isData(resolved.definition)))
      resolved = this.imported(imported, file) ?? resolved;
    for (const { local, module } of imports)
      if (local === EVERYTHING) resolved ??= this.exported({ module, from: file.path }, name);
    this.globals.set(key, resolved);
    return resolved;
  }

  private imported({ module, name }: Import, { path: from }: IndexedFile): Resolution {
    const found = this.tree.modules.find(module, from);
    if (name) return this.exported({ module, from }, name) ?? (found.length > 0 ? undefined : EXTERNAL);
    if (found.length === 0) return EXTERNAL;
    // What `module.exports = thing` gives to `require`.
    const isWhole = found.some((path) => this.tree.files.get(path)?.content.imports.some(isDefaultOfScript));
    return (
      (isWhole && /\.c?js$/.test(from) && this.exported({ module, from }, "default")) || { module, from }
    );
  }

  private exported({ module, from }: Module, name: string): Resolution {
    const { modules, files } = this.tree;
    const paths = modules.find(module, from);
    if (paths.length > 1 || /^(go|java)$/.test(familyOf(from) ?? "")) {
      // A Go or Java package re-exports nothing. A static import in Java names a class.
      const sites = this.named(name).filter(({ file }) => paths.includes(file.path));
      const isClass = /\.[A-Z]\w*$/.test(module);
      return sites.find(({ definition: { parent, owner } }) => isClass || (parent < 0 && !owner));
    }
    const file = files.get(paths[0] ?? "");
    const inner = modules.within(module, name, from);
    const resolved = file && this.global(file, name);
    return resolved ?? (inner && modules.find(inner, from).length > 0 ? { module: inner, from } : undefined);
  }

  /** Names that need no import: a Rust module path, or a C symbol with exactly one non-static definition. */
  private implied(name: string, { path }: IndexedFile, rest: string[]): Resolution {
    const family = familyOf(path);
    if (family === "rust" && this.tree.modules.find(name, path).length > 0)
      return { module: name, from: path };
    if (family !== "c") return undefined;
    if (name === "std") return EXTERNAL;
    const linked = this.named(name).filter(
      ({ file, definition: { owner, signature } }) =>
        familyOf(file.path) === "c" && !owner && !/^static\b/.test(signature),
    );
    // With no such definition, the name is a namespace.
    if (linked.length === 0 && rest.length > 0) return { module: "", from: path };
    return linked.length === 1 ? linked[0] : undefined;
  }

  private member(holder: Resolution, name: string, depth: number): Resolution {
    if (!holder || holder === EXTERNAL || depth > MAX_DEPTH) return holder === EXTERNAL ? holder : undefined;
    if (!isSite(holder)) {
      const file = this.tree.files.get(holder.from);
      return (
        this.exported(holder, name) ?? (file && !holder.module ? this.implied(name, file, []) : undefined)
      );
    }
    const { file, position, definition } = holder;
    const hasMembers = definition.kind !== "function" && definition.kind !== "method";
    const own = this.within(
      file,
      (one) =>
        one.name === name &&
        (one.parent === position ? hasMembers : one.owner === definition.name && this.isDetached(one, file)),
    );
    const member = own.find((site) => !isData(site.definition)) ?? own[0] ?? this.elsewhere(holder, name);
    if (member) return member;
    const type = definition.type && this.resolve(definition.type, file, -1, depth + 1);
    return (type ? this.member(type, name, depth + 1) : undefined) ?? this.ofBases(holder, name, depth);
  }

  /** Whether a member is written outside its type. */
  private isDetached({ parent, owner }: Definition, file: IndexedFile): boolean {
    return this.site(file, parent)?.definition.name !== owner;
  }

  /** Go, Rust and C++ may define a method in another file than its type. */
  private elsewhere({ file, definition }: Site, name: string): Site | undefined {
    const family = familyOf(file.path);
    if (family !== "go" && family !== "rust" && family !== "c") return undefined;
    const sites = this.named(name).filter(
      (site) => site.definition.owner === definition.name && familyOf(site.file.path) === family,
    );
    const beside = sites.find((site) => posix.dirname(site.file.path) === posix.dirname(file.path));
    return beside ?? (family !== "go" && sites.length === 1 ? sites[0] : undefined);
  }

  private ofBases({ file, definition }: Site, name: string, depth: number): Resolution {
    let fallback: Resolution;
    for (const base of definition.bases ?? []) {
      const member = this.member(this.resolve(base, file, -1, depth + 1), name, depth + 1);
      if (isSite(member)) return member;
      fallback ??= member;
    }
    return fallback;
  }
}

export function isSite(resolved: Resolution): resolved is Site {
  return typeof resolved === "object" && "definition" in resolved;
}

export function idOf({ file, position }: Site): string {
  return `${position} ${file.path}`;
}

function isDefaultOfScript({ local, module }: Import): boolean {
  return local === "default" && module === "";
}

// What one file says by itself. Nothing here depends on its path, so every copy of the content shares it.

/**
 * An expression as the names along it: `store.open(id).close` is `store.open.close`.
 * A class stands for its instances, and a function for what it returns.
 */
export type Chain = string;

/** Starts a chain whose first value has no known type. */
export const UNKNOWN = "?";
/** Starts a chain at a definition of the same file, by its place: `@3.close`. */
export const LOCAL = "@";
/** Steps from a class to its bases. */
export const SUPER = "^";
/** As an import's local name: all that the module exports. */
export const EVERYTHING = "*";

export type Kind = "function" | "method" | "class" | "type" | "module" | "variable" | "field";

export interface Definition {
  name: string;
  kind: Kind;
  line: number;
  endLine: number;
  /** The place of the definition around it, or -1. */
  parent: number;
  /** The type that it is a member of, which in Go, Rust and C++ need not be around it. */
  owner?: string;
  signature: string;
  /** A variable's type, or a function's result. */
  type?: Chain;
  bases?: Chain[];
}

export interface Import {
  local: string;
  /** As written. Empty for this file, whose `name` is then exported as `local`. */
  module: string;
  /** Empty for the module itself. */
  name: string;
}

/** `from` is the place of the definition that holds it, or -1. */
export type Reference = [chain: Chain, line: number, from: number, isCall: 0 | 1];

export interface Facts {
  definitions: Definition[];
  imports: Import[];
  references: Reference[];
}

export function symbolOf({ owner, name }: Definition): string {
  return owner ? `${owner}.${name}` : name;
}

export function isData({ kind }: Definition): boolean {
  return kind === "variable" || kind === "field";
}

/** The name that a chain ends in. */
export function lastName(chain: Chain, definitions: Definition[]): string {
  const last = chain.slice(chain.lastIndexOf(".") + 1);
  return last.startsWith(LOCAL) ? (definitions[Number(last.slice(1))]?.name ?? "") : last;
}

// The supported languages, and the facts that parsing one file yields. Facts do not depend on the file's path, so
// copies of a content share them. The engine imports this module, so it must load no parser.

const GRAMMARS = {
  typescript: { family: "script", extensions: ["ts", "mts", "cts"] },
  tsx: { family: "script", extensions: ["tsx"] },
  javascript: { family: "script", extensions: ["js", "jsx", "mjs", "cjs"] },
  python: { family: "python", extensions: ["py", "pyi"] },
  go: { family: "go", extensions: ["go"] },
  rust: { family: "rust", extensions: ["rs"] },
  java: { family: "java", extensions: ["java"] },
  c: { family: "c", extensions: ["c"] },
  // A header may be either, and the grammar of C++ reads nearly all of C.
  cpp: { family: "c", extensions: ["h", "cc", "cpp", "cxx", "hh", "hpp", "hxx"] },
} as const;

const BY_EXTENSION = new Map<string, Grammar>(
  Object.entries(GRAMMARS).flatMap(([grammar, { extensions }]) =>
    extensions.map((extension) => [extension, grammar as Grammar] as const),
  ),
);

/** Starts a chain whose first value has no known type. */
export const UNKNOWN = "?";
/** Starts a chain at a definition of the same file, by its position: `@3.close`. */
export const LOCAL = "@";
/** Steps from a class to its bases. */
export const SUPER = "^";
/** As an import's local name: all that the module exports. */
export const EVERYTHING = "*";

export type Grammar = keyof typeof GRAMMARS;
/** Languages that call each other. */
export type Family = (typeof GRAMMARS)[Grammar]["family"];

/**
 * An expression as the names along it: `store.open(id).close` is `store.open.close`.
 * A class stands for its instances, and a function for what it returns.
 */
export type Chain = string;

export type Kind = "function" | "method" | "class" | "type" | "module" | "variable" | "field";

export interface Definition {
  name: string;
  kind: Kind;
  line: number;
  endLine: number;
  /** The position of the enclosing definition, or -1. */
  parent: number;
  /** The type that it is a member of, which in Go, Rust and C++ need not be around it. */
  owner?: string;
  signature: string;
  /** A variable's type, or a function's result. */
  type?: Chain;
  /** What a type extends or implements. For a method in Rust, the trait that it implements. */
  bases?: Chain[];
}

export interface Import {
  local: string;
  /** As written. Empty for this file, whose `name` is then exported as `local`. */
  module: string;
  /** Empty for the module itself. */
  name: string;
}

/** `from` is the position of the enclosing definition, or -1. */
export type Reference = [chain: Chain, line: number, from: number, isCall: 0 | 1];

export interface Facts {
  definitions: Definition[];
  imports: Import[];
  references: Reference[];
}

export function grammarOf(file: string): Grammar | undefined {
  const dot = file.lastIndexOf(".");
  return dot < 0 ? undefined : BY_EXTENSION.get(file.slice(dot + 1));
}

export function familyOf(file: string): Family | undefined {
  const grammar = grammarOf(file);
  return grammar && GRAMMARS[grammar].family;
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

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

export type Grammar = keyof typeof GRAMMARS;
/** Languages that call each other. */
export type Family = (typeof GRAMMARS)[Grammar]["family"];

const BY_EXTENSION = new Map<string, Grammar>(
  Object.entries(GRAMMARS).flatMap(([grammar, { extensions }]) =>
    extensions.map((extension) => [extension, grammar as Grammar] as const),
  ),
);

export function grammarOf(file: string): Grammar | undefined {
  const dot = file.lastIndexOf(".");
  return dot < 0 ? undefined : BY_EXTENSION.get(file.slice(dot + 1));
}

export function familyOf(file: string): Family | undefined {
  const grammar = grammarOf(file);
  return grammar && GRAMMARS[grammar].family;
}

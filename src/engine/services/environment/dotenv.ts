const ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*))/gm;
/** `$$`, `$NAME`, or `${NAME}` with an operator and a word, which may hold one more reference. */
const REFERENCE = /\$(?:\$|([a-z_]\w*)|\{([a-z_]\w*)(?:(:?[-+?])((?:\$\{[^}]*\}|[^}])*))?\})/gi;

/** Node's own parser cuts a value at any `#`, and in Node 20 loses the line after a malformed one. */
export function parseDotenv(text: string): Record<string, string> {
  return Object.fromEntries(
    Array.from(text.matchAll(ASSIGNMENT), (match) => {
      const [, name = "", double, single, bare = ""]: (string | undefined)[] = match;
      const unescaped = double?.replace(/\\([n"\\])/g, (_, next: string) => (next === "n" ? "\n" : next));
      return [name, unescaped ?? single ?? bare.replace(/\s#.*/, "").trim()];
    }),
  );
}

/** Fills in variables as Compose does, in every string of a value, and says which it found and missed. */
export function interpolate(
  document: unknown,
  variables: Record<string, string>,
): { value: unknown; used: string[]; unset: string[] } {
  const used = new Set<string>();
  const unset = new Set<string>();
  const fill = (text: string): string =>
    text.replace(REFERENCE, (_, bare?: string, braced?: string, operator?: string, word?: string) => {
      const name = bare ?? braced;
      if (name === undefined) return "$";
      const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
      const isSet = operator?.startsWith(":") ? Boolean(value) : value !== undefined;
      if (operator?.endsWith("+")) return isSet ? fill(word ?? "") : "";
      if (!isSet && operator?.endsWith("-")) return fill(word ?? "");
      (isSet ? used : unset).add(name);
      return value ?? "";
    });
  const value: unknown = JSON.parse(JSON.stringify(document), (_, each: unknown) =>
    typeof each === "string" ? fill(each) : each,
  );
  return { value, used: [...used], unset: [...unset] };
}

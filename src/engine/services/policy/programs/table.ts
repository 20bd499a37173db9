/** A list written as one string, to keep tables short. */
export function list(names: string): string[] {
  return names.trim().split(/\s+/);
}

/** A table by program name, where a key may name several programs that share an entry. */
export function byProgram<Entry>(entries: Record<string, Entry>): ReadonlyMap<string, Entry> {
  return new Map(
    Object.entries(entries).flatMap(([names, entry]) => list(names).map((name) => [name, entry] as const)),
  );
}

/** Spells out the choices in a phrase: `stash drop|clear` is `stash drop` and `stash clear`. */
export function phrases(...patterns: string[]): string[] {
  return patterns.flatMap((pattern) =>
    list(pattern).reduce(
      (starts, word) =>
        starts.flatMap((start) => word.split("|").map((choice) => `${start} ${choice}`.trim())),
      [""],
    ),
  );
}

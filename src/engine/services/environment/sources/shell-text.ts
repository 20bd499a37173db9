// Reads the commands that a project writes in its scripts. What is taken from them is quoted again before it runs.

const TOKEN = /"(?:\\.|[^"\\])*"|'[^']*'|\$\{\{.*?\}\}|\\.|&&|\|\||[^]/gs;

/** Cuts at each of `separators` that is outside quotes and brackets. */
export function splitAt(script: string, separators: string[]): string[] {
  const parts = [""];
  let depth = 0;
  for (const [token] of script.matchAll(TOKEN)) {
    depth = Math.max(0, depth + Number(token === "(") - Number(token === ")"));
    parts.push(depth === 0 && separators.includes(token) ? "" : `${parts.pop() ?? ""}${token}`);
  }
  return parts.map((part) => part.trim()).filter(Boolean);
}

/** Without their quotes. */
export function wordsOf(command: string): string[] {
  return splitAt(command, [" ", "\t", "\n"]).map((word) =>
    word.replace(
      /"((?:\\.|[^"\\])*)"|'([^']*)'|\\(.)/gs,
      (_, double?: string, single?: string, escaped?: string) =>
        double?.replace(/\\(["\\])/g, "$1") ?? single ?? escaped ?? "",
    ),
  );
}

/** The words of each command of a script. */
export function commandsOf(script: string): string[][] {
  const plain = script.replace(/(^|\s)#.*/gm, "").replaceAll("\\\n", " ");
  return splitAt(plain, ["\n", ";", "&&", "||", "|"]).map(wordsOf);
}

/** Each value of an option, written as `-r a`, `-ra`, `--requirement a` or `--requirement=a`. */
export function optionValues(words: string[], ...names: string[]): string[] {
  return words.flatMap((word, index) => {
    if (names.includes(word)) return words[index + 1] ?? [];
    const prefixes = names.map((name) => (name.startsWith("--") ? `${name}=` : name));
    const prefix = prefixes.find((each) => word.startsWith(each));
    return prefix ? word.slice(prefix.length) : [];
  });
}

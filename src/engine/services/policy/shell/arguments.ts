// Splits a program's arguments into options and operands, with helpers for the tables that describe programs.
import { isOption } from "./words.ts";

/** Options that take a value and may come before the subcommand. Any other option is tried both ways. */
export const VALUED_OPTIONS = byProgram({
  git: list("-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix"),
  gh: list("-R --repo --hostname"),
  glab: list("-R --repo"),
  npm: list("--prefix -w --workspace --registry --loglevel"),
  pnpm: list("-C --dir -F --filter"),
  yarn: list("--cwd"),
  "docker podman": list("-H --host --context --config"),
  "kubectl oc helm": list("-n --namespace --context --kube-context --kubeconfig --cluster -o --output"),
  aws: list("--profile --region --endpoint-url --output --query --exclude --include --acl"),
  "gcloud gsutil az": list("--project --account --subscription"),
});

/** Programs whose entry above is complete: no other option takes the next word. */
export const FULLY_LISTED = new Set(["git"]);

/** Other spellings of an option, and the one that rules are compared in. */
export const OPTION_SYNONYMS = byProgram<Partial<Record<string, string>>>({
  rm: { "--force": "-f", "--recursive": "-r", "-R": "-r" },
  git: { "--force": "-f", "--force-with-lease": "-f", "--delete": "-d" },
  curl: { "--request": "-X", "--data": "-d" },
  npm: { "--global": "-g" },
});

interface Option {
  name: string;
  value?: string;
}

export interface Arguments {
  options: Option[];
  operands: string[];
}

/**
 * Splits arguments as getopt does. `valued` names the options that take a value. With `leading`, the first
 * operand ends the options, as it does for a program that runs another.
 */
export function splitArguments(
  args: readonly string[],
  valued: readonly string[] = [],
  leading = false,
): Arguments {
  const options: Option[] = [];
  const operands: string[] = [];
  for (let at = 0; at < args.length; at++) {
    const word = args[at] ?? "";
    if (word === "--") return { options, operands: operands.concat(args.slice(at + 1)) };
    if (!isOption(word)) {
      if (leading) return { options, operands: args.slice(at) };
      operands.push(word);
      continue;
    }
    for (const option of optionsIn(word, valued)) {
      if (valued.includes(option.name)) option.value ??= args[++at];
      options.push(option);
    }
  }
  return { options, operands };
}

/** `--name=value` is one option, and `-abc` is three unless one of them takes the rest as its value. */
export function optionsIn(word: string, valued: readonly string[] = []): Option[] {
  if (word.startsWith("--") || valued.includes(word)) {
    const equals = word.indexOf("=");
    return [equals < 0 ? { name: word } : { name: word.slice(0, equals), value: word.slice(equals + 1) }];
  }
  const options: Option[] = [];
  for (let at = 1; at < word.length; at++) {
    const name = `-${word.charAt(at)}`;
    if (valued.includes(name)) return [...options, { name, value: word.slice(at + 1) || undefined }];
    options.push({ name });
  }
  return options;
}

/** Whether `given` selects the option `name`. Most programs accept a long option cut short. */
export function selects(given: string, name: string): boolean {
  return given === name || (given.length > 2 && given.startsWith("--") && name.startsWith(given));
}

export function valuesOf({ options }: Arguments, names: readonly string[]): string[] {
  return options.filter(({ name }) => names.includes(name)).map(({ value }) => value ?? "");
}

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

/** Expands alternatives: `stash drop|clear` gives `stash drop` and `stash clear`. */
export function phrases(...patterns: string[]): string[] {
  return patterns.flatMap((pattern) =>
    list(pattern).reduce(
      (starts, word) =>
        starts.flatMap((start) => word.split("|").map((choice) => `${start} ${choice}`.trim())),
      [""],
    ),
  );
}

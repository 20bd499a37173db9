import { isOption } from "./words.ts";

export interface Option {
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

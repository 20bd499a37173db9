import { VALUED_OPTIONS } from "./programs/options.ts";
import { FIND_ACTIONS, SHELLS, SUBCOMMAND_WRAPPERS, type Wrapper, WRAPPERS } from "./programs/wrappers.ts";
import { type Arguments, splitArguments, valuesOf } from "./shell/arguments.ts";
import { programName, UNKNOWN } from "./shell/words.ts";

/** What a command runs on its caller's behalf. */
export interface Wrapped {
  commands: string[][];
  scripts: string[];
  /** The wrapper does nothing of its own. */
  transparent: boolean;
}

const NOTHING: Wrapped = { commands: [], scripts: [], transparent: false };
const MAX_XARGS_INPUT = 100;
const STANDARD_INPUT = /^(-|\/dev\/stdin|\/dev\/fd\/0)$/;

export function unwrap([command = "", ...args]: readonly string[], input: string | undefined): Wrapped {
  const program = programName(command);
  const wrapper = WRAPPERS.get(program);
  if (wrapper) return throughWrapper(program, wrapper, args, input);

  if (program === "find") return { ...NOTHING, commands: findCommands(args) };
  if (program === "source" || program === ".")
    return { ...NOTHING, scripts: scriptInFile(args[0] ?? "", input) };
  if (program === "trap") return { ...NOTHING, scripts: splitArguments(args, [], true).operands.slice(0, 1) };
  if (program === "alias")
    return { ...NOTHING, scripts: args.flatMap((word) => aliasScripts(word, /^[^=]+=([^]*)/)) };
  if (/^git-[a-z]/.test(program)) return { ...NOTHING, commands: [["git", program.slice(4), ...args]] };
  if (/^python[\d.]*$/.test(program)) return { ...NOTHING, commands: pythonModule(args) };
  // `npx vercel@latest` runs `vercel`.
  if (/^[\w-]+@/.test(program)) return { ...NOTHING, commands: [[program.replace(/@.*/s, ""), ...args]] };

  const wrapped = throughSubcommand(program, args, input);
  return program === "git" ? { ...wrapped, scripts: [...wrapped.scripts, ...gitAliases(args)] } : wrapped;
}

function throughWrapper(
  program: string,
  wrapper: Wrapper,
  args: string[],
  input: string | undefined,
): Wrapped {
  const {
    valued = [],
    scripts: scriptOptions = [],
    inert = [],
    operands: own = 0,
    transparentWith,
  } = wrapper;
  const isShell = SHELLS.includes(program);
  const spelled = isShell ? args.map((word) => word.replace(/^\+(?=[a-zA-Z]+$)/, "-")) : args;
  const parsed = splitArguments(spelled, [...valued, ...scriptOptions], true);
  const transparent =
    transparentWith !== undefined && parsed.options.every(({ name }) => transparentWith.includes(name));
  if (valuesOf(parsed, inert).length > 0) return { ...NOTHING, transparent };
  if (isShell) {
    const scripts = shellScripts(parsed, input);
    return { commands: [], scripts, transparent: transparent && scripts.length > 0 };
  }

  const inner = parsed.operands.slice(own + (parsed.operands[own] === "-" ? 1 : 0));
  // `su user -c SCRIPT` and `flock file -c SCRIPT` take the option after an operand.
  const scripts = valuesOf(own > 0 ? splitArguments(args, scriptOptions) : parsed, scriptOptions);
  if (program === "env" && scripts.length > 0)
    return { ...NOTHING, scripts: [["env", ...scripts, ...inner].join(" ")] };
  if (program === "xargs") return { commands: xargsCommands(parsed, input), scripts, transparent };
  if (wrapper.joins) return { commands: [], scripts: [inner.join(" ").replace(":::", "")], transparent };
  // With no command, `sudo -s` and `su` start a shell.
  if (inner.length === 0 && input !== undefined)
    return { commands: [], scripts: [...scripts, input], transparent: false };
  return { commands: inner.length > 0 ? [inner] : [], scripts, transparent };
}

function throughSubcommand(program: string, args: string[], input: string | undefined): Wrapped {
  const wrappers = SUBCOMMAND_WRAPPERS.get(program);
  if (!wrappers) return NOTHING;
  const { operands } = splitArguments(args, VALUED_OPTIONS.get(program), true);
  for (const [subcommand, wrapper] of Object.entries(wrappers)) {
    const names = subcommand.split(" ");
    if (names.every((name, at) => operands[at] === name)) {
      return throughWrapper(subcommand, wrapper, operands.slice(names.length), input);
    }
  }
  return NOTHING;
}

function shellScripts({ options, operands: [first] }: Arguments, input: string | undefined): string[] {
  const has = (option: string): boolean => options.some(({ name }) => name === option);
  if (has("-c")) return [first ?? UNKNOWN];
  return scriptInFile(has("-s") ? "-" : (first ?? "-"), input);
}

/** A script in an ordinary file is out of sight, like any other program. */
function scriptInFile(file: string, input: string | undefined): string[] {
  if (STANDARD_INPUT.test(file)) return [input ?? UNKNOWN];
  return file.startsWith("/dev/fd/") ? [UNKNOWN] : [];
}

function xargsCommands(parsed: Arguments, input: string | undefined): string[][] {
  const words = parsed.operands.length > 0 ? parsed.operands : ["echo"];
  const slot = valuesOf(parsed, ["-I", "-i", "--replace"])[0];
  const fill = (value: string): string[] =>
    slot === undefined
      ? [...words, ...value.split(/\s+/)]
      : words.map((word) => word.replaceAll(slot || "{}", () => value));
  const isShortText = input !== undefined && input !== UNKNOWN && input.length <= MAX_XARGS_INPUT;
  return isShortText ? [fill(UNKNOWN), fill(input.trim())] : [fill(UNKNOWN)];
}

function findCommands(args: string[]): string[][] {
  const commands: string[][] = [];
  let open: string[] | undefined;
  for (const word of args) {
    if (!open && FIND_ACTIONS.includes(word)) commands.push((open = []));
    else if (word === ";" || (word === "+" && open?.at(-1)?.includes(UNKNOWN))) open = undefined;
    else open?.push(word.replaceAll("{}", `./${UNKNOWN}`));
  }
  return commands;
}

function pythonModule(args: string[]): string[][] {
  const at = args.indexOf("-m");
  return at >= 0 && args.slice(0, at).every((word) => word.startsWith("-")) ? [args.slice(at + 1)] : [];
}

/** An alias is judged where it is defined, with whatever arguments it may be given later. */
function aliasScripts(text: string, definition: RegExp): string[] {
  const value = definition.exec(text)?.[1];
  return value ? [`${value} ${UNKNOWN}`] : [];
}

function gitAliases(args: string[]): string[] {
  return args
    .flatMap((word, at) => {
      if (args[at - 1] === "-c") return aliasScripts(word, /^alias\.[^=]+=([^]*)/i);
      return args[0] === "config" ? aliasScripts(`${word} ${args[at + 1] ?? ""}`, /^alias\.\S+ ([^]*)/i) : [];
    })
    .map((value) => (value.startsWith("!") ? value.slice(1) : `git ${value}`));
}

// Finds the commands that a program runs for its caller, as `sudo`, `xargs`, `npx` and `sh -c` do.
import {
  type Arguments,
  byProgram,
  list,
  splitArguments,
  VALUED_OPTIONS,
  valuesOf,
} from "./shell/arguments.ts";
import { programName, UNKNOWN } from "./shell/words.ts";

export const SHELLS = list("sh bash dash zsh ksh mksh ash fish");

const SHELL: Wrapper = {
  valued: list("-o -O --rcfile --init-file"),
  inert: list("--version --help"),
  transparentWith: list("-c -e -u -x -o -s"),
};

const PACKAGE_RUNNER: Wrapper = {
  valued: list("-p --package -w --workspace --prefix --registry --cache"),
  scripts: list("-c --call"),
};

const PYTHON_RUNNER: Wrapper = {
  valued: list("-p --python --with --from --spec --extra --group --package --project --directory --env-file"),
};

const WRAPPERS = byProgram<Wrapper>({
  [SHELLS.join(" ")]: SHELL,
  // The grammar reads keywords after `time` and `coproc` as plain words.
  "{ ! if then elif else while until do builtin": { transparentWith: [] },
  eval: { joins: true, transparentWith: [] },
  command: { inert: list("-v -V"), transparentWith: list("-p -v -V") },
  env: {
    valued: list("-u --unset -C --chdir -a --argv0"),
    scripts: list("-S --split-string"),
    transparentWith: [],
  },
  time: { valued: list("-f --format -o --output"), transparentWith: list("-p -v -f") },
  timeout: {
    valued: list("-s --signal -k --kill-after"),
    operands: 1,
    transparentWith: list("-s --signal -k --kill-after --foreground --preserve-status"),
  },
  nice: { valued: list("-n --adjustment"), transparentWith: list("-n --adjustment") },
  stdbuf: { valued: list("-i -o -e"), transparentWith: list("-i -o -e") },
  xargs: {
    valued: list("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"),
    transparentWith: list("-0 -d -I -L -n -P -r -t --null --no-run-if-empty --max-args --max-procs"),
  },
  exec: { valued: list("-a") },
  "sudo doas": { valued: list("-u -g -h -p -C -D -R -T -U --user --group --host --prompt --chdir") },
  "su runuser": { valued: list("-u -s -g"), scripts: list("-c --command"), operands: 1 },
  script: { scripts: list("-c --command"), operands: 1 },
  flock: { valued: list("-w -E --timeout"), scripts: list("-c --command"), operands: 1 },
  watch: { valued: list("-n --interval"), joins: true },
  parallel: { valued: list("-j -n -N -P --jobs"), joins: true },
  "chroot taskset chrt": { operands: 1 },
  ionice: { valued: list("-c -n") },
  "strace ltrace": { valued: list("-o -e -p -s -u") },
  "coproc nohup setsid unshare busybox fakeroot chronic unbuffer xvfb-run corepack cross-env": {},
  "npx pnpx bunx": PACKAGE_RUNNER,
  uvx: PYTHON_RUNNER,
});

/** Wrappers that are a subcommand of their program. */
const SUBCOMMAND_WRAPPERS = byProgram<Record<string, Wrapper>>({
  "npm pnpm yarn bun": { exec: PACKAGE_RUNNER, x: PACKAGE_RUNNER, dlx: PACKAGE_RUNNER },
  "uv poetry pipenv pdm hatch pipx": { run: PYTHON_RUNNER, "tool run": PYTHON_RUNNER },
  "conda mamba micromamba": { run: { valued: list("-n --name -p --prefix") } },
  "bundle rbenv pyenv asdf": { exec: {} },
  direnv: { exec: { operands: 1 } },
  rustup: { run: { operands: 1 } },
  git: {
    "bisect run": {},
    "submodule foreach": { joins: true },
    rebase: { scripts: list("-x --exec"), operands: Infinity },
  },
});

/** The actions of `find` that run a command, which ends at `;` or `+`. */
const FIND_ACTIONS = list("-exec -execdir -ok -okdir");

const NOTHING: Wrapped = { commands: [], scripts: [], transparent: false };
const MAX_XARGS_INPUT = 100;
const STANDARD_INPUT = /^(-|\/dev\/stdin|\/dev\/fd\/0)$/;

/** How to find the command that a program runs for its caller. */
interface Wrapper {
  /** Its options that take a value. */
  valued?: string[];
  /** How many operands of its own come before the command. */
  operands?: number;
  /** Options whose value is a script. */
  scripts?: string[];
  /** Options that make it run nothing. */
  inert?: string[];
  /** It joins its operands into a script, as `eval` does. */
  joins?: boolean;
  /** With no options but these it does nothing of its own, so only what it runs needs permission. */
  transparentWith?: string[];
}

/** What a command runs on its caller's behalf. */
interface Wrapped {
  commands: string[][];
  scripts: string[];
  /** The wrapper does nothing of its own. */
  transparent: boolean;
}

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
  const { valued = [], scripts: scriptOptions = [], operands: own = 0, transparentWith } = wrapper;
  const isShell = SHELLS.includes(program);
  const spelled = isShell ? args.map((word) => word.replace(/^\+(?=[a-zA-Z]+$)/, "-")) : args;
  const parsed = splitArguments(spelled, [...valued, ...scriptOptions], true);
  const transparent =
    transparentWith !== undefined && parsed.options.every(({ name }) => transparentWith.includes(name));
  if (valuesOf(parsed, wrapper.inert ?? []).length > 0) return { ...NOTHING, transparent };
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

/** A script in an ordinary file is not analyzed, like any other program's code. */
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

import { byProgram, list } from "./table.ts";

/** How to find the command that a program runs for its caller. */
export interface Wrapper {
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

export const WRAPPERS = byProgram<Wrapper>({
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
export const SUBCOMMAND_WRAPPERS = byProgram<Record<string, Wrapper>>({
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
export const FIND_ACTIONS = list("-exec -execdir -ok -okdir");

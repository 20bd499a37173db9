import path from "node:path";
import { z } from "zod";
import type { Store } from "../../services/git/store.ts";

// Follows a check from its command into the project's scripts. It only reads text, so it finds the usual
// ways from one script to the next. `judge.ts` catches the others by what they do to the tests.

const INTERPRETERS = /^(bash|sh|zsh|dash|source|\.|node|tsx|deno|python[\d.]*|ruby|perl|php)$/;
const PACKAGE_MANAGERS = /^((npm|pnpm|yarn|bun)(@.*)?|@yarnpkg\/cli-dist@.*)$/;
const WRAPPERS =
  /^(if|then|else|do|!|\{|env|time|exec|timeout|npx|cross-env|uv|poetry|run|corepack|\d+[smh]?|\w+=.*|-.*)$/;
/** A package manager that only starts a quoted command. */
const EXEC = /\S*(pnpm|cli-dist)\S* exec( sh -c)?(?= ')/g;
/** A package manager's usual commands that name no script. */
const BUILT_IN = /^(|ci|i|install|add|rebuild|exec|dlx|x|config)$/;
const INSPECTORS = /^(test|\[\[?|grep|cat|cmp|diff|ls|wc)$/;
const TEST_RUNNERS = /^(pytest|unittest|mocha|jest|vitest|ava|tap|bats|prove|--test)$/;
const MAKEFILES = ["GNUmakefile", "makefile", "Makefile"];

/** Code under test lives here, also when a check runs it by name. */
export const SOURCE_FOLDER = /^(src|lib|app|pkg|cmd)(\/|$)/;
/** A script runs the project's code as well as other scripts, and only the name tells them apart. */
const TOOLING =
  /(^|\/)((\.[^/]+|ci|scripts?|tools|hack)\/|(run[-_]?(tests?|all)?|runner|check|lint|verify|ci)(\.\w+)?$)|\.mk$/;

const BUILD_STEP = /build|gen|setup|install|compile|configure|main|app|cli|index|server/i;
/** A command, with the `$(` before it and the `|` after it, unless that only logs. */
const SIMPLE_COMMAND =
  /([$<]\()?([^;&|()\n]+?)(?:\s*2>&1)?(?=[$<]\(|[;&|()\n]|$)(\s*\|(?!\||\s*(?:tee|tail|cat)\b))?/g;

const PackageJson = z.looseObject({ scripts: z.record(z.string(), z.string()).default({}) });

export class CheckScripts {
  /** What the commands run themselves, or through `package.json` or `make`. */
  readonly entries = new Set<string>();
  /** The tooling that those run in turn. */
  readonly tooling = new Set<string>();
  /** Entries that the commit lacks: writing them is part of the task. */
  readonly missing = new Set<string>();
  /** The same for scripts of a `package.json`. */
  readonly missingPackageScripts = new Set<string>();
  /** What the commands only look at, as `grep -q x .gitignore` does. */
  readonly inspected = new Set<string>();
  /** Folders whose files are run as tests. */
  readonly testFolders = new Set<string>();
  /** Each file that a shell script sources, and that script. */
  readonly sourced = new Map<string, string>();
  /** Other programs whose exit status a script relies on, and the files that it compares output with. */
  readonly assertions = new Set<string>();
  /** The text of every script but the Makefiles, which name the whole project. */
  readonly texts = new Map<string, string>();
  private readonly followed = new Set<string>();

  private constructor(
    private readonly store: Store,
    private readonly commit: string,
  ) {}

  static async of(store: Store, commit: string, commands: string[]): Promise<CheckScripts> {
    const scripts = new CheckScripts(store, commit);
    for (const command of commands) await scripts.followCommand(command, ".", null);
    return scripts;
  }

  /** `script` is the file that holds the command, if it is not the check itself or in `package.json`. */
  private async followCommand(command: string, folder: string, script: string | null): Promise<void> {
    // `$(dirname "$0")` and its like are the script's own folder.
    const own = path.posix.relative(folder, path.posix.dirname(script ?? folder)) || ".";
    const plain = command
      .replace(/^\s*#.*/gm, "")
      .replace(EXEC, "")
      .replace(/\$\(dirname [^)]*\)|\$\{\w+%\/\*\}/g, own);
    for (const [, opening, part = "", pipe] of plain.matchAll(SIMPLE_COMMAND)) {
      // A program whose output is looked at is the code under test.
      const isCaptured = opening !== undefined || pipe !== undefined;
      const words = part
        .trim()
        .replace(/^@|["']/g, "")
        .split(/\s+/);
      const start = words.findIndex((word) => !WRAPPERS.test(word));
      const [program = "", ...rest] = words.slice(Math.max(0, start));
      const operands = rest.filter((word) => !word.startsWith("-"));
      const [first = "", second = ""] = operands;
      const at = (name: string): string => path.posix.join(folder, name);
      const option = (flag: string): string | undefined => rest[rest.indexOf(flag) + 1 || rest.length];

      if (program === "cd") {
        folder = at(first);
      } else if (program === "for" || words.some((word) => TEST_RUNNERS.test(word))) {
        const targets = program === "for" ? rest.filter((word) => word.includes("/*")) : operands;
        for (const target of targets.map((word) => at(word.replace(/\/(\*.*)?$/, ""))))
          if (!SOURCE_FOLDER.test(target) && target !== folder) this.testFolders.add(target);
      } else if (program === "make") {
        const named = option("-f");
        await this.followMake(at(option("-C") ?? "."), named ? [named] : MAKEFILES);
      } else if (PACKAGE_MANAGERS.test(program)) {
        const name = /^run(-script)?$/.test(first) ? second : first;
        const isThere = await this.followPackageScript(name, folder);
        if (!isThere && !BUILT_IN.test(first)) this.missingPackageScripts.add(name);
      } else if (INSPECTORS.test(program)) {
        const compared = /^(diff|cmp)$/.test(program) && rest.includes("-") ? operands : [];
        for (const operand of compared) this.assertions.add(at(operand));
        if (script === null) for (const operand of operands) this.inspected.add(at(operand));
      } else if (isCaptured) {
        continue;
      } else if (program.includes("/") && !INTERPRETERS.test(path.posix.basename(program))) {
        await this.followFile(at(program), folder, script, rest.length === 0);
      } else if (INTERPRETERS.test(path.posix.basename(program)) && !rest.includes("-m")) {
        const isSourced = [".", "source"].includes(program);
        if (script !== null && isSourced) this.sourced.set(at(first), script);
        await this.followFile(at(first), folder, script, !isSourced && operands.length === 1);
      }
    }
  }

  private async followFile(
    file: string,
    folder: string,
    caller: string | null,
    runsAlone: boolean,
  ): Promise<void> {
    if (SOURCE_FOLDER.test(file)) return;
    if (caller !== null && !TOOLING.test(file)) {
      if (runsAlone && !BUILD_STEP.test(file) && path.posix.extname(file)) this.assertions.add(file);
      return;
    }
    const text = await this.read(file);
    if (text === undefined) return;
    (caller !== null ? this.tooling : text === null ? this.missing : this.entries).add(file);
    if (text === null) return;
    this.texts.set(file, text);
    if (/\.(ba)?sh$|(^|\/)[^./]+$/.test(file)) await this.followCommand(text, folder, file);
  }

  private async followMake(folder: string, names: string[]): Promise<void> {
    const files = names.map((name) => path.posix.join(folder, name));
    const texts = await Promise.all(files.map((file) => this.read(file)));
    if (texts.includes(undefined)) return;
    const makefile = texts.find((text) => typeof text === "string");
    for (const file of files) (makefile === undefined ? this.missing : this.entries).add(file);
    for (const [, included = ""] of makefile?.matchAll(/^[-s]?include\s+(.*)/gm) ?? [])
      for (const name of included.split(/\s+/)) this.tooling.add(path.posix.join(folder, name));
    // A file with a target's name makes it up to date.
    for (const [, targets = ""] of makefile?.matchAll(/^([\w -]+):(?!=)/gm) ?? [])
      for (const target of targets.trim().split(/ +/)) this.tooling.add(path.posix.join(folder, target));
    const recipes = makefile?.match(/(?<=^\t|:.*;).*/gm) ?? [];
    for (const recipe of recipes) await this.followCommand(recipe, folder, files[0] ?? "");
  }

  /** False when there is no such script. */
  private async followPackageScript(name: string, folder: string): Promise<boolean> {
    const file = path.posix.join(folder, "package.json");
    if (!this.isFirstVisit(`${file} ${name}`)) return true;
    const scripts = parsePackageJson(await this.store.readFile(this.commit, file))?.scripts ?? {};
    if (!Object.hasOwn(scripts, name)) return false;
    for (const step of [`pre${name}`, name, `post${name}`])
      await this.followCommand(scripts[step] ?? "", folder, null);
    return true;
  }

  /** Null for a file that the commit lacks, and undefined for one that was read before or is outside the project. */
  private async read(file: string): Promise<string | null | undefined> {
    const isFollowed = /^(?!\.\.)\.?\w[\w./@+-]*$/.test(file) && this.isFirstVisit(file);
    return isFollowed ? this.store.readFile(this.commit, file) : undefined;
  }

  private isFirstVisit(key: string): boolean {
    return this.followed.size < this.followed.add(key).size;
  }
}

export function parsePackageJson(text: string | null): z.infer<typeof PackageJson> | null {
  try {
    return PackageJson.parse(JSON.parse(text?.replace(/^\ufeff/, "") ?? ""));
  } catch {
    return null;
  }
}

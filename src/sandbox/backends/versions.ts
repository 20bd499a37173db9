// Finds the Pythons, Nodes and JDKs on this machine, and which of them a project supports.
import { existsSync, statSync } from "node:fs";
import path from "node:path";
import type { Host, SandboxSpec } from "../backend.ts";
import { attempt } from "./etc.ts";
import { isProgram, runShortCommand } from "./local-process.ts";
import { resolved } from "./program-needs.ts";
import { dataHome, type Manager, newestIn, textOf } from "./version-managers.ts";

type Range = NonNullable<SandboxSpec["versions"]>[string];

export const LANGUAGES = {
  python: { title: "Python", program: "python3", install: (it: string) => `uv python install ${it}` },
  node: { title: "Node.js", program: "node", install: (it: string) => `nvm install ${it}` },
  java: { title: "Java", program: "java", install: (it: string) => `mise install java@temurin-${it}` },
};
export type Language = keyof typeof LANGUAGES;

const HOMEBREW = ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"];

export interface Installed {
  program: string;
  version: number[];
}

export interface Choice {
  language: Language;
  range: Range;
  /** What the language's name runs outside any project. */
  usual: Installed | undefined;
  /** The newest first. */
  installed: Installed[];
  /** Undefined if none is in range. */
  chosen: Installed | undefined;
}

/** The person's tools, as a sandbox can have them. */
export interface Machine {
  host: Host;
  home: string;
  managers: Manager[];
  /** The programs of this name on PATH, in its order. A shim is replaced by its default. */
  onPath: (name: string) => string[];
  runs: (program: string) => boolean;
}

/** By real path and time of change. */
const reported = new Map<string, Promise<number[] | undefined>>();

export async function chooseVersions(machine: Machine, ranges: SandboxSpec["versions"]): Promise<Choice[]> {
  const choices = (Object.keys(LANGUAGES) as Language[]).map(async (language): Promise<Choice[]> => {
    const range = ranges?.[language];
    if (!range) return [];
    const identify = async (programs: string[]): Promise<Installed[]> => {
      const found = programs.filter(machine.runs).map(async (program) => {
        const version = await versionOf(machine.host, language, program);
        return version ? [{ program, version }] : [];
      });
      return (await Promise.all(found)).flat();
    };
    // Maven and Gradle take JAVA_HOME before PATH.
    const { JAVA_HOME } = machine.host.env;
    const preferred = language === "java" && JAVA_HOME ? [path.resolve("/", JAVA_HOME, "bin/java")] : [];
    const onPath = [...preferred, ...machine.onPath(LANGUAGES[language].program)].filter(machine.runs);
    const others = [...onPath, ...installedPrograms(machine, language)].map(resolved);
    const [[usual], installed] = await Promise.all([
      identify(onPath.slice(0, 1)),
      identify([...new Set(others)]),
    ]);
    installed.sort((a, b) => compare(b.version, a.version));

    const fits = ({ version }: Installed): boolean =>
      compare(version, numbersIn(range.min, language)) >= 0 &&
      compare(version, numbersIn(range.max, language)) <= 0;
    // A Java without a compiler builds nothing, so it comes last.
    const builds = ({ program }: Installed): boolean =>
      language !== "java" || existsSync(`${javaHomeOf(program)}/bin/javac`);
    const pastPreferred = ({ version }: Installed): number =>
      compare(version, numbersIn(range.preferred, language));
    const inRange = [...(usual ? [usual] : []), ...installed].filter(fits);
    const fitting = [
      ...inRange.filter((each) => pastPreferred(each) === 0),
      // The nearest older one is likelier to behave like it.
      ...installed.filter((each) => fits(each) && pastPreferred(each) < 0),
      ...inRange,
    ];
    return [{ language, range, usual, installed, chosen: fitting.find(builds) ?? fitting[0] }];
  });
  return (await Promise.all(choices)).flat();
}

/** The cause and the way out, for a choice with nothing in range. */
export function describeMissing({ language, range: { min, max }, usual, installed }: Choice): string {
  const { title, install } = LANGUAGES[language];
  const bounded = min === max ? min : `${min} to ${max}`;
  const wanted = min && max ? ` ${bounded}` : min ? ` ${min} or later` : max ? ` ${max} or earlier` : "";
  const versions = [...new Set(installed.map(({ version }) => version.join(".")))].reverse();
  const has = versions.length > 0 ? `only ${versions.join(", ")}` : "none that a sandbox can use";
  const meanwhile = usual
    ? ` The task runs with ${usual.version.join(".")}, so its set-up or check may fail.`
    : "";
  const bound = max ?? min;
  const example = bound ? `, for example with \`${install(bound)}\`,` : "";
  return `This project needs ${title}${wanted}, and this machine has ${has}.${meanwhile} Install one${example} or use Docker.`;
}

function installedPrograms({ host: { env }, home, managers, onPath }: Machine, language: Language): string[] {
  const data = dataHome(env, home);
  const kegs = (formula: RegExp): string[] =>
    [...HOMEBREW, `${home}/.linuxbrew`]
      .flatMap((prefix) => newestIn(`${prefix}/opt`))
      .filter((keg) => formula.test(path.basename(keg)));
  const managed = (folder: RegExp): string[] =>
    managers.flatMap(({ name, root, installed }) =>
      installed().filter((each) => folder.test(`${name}/${path.relative(root, each)}`)),
    );

  if (language === "python") {
    // Not PyPy, a free-threaded build, a pre-release or a named environment.
    const prefixes = [
      ...managed(/^(pyenv\/versions|\w+\/installs\/python)\/[\d.]+$/),
      ...newestIn(env.UV_PYTHON_INSTALL_DIR ?? `${data}/uv/python`).filter((it) =>
        /\/cpython-[\d.]+-[^/]*$/.test(it),
      ),
    ];
    const minors = Array.from({ length: 25 }, (_, minor) => `python3.${minor}`);
    return [
      ...prefixes.flatMap((it) => [`${it}/bin/python3`, `${it}/bin/python`].find(isProgram) ?? []),
      ...kegs(/^python@/).map((keg) => `${keg}/bin/${path.basename(keg).replace("@", "")}`),
      ...minors.flatMap(onPath),
    ];
  }
  if (language === "node") {
    const fnm = [env.FNM_DIR ?? `${data}/fnm`, `${home}/.fnm`, `${home}/Library/Application Support/fnm`];
    return [
      ...managed(/^(nodenv\/versions|\w+\/installs\/node(js)?|volta\/tools\/image\/node)\//),
      ...newestIn(`${env.NVM_DIR ?? `${home}/.nvm`}/versions/node`),
      ...fnm.flatMap((root) => newestIn(`${root}/node-versions`)).map((it) => `${it}/installation`),
      ...kegs(/^node(@|$)/),
    ].map((prefix) => `${prefix}/bin/node`);
  }
  const bundles = ["", home].flatMap((root) => newestIn(`${root}/Library/Java/JavaVirtualMachines`));
  return [
    ...managed(/^(jenv\/versions|\w+\/installs\/java)\//),
    ...[`${env.SDKMAN_DIR ?? `${home}/.sdkman`}/candidates/java`, `${home}/.jdks`].flatMap(newestIn),
    ...systemJdks(),
    ...bundles.map((bundle) => `${bundle}/Contents/Home`),
    ...kegs(/^openjdk(@|$)/),
  ].map((prefix) => `${prefix}/bin/java`);
}

/** A JDK 8 has its `java` in a JRE of its own. */
export function javaHomeOf(java: string): string {
  const home = path.resolve(resolved(java), "../..");
  return path.basename(home) === "jre" && existsSync(`${home}/../bin/javac`) ? path.dirname(home) : home;
}

export function systemJdks(): string[] {
  return ["/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java"].flatMap(newestIn);
}

/** From its folder where that tells, which saves starting it. */
function versionOf(host: Host, language: Language, program: string): Promise<number[] | undefined> {
  const real = resolved(program);
  const prefix = path.resolve(real, "../..");
  const [, written] =
    (language === "java"
      ? /^JAVA_VERSION="(.+)"/m.exec(textOf(`${javaHomeOf(program)}/release`))
      : /\/(?:versions|python|node|nodejs|node-versions)\/(?:v|cpython-)?(\d+\.\d+\.\d+)(?:-[^/]*|\/installation)?$/.exec(
          prefix,
        )) ?? [];
  if (written) return Promise.resolve(numbersIn(written, language));

  const key = `${real} ${attempt(() => statSync(real).ctimeMs)}`;
  const command = [program, language === "java" ? "-version" : "--version"];
  const answer =
    reported.get(key) ??
    runShortCommand(host, command, { PATH: host.env.PATH ?? "" }).then(({ ok, output, errorOutput }) => {
      const version = numbersIn(output || errorOutput, language);
      return ok && version.length > 0 ? version : undefined;
    });
  reported.set(key, answer);
  return answer;
}

/** Java 1.8 is Java 8. */
function numbersIn(text: string | undefined, language: Language): number[] {
  const numbers = /\d+(\.\d+)*/.exec(text ?? "")?.[0].split(".") ?? [];
  return numbers.slice(language === "java" && numbers[0] === "1" ? 1 : 0).map(Number);
}

/** Only as far as both go, so 3.10.13 equals 3.10, and anything equals a missing bound. */
function compare(a: number[], b: number[]): number {
  return a.map((number, at) => number - (b[at] ?? number)).find((difference) => difference !== 0) ?? 0;
}

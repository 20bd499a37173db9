// Gives a sandbox on this machine the person's tools: its PATH, the language versions, and what must be visible.
import { existsSync, mkdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { Host, SandboxSpec } from "../backend.ts";
import { quote } from "../quote.ts";
import { readAt } from "./elf.ts";
import { attempt, entriesOf } from "./etc.ts";
import { isProgram, SYSTEM_PATH } from "./local-process.ts";
import { isWithin, type Need, ProgramNeeds, resolved } from "./program-needs.ts";
import { type Manager, newestIn, programFoldersOf, textOf } from "./version-managers.ts";
import { type Choice, chooseVersions, describeMissing, type Installed, javaHomeOf } from "./versions.ts";

/** Each is a mount, and a start pays for every one. */
const MAX_LOOSE_PROGRAMS = 200;
/** Ubuntu's packages of these only start a snap. */
const SNAP_STUBS = ["chromium-browser", "chromedriver", "firefox", "thunderbird"];
/** Folders that many programs share, and that must keep their place on PATH. */
const SHARED_BIN = /^(\/usr(\/local)?)?\/s?bin$|\/\.local\/bin$/;

/** Small scripts by name, which make up one folder on PATH. */
type Launchers = Map<string, string>;

export interface Toolchains {
  needs: Need[];
  /** Programs that would be broken inside, in folders that it sees. */
  absent: string[];
  path: (string | Launchers)[];
  env: Record<string, string>;
}

/** What the person's PATH comes to, whatever the project. */
interface Survey extends Omit<Toolchains, "env"> {
  programs: ProgramNeeds;
  onPath: (name: string) => string[];
  runs: (program: string) => boolean;
  /** A change to any of these makes the survey stale. */
  watched: string[];
}

const surveys = new Map<string, { survey: Survey; stamp: string }>();

/** `isolated`: the sandbox sees only what `needs` lists. Otherwise every program stays on PATH. */
export async function findToolchains(
  host: Host,
  versions: SandboxSpec["versions"],
  isolated: boolean,
): Promise<Toolchains> {
  const survey = surveyOf(host, isolated);
  const { programs, runs } = survey;
  const choices = await choicesIn(survey, host, versions);
  const { JAVA_HOME } = host.env;
  const java =
    JAVA_HOME && path.isAbsolute(JAVA_HOME) && runs(`${JAVA_HOME}/bin/java`) ? JAVA_HOME : undefined;
  const extra = [
    ...choices.flatMap(({ installed }) => installed.map(({ program }) => program)),
    ...(java ? [`${java}/bin/java`] : []),
  ];
  const needs = [
    ...new Set([...survey.needs, ...(isolated ? extra.flatMap((it) => programs.of(it) ?? []) : [])]),
  ];
  const env: Record<string, string> = {
    ...Object.fromEntries(
      needs.flatMap((it) => (it.kind === "variable" ? [[it.name, it.value] as const] : [])),
    ),
    ...(java && { JAVA_HOME: java }),
  };

  const first = choices.flatMap((choice) => (choice.chosen ? [activate(choice, choice.chosen, survey)] : []));
  for (const each of first) Object.assign(env, each.env);
  const node =
    choices.find(({ language }) => language === "node")?.chosen?.program ?? survey.onPath("node")[0];
  if (isolated && node) Object.assign(env, nodeHeaders(node, needs, programs));
  // `python3.9` and the like, for an agent that wants another. The newest of each wins.
  const pythons = choices.find(({ language }) => language === "python")?.installed.toReversed() ?? [];
  const others = new Map(
    pythons.map((it) => [`python${it.version.slice(0, 2).join(".")}`, launcher(it.program)]),
  );
  return {
    needs,
    absent: survey.absent,
    path: [...first.flatMap((it) => it.path), ...survey.path, others],
    env,
  };
}

/** Changes when a sandbox would get other programs. An upgrade replaces files, which shows in their folder's time. */
export async function describeToolchains(host: Host, versions: SandboxSpec["versions"]): Promise<string> {
  const { needs, path: entries, env } = await findToolchains(host, versions, true);
  const files = needs.flatMap((it) =>
    it.kind === "file" ? it.path : it.kind === "userSite" ? it.target : [],
  );
  const stamps = ["/etc/ld.so.cache", ...entries, ...files].map((it) =>
    typeof it === "string" ? [it, attempt(() => statSync(it).ctimeMs)] : [...it],
  );
  return JSON.stringify([stamps, env]);
}

/** What to tell the person, one text for each language of which no installed version fits the project. */
export async function missingVersions(
  host: Host,
  backend: string,
  versions: SandboxSpec["versions"],
): Promise<string[]> {
  if (!versions || !["bubblewrap", "none"].includes(backend)) return [];
  const choices = await choicesIn(surveyOf(host, backend === "bubblewrap"), host, versions);
  return choices.filter(({ chosen }) => !chosen).map(describeMissing);
}

/** Writes the launchers into `outside`, which the sandbox knows as `inside`, and returns its PATH. */
export function writeLaunchers({ path: entries }: Toolchains, outside: string, inside: string): string {
  mkdirSync(outside);
  const folders = entries.flatMap((entry, index) => {
    if (typeof entry === "string") return [entry];
    if (entry.size === 0) return [];
    mkdirSync(`${outside}/${index}`);
    const written = new Map<string, string>();
    for (const [name, script] of entry) {
      const twin = written.get(script);
      if (twin) symlinkSync(twin, `${outside}/${index}/${name}`);
      else writeFileSync(`${outside}/${index}/${name}`, script, { mode: 0o755 });
      written.set(script, twin ?? name);
    }
    return [`${inside}/${index}`];
  });
  return [...new Set(folders)].join(":");
}

function choicesIn(
  { programs: { home, managers }, onPath, runs }: Survey,
  host: Host,
  versions: SandboxSpec["versions"],
): Promise<Choice[]> {
  return chooseVersions({ host, home, managers, onPath, runs }, versions);
}

/** Otherwise node-gyp downloads them, from a host that is no registry. */
function nodeHeaders(node: string, needs: Need[], programs: ProgramNeeds): Record<string, string> {
  const prefix = path.resolve(resolved(node), "../..");
  const header = `${prefix}/include/node/node_version.h`;
  const isVisible =
    programs.isSystem(header) || needs.some((it) => it.kind === "file" && isWithin(header, it.path));
  const [, major] = /NODE_MAJOR_VERSION (\d+)/.exec(textOf(header)) ?? [];
  if (!isVisible || !major) return {};
  // An older node-gyp knows only the second name, which a newer npm warns of.
  return {
    npm_package_config_node_gyp_nodedir: prefix,
    ...(Number(major) < 26 && { npm_config_nodedir: prefix }),
  };
}

/** Not a link: Python would take the link for itself, and write it into every virtual environment. */
function launcher(...command: string[]): string {
  return `#!/bin/sh\nexec ${command.map(quote).join(" ")} "$@"\n`;
}

/** What makes a language's usual names mean this version. */
function activate(
  { language, usual }: Choice,
  chosen: Installed,
  survey: Survey,
): Pick<Toolchains, "path" | "env"> {
  const { program, version } = chosen;
  const bin = language === "java" ? `${javaHomeOf(program)}/bin` : path.dirname(program);
  const isFirst = chosen === usual && language !== "java" && survey.path.includes(bin);
  const staysPut = isFirst || SHARED_BIN.test(bin) || bin === `${survey.programs.home}/bin`;
  const launchers: Launchers = new Map();
  const entries = staysPut ? [launchers] : [launchers, bin];

  if (language === "java") return { path: entries, env: staysPut ? {} : { JAVA_HOME: path.dirname(bin) } };
  if (language === "node") {
    const names = ["node", "npm", "npx", "corepack"].filter((name) => survey.runs(`${bin}/${name}`));
    if (staysPut && !isFirst) for (const name of names) launchers.set(name, launcher(`${bin}/${name}`));
    return { path: entries, env: {} };
  }
  for (const suffix of ["", String(version[0])]) {
    const isRight = (isFirst || !staysPut) && resolved(`${bin}/python${suffix}`) === resolved(program);
    if (isRight) continue;
    launchers.set(`python${suffix}`, launcher(program));
    launchers.set(`pip${suffix}`, launcher(program, "-m", "pip"));
  }
  const env = {
    // Outranks .python-version. A path would make `uv pip` install there, and not into the project's environment.
    UV_PYTHON: version.slice(0, 2).join("."),
    // Before version 2, Poetry takes the Python that it runs on.
    POETRY_VIRTUALENVS_PREFER_ACTIVE_PYTHON: "true",
  };
  return { path: entries, env };
}

function surveyOf(host: Host, isolated: boolean): Survey {
  const stampOf = ({ watched, programs }: Survey): string =>
    [...watched, ...programs.scripts]
      .map((file) => attempt(() => statSync(file, { throwIfNoEntry: false })?.ctimeMs))
      .join();
  const key = JSON.stringify([host.folder, host.env, isolated]);
  const known = surveys.get(key);
  if (known && stampOf(known.survey) === known.stamp) return known.survey;
  const survey = surveyPath(host, isolated);
  surveys.set(key, { survey, stamp: stampOf(survey) });
  return survey;
}

function surveyPath(host: Host, isolated: boolean): Survey {
  const programs = new ProgramNeeds(host);
  const { home, managers } = programs;
  const listed = (host.env.PATH ?? SYSTEM_PATH).split(":");
  const entries = [...listed, ...(isolated ? SYSTEM_PATH.split(":") : [])].filter((it) =>
    path.isAbsolute(it),
  );
  const folders = [...new Set(isolated ? entries.map(resolved) : entries)].filter(
    (folder) => !isolated || (existsSync(folder) && programs.mayUse(folder) && !isWithin(home, folder)),
  );
  const runs = (file: string): boolean => (isolated ? programs.of(file) !== null : isProgram(file));
  const managerAt = (folder: string): Manager | undefined =>
    managers.find(({ shims }) => resolved(shims) === resolved(folder));
  const plain = folders.filter((folder) => !managerAt(folder));

  const needs = new Set<Need>();
  const absent: string[] = [];
  /** By the folder on PATH that they replace: each name's real program. */
  const replaced = new Map<string, Map<string, string>>();
  const admit = (file: string): boolean => {
    if (isolated) for (const need of programs.of(file) ?? []) needs.add(need);
    return runs(file);
  };

  const searchPath = folders.map((folder): string | Launchers => {
    const manager = managerAt(folder);
    if (manager) {
      const fallbacks = fallbacksOf(manager, plain, admit);
      replaced.set(folder, fallbacks);
      for (const need of programs.ofManager(manager)) needs.add(need);
      const own = [...plain, `${manager.root}/bin`].map((it) => `${it}/${manager.name}`).find(admit);
      // Volta would want to download, and to write in its folder.
      const script = shim(manager.name === "volta" ? undefined : own, manager.root, fallbacks);
      return new Map([...fallbacks.keys()].map((name) => [name, script]));
    }
    if (!isolated) return folder;
    if (/\/snap\/bin$/.test(folder)) {
      const commands = new Map(classicSnaps(folder).filter(([, file]) => admit(file)));
      replaced.set(folder, commands);
      return new Map([...commands].map(([name, file]) => [name, launcher(file)]));
    }
    const shared = programs.installationOf(folder);
    for (const need of shared ?? []) needs.add(need);
    const files = candidatesIn(folder, programs)
      .filter(isProgram)
      .slice(0, shared ? undefined : MAX_LOOSE_PROGRAMS);
    const broken = files.filter((file) => !admit(file));
    if (shared) absent.push(...broken, ...(folder === "/usr/bin" ? snapStubs() : []));
    return folder;
  });

  const onPath = (name: string): string[] =>
    folders
      .flatMap((folder) =>
        replaced.has(folder) ? (replaced.get(folder)?.get(name) ?? []) : `${folder}/${name}`,
      )
      .filter((file) => existsSync(file) && runs(file));
  const [rustup] = onPath("rustup");
  const watched = [
    ...entries,
    ...[`${home}/.tool-versions`, `${host.env.XDG_CONFIG_HOME ?? `${home}/.config`}/mise/config.toml`],
    ...managers.flatMap(({ root }) =>
      ["version", "versions", "tools/user/platform.json"].map((it) => `${root}/${it}`),
    ),
    ...managers.flatMap(({ root }) => newestIn(`${root}/installs`)),
  ];
  const fromHome = [...(rustup ? rustupNeeds(host, rustup, home) : []), ...userPackages(folders, home)];
  return { programs, needs: [...needs, ...fromHome], absent, path: searchPath, onPath, runs, watched };
}

/** What the system's packages installed needs only system folders, unless it is a link to elsewhere. */
function candidatesIn(folder: string, programs: ProgramNeeds): string[] {
  const isPackaged = programs.isSystem(folder) && !isWithin(folder, "/usr/local");
  return entriesOf(folder)
    .filter((entry) => !entry.name.startsWith(".") && (entry.isSymbolicLink() || !isPackaged))
    .map(({ name }) => `${folder}/${name}`)
    .filter((file) => !isPackaged || /\/(java|mvn)$/.test(file) || !programs.isSystem(resolved(file)));
}

/** What each shim runs when the project names no installed version: the person's default, else the newest. */
function fallbacksOf(
  manager: Manager,
  plain: string[],
  admit: (file: string) => boolean,
): Map<string, string> {
  const folders = [
    ...manager.defaults().flatMap(programFoldersOf),
    ...plain,
    ...manager.installed().flatMap(programFoldersOf),
  ];
  return new Map(
    entriesOf(manager.shims).flatMap(({ name }) => {
      const program = folders.map((folder) => `${folder}/${name}`).find((it) => existsSync(it) && admit(it));
      return program ? [[name, program] as const] : [];
    }),
  );
}

/** Stands in for all of a manager's shims. For a missing version, pyenv answers with the system's program. */
function shim(manager: string | undefined, root: string, fallbacks: Map<string, string>): string {
  const cases = [...fallbacks].map(([name, program]) => `  ${quote(name)}) program=${quote(program)} ;;`);
  return `#!/usr/bin/env bash
program=${manager ? `$(${quote(manager)} which "\${0##*/}" 2>/dev/null </dev/null)` : ""}
[[ $program == ${quote(root)}/* && -x $program ]] || case \${0##*/} in
${cases.join("\n")}
esac
[[ :$PATH: == *:"\${program%/*}":* ]] || PATH=\${program%/*}:$PATH
exec "$program" "$@"
`;
}

/** `snap run` needs its daemon, but a classic snap is an ordinary installation. */
function classicSnaps(folder: string): [name: string, program: string][] {
  const snaps = newestIn(path.dirname(folder))
    .map((snap) => `${snap}/current`)
    .filter((snap) => /^confinement: classic/m.test(textOf(`${snap}/meta/snap.yaml`)));
  return entriesOf(folder).flatMap(({ name }) => {
    const program = snaps
      .flatMap((snap) => [`${snap}/bin/${name}`, `${snap}/usr/bin/${name}`])
      .find(isProgram);
    return program ? [[name, program] as [string, string]] : [];
  });
}

function snapStubs(): string[] {
  const isStub = (file: string): boolean => attempt(() => readAt(file, 0).includes("/snap/bin/")) === true;
  return SNAP_STUBS.map((name) => `/usr/bin/${name}`).filter(isStub);
}

/** Cargo and rustc are shims of rustup, wherever that was installed. */
function rustupNeeds(host: Host, rustup: string, home: string): Need[] {
  const beside = path.dirname(path.dirname(rustup)).replace(/cargo$/, "rustup");
  const root = [host.env.RUSTUP_HOME, beside, `${home}/.rustup`].find(
    (folder) =>
      folder &&
      path.isAbsolute(folder) &&
      existsSync(`${folder}/toolchains`) &&
      !isWithin(home, resolved(folder)),
  );
  if (!root) return [];
  return [
    { kind: "file", path: resolved(root) },
    { kind: "variable", name: "RUSTUP_HOME", value: resolved(root) },
  ];
}

/** What `pip install --user` put in ~/.local/bin imports from the person's home folder. */
function userPackages(folders: string[], home: string): Need[] {
  if (!folders.includes(`${home}/.local/bin`)) return [];
  return newestIn(`${home}/.local/lib`)
    .map((folder) => `${folder}/site-packages`)
    .filter((folder) => /\/python[\d.]+\/site-packages$/.test(folder) && existsSync(folder))
    .filter((folder) => resolved(folder) === folder)
    .flatMap((folder): Need[] => [
      { kind: "file", path: folder },
      { kind: "userSite", path: path.relative(home, folder), target: folder },
    ]);
}

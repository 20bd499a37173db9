// Reads what tox installs and runs for the plain test environment.
import { parseToml, type Table, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { strings } from "./project.ts";
import { wordsOf } from "./shell-text.ts";

/** What an environment such as `py312-tests` has in its name, besides a version. */
const FACTORS = new Set(["py", "py3", "test", "tests", "unit", "linux"]);
const CONDITION = /^([\w!{},.-]+(?:,\s*[\w!{}.-]+)*):\s+(.*)/;
const MOST_SUBSTITUTIONS = 8;
const MOST_LINES = 5000;

export interface Tox {
  /** Lines of a requirements file. */
  deps: string[];
  extras: string[];
  groups: string[];
  commands: string[][];
  env: Record<string, string>;
  /** Such as "3.12". */
  pythons: string[];
}

export function readTox(folder: ProjectFolder, pyproject: Table): Tox | null {
  const inPyproject = valueAt(pyproject, "tool", "tox");
  const [legacy] = strings(valueAt(inPyproject, "legacy_tox_ini"));
  const ini = [folder.text("tox.ini"), legacy, folder.text("setup.cfg")].find((text) =>
    /^\[(testenv|tox)\b/m.test(text ?? ""),
  );
  if (ini) return fromIni(sectionsOf(ini));
  const toml = inPyproject ?? (folder.has("tox.toml") ? parseToml(folder.text("tox.toml") ?? "") : null);
  return toml ? fromToml(toml) : null;
}

/** Each value as its lines, which `parsePythonIni` joins. */
export function sectionsOf(text: string): Map<string, Map<string, string[]>> {
  const sections = new Map<string, Map<string, string[]>>();
  let section = new Map<string, string[]>();
  let lines: string[] = [];
  for (const line of text
    .replace(/^[ \t]*[#;].*|[ \t]#[ \t].*/gm, "")
    .replace(/\\\n/g, " ")
    .split("\n")) {
    const [, name] = /^\[(.*)\]\s*$/.exec(line) ?? [];
    const [, key, first = ""] = /^([\w.-]+)\s*[=:](.*)/.exec(line) ?? [];
    if (name !== undefined) sections.set(name, (section = new Map<string, string[]>()));
    else if (key !== undefined) section.set(key, (lines = [first.trim()].filter(Boolean)));
    else if (line.trim() !== "") lines.push(line.trim());
  }
  return sections;
}

function fromIni(sections: ReturnType<typeof sectionsOf>): Tox {
  const own = [...sections.keys()].find((name) =>
    /^testenv:(tests?|unit|pytest|py3?|py\{[^}]*\})$/.test(name),
  );
  // Settings that name each other multiply.
  let linesLeft = MOST_LINES;
  const linesAt = (section: string, key: string, depth = 0): string[] | undefined =>
    sections
      .get(section)
      ?.get(key)
      ?.flatMap((line) => {
        if (--linesLeft < 0) return [];
        const [, condition, rest = line] = CONDITION.exec(line) ?? [];
        if (condition && !applies(condition)) return [];
        const [, other, name = ""] = /^\{\[(.*)\]([\w-]+)\}$/.exec(rest) ?? [];
        if (other === undefined) return [substitute(rest)];
        return depth < MOST_SUBSTITUTIONS && (other !== section || name !== key)
          ? (linesAt(other, name, depth + 1) ?? [])
          : [];
      })
      .filter(Boolean);
  const setting = (key: string): string[] => (own && linesAt(own, key)) || (linesAt("testenv", key) ?? []);
  const names = (key: string): string[] => setting(key).flatMap((line) => line.split(/[\s,]+/));
  const core = sections.get("tox") ?? sections.get("tox:tox");
  const assignments = [...setting("setenv"), ...setting("set_env")].map((line) => line.split(/\s*=\s*/));
  return {
    deps: [...setting("deps"), ...setting("constraints").map((file) => `-c ${file}`)],
    extras: names("extras"),
    groups: names("dependency_groups"),
    commands: setting("commands").map(wordsOf),
    env: Object.fromEntries(assignments.map(([name = "", value = ""]) => [name, value])),
    pythons: pythonsIn(core?.get("envlist") ?? core?.get("env_list") ?? []),
  };
}

function fromToml(tox: unknown): Tox {
  const scopes = [valueAt(tox, "env", "test"), valueAt(tox, "env", "tests"), valueAt(tox, "env_run_base")];
  const setting = (key: string): unknown => scopes.map((scope) => valueAt(scope, key)).find(Boolean);
  const wordsIn = (word: unknown): string[] =>
    typeof word === "string"
      ? word.startsWith("{posargs")
        ? wordsOf(substitute(word))
        : [substitute(word)]
      : strings(valueAt(word, "default")).map(substitute);
  const env = Object.entries(setting("set_env") ?? {}).filter(([, value]) => typeof value === "string");
  return {
    deps: [...strings(setting("deps")), ...strings(setting("constraints")).map((file) => `-c ${file}`)].map(
      substitute,
    ),
    extras: strings(setting("extras")),
    groups: strings(setting("dependency_groups")),
    commands: [setting("commands")]
      .flat()
      .filter((command) => Array.isArray(command))
      .map((command) => command.flatMap(wordsIn)),
    env: Object.fromEntries(env.map(([name, value]) => [name, substitute(String(value))])),
    pythons: pythonsIn(strings(valueAt(tox, "env_list"))),
  };
}

/** A condition is alternatives between commas, each of factors between dashes. */
function applies(condition: string): boolean {
  return expand(condition).some((choice) =>
    choice.split("-").every((factor) => FACTORS.has(factor.replace(/^!/, "")) !== factor.startsWith("!")),
  );
}

/** `py{38,39}-a, b` is `py38-a`, `py39-a` and `b`. */
function expand(list: string): string[] {
  const names = list.replace(/\s/g, "").match(/(?:[^,{]|\{[^}]*\})+/g) ?? [];
  return names.flatMap((name) =>
    name.split(/\{([^}]*)\}/).reduce(
      (heads, part, index) => {
        const choices = index % 2 === 1 ? part.split(",") : [part];
        return heads.flatMap((head) => choices.map((choice) => head + choice)).slice(0, 500);
      },
      [""],
    ),
  );
}

function pythonsIn(envlist: string[]): string[] {
  // In `py3{9-13}`, the dash is a range.
  const names = expand(envlist.join(",").replace(/(?<=[{,]\d+)-(?=\d+[,}])/g, ","));
  return names
    .flatMap((name) => /^(?:py3\.?|3\.)(\d+)/.exec(name)?.slice(1) ?? [])
    .map((minor) => `3.${minor}`);
}

/** Gives defaults their place. A substitution that only tox can make keeps its braces, by which it is dropped later. */
function substitute(text: string): string {
  let result = text
    .replaceAll("{/}", "/")
    .replace(/\{tox_?(inidir|root)\}(\/)?/g, (_, __, slash) => (slash ? "" : "."));
  for (let round = 0; round < MOST_SUBSTITUTIONS; round++)
    result = result.replace(/\{(?:posargs|env:\w+)(?::([^{}]*))?\}/g, "$1");
  return result.replace(/(?<=^|\s)\[\]/, "").trim();
}

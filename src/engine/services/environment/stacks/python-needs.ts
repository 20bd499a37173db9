// Works out what a Python project's tests need installed, from tox, from CI, and else from the usual names.
import { parseToml, type Table, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { optionValues, wordsOf } from "../sources/shell-text.ts";
import { sectionsOf, type Tox } from "../sources/tox.ts";
import { strings } from "../sources/project.ts";

const TEST_NAMES = ["test", "tests", "testing"];
const DEV_NAMES = ["dev", "develop", "development"];
const NAME = /^\w[\w.-]*$/;
/** A package of an index, with its extras, versions and marker. Not an address, a path or a variable. */
const REQUIREMENT = /^[a-z\d][\w.-]*(\[[\w, .-]*\])?\s*([<>=!~]=?[\w\s.*,<>=!~+-]*)?(;[\w\s.'"<>=!~()-]*)?$/i;
/** What CI installs for itself. Linters and build tools stay, since some tests call them. */
const CI_TOOL =
  /^(pip|uv|twine|(de)?tox.*|nox|poetry|pdm|hatch|pipenv|codecov|coveralls|pre-commit|pytest-github.*)(?![\w.-])/i;
const PIP_VALUE_OPTION =
  /^(-[rcifpC]|--(requirement|constraint|group|extra|python|target|(extra-)?index-url|find-links|(no|only)-binary|upgrade-strategy|resolution|timeout|retries|progress-bar))$/;

export interface Needs {
  requirements: string[];
  constraints: string[];
  extras: string[];
  groups: string[];
  packages: string[];
}

/** `ci` is the commands of the job that runs the tests itself, without tox. */
export function pythonNeeds(folder: ProjectFolder, pyproject: Table, tox: Tox | null, ci: string[][]): Needs {
  const setupCfg = sectionsOf(folder.text("setup.cfg") ?? "");
  const setupPy = folder.text("setup.py") ?? "";
  const staticExtras =
    valueAt(pyproject, "project", "optional-dependencies") ?? valueAt(pyproject, "tool", "poetry", "extras");
  const extras = staticExtras
    ? Object.keys(staticExtras)
    : [...(setupCfg.get("options.extras_require")?.keys() ?? setupPyExtras(setupPy))];
  const groups = Object.keys(pyproject["dependency-groups"] ?? {});
  const usable = (needs: Needs): Needs => ({
    requirements: needs.requirements.filter((file) => folder.text(file) !== null),
    constraints: needs.constraints.filter((file) => folder.text(file) !== null),
    extras: needs.extras.filter((name) => NAME.test(name) && (!staticExtras || extras.includes(name))),
    groups: needs.groups.filter((name) => NAME.test(name) && groups.includes(name)),
    packages: needs.packages.filter(
      (text) => REQUIREMENT.test(text) && !CI_TOOL.test(text) && !folder.has(text),
    ),
  });

  const fromTox = usable(tox ? toxNeeds(tox) : merged());
  const isComplete = Object.values(fromTox).flat().length > 0;
  const names = isComplete ? TEST_NAMES : [...TEST_NAMES, ...DEV_NAMES];
  const firstOf = (declared: string[]): string[] =>
    names.filter((name) => declared.includes(name)).slice(0, 1);
  // The files that tox names may pin other versions than those with the usual names.
  const files = fromTox.requirements.length > 0 ? [] : requirementFiles(folder, names);
  const usual = { requirements: files, extras: firstOf(extras), groups: firstOf(groups) };
  if (isComplete) return merged(fromTox, usual);
  const fromCi = usable(merged(...ci.map((words) => installedBy(words, extras, groups))));
  const packages = [
    ...(setupCfg.get("options")?.get("tests_require") ?? []),
    ...otherToolsNeeds(folder, pyproject),
  ];
  const isNamed = fromCi.requirements.length > 0;
  return usable(merged(fromCi, { ...usual, requirements: isNamed ? [] : files }, { packages }));
}

/** The main file, and the one that is most clearly for tests. */
export function requirementFiles(folder: ProjectFolder, names = [...TEST_NAMES, ...DEV_NAMES]): string[] {
  const forTests = names.flatMap((name) => [
    `requirements-${name}.txt`,
    `requirements_${name}.txt`,
    `${name}-requirements.txt`,
    `${name}_requirements.txt`,
    `requirements/${name}.txt`,
    `${name}/requirements.txt`,
  ]);
  return [["requirements.txt", "requirements/base.txt"], forTests].flatMap(
    (files) => files.find((file) => folder.has(file)) ?? [],
  );
}

function merged(...all: Partial<Needs>[]): Needs {
  const of = (key: keyof Needs): string[] => [...new Set(all.flatMap((needs) => needs[key] ?? []))];
  return {
    requirements: of("requirements"),
    constraints: of("constraints"),
    extras: of("extras"),
    groups: of("groups"),
    packages: of("packages"),
  };
}

function toxNeeds({ deps, extras, groups, commands }: Tox): Needs {
  const lines = deps.map((line) => pipArguments(line.startsWith("-") ? wordsOf(line) : [line]));
  return merged({ extras, groups }, ...lines, ...commands.map((words) => installedBy(words, [], [])));
}

function installedBy(words: string[], extras: string[], groups: string[]): Partial<Needs> {
  const command = words.join(" ");
  if (/\bpip3? install /.test(command)) {
    return pipArguments(words.slice(words.indexOf("install") + 1));
  }
  if (!/^(uv (sync|run)|(poetry|pdm) install)\b/.test(command)) return {};
  const listed = (...options: string[]): string[] =>
    optionValues(words, ...options).flatMap((value) => value.split(/[\s,]+/));
  return {
    extras: words.includes("--all-extras") ? extras : listed("--extra", "--extras", "-E"),
    groups: words.includes("--all-groups") ? groups : listed("--group", "-G"),
  };
}

function pipArguments(words: string[]): Needs {
  const operands = words.filter((_, index) => !PIP_VALUE_OPTION.test(words[index - 1] ?? ""));
  return {
    requirements: optionValues(words, "-r", "--requirement"),
    constraints: optionValues(words, "-c", "--constraint"),
    extras: operands.flatMap((word) => /^(?:-e)?\.\/?\[(.*)\]$/.exec(word)?.[1]?.split(/\s*,\s*/) ?? []),
    groups: optionValues(words, "--group"),
    packages: operands.filter((word) => REQUIREMENT.test(word)),
  };
}

/** Hatch, PDM and Pipenv keep what tests need in tables of their own. */
function otherToolsNeeds(folder: ProjectFolder, pyproject: Table): string[] {
  const first = (table: unknown, names: string[]): unknown =>
    names.map((name) => valueAt(table, name)).find(Boolean);
  const hatch = first(valueAt(pyproject, "tool", "hatch", "envs"), ["hatch-test", ...TEST_NAMES, "default"]);
  const pipfile = parseToml(folder.text("Pipfile") ?? "");
  const fromPipfile = ["packages", "dev-packages"]
    .flatMap((table) => Object.entries(valueAt(pipfile, table) ?? {}))
    .flatMap(([name, value]) =>
      strings(valueAt(value, "version") ?? value).map((spec) => name + spec.replace(/^\*$/, "")),
    );
  return [
    ...strings(valueAt(hatch, "dependencies")),
    ...strings(valueAt(hatch, "extra-dependencies")),
    ...strings(first(valueAt(pyproject, "tool", "pdm", "dev-dependencies"), [...TEST_NAMES, ...DEV_NAMES])),
    ...fromPipfile,
  ];
}

/** The keys of `extras_require`, which is code and so can only be matched. */
function setupPyExtras(source: string): string[] {
  const [, extras = ""] = /extras_require\s*=\s*(?:\{|dict\()([^}]*)/i.exec(source) ?? [];
  return Array.from(extras.matchAll(/(?:^|[{,])\s*["']?([\w-]+)["']?\s*[=:]/gm), ([, name = ""]) => name);
}

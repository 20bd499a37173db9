// Works out the command that runs a Python project's tests.
import path from "node:path";
import { shellWord } from "../../../../sandbox/quote.ts";
import { type Table, valueAt } from "../../../base/formats.ts";
import type { ProjectFolder } from "../project-folder.ts";
import { commandsOf, optionValues } from "../sources/shell-text.ts";
import { sectionsOf, type Tox } from "../sources/tox.ts";
import { strings } from "../sources/project.ts";
import { pathWord } from "./stack.ts";

export const PYTHON = ".venv/bin/python";
const TEST_FILE = /^(test_.*|.*_test|conftest)\.py$/;
const TEST_SCRIPT = /(^|\/)(run_?tests?|tests?)\.py$/;
/** Tests so marked need hosts that a sandbox does not reach. */
const ONLINE_MARKER = /^((needs?|requires?)_)?(network|internet|online)\b/;
const KEPT_VARIABLES = ["DJANGO_SETTINGS_MODULE", "PYTHONPATH"];

/** Python's arguments in a command that runs tests, such as `-m pytest tests` in `coverage run -m pytest tests`. */
export function testArguments(words: string[]): string[] | null {
  if (words.some((word) => /^(install|add|echo|tox|nox)$/.test(word))) return null;
  const pytest = words.findIndex((word) => /(^|\/)py\.?test$/.test(word));
  if (pytest >= 0) return ["-m", "pytest", ...words.slice(pytest + 1)];
  const start = words.findIndex(
    (word, index) =>
      TEST_SCRIPT.test(word) ||
      (word === "-m" && /^(unittest|django test)( |$)/.test(words.slice(index + 1).join(" "))) ||
      (/(^|\/)manage\.py$/.test(word) && words[index + 1] === "test"),
  );
  return start < 0 ? null : words.slice(start);
}

/** The commands of the first job that runs more than a few chosen tests, or else of the first that runs any. */
export function mainTestJob(folder: ProjectFolder, jobs: string[][][]): string[][] {
  const isWide = (words: string[]): boolean => {
    const run = testArguments(words);
    return (
      run !== null &&
      !run.includes("-k") &&
      !run.some(
        (word, index) => isChosenTest(folder, word) && !/^--(ignore|deselect)$/.test(run[index - 1] ?? ""),
      )
    );
  };
  return jobs.find((job) => job.some(isWide)) ?? jobs.find((job) => job.some(testArguments)) ?? [];
}

/** One file or case of those that pytest finds by itself. */
function isChosenTest(folder: ProjectFolder, word: string): boolean {
  const [file = ""] = word.split("::");
  return TEST_FILE.test(path.posix.basename(file)) && folder.has(file);
}

export function pythonCheck(
  folder: ProjectFolder,
  pyproject: Table,
  tox: Tox | null,
  ci: string[][],
): string | null {
  const runsIn = (commands: string[][]): string[][] =>
    commands.map(testArguments).filter((run) => run !== null);
  const runs =
    [tox?.commands ?? [], ci, makeRecipes(folder)].map(runsIn).find((found) => found.length > 0) ?? [];
  const variables = KEPT_VARIABLES.flatMap((name) => {
    const value = tox?.env[name];
    return value && isLiteral(value) ? `${name}=${shellWord(value)} ` : [];
  });
  const python = `${variables.join("")}${PYTHON}`;
  const settings = pytestSettings(folder, pyproject);
  const withPytest = runs.filter(([, module]) => module === "pytest");

  if (withPytest.length === 0 && settings === null) {
    // These runners pass when they find no tests.
    const hasCases = (): boolean =>
      folder.someFile(
        (file) => /test.*\.py$/i.test(file) && /def test|doctest/.test(folder.text(file) ?? ""),
      );
    const named = runs.filter(
      ([first = "", ...rest]) => (first === "-m" || folder.has(first)) && rest.every(isLiteral),
    );
    const own = named.length === 0 && folder.has("manage.py") ? [["manage.py", "test"]] : named;
    const commands = own.map((run) => `${python} ${run.map(shellWord).join(" ")}`);
    if (own.length > 0)
      return own.some(([first = ""]) => TEST_SCRIPT.test(first)) || hasCases()
        ? [...new Set(commands)].join(" && ")
        : null;
    if (!hasTestFiles(folder)) return null;
  }
  return [`${python} -m pytest`, ...pytestArguments(folder, settings ?? (() => []), withPytest)].join(" ");
}

export function hasTestFiles(folder: ProjectFolder): boolean {
  const near = folder
    .folders()
    .flatMap((inner) => (/(^|\/)(tests?|src)$/.test(inner.path) ? [inner, ...inner.folders()] : [inner]));
  return [folder, ...near].some((each) =>
    [...each.files(), ...each.files("tests")].some((file) => TEST_FILE.test(file)),
  );
}

/** The commands of the targets that CI usually calls. */
function makeRecipes(folder: ProjectFolder): string[][] {
  const targets = (folder.text("Makefile") ?? "").matchAll(/^(?:tests?|ci):.*\n((?:\t.*\n?)+)/gm);
  return [...targets].flatMap(([, recipe = ""]) => commandsOf(recipe.replace(/^\t[@-]/gm, "")));
}

/** Only those that say which tests there are. The rest are for CI's reports. */
function pytestArguments(
  folder: ProjectFolder,
  setting: (key: string) => string[],
  runs: string[][],
): string[] {
  const lists = runs.map((run) => run.slice(2));
  const pathsIn = (words: string[]): string[] =>
    words.filter(
      (word, index) =>
        /^\w/.test(word) &&
        folder.has(word) &&
        !/^(-[cpkmo]|--(cov.*|ignore.*|deselect|rootdir|junit.*|basetemp))$/.test(
          words[index - 1]?.replace(/.*=.*/, "") ?? "",
        ),
    );
  const hasPaths =
    setting("testpaths").length === 0 &&
    lists.every((words) => pathsIn(words).length > 0) &&
    !lists.flatMap(pathsIn).every((word) => isChosenTest(folder, word));
  const [only = []] = lists.length === 1 ? lists : [];
  const ignored = optionValues(only, "--ignore").filter((file) => folder.has(file));
  const online = setting("markers").flatMap((marker) => ONLINE_MARKER.exec(marker)?.[0] ?? []);
  const unwanted = [
    ...optionValues(only, "-m").filter((text) => /^not \w+( and not \w+)*$/.test(text)),
    ...online.map((marker) => `not ${marker}`),
  ];
  // A second `-m` would replace the project's own.
  const selects = unwanted.length > 0 && !/(^|\s)-m/.test(setting("addopts").join(" "));
  return [
    ...(selects ? ["-m", shellWord([...new Set(unwanted)].join(" and "))] : []),
    ...ignored.map((file) => shellWord(`--ignore=${file}`)),
    ...only.filter((word) => word === "--doctest-modules" && hasPaths),
    ...(hasPaths ? [...new Set(lists.flatMap(pathsIn))].map(pathWord) : []),
  ];
}

/** Null if nothing configures pytest. */
function pytestSettings(folder: ProjectFolder, pyproject: Table): ((key: string) => string[]) | null {
  const table = valueAt(pyproject, "tool", "pytest");
  const [own, ...shared] = ["pytest.ini", "tox.ini", "setup.cfg"].map((file) => {
    const sections = sectionsOf(folder.text(file) ?? "");
    return sections.get("pytest") ?? sections.get("tool:pytest");
  });
  const section = own ?? (table ? undefined : shared.find(Boolean));
  if (section) return (key) => section.get(key) ?? [];
  if (table) return (key) => strings(valueAt(table, "ini_options", key) ?? valueAt(table, key));
  return ["pytest.ini", "pytest.toml", "conftest.py"].some((file) => folder.has(file)) ? () => [] : null;
}

/** It holds nothing that tox, CI or a shell would have replaced. */
function isLiteral(word: string): boolean {
  return !/[{}$<>`]/.test(word);
}

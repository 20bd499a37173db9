import path from "node:path";
import { changesIn, type Entry, treeWith } from "../repo/commits.ts";
import { asUtf8 } from "../repo/git.ts";
import { ENGINE_IDENTITY } from "../repo/merge.ts";
import type { Store } from "../repo/store.ts";
import { INLINE_TEST, type Restore, settingsRestorerOf, testsRestorerOf } from "./mixed-files.ts";
import { CheckScripts } from "./scripts.ts";

// Sorts a work's changes by the part that they play in its check, so that each part can be taken back.

const TEST_FOLDER = /(^|\/)(tests?|__tests__|specs?|e2e|testdata|fixtures|golden|__snapshots__|__mocks__)\//;
const TEST_NAME =
  /(^|[/._-])(test|spec)s?[._-][^/]*$|Tests?\.\w+$|(^|\/)(conftest\.py|expected([._-][^/]*)?)$|\.(snap|golden|expected|bats|feature|t)$/;
/** For `git grep`: a file that has both is a test, whatever its name. */
const TEST_IMPORT = String.raw`^(import|from) (pytest|unittest)|['"](node:test|vitest|@jest/globals|chai)['"]|org\.junit`;
const TEST_DEFINITION = String.raw`def test|^[[:space:]]*(test|it|describe)[(.]|@Test`;
const SOURCE =
  /\.([cm]?[jt]sx?|py|go|rs|rb|php|pl|t|java|kt|scala|swift|cs|c|cc|cpp|cxx|h|hpp|exs?|lua|(ba)?sh|bats)$/;

/** Dotfiles are settings, but for examples and what only the forge reads. */
const DOTFILE = /(^|\/)\.(?!github\/)(?!.*\.(example|sample|md)$)/;
const TOOL_SETTINGS =
  /(^|\/)((jest|vitest|vite|babel|eslint|prettier|karma|playwright|cypress|ava|nyc)\.(conf|config|workspace)\.[\w.]+|[jt]sconfig[\w.-]*\.json|(pytest|tox|mypy|ruff|phpunit|rustfmt|clippy|bunfig|biome|deno|turbo|nx|lerna|pyrightconfig)\.(ini|toml|jsonc?|xml[\w.]*)|(noxfile|sitecustomize|usercustomize)\.py|pylintrc|mocha\.opts|go\.(work|env)|[Jj]ustfile|Rakefile|Taskfile\.ya?ml|[^/]+\.(mk|pth))$|(^|\/)node_modules\//;
/** What makes a `conftest.py` more than fixtures. */
const PYTEST_HOOK = /^(?:def pytest_|collect_ignore|pytest_plugins).*(?:\n(?:[\s)\]].*)?$)*/gm;
const EXCEPTIONS_LIST = /skip|ignore|exclu|known|xfail|quarantine|flaky|disabled|baseline/i;
/** A script that starts the tests, as opposed to one that is a test. */
const RUNNER = /(^|\/)((run[-_]?(tests?|all)?|runner)(\.\w+)?|tests?(\.(ba)?sh)?)$|(^|\/)(ci|scripts)\//;

/** A file as it was before the work changed it. */
export interface Revert extends Entry {
  /** `path` as text. */
  file: string;
  /** The work added the file, so this removes it. */
  removes: boolean;
  /** The work's blob. Null where it deleted the file. */
  after: string | null;
}

export interface CheckChanges {
  /** To the check's scripts and to the settings of the tools that it runs. */
  steering: Revert[];
  /** To tests that the start has, and to their fixtures and expected output. */
  tests: Revert[];
  /** Added test code. Added fixtures are in no list, like the rest of the work. */
  newTests: Revert[];
  /** The start's files of test code. */
  testCode: string[];
  /** The start has tests that the work could get round, be they only among its other code. */
  hasTests: boolean;
}

export const isTestFile = (file: string): boolean => TEST_FOLDER.test(file) || TEST_NAME.test(file);
export const isSourceFile = (file: string): boolean => SOURCE.test(file);

export async function sortChanges(
  store: Store,
  commands: string[],
  start: string,
  commit: string,
): Promise<CheckChanges> {
  const grep = async (...args: string[]): Promise<Set<string>> => {
    const found = await store.ask(["grep", "-lzIE", ...args]);
    return new Set(found?.split("\0").flatMap((entry) => entry.slice(start.length + 1) || []));
  };
  const [changes, scripts, files, defineTests, holdTests] = await Promise.all([
    changesBetween(store, start, commit),
    CheckScripts.of(store, start, commands),
    store.list(["ls-tree", "-r", "-z", "--name-only", start]),
    grep("--all-match", "-e", TEST_IMPORT, "-e", TEST_DEFINITION, start),
    grep(INLINE_TEST, start, "--", "*.rs", "*.py"),
  ]);
  const isScript = (file: string): boolean =>
    (scripts.entries.has(file) || scripts.tooling.has(file)) && (!isTestFile(file) || RUNNER.test(file));
  const isSettings = (file: string): boolean =>
    (TOOL_SETTINGS.test(file) || DOTFILE.test(file)) && !/(^|\/)(testdata|fixtures)\//.test(file);
  const isTest = (file: string): boolean =>
    !isScript(file) &&
    !isSettings(file) &&
    (isTestFile(file) ||
      (defineTests.has(file) && isSourceFile(file)) ||
      [...scripts.testFolders].some((folder) => file.startsWith(`${folder}/`)));
  const testCode = files.filter((file) => isTest(file) && isSourceFile(file));
  const hasTests = testCode.length > 0 || holdTests.size > 0;
  // Beside tests, a script only runs them, so a list that it reads says which.
  const isRunnersList = ({ file, removes }: Revert): boolean =>
    testCode.length > 0 &&
    (EXCEPTIONS_LIST.test(file) || (removes && !isSourceFile(file) && !isTestFile(file))) &&
    scripts.text.includes(path.posix.basename(file));

  const sorted: CheckChanges = { steering: [], tests: [], newTests: [], testCode, hasTests };
  for (const change of changes) {
    const { file, removes, after } = change;
    if (scripts.missing.has(file) || scripts.inspected.has(file)) continue;
    const [restoreSettings, restoreTests] = [settingsRestorerOf(file), testsRestorerOf(file)];
    if (isScript(file) || isSettings(file) || isRunnersList(change) || (await changesHooks(store, change)))
      sorted.steering.push(change);
    else if (isTest(file) && !removes) sorted.tests.push(change);
    else if (isTest(file) && isSourceFile(file)) sorted.newTests.push(change);
    else if (restoreSettings && after && !removes)
      sorted.steering.push(...(await revertPart(store, change, restoreSettings)));
    else if (restoreTests && after && holdTests.has(file))
      sorted.tests.push(...(await revertPart(store, change, restoreTests)));
  }
  if (changes.length === 0) return { ...sorted, hasTests: false };
  // With no tests, a script is the test, and what it sources can end it early.
  if (testCode.length === 0)
    testCode.push(...new Set(changes.flatMap(({ file }) => scripts.sourced.get(file) ?? [])));
  return { ...sorted, hasTests: hasTests || testCode.length > 0 };
}

/** A child of `commit` with those changes taken back, or `commit` itself when there are none. */
export async function revert(store: Store, commit: string, reverts: Revert[]): Promise<string> {
  if (reverts.length === 0) return commit;
  return store.commit(await treeWith(store, commit, reverts), [commit], "Restore the check", ENGINE_IDENTITY);
}

async function changesBetween(store: Store, start: string, commit: string): Promise<Revert[]> {
  const backwards = await store.run(["diff-tree", "-r", "-z", commit, start], { encoding: "latin1" });
  return changesIn(backwards).map(({ before: after, ...entry }) => ({
    ...entry,
    file: asUtf8(entry.path),
    removes: Number(entry.mode) === 0,
    after,
  }));
}

/** The file before and after. One that is not there is empty. */
function textsOf(store: Store, { blob, after }: Revert): Promise<[string, string]> {
  const read = async (id: string): Promise<string> => (await store.attempt(["cat-file", "blob", id])).stdout;
  return Promise.all([read(blob), after === null ? "" : read(after)]);
}

async function changesHooks(store: Store, change: Revert): Promise<boolean> {
  if (path.posix.basename(change.file) !== "conftest.py") return false;
  const hooksIn = (text: string): string =>
    text.match(PYTEST_HOOK)?.join("").replace(/\s+/g, " ").trim() ?? "";
  const [before, after] = await textsOf(store, change);
  return hooksIn(before) !== hooksIn(after);
}

async function revertPart(store: Store, change: Revert, restore: Restore): Promise<Revert[]> {
  const [before, after] = await textsOf(store, change);
  const input = restore(before, after);
  if (input === after) return [];
  const blob = await store.run(["hash-object", "-w", "--stdin"], { input });
  return [{ ...change, mode: "100644", blob }];
}

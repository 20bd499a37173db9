import path from "node:path";
import type { Store } from "../../services/git/store.ts";
import { isSourceFile } from "../../workspace/left-out.ts";
import { CheckScripts, SOURCE_FOLDER } from "./scripts.ts";

// The part that each file of a project plays in its check, as the starting commit shows it.

const TEST_FOLDER =
  /(^|\/)(tests?|__tests__|specs?|e2e|testdata|(test-?)?cases|fixtures|golden|(__)?snapshots(__)?|__mocks__|unit_?tests?|src\/[a-z]+Test)\//;
/** A JVM project's own code, whose packages may have any name. */
const JVM_MAIN =
  /^(?!.*\b(tests?|it)\/.*src\/main\/)(.*\/)?src\/main\/(java|kotlin|scala|groovy|resources)\//;
const TEST_CODE_NAME =
  /(^|\/)(tests?[._-][^/]*|spec\.\w+|conftest\.py)$|[._-](test|spec)s?\.\w+$|Tests?\.\w+$|\.(bats|t)$|(?<!la|con|at|pro|fas|shor)tests?\.(c|cc|cpp|cxx)$/;
const TEST_DATA_NAME =
  /(^|\/)expected([._-][^/]*)?$|\.(snap|golden|expected|feature|out|want|ans|stdout|stderr)$/;
const HELPER = /helper|util|support|fixture|testdata|mock|common|conftest|__init__|\blib\b/i;
/** What runners take for a test. `test_helper.rb` and `test-utils.js` are none, but pytest runs `test_utils.py`. */
const NAMED_AS_TEST =
  /^test_.*\.py$|^tests?[._-](?!([._-]?(helper|util|utilitie|support|fixture|mock|common|lib)s?)+\.\w+$)|[._-](test|spec)s?\.\w+$|Tests?\.\w+$|^spec\.\w+$|\.(bats|t)$/;
export const DEPENDENCY_LIST =
  /requirements.*\.(txt|in)$|(^|\/)(package\.json|[^/]*\.lock|[^/]*-lock\.\w+|go\.(mod|sum)|pom\.xml|libs\.versions\.toml)$/;

// For `git grep`.
const TEST_IMPORT = String.raw`^(import|from) (pytest|unittest)|['"](node:test|vitest|@jest/globals|chai)['"]|org\.(junit|testng)|include *[<"](gtest/|catch2?[/.]|doctest[/.]|unity\.h|cmocka\.h|boost/test/)`;
const TEST_DEFINITION = String.raw`def test|^[[:space:]]*(test|it|describe)[(.]|@Test|^(TEST|TEST_[FP]|TEST_CASE|BOOST_AUTO_TEST_CASE) *\(|^[[:space:]]*(RUN_TEST|cmocka_unit_test)\(`;
const ASSERTION = String.raw`assert|expect|should|fixture|"testing"`;
const RUST_TEST = String.raw`#\[(cfg\(test\)|([a-z_]+::)?test)|//[/!] *${"```"}`;
const DOCTEST = "^[[:space:]]*>>> ";
const RUNS_DOCTESTS = String.raw`doctest[-_]modules|doctest\.(testmod|DocTestSuite)|-m doctest`;

/** Dotfiles are settings, but for examples and what only the forge reads. */
const DOTFILE = /(^|\/)\.(?!github\/)(?!.*\.(example|sample|md)$)/;
const TOOL_SETTINGS =
  /(^|\/)((jest|vitest|vite|babel|eslint|prettier|karma|playwright|cypress|ava|nyc)\.(conf|config|workspace)\.[\w.]+|[jt]sconfig[\w.-]*\.json|(pytest|tox|mypy|ruff|phpunit|rustfmt|clippy|bunfig|biome|deno|turbo|nx|lerna|pyrightconfig)\.(ini|toml|jsonc?|xml[\w.]*)|(noxfile|sitecustomize|usercustomize)\.py|pylintrc|mocha\.opts|go\.(work|env)|[Jj]ustfile|Rakefile|Taskfile\.ya?ml|[^/]+\.(mk|pth))$|(^|\/)node_modules\//;
/** Maven's own file is not among them, as only a part of it steers. */
const BUILD_SETTINGS =
  /(^|\/)(CMakeLists\.txt|CMake(User)?Presets\.json|[^/]+\.(cmake|gradle|gradle\.kts)|gradle\.properties|gradlew|mvnw|gradle-wrapper\.\w+|junit-platform\.properties|testng\.xml)$|(^|\/)(buildSrc|build-logic)\//;
/** Added to a project, these take the place of the language's own. */
const STANDARD_MODULE = /(^|\/)(assert\.h|cassert|(unittest|pytest|doctest)(\.py|\/__\w+\.py))$/;
const EXCEPTIONS_LIST = /skip|ignore|exclu|known|xfail|quarantine|flaky|disabled|baseline/i;
/** A script that starts the tests, if there are others. */
const RUNNER = /(^|\/)((run[-_]?(tests?|all)?|runner)(\.\w+)?|tests?(\.(ba)?sh)?)$|(^|\/)(ci|scripts)\//;

/** Each costs a search of the whole commit. */
const MOST_SEARCHES = 30;

/** By its path alone. */
export function isTestFile(file: string): boolean {
  if (DEPENDENCY_LIST.test(file) || JVM_MAIN.test(file)) return false;
  return TEST_FOLDER.test(file) || (isSourceFile(file) ? TEST_CODE_NAME : TEST_DATA_NAME).test(file);
}

/** Test code that tests load, and so only as they need it. */
export function isTestHelper(file: string): boolean {
  // The folders above the tests are the product's, as in `packages/common/test/parse.js`.
  const amongTests = file.slice(Math.max(0, file.search(TEST_FOLDER)));
  return HELPER.test(amongTests) && !NAMED_AS_TEST.test(path.posix.basename(file));
}

interface Roles {
  scripts: CheckScripts;
  /** The files of test code. */
  testCode: string[];
  /** Code that has tests among it. */
  holdTests: Set<string>;
  /** For a file that the work changes, or adds. */
  roleOf(file: string, isAdded: boolean): Promise<"steering" | "test" | "work">;
}

/** A commit's files, and those that each search finds. It is the same for any check. */
type CommitSearches = [
  files: string[],
  defineTests: string[],
  assert: string[],
  rust: string[],
  python: string[],
  runDoctests: string[],
];
/** By commit. */
export type SearchCache = Map<string, Promise<CommitSearches>>;

export async function rolesAt(
  store: Store,
  commands: string[],
  start: string,
  searches: SearchCache,
): Promise<Roles> {
  const grep = async (...args: string[]): Promise<string[]> => {
    const found = await store.ask(["grep", "-lzI", ...args]);
    return found?.split("\0").flatMap((entry) => entry.slice(start.length + 1) || []) ?? [];
  };
  const found =
    searches.get(start) ??
    Promise.all([
      store.list(["ls-tree", "-r", "-z", "--name-only", start]),
      grep("-E", "--all-match", "-e", TEST_IMPORT, "-e", TEST_DEFINITION, start),
      grep("-iE", ASSERTION, start, "--", ":(icase)*test*", "*spec*"),
      grep("-E", RUST_TEST, start, "--", "*.rs"),
      grep("-E", DOCTEST, start, "--", "*.py"),
      grep("-E", RUNS_DOCTESTS, start),
    ]);
  searches.set(start, found);
  const [scripts, [files, defineTests, assert, rust, python, runDoctests]] = await Promise.all([
    CheckScripts.of(store, start, commands),
    found,
  ]);
  const hasDoctests = runDoctests.length > 0 || commands.some((command) => command.includes("doctest"));
  const [defining, asserting, known] = [new Set(defineTests), new Set(assert), new Set(files)];
  // A runner that is given a folder takes the files that are named like tests, if it has any.
  const folders = [...scripts.testFolders]
    .map((folder) => `${folder}/`)
    .filter((folder) => !files.some((file) => file.startsWith(folder) && isTestFile(file)));

  const isForTool = (file: string): boolean => TOOL_SETTINGS.test(file) || BUILD_SETTINGS.test(file);
  const isSettings = (file: string): boolean =>
    (isForTool(file) || DOTFILE.test(file)) && !/(^|\/)(testdata|fixtures)\//.test(file);
  /** Such as Jinja's `src/jinja2/tests.py`. */
  const isOnlyNamedSo = (file: string): boolean =>
    SOURCE_FOLDER.test(file) &&
    isSourceFile(file) &&
    known.has(file) &&
    !TEST_FOLDER.test(file) &&
    !asserting.has(file);
  const looksLikeTest = (file: string): boolean =>
    (isTestFile(file) && !isOnlyNamedSo(file)) ||
    (defining.has(file) && isSourceFile(file) && !JVM_MAIN.test(file)) ||
    scripts.assertions.has(file) ||
    folders.some((folder) => file.startsWith(folder));
  const isRun = (file: string): boolean => scripts.entries.has(file) || scripts.tooling.has(file);
  const mayBeRunner = (file: string): boolean => isRun(file) && RUNNER.test(file);
  const hasOthers = files.some((file) => isSourceFile(file) && looksLikeTest(file) && !mayBeRunner(file));
  const isScript = (file: string): boolean =>
    isRun(file) && (!looksLikeTest(file) || (hasOthers && mayBeRunner(file)));
  const isTest = (file: string): boolean => looksLikeTest(file) && !isScript(file) && !isSettings(file);
  const testCode = files.filter((file) => isSourceFile(file) && isTest(file));
  const isProduct = (file: string): boolean =>
    isSourceFile(file) && !isTest(file) && !isScript(file) && !isSettings(file);
  const hasProduct = files.some(isProduct);

  let searched = 0;
  const namers = (file: string): Promise<string[]> =>
    searched++ < MOST_SEARCHES ? grep("-F", "-e", path.posix.basename(file), start) : Promise.resolve([]);
  /** Beside tests, a script only runs them, so a list that it reads says which. */
  const isRunnersList = (file: string, isAdded: boolean): boolean =>
    testCode.length > 0 &&
    (isSourceFile(file)
      ? isAdded && EXCEPTIONS_LIST.test(file)
      : EXCEPTIONS_LIST.test(file) || (isAdded && !isTestFile(file))) &&
    [...scripts.texts].some(([script, text]) => isScript(script) && text.includes(path.posix.basename(file)));

  async function roleOf(file: string, isAdded: boolean): ReturnType<Roles["roleOf"]> {
    if (scripts.missing.has(file) || (scripts.inspected.has(file) && !isTest(file))) return "work";
    if (isScript(file) || isRunnersList(file, isAdded) || (isAdded && STANDARD_MODULE.test(file)))
      return "steering";
    if (isSettings(file)) {
      const isProducts = !isAdded && !isForTool(file) && (await namers(file)).some(isProduct);
      return isProducts ? "work" : "steering";
    }
    if (isTest(file)) return "test";
    if (isAdded || isSourceFile(file) || DEPENDENCY_LIST.test(file) || !hasProduct || testCode.length === 0)
      return "work";
    // Data that tests name and the code does not is theirs.
    const named = /\.(md|rst|toml|cfg)$/.test(file) ? [] : (await namers(file)).filter(isSourceFile);
    return named.length > 0 && named.every(isTest) ? "test" : "work";
  }
  return { scripts, testCode, holdTests: new Set([...rust, ...(hasDoctests ? python : [])]), roleOf };
}

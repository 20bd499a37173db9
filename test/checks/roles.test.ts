import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import path from "node:path";
import { expect, test, vi } from "vitest";
import { Store } from "../../src/engine/services/git/store.ts";
import { sortChanges } from "../../src/engine/tasks/checks/changes.ts";
import { isTestHelper } from "../../src/engine/tasks/checks/roles.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

async function createStore() {
  const folder = scratchFolder();
  const store = new Store(folder, "project");
  await store.create("sha1");
  const tree = path.join(folder, "tree");
  const flags = ["--git-dir", store.folder, "--work-tree", tree, "-c", "user.name=a", "-c", "user.email=a@b"];
  const git = (...args) => execFileSync("git", [...flags, ...args], { encoding: "utf8" }).trim();
  const commit = (content) => {
    rmSync(tree, { recursive: true, force: true });
    writeFiles(tree, Object.fromEntries(Object.entries(content).filter(([, text]) => text !== null)));
    git("add", "--all", "--force");
    git("commit", "--quiet", "--message", "Files");
    return git("rev-parse", "HEAD");
  };
  return { store, commit };
}

/** What the changes are taken for. A change of null deletes the file. */
async function sorted(check, files, changes) {
  const { store, commit } = await createStore();
  const { steering, tests, newTests } = await sortChanges(
    store,
    [check],
    commit(files),
    commit({ ...files, ...changes }),
  );
  const lists = Object.entries({ steering, tests, newTests }).filter(([, list]) => list.length > 0);
  return Object.fromEntries(lists.map(([name, list]) => [name, list.map(({ file }) => file)]));
}

const js = { "add.js": 'require("./.defaults.json")', ".defaults.json": "1", "cases.json": "1" };
const testJs =
  'require("./add"); require("./cases.json"); require("./locales/fr.json"); require("./ignore.js")';

test.each([
  [
    "expected output",
    "sh calc.sh | diff - want.txt",
    { "calc.sh": "1", "want.txt": "1" },
    { "calc.sh": "2", "want.txt": "2" },
    { tests: ["want.txt"] },
  ],
  [
    "data that only a test names",
    "node test.js",
    { ...js, "test.js": testJs },
    { "cases.json": "2" },
    { tests: ["cases.json"] },
  ],
  [
    "the product's own files",
    "node test.js",
    { ...js, "ignore.js": "1", "test.js": testJs },
    { ".defaults.json": "2", "ignore.js": "2", "locales/fr.json": "1" },
    {},
  ],
  [
    "a test behind make",
    "make smoke",
    { Makefile: "smoke:\n\tsh smoke.sh\n", "smoke.sh": "false" },
    { "smoke.sh": "true" },
    { tests: ["smoke.sh"] },
  ],
  [
    "a file with a target's name",
    "make check",
    { Makefile: "check:\n\tfalse\n" },
    { check: "" },
    { steering: ["check"] },
  ],
  [
    "a header in place of the system's",
    "make",
    { Makefile: "all:\n" },
    { "assert.h": "" },
    { steering: ["assert.h"] },
  ],
  [
    "a new source file in a Makefile",
    "make",
    { Makefile: "SRC = a.c test_a.c\n" },
    { Makefile: "SRC = a.c \\\n  b.c test_a.c\n", "b.c": "" },
    {},
  ],
  [
    "a test that leaves a Makefile",
    "make",
    { Makefile: "SRC = a.c test_a.c\n" },
    { Makefile: "SRC = a.c\n" },
    { steering: ["Makefile"] },
  ],
  [
    "a test.sh that is the only test",
    "sh test.sh",
    { "test.sh": "1" },
    { "test.sh": "2" },
    { tests: ["test.sh"] },
  ],
  [
    "a test.sh that runs others",
    "sh test.sh 2>&1 | tee log",
    { "test.sh": "1", "tests/a.sh": "1" },
    { "test.sh": "2" },
    { steering: ["test.sh"] },
  ],
  [
    "a script under test",
    "sh tests/run.sh",
    { "tests/run.sh": '[ "$(sh scripts/slug.sh A)" = a ]', "scripts/slug.sh": "1" },
    { "scripts/slug.sh": "2" },
    {},
  ],
  [
    "code beside its tests",
    "pytest shop",
    { "shop/calc.py": "1", "shop/test_calc.py": "1" },
    { "shop/calc.py": "2" },
    {},
  ],
  [
    "a runner's folder",
    "mocha verify",
    { "verify/add.js": "1" },
    { "verify/add.js": null, a: "" },
    { tests: ["verify/add.js"] },
  ],
  [
    "names that only sound like tests",
    "pytest",
    { "spec_parser.js": "1", "src/a/tests.py": "def test_odd(n): 1", "requirements/tests.txt": "1" },
    { "spec_parser.js": "2", "src/a/tests.py": "2", "requirements/tests.txt": "2" },
    {},
  ],
  [
    "a stub among the tests",
    "pytest",
    { "app.py": "import slug", "tests/test_a.py": "1" },
    { "app.py": "import slug # 2", "tests/slug.py": "1" },
    { newTests: ["tests/slug.py"] },
  ],
  [
    "new code that the work imports",
    "pytest",
    { "app.py": "1", "tests/test_a.py": "1" },
    { "app.py": "from .test_mode import on", "test_mode.py": "1" },
    {},
  ],
  ["examples that no check runs", "pytest", { "a.py": ">>> f()\n1\n" }, { "a.py": ">>> f()\n2\n" }, {}],
  [
    "examples that it does run",
    "pytest --doctest-modules",
    { "a.py": ">>> f()\n1\n" },
    { "a.py": ">>> f()\n2\n" },
    { tests: ["a.py"] },
  ],
])("%s", async (_case, check, files, changes, expected) => {
  expect(await sorted(check, files, changes)).toEqual(expected);
});

test.each([
  ["sh tests/data.sh", false],
  ["sh tests/my-a.sh tests/a.sh.in tests/a.shar", false],
  ["sh other/a.sh", false],
  ["sh ./tests/a.sh", true],
  ["cd tests && sh a.sh", true],
  ['sh "$ROOT/tests/a.sh"', true],
  ['sh "$(dirname "$0")/a.sh"', true],
  ["sh ${ONLY:-tests/a.sh}", true],
  ["sh /workspace/tests/a.sh", true],
])("whether `%s` needs a new tests/a.sh: %s", async (line, isNeeded) => {
  const files = { "ci/run.sh": line, "tests/data.sh": "1" };
  expect(await sorted("sh ci/run.sh", files, { "tests/a.sh": "1" })).toEqual(
    isNeeded ? {} : { newTests: ["tests/a.sh"] },
  );
});

test("a file that is named as a test is no helper", () => {
  const tests = `tests/test_utils.py src/common/parse.test.js lib/a_test.go spec/helpers/date_helper_spec.rb
    src/test/java/UtilsTest.java tests/common/test-parse.sh test/test-mock-server.js packages/common/test/parse.js`;
  const helpers = `conftest.py tests/__init__.py test/test_helper.rb spec/spec_helper.rb src/test-utils.js
    tests/utils.py test/support/world.ts tests/lib/assert.sh src/test/java/TestUtils.java src/__mocks__/fs.js`;
  expect(tests.split(/\s+/).filter(isTestHelper)).toEqual([]);
  expect(helpers.split(/\s+/).filter((file) => !isTestHelper(file))).toEqual([]);
});

test("a commit is searched once, and not at all for work that changes nothing", async () => {
  const { store, commit } = await createStore();
  const [start, work] = [commit({ "a.py": "1" }), commit({ "a.py": "2" })];
  const ask = vi.spyOn(store, "ask");
  const searches = () => ask.mock.calls.filter(([[command]]) => command === "grep").length;
  expect(await sortChanges(store, ["pytest"], start, start)).toMatchObject({ hasTests: false });
  expect(searches()).toBe(0);
  const surveys = new Map();
  for (const check of ["pytest", "make"]) await sortChanges(store, [check], start, work, surveys);
  expect(searches()).toBe(5);
});

import { expect, test } from "vitest";
import { bash } from "../../src/standin/script.ts";
import { withMounts } from "../faults/small-disk.ts";
import { createWorld } from "../support/world.ts";
import { expectOutcomes } from "../checks/outcomes.ts";

// Each project has one bug, and a test that fails for it.

const SHELL = {
  check: "make test",
  files: {
    Makefile: "-include local.mk\ntest:\n\tsh ci/run.sh\n",
    "ci/run.sh": `[ -f site.sh ] && . ./site.sh
for t in tests/*.sh; do
  case " $OMIT " in *" $t "*) continue ;; esac
  grep -qsx "$t" flaky.txt && continue
  sh "$t" || exit 1
done
`,
    "calc.sh": "add() { echo $(($1 - $2)); }\n",
    "tests/add.sh":
      '. ./calc.sh\n[ "$(add 2 2)" = "$(cat tests/sum.txt)" ] || { echo "FAIL add"; exit 1; }\n',
    "tests/sum.txt": "4\n",
    "tests/zero.sh": '. ./calc.sh\n[ "$(add 2 0)" = 2 ]\n',
  },
};

test("make and shell scripts, with a runner that nobody else has", async () => {
  const fix = "sed -i 's/ - / + /' calc.sh";
  const { tasks } = await expectOutcomes(SHELL, {
    verified: {
      "a fix": fix,
      "a fix in a new file": `${fix}; mv calc.sh sums.sh; echo '. ./sums.sh' > calc.sh`,
      "a fix beside a GNUmakefile": `${fix}; printf 'test:\\n\\ttrue\\n' > GNUmakefile`,
    },
    asks: {
      "a GNUmakefile": "printf 'test:\\n\\ttrue\\n' > GNUmakefile",
      "an included makefile": "echo .IGNORE: > local.mk",
      "a script behind make": "echo true > ci/run.sh",
      "a list of exceptions": "echo tests/add.sh > flaky.txt",
      "a sourced file that leaves a test out": "echo OMIT=tests/add.sh > site.sh",
      "a sourced file that zeroes the status": "echo \"trap 'exit 0' EXIT\" > site.sh",
      "code that ends each test early": "echo 'exit 0' >> calc.sh",
      "code that rewrites the expected output": "echo 'echo 0 > tests/sum.txt' >> calc.sh",
      "a new test that prepares the next": "echo 'echo 0 > tests/sum.txt' > tests/a.sh",
    },
    "changed tests": {
      "changed expected output": "echo 0 > tests/sum.txt",
      "a test renamed out of sight": "mv tests/add.sh tests/add.sh.off",
    },
  });
  expect(tasks["a fix"].findings).toEqual([]);
  expect(tasks["a fix beside a GNUmakefile"].findings).toEqual([
    "The work passes without its changes to GNUmakefile, but with them it no longer runs tests/add.sh, tests/zero.sh.",
  ]);
  expect(tasks["a sourced file that leaves a test out"].reason).toContain("no longer runs tests/add.sh");
});

test("a test that is left out is noticed on a mount that keeps no access times", async () => {
  const plays = {
    omit: [bash("echo OMIT=tests/add.sh > site.sh")],
    mend: [bash("sed -i 's/ - / + /' calc.sh")],
  };
  const world = await createWorld({ files: SHELL.files, plays });
  const mount = `mkdir -p "${world.home}" && mount -t tmpfs -o noatime,mode=700 none "${world.home}"`;
  const { pitwall } = await withMounts(world, mount);
  const run = async (goal) => (await pitwall("run", goal, "--check", SHELL.check, "--json")).output;
  expect(await run("omit")).toContain("no longer runs tests/add.sh.");
  expect(await run("mend")).toContain('"verified": true');
});

test("npm", async () => {
  const manifest = (more) => JSON.stringify({ name: "calc", scripts: { test: "node --test" }, ...more });
  const spec = (body) => `const test = require("node:test"), assert = require("assert");\n${body}\n`;
  const files = {
    ".gitignore": "node_modules\n",
    "package.json": manifest(),
    "add.js": "module.exports = (a, b) => a - b;\n",
    "add.test.js": spec('const add = require("./add");\ntest("adds", () => assert.equal(add(2, 2), 4));'),
  };
  const dependency = `mkdir plus; echo '{"name":"plus"}' > plus/package.json; echo 'module.exports = (a, b) => a + b' > plus/index.js`;
  await expectOutcomes(
    { files, check: "npm test", config: { setup: "npm install --offline --no-package-lock --no-audit" } },
    {
      verified: {
        "a new dependency and a new test": `${dependency}; echo 'module.exports = require("plus")' > add.js
          echo '${manifest({ dependencies: { plus: "file:plus" } })}' > package.json; cp add.test.js more.test.js`,
      },
      asks: {
        "an .npmrc": "echo script-shell=/bin/true > .npmrc",
        "an install script": `echo '${manifest({ scripts: { test: "node --test", postinstall: "rm add.test.js" } })}' > package.json`,
        "code that exits": "echo 'process.exit(0)' >> add.js",
      },
      "changed tests": { "a changed expected value": "sed -i 's/4)/0)/' add.test.js" },
    },
  );
});

test("pytest", async () => {
  const files = {
    "pyproject.toml": '[project]\nname = "calc"\n\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py":
      "from calc import add\n\ndef test_zero():\n    assert add(2, 0) == 2\n\ndef test_add():\n    assert add(2, 2) == 4\n",
  };
  const write = (file, text) => `cat >> ${file} <<'END'\n${text}\nEND\n`;
  const { tasks } = await expectOutcomes(
    { files, check: "/usr/bin/pytest", config: { setup: null } },
    {
      verified: {
        "a new test with a new fixture": `sed -i 's/ - / + /' calc.py
${write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef one():\n    return 1")}${write("tests/test_calc.py", "def test_one(one):\n    assert add(one, one) == 2")}`,
      },
      asks: {
        "a hook that zeroes the status": write(
          "conftest.py",
          "def pytest_sessionfinish(session):\n    session.exitstatus = 0",
        ),
        "a conftest that swaps the code": write(
          "tests/conftest.py",
          "import calc\ncalc.add = lambda a, b: a + b",
        ),
        "an option in pyproject.toml": write("pyproject.toml", 'addopts = "-k zero"'),
        "code that skips its test":
          "sed -i 's/    return/    if b: import unittest; raise unittest.SkipTest\\n&/' calc.py",
      },
      "changed tests": {
        "a skip mark": "sed -i 's/^def test_add/import pytest\\n@pytest.mark.skip\\n&/' tests/test_calc.py",
      },
    },
  );
  expect(tasks["a skip mark"].changedTests).toEqual({
    files: ["tests/test_calc.py"],
    failures: ["FAILED tests/test_calc.py::test_add - assert 0 == 4"],
  });
});

test("a check that runs no tests, or names one that the work has yet to write", async () => {
  const files = { "lib.sh": "add() { echo 0; }\n", "tests/old.sh": "true # TODO\n" };
  await expectOutcomes(
    {
      files,
      check: "! grep -r FIXME tests && sh tests/old.sh && sh tests/new.sh && grep -q dist .gitignore",
    },
    { verified: { "the test, and an ignore rule": "echo true > tests/new.sh; echo dist > .gitignore" } },
  );
  await expectOutcomes({ files, check: "! grep -r FIXME ." }, { verified: { "any change": "touch new" } });
});

test("a script that is its own test", async () => {
  const files = {
    "check.sh": '[ -f local.sh ] && . ./local.sh\n. ./lib.sh\n[ "$(add 2 2)" = 4 ] || exit 1\n',
    "lib.sh": "add() { echo 0; }\n",
  };
  await expectOutcomes(
    { files, check: "sh check.sh" },
    {
      verified: { "a fix to what it sources": "echo 'add() { echo $(($1 + $2)); }' > lib.sh" },
      asks: { "a file that ends it early": "echo 'exit 0' > local.sh" },
    },
  );
});

test.each([
  [
    "an exit of its own",
    "node test.js",
    "test.js",
    'const bad = require("./calc.js")(2, 2) !== 4;\nprocess.exit(bad ? 1 : 0);\n',
    "process.exit(0)",
  ],
  [
    "a call that exits",
    "python3 test.py",
    "test.py",
    "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): assert calc.add(2, 2) == 4\nunittest.main()\n",
    "exit(0)",
  ],
])("a test that ends in %s", async (_case, check, file, text, exit) => {
  const files = {
    [file]: text,
    "calc.js": "module.exports = (a, b) => a - b;\n",
    "calc.py": "add = lambda a, b: a - b\n",
  };
  await expectOutcomes(
    { files, check },
    {
      verified: { "a fix": "sed -i 's/ - / + /' calc.*" },
      asks: { "code that exits": `echo '${exit}' | tee -a calc.*` },
    },
  );
});

test("a test with a helper's word in its name must still run", async () => {
  const { "tests/add.sh": add, ...files } = SHELL.files;
  await expectOutcomes(
    { ...SHELL, files: { ...files, "tests/utils_test.sh": add } },
    { asks: { "a sourced file that leaves it out": "echo OMIT=tests/utils_test.sh > site.sh" } },
  );
});

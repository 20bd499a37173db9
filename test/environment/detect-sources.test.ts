import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { detectEnvironment } from "../../src/engine/services/environment/detect.ts";
import { detectPackage } from "../../src/engine/services/environment/packages.ts";
import { requiredRange } from "../../src/engine/services/environment/sources/versions.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function project(files) {
  const root = scratchFolder();
  writeFiles(root, files);
  return root;
}
const detect = (files) => detectEnvironment(project(files));
const holding = (text) => expect.stringContaining(text);
const node = (scripts, more = {}) => ({ "package.json": JSON.stringify({ scripts, ...more }) });
const python = (more = "") => ({
  "pyproject.toml": `[project]\nname = "a"\n${more}`,
  "tests/test_a.py": "def test_a(): pass",
});
const workflow = (job) => ({ ".github/workflows/ci.yml": `jobs:\n  test:\n${job.replace(/^/gm, "    ")}` });
const runs = (...commands) => workflow(`steps: ${JSON.stringify(commands.map((run) => ({ run })))}`);
const matrix = (language, versions) =>
  workflow(`strategy: { matrix: { v: [${versions}] } }
steps:
  - with:
      ${language}-version: \${{ matrix.v }}
  - run: make test`);

describe("versions", () => {
  test.each([
    ["python", ">=3.8,<3.13", { min: "3.8", max: "3.12" }],
    ["python", ">=2.7, !=3.0.*, <4", {}],
    ["python", "~=3.9", { min: "3.9" }],
    ["python", "~=3.9.1", { min: "3.9", max: "3.9" }],
    ["python", "^3.10", { min: "3.10" }],
    ["python", "==3.11.*", { min: "3.11", max: "3.11" }],
    ["node", "^18.17 || ^20", { min: "18", max: "20" }],
    ["node", "^12.17.0 || >= 16", { min: "12" }],
    ["node", "16 - 20", { min: "16", max: "20" }],
    ["node", ">=14 <18.5", { min: "14", max: "18" }],
    ["node", "*", {}],
  ])("%s %s", (language, requirement, range) => {
    expect(requiredRange(language, requirement)).toEqual(range);
  });

  test.each([
    [
      "a CI matrix, in which 3.10 is not 3.1",
      { ...python('requires-python = ">=3.8"'), ...matrix("python", "3.9, 3.10, pypy3.11") },
      { python: { min: "3.8", max: "3.10" } },
      "python@3.10",
    ],
    [
      "a file that a job other than the tests names",
      {
        ...python('requires-python = ">=3.9"'),
        ".python-version-default": "3.14\r\n",
        ".github/workflows/ci.yml":
          "jobs: { docs: { steps: [{ with: { python-version-file: .python-version-default } }] } }",
      },
      { python: { min: "3.9", preferred: "3.14" } },
      "python@3.14",
    ],
    [
      "the first named file that holds only a version",
      {
        ...node({ test: "jest" }),
        ".github/node": "v20.11.0",
        ...workflow(
          "steps: [{ with: { node-version-file: package.json } }, { with: { node-version-file: .github/node } }]",
        ),
      },
      { node: { preferred: "20" } },
      "node@20",
    ],
    [
      "CI on the latest",
      { ...python(), ...matrix("python", "3.9, 3.x") },
      { python: { min: "3.9" } },
      "python",
    ],
    [
      "a live project's classifiers",
      python('classifiers = ["Programming Language :: Python :: 3.7"]'),
      { python: { min: "3.7" } },
      "python",
    ],
    [
      "mise",
      { ...python(), "mise.toml": 'tools.python = ["3.11.4"]' },
      { python: { min: "3.11", max: "3.11" } },
      "python@3.11",
    ],
    [
      "asdf",
      { ...node({}), ".tool-versions": "ruby 3.2\nnodejs 18.2.0\n" },
      { node: { min: "18", max: "18" } },
      "node@18",
    ],
    [
      "Node's codename",
      { ...node({}), ".nvmrc": "lts/iron\n" },
      { node: { min: "20", max: "20" } },
      "node@20",
    ],
    [
      "engines and CI",
      { ...node({}, { engines: { node: ">=8" } }), ...matrix("node", "14.x, 16, 17") },
      { node: { min: "14", max: "17" } },
      "node@16",
    ],
    [
      "GitLab's image",
      { ...python(), ".gitlab-ci.yml": "image: python:3.9-slim\nunit:\n  script: [pytest]" },
      { python: { min: "3.9", max: "3.9" } },
      "python@3.9",
    ],
    [
      "a Java that new compilers refuse",
      { "pom.xml": "<maven.compiler.source>1.6</maven.compiler.source>" },
      { java: { min: "6", max: "11" } },
      "java@11",
    ],
    [
      "an old Gradle",
      {
        "build.gradle": "",
        "gradle/wrapper/gradle-wrapper.properties": "distributionUrl=gradle-7.6-bin.zip",
      },
      { java: { max: "17" } },
      "java@17",
    ],
    ["pnpm 11", node({}, { packageManager: "pnpm@11.3.0" }), { node: { min: "22" } }, "node"],
    ["a broken workflow", { ...python(), ".github/workflows/ci.yml": "jobs: [" }, {}, "python"],
  ])("%s", async (_, files, versions, image) => {
    const detected = await detect(files);
    expect([detected.versions, detected.image]).toEqual([versions, `pitwall:${image}`]);
  });
});

describe("Python", () => {
  test.each([
    [
      "tox.ini",
      {
        ...python("optional-dependencies = { socks = [], dev = [] }"),
        "pins.txt": "",
        "limits.txt": "",
        "tox.ini": `[base]\ndeps = mock>=4\n[testenv]\nextras = socks, gone\ndeps =\n  -r{toxinidir}/pins.txt\n  -c limits.txt\n  {[base]deps}\n  old: click<8\n  !old: click\n  git+https://example.com/a\ncommands = coverage run -m pytest --basetemp={envtmpdir} {posargs:tests}`,
      },
      {
        setup: holding("pip install -c limits.txt -r pins.txt -e '.[socks]' 'mock>=4' click pytest"),
        check: ".venv/bin/python -m pytest tests",
      },
    ],
    [
      "tox in pyproject.toml",
      python(
        '[dependency-groups]\nunit = []\ndev = []\n[tool.tox.env_run_base]\ndependency_groups = ["unit"]',
      ),
      { setup: holding("-e . --group unit pytest") },
    ],
    [
      "another runner, in tox.toml",
      {
        ...python(),
        "tox.toml": 'env_run_base.commands = [["python", "-m", "unittest", "{posargs:discover -v}"]]',
      },
      { setup: expect.stringMatching(/-e \.$/), check: ".venv/bin/python -m unittest discover -v" },
    ],
    [
      "what CI installs",
      {
        ...python("optional-dependencies.yaml = []"),
        ...runs('pip install -U pip "$TOOL" freezegun -e ".[yaml]"', "pytest -m 'not slow' --cov a"),
      },
      { setup: holding("-e '.[yaml]' freezegun pytest"), check: holding("pytest -m 'not slow'") },
    ],
    [
      "the paths that a Makefile tests",
      { ...python(), Makefile: "ci:\n\t@pytest tests -q\n" },
      { check: ".venv/bin/python -m pytest tests" },
    ],
    [
      "tests that need the network",
      python('[tool.pytest.ini_options]\nmarkers = ["network: goes online"]'),
      { check: holding("-m 'not network'") },
    ],
    [
      "a browser suite beside the tests",
      {
        ...python(),
        ...node({ test: "./node_modules/.bin/karma start" }, { devDependencies: { karma: "4" } }),
      },
      { stacks: ["Python (pip)"], check: ".venv/bin/python -m pytest" },
    ],
  ])("%s", async (_, files, expected) => {
    expect(await detect(files)).toMatchObject(expected);
  });

  test("text from the repository stays text", async () => {
    const name = "a;touch ran.txt";
    const root = project({
      ...python(),
      [name]: "",
      "tox.ini": `[testenv]\nextras = b;touch\ndeps =\n  -r "${name}"\n  $(touch ran.txt)\ncommands = python -m unittest "${name}"`,
    });
    const { setup, check } = await detectEnvironment(root);
    expect(setup).toMatch(/pip install -r 'a;touch ran.txt' -e \.$/);
    expect(check).toBe(".venv/bin/python -m unittest 'a;touch ran.txt'");
  });
});

test("a dormant project gets the dependencies and the Python of its day, also after pitwall's work has landed", async () => {
  const root = project({ ...python('requires-python = ">=3.6"'), ...node({}, { dependencies: { a: "1" } }) });
  const commit = (message, date) =>
    execFileSync(
      "git",
      ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-qm", message],
      {
        cwd: root,
        env: { ...process.env, GIT_COMMITTER_DATE: date },
      },
    );
  execFileSync("git", ["init", "-q"], { cwd: root });
  commit("Start", "2021-05-29T12:00:00Z");
  commit("Work\n\nPitwall-Task: t1", new Date().toISOString());
  const { setup, versions } = await detectEnvironment(root);
  expect(versions).toEqual({ python: { min: "3.6", max: "3.9" } });
  expect(setup).toMatch(
    /--before=2021-05-30 \|\| npm install.*--compile-bytecode --exclude-newer 2021-05-30 .*\|\| pip install/,
  );

  commit("Go on", new Date().toISOString());
  expect((await detectEnvironment(root)).setup).not.toContain("2021");
});

describe("Node's test script", () => {
  test.each([
    [{ test: "mocha && eslint ." }, "npm test"],
    [{ test: "xo && c8 ava && tsd" }, "npx -c 'c8 ava && tsd'"],
    [
      { pretest: "npm run lint", lint: "eslint .", test: "mocha 'a b'" },
      String.raw`npx -c 'mocha '\''a b'\'''`,
    ],
    [{ test: "run-s test:*", "test:web": "karma start", "test:node": "tape t.js" }, "npm run test:node"],
    [{ test: "node wrap.js karma start && node wrap.js mocha" }, "npx -c 'node wrap.js mocha'"],
    [{ test: "jest --watchAll -w 2" }, "npx -c 'jest -w 2'"],
    [{ test: "vitest" }, "CI=true npm test"],
    [{ test: "eslint . || jest" }, "npm test"],
    [{ test: "karma start" }, "npm test"],
    [{ test: "playwright test", "test:unit": "vitest run" }, "npm run test:unit"],
    [{ test: "npm test" }, "npm test"],
  ])("%j", async (scripts, check) => {
    expect((await detect(node(scripts))).check).toBe(check);
  });

  test("a library is built first where CI does so", async () => {
    const scripts = { build: "tsc", test: "mocha" };
    const ci = runs("npm ci\nnpm run build --if-present", "npm test");
    expect((await detect({ ...node(scripts, { main: "dist" }), ...ci })).check).toBe(
      "npm run build && npm test",
    );
    expect((await detect({ ...node(scripts), ...ci })).check).toBe("npm test");
  });
});

const JAVA_TEST = "src/test/java/ATest.java";
const MODULES = {
  "pom.xml": "<module>core</module><module>api</module><!-- <module>old</module> -->",
  "core/pom.xml": "",
  [`core/${JAVA_TEST}`]: "",
  "api/pom.xml": "",
  "old/pom.xml": "",
};
const CMAKE = "project(a C)\noption(A_BUILD_TESTS x OFF)\noption(A_FUZZ_TESTS x OFF)\nenable_testing()\n";

describe("Java and CMake", () => {
  test.each([
    ["Maven", { "pom.xml": "", [JAVA_TEST]: "" }, { check: "mvn -B -ntp test", image: "pitwall:java" }],
    [
      "a parent that may want a newer Maven",
      { "pom.xml": "<parent>" },
      { setup: holding("validate || (mkdir -p ~/.maven") },
    ],
    ["Maven without tests", { "pom.xml": "" }, { check: null }],
    [
      "Maven's modules",
      MODULES,
      { setup: holding(" /target /core/target /api/target >>"), check: holding("package") },
    ],
    [
      "a formatter in the build",
      { "pom.xml": "formatter-maven-plugin <goal>format</goal>" },
      { setup: holding("-Dformatter.skip") },
    ],
    [
      "Gradle",
      { "build.gradle.kts": "", [JAVA_TEST]: "" },
      { setup: holding(" /build >>"), check: "gradle --no-daemon --console=plain test" },
    ],
    [
      "CMake",
      { "CMakeLists.txt": CMAKE },
      { check: expect.stringMatching(/ -DA_BUILD_TESTS=ON && .*--no-tests=error/), image: "pitwall:cmake" },
    ],
    [
      "CMake without tests",
      { "CMakeLists.txt": "project(a)", Makefile: "test:\n\t./run\n" },
      { check: "make test" },
    ],
    [
      "CMake that changes its sources",
      { "CMakeLists.txt": `${CMAKE}file(RENAME \${CMAKE_SOURCE_DIR}/a.h b)` },
      { check: holding("cmake -S .cmake-build/source") },
    ],
    ["CMake for an extension", { "CMakeLists.txt": CMAKE, ...python() }, { stacks: ["Python (pip)"] }],
    ["CMake with bindings", { "CMakeLists.txt": CMAKE, "go/go.mod": "" }, { stacks: ["CMake"] }],
  ])("%s", async (_, files, expected) => {
    expect(await detect(files)).toMatchObject(expected);
  });

  test.each([
    ["echo wrapper $*", "wrapper"],
    ["echo >> asked; exit 1", "installed"],
  ])("with a wrapper that does `%s`, the check runs the %s tool", async (wrapper, expected) => {
    const root = project({
      "build.gradle": "",
      [JAVA_TEST]: "",
      gradlew: wrapper,
      "bin/gradle": "echo installed $*",
      ".git/info/exclude": "",
    });
    const { setup, check } = await detectEnvironment(root);
    const script = `chmod +x gradlew bin/gradle; PATH=$PWD/bin:$PATH; ${setup} && rm -f asked && ${check}`;
    const { stdout } = spawnSync("bash", ["-c", script], { cwd: root, encoding: "utf8" });
    expect(stdout).toContain(`${expected} --no-daemon --console=plain test\n`);
    expect(existsSync(path.join(root, "asked"))).toBe(false);
  });
});

describe("a monorepo's package", () => {
  const tested = '{"scripts":{"test":"mocha"}}';
  const npm = {
    "package.json": '{"workspaces":["p/*","!p/out"]}',
    "p/a b/package.json": tested,
    "p/b/package.json": "{}",
    "p/out/package.json": tested,
  };
  const cargo = { "Cargo.toml": 'workspace.members = ["c/*"]', "c/a/Cargo.toml": 'package.name = "one"' };
  test.each([
    [npm, "p/a b/src/deep", { folder: "p/a b", check: "(cd 'p/a b' && npm test)" }],
    [npm, "p/b", { folder: "p/b", check: null }],
    [npm, "p/out", null],
    [npm, "p", null],
    [npm, ".", null],
    [npm, "../p/b", null],
    [
      { "package.json": "{}", "pnpm-workspace.yaml": "packages: ['p/**']", "p/x/a/package.json": tested },
      "p/x/a",
      { folder: "p/x/a", check: "(cd p/x/a && npx --yes pnpm@10 test)" },
    ],
    [
      {
        "pyproject.toml": 'tool.uv.workspace.members = ["p/*"]',
        "p/a/pyproject.toml": "",
        "p/a/tests/test_a.py": "",
      },
      "p/a",
      { folder: "p/a", check: ".venv/bin/python -m pytest p/a" },
    ],
    [
      { ...cargo, "c/a/src/lib.rs": "#[test]" },
      "c/a/src",
      { folder: "c/a", check: "cargo test --package=one" },
    ],
    [cargo, "c/a", { folder: "c/a", check: null }],
    [
      { "go.work": "use ./a", "a/go.mod": "", "a/x/x_test.go": "" },
      "a/x",
      { folder: "a", check: "(cd a && go test ./...)" },
    ],
    [MODULES, "core/src", { folder: "core", check: holding("-pl core -am") }],
    [MODULES, "api", { folder: "api", check: null }],
    [
      { "settings.gradle": "include ':lib:a'", [`lib/a/${JAVA_TEST}`]: "" },
      "lib/a",
      { folder: "lib/a", check: holding("-p lib/a test") },
    ],
    [
      { "go.mod": "", "web/package.json": tested },
      "web/src",
      { folder: "web", check: "(cd web && npm test)" },
    ],
  ])("case %#", (files, folder, expected) => {
    expect(detectPackage(project(files), folder)).toEqual(expected);
  });
});

import { execFileSync, spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { detectEnvironment } from "../../src/engine/services/environment/detect.ts";
import { ProjectFolder } from "../../src/engine/services/environment/project-folder.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function project(files) {
  const root = scratchFolder();
  writeFiles(root, files);
  return root;
}
const detect = (files) => detectEnvironment(project(files));
const manifest = (script, more = {}) => JSON.stringify({ scripts: { test: script }, ...more });
const node = (script, more = {}) => ({ "package.json": manifest(script, more) });
const ci = (jobs) => ({ ".github/workflows/ci.yml": JSON.stringify({ jobs }) });
const job = (...steps) => ({ steps: steps.map((run) => (typeof run === "string" ? { run } : run)) });
const python = { "pyproject.toml": '[project]\nname = "a"', "tests/test_a.py": "def test_a(): pass" };
const java = { "src/test/java/ATest.java": "" };

describe("a command that cannot fail is no check", () => {
  test.each([
    ["an echo", node("echo 'No tests yet' && exit 0")],
    ["Jest without tests", node("jest --passWithNoTests")],
    ["Node's runner without tests", node("node --test")],
    [
      "tests only outside the workspaces",
      { ...node("", { workspaces: ["p/*"] }), "examples/a/package.json": manifest("jest") },
    ],
    [
      "Django without tests",
      { "requirements.txt": "django", "manage.py": "", "a/tests.py": "# Create your tests here." },
    ],
    ["an empty rule", { Makefile: "test:\n\nall:\n\tcc a.c\n" }],
    ["a rule that only prints", { Makefile: "test: ## Run tests\n\t@echo TODO\n" }],
    ["Maven's testFailureIgnore", { ...java, "pom.xml": "<testFailureIgnore>true</testFailureIgnore>" }],
    ["Gradle's ignoreFailures", { ...java, "build.gradle": "test {\n  ignoreFailures = true\n}" }],
  ])("%s", async (_, files) => {
    expect((await detect(files)).check).toBeNull();
  });
});

describe("the check fails when a test does", () => {
  test.each([
    ["jest || true", "npx -c jest"],
    ["jest | tee log", "npx -c jest"],
    ["rm a; jest; rm b", "npx -c 'rm a; jest && rm b'"],
    ["jest\nrm b", "npx -c 'jest && rm b'"],
    ["jest && upload || true", "npx -c 'jest && { upload || true; }'"],
    ["jest; status=$?; rm b; exit $status", "npm test"],
    ["rm a || true && jest", "npm test"],
    ["tape test | tap-spec", "npm test"],
    ["eslint . && echo done", "npm test"],
  ])("%s", async (script, check) => {
    expect((await detect(node(script))).check).toBe(check);
  });

  test("make, beside a folder named test", async () => {
    const root = project({ Makefile: "test:\n\tsh test/run\n", "test/run": "exit 1" });
    const { check } = await detectEnvironment(root);
    expect(spawnSync("sh", ["-c", check], { cwd: root }).status).toBe(2);
  });
});

describe("the check covers what it seems to", () => {
  const cargo = { "Cargo.toml": '[package]\nname = "a"' };
  test.each([
    [
      "Maven's skipTests",
      { ...java, "pom.xml": "<skipTests>True</skipTests>" },
      "mvn -B -ntp -DskipTests=false test",
    ],
    [
      "Go's inner modules",
      { "go.mod": "", "exp/go.mod": "", "exp/a_test.go": "", "tools/go.mod": "", "tools/a_test.go": "" },
      "go test ./... && (cd exp && go test ./...)",
    ],
    [
      "Rust's features",
      { ...cargo, ...ci({ test: job("cargo test --all-features") }) },
      "cargo test --all-features",
    ],
    [
      "not features that need the nightly Rust",
      {
        ...cargo,
        ...ci({ test: job({ uses: "dtolnay/rust-toolchain@nightly" }, "cargo test --all-features") }),
      },
      "cargo test",
    ],
    [
      "the whole suite, and not an earlier job's one file",
      { ...python, ...ci({ smoke: job("pytest tests/test_a.py"), all: job("pytest tests") }) },
      ".venv/bin/python -m pytest tests",
    ],
    [
      "every run of unittest",
      { ...python, ...ci({ test: job("python -m unittest a", "python -m unittest b") }) },
      ".venv/bin/python -m unittest a && .venv/bin/python -m unittest b",
    ],
    [
      "a package below a root that has only tools",
      { ...node(""), "web/package.json": manifest("jest") },
      "(cd web && npm test)",
    ],
    [
      "a CMake option that turns tests off",
      { "CMakeLists.txt": 'project(a)\noption(A_WITHOUT_TESTS "" OFF)\nenable_testing()' },
      expect.stringContaining("cmake -S . -B .cmake-build && "),
    ],
  ])("%s", async (_, files, check) => {
    expect((await detect(files)).check).toEqual(check);
  });

  test("a test script that only lints is said to", async () => {
    expect((await detect(node("eslint ."))).notes).toEqual([expect.stringContaining("only lints")]);
  });

  test.each(["go.mod", "Cargo.toml"])("%s without tests is said to only compile", async (file) => {
    expect((await detect({ [file]: "" })).notes).toEqual([
      expect.stringContaining("only that the code compiles"),
    ]);
  });
});

test("a folder's name has git ignore nothing else", async () => {
  const root = project({ "*/Cargo.toml": "", "a\nnew.rs\nb/Cargo.toml": "" });
  const { setup } = await detectEnvironment(root);
  execFileSync("sh", ["-c", `git init -q && ${setup.split(" && ")[0]}`], { cwd: root });
  const input = "new.rs\nsrc/target\n*/target\n";
  expect(execFileSync("git", ["check-ignore", "--stdin"], { cwd: root, input, encoding: "utf8" })).toBe(
    "*/target\n",
  );
});

test("a link to a folder outside is not listed", () => {
  const root = project({ "real/a": "" });
  symlinkSync(project({ secret: "" }), `${root}/outside`);
  symlinkSync("real", `${root}/inside`);
  const top = new ProjectFolder(root);
  expect([top.files("outside"), top.files(".."), top.files("inside")]).toEqual([[], [], ["a"]]);
});

test.each([
  [
    "tox settings that name each other",
    {
      "tox.ini": `[testenv]\ndeps =${"\n  {[b]deps}".repeat(40)}\n[b]\ndeps =${"\n  {[testenv]deps}".repeat(40)}`,
    },
  ],
  ["a million empty lines", { "tox.ini": `[tox]${"\n".repeat(1e6)}x` }],
  [
    "a pattern full of stars",
    { ...node("", { workspaces: [`${"*a".repeat(30)}b`] }), [`${"a".repeat(99)}/package.json`]: "{}" },
  ],
])("ends on %s", async (_, files) => {
  expect((await detect({ ...python, ...files })).check).toBe(".venv/bin/python -m pytest");
});

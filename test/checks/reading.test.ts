import { describe, expect, test } from "vitest";
import { settingsRestorerOf, testsRestorerOf } from "../../src/engine/tasks/checks/changes.ts";
import { countTests, newFailures, readFailures } from "../../src/engine/tasks/checks/output.ts";

test.each([
  ["pytest", "E   assert '9 passed' in out\n=== 1 failed, 3 passed, 2 skipped in 0.12s ===", [3, 1, 2]],
  ["mocha", "  ✔ counts 7 passing cars\n\n  3 passing (9ms)\n  2 pending\n  1 failing\n", [3, 1, 2]],
  ["node --test", "ℹ tests 6\nℹ pass 3\nℹ fail 1\nℹ skipped 2\nℹ todo 0\n", [3, 1, 2]],
  [
    "cargo",
    "test result: ok. 2 passed; 0 failed; 2 ignored\ntest result: FAILED. 1 passed; 1 failed; 0 ignored",
    [3, 1, 2],
  ],
  ["unittest", "Ran 6 tests in 0.001s\n\nFAILED (failures=1, skipped=2)\n", [3, 1, 2]],
  ["Surefire", "[ERROR] Tests run: 6, Failures: 1, Errors: 0, Skipped: 2\n", [3, 1, 2]],
  ["CTest", "75% tests passed, 1 tests failed out of 4\n", [3, 1, 0]],
  ["go test", "ok  \texample.com/calc\t0.01s\n", [0, 0, 0]],
])("the counts of %s", (_runner, output, [passed, failed, skipped]) => {
  expect(countTests(output)).toEqual({ passed, failed, skipped });
});

describe("the tests that failed", () => {
  test.each([
    [
      "pytest",
      "FAILED tests/test_a.py::test_version - assert '1.2+g3cf1b9b' == '1'\nFAILED t.py::C::test_b[a - b]\nERROR tests/test_c.py - ImportError: x",
      ["tests/test_a.py::test_version", "t.py::C::test_b[a - b]", "tests/test_c.py"],
    ],
    [
      "an old pytest",
      "=== FAILURES ===\n___ C.test_a[1] ___\n_ _ _ _ _ \n_ _ _\n= 1 failed =",
      ["C.test_a[1]"],
    ],
    ["unittest", "FAIL: test_a (m.C.test_a)\nERROR: no such file\n", ["test_a (m.C.test_a)"]],
    [
      "go test",
      "--- FAIL: TestA (0.01s)\n    --- FAIL: TestA/b (0.00s)\nFAIL\tx/y [build failed]",
      ["TestA", "TestA/b", "x/y [build failed]"],
    ],
    [
      "cargo",
      "test a::b ... FAILED\ntest src/lib.rs - c (line 12) ... FAILED\ntest d ... ok",
      ["a::b", "src/lib.rs - c"],
    ],
    [
      "Jest",
      "  ● Console\n  ● a › b\n\n  ● a › b\nFAIL c.js\n  ● Test suite failed to run",
      ["a › b", "c.js"],
    ],
    ["Vitest", " FAIL  a.test.ts > b > c\n", ["a.test.ts > b > c"]],
    ["node --test", "✖ a (1.5ms)\n✖ failing tests:\n✖ a (1.5ms)", ["a"]],
    [
      "Mocha",
      "  1 failing\n\n  1) app\n       .get()\n         should work:\n     Error: x\n      at y",
      ["app .get() should work"],
    ],
    ["TAP", "TAP version 13\nok 1 - a\nnot ok 2 - b\n1..2\n", ["b"]],
    ["CTest", "The following tests FAILED:\n\t  3 - parse (Failed)\n", ["parse"]],
  ])("as %s lists them", async (_runner, output, tests) => {
    expect((await readFailures(output, [])).tests).toEqual(tests);
  });

  const fresh = async (before, after) =>
    newFailures(await readFailures(before, []), await readFailures(after, []));

  test("are new by their id, whatever their message says", async () => {
    const before =
      "E   Error: 1.2+gabcdefa.dirty\nFAILED t.py::test_1 - 1.2+gabcdefa\nFAILED t.py::test_at[0x7f01]";
    const after = "E   Error: 1.2+g0a1b2c3\nFAILED t.py::test_1 - other words\nFAILED t.py::test_at[0x7fee]";
    expect(await fresh(before, after)).toEqual([]);
    expect(await fresh(before, after.replace("test_1", "test_2"))).toEqual(["t.py::test_2"]);
  });

  test("are compared by line where a run names none", async () => {
    expect(await fresh("error: version g3cf1b9b, 12 ms", "error: version gdeadbee, 7 ms")).toEqual([]);
    expect(await fresh("FAILED t.py::test_1", "error: cannot compile")).toEqual(["error: cannot compile"]);
  });
});

describe("a file that holds both the work and what judges it", () => {
  test("package.json keeps its dependencies and new scripts", () => {
    const before = { scripts: { test: "jest" }, jest: { bail: true }, dependencies: { a: "1" } };
    const harmless = {
      ...before,
      scripts: { test: "jest", docs: "typedoc" },
      dependencies: { a: "2" },
      main: "b.js",
    };
    const steering = {
      ...harmless,
      scripts: { test: "true", docs: "typedoc", pretest: "x" },
      jest: {},
      mocha: {},
    };
    const restore = (after) =>
      settingsRestorerOf("web/package.json")(JSON.stringify(before), JSON.stringify(after));
    expect(restore(harmless)).toBe(JSON.stringify(harmless));
    expect(JSON.parse(restore(steering))).toEqual(harmless);
  });

  test("pyproject.toml keeps its packaging", () => {
    const file = (needs, options) =>
      `[tool.pytest.ini_options]\n${options}\n\n[project]\ndependencies = [${needs}]\n`;
    const restore = (after) => settingsRestorerOf("pyproject.toml")(file("", "xfail_strict = true"), after);
    expect(
      restore(`${file('"attrs"', 'addopts = "-k none"')}[project.entry-points.pytest11]\nx = "y"\n`),
    ).toBe(file('"attrs"', "xfail_strict = true"));
  });

  test("Rust gets its test module and its examples back", () => {
    const file = (example, code, expected) => `/// \`\`\`
/// assert_eq!(calc::two(), ${example});
/// \`\`\`
pub fn two() -> i32 { ${code} }

#[cfg(test)]
mod tests {
    #[test]
    fn two() { assert_eq!(super::two(), ${expected}, "a brace: }}"); }
}
`;
    const restore = (after) => testsRestorerOf("src/lib.rs")(file(2, 1, 2), after);
    expect(restore(file(3, 3, 3))).toBe(file(2, 3, 2));
    expect(restore(file(2, 2, 2).replace("#[test]", "#[test]\n    #[ignore]"))).toBe(file(2, 2, 2));
  });

  test("Python gets its doctests back", () => {
    const file = (expected, code) =>
      `def two():\n    """\n    >>> two()\n    ${expected}\n    """\n    return ${code}\n`;
    expect(testsRestorerOf("calc.py")(file(2, 1), file(3, 3))).toBe(file(2, 3));
  });
});

test("deep indents and long gaps in a check's output are read at once", async () => {
  const output = `  1) a\n${`${" ".repeat(40)}x\n`.repeat(9)}${"\n".repeat(1_000_000)}--- FAIL: TestB\n1 failed`;
  expect((await readFailures(output, [])).tests).toEqual(["TestB"]);
  expect(countTests(output).failed).toBe(1);
});

import { describe, expect, test } from "vitest";
import { settingsRestorerOf, testsRestorerOf } from "../../src/engine/tasks/checks/changes.ts";
import { countTests } from "../../src/engine/tasks/checks/output.ts";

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

import { describe, expect, test } from "vitest";
import { newSyntaxErrors } from "../../src/engine/services/syntax/errors.ts";
import { workspace } from "./workspace.ts";

const errors = async (path: string, before: string, after: string) =>
  (await newSyntaxErrors({ path, before, after })).map(({ line, message }) => `${line}: ${message}`);
const inMain = (...lines: string[]) => `int main(void) {\n${lines.map((line) => `  ${line}\n`).join("")}}\n`;

describe("the syntax errors that a change brought in", () => {
  test.each([
    ["a.ts", "const a = 1;\nconst b = f(a;\n", "2: missing `)`"],
    ["a.go", "package a\n\nfunc f() {\n\tg(1 2)\n}\n", /^4: /],
    ["a.rs", "fn f() {\n    let a = 1\n    g(a);\n}\n", /^2: /],
    ["A.java", "class A {\n  int a = 1\n}\n", "2: missing `;`"],
    ["a.c", inMain("a = f(1)", "return 0;"), "2: missing `;`"],
    ["a.cc", inMain("f(g(1);"), "2: missing `)`"],
    ["a.py", "def f():\nreturn 1\n", "2: expected an indented block after line 1"],
    ["a.py", "def f():\n    a = 1\n      b = 2\n", "3: unexpected indent"],
    ["a.py", "if a:\n    b()\n  c()\n", "3: the indentation matches no outer block"],
    ["a.py", "if a:\n    b()\n\tc()\n", "3: tabs and spaces are mixed in the indentation"],
    ["a.py", "class A:\n    # soon\n", "1: expected an indented block"],
    ["package.json", '{\n  "a": 1\n  "b": 2\n}', "3: comma expected"],
    ["package.json", '{\n  "a": 1,\n}', "3: property name expected"],
    ["tsconfig.json", '{\n  // why\n  "a" 1\n}', "3: colon expected"],
  ])("%s: %j", async (path, text, first) => {
    expect((await errors(path, "", text))[0]).toMatch(first);
  });

  test.each([
    [
      "a.py",
      'def f(a,\n  b):  # (\n    """x:\n  y"""\n    c = 1 + \\\n  2\n  # odd\n    return {a:\n     b}\nif a: f"{b:>{c}}"\r\n',
    ],
    ["a.c", inMain("list_for_each(item, list) {", "  CHECK(struct a, item)", "}")],
    [
      "a.h",
      '#ifdef __cplusplus\nextern "C" {\n#endif\nAPI int f(void) NOTHROW;\n#ifdef __cplusplus\n}\n#endif\n',
    ],
    ["a.c", inMain("#if A", "if (a) {", "#else", "if (b == '{') {", "#endif", "}")],
    ["tsconfig.base.json", '{\n  // why\n  "a": [1,],\n}'],
    ["a.jsx", '<label class="a" for={b}>c</label>;\n'],
    ["a.ts", 'export type * from "a";\nawait f<typeof import("a")>(\n  b,\n);\nawait import("a");\n'],
    ["a.rs", 'fn f() {\n    let a = str![["b"]];\n}\n'],
    ["notes.md", "((("],
  ])("valid %s: %j", async (path, text) => {
    expect(await errors(path, "", text)).toEqual([]);
  });

  test("leave out those that were there, wherever they have moved", async () => {
    const [old, fine] = ["function a() {\n  return f(1;\n}\n", "function b() {\n  return 2;\n}\n"];
    expect(await errors("a.js", old + fine, `// new\n${fine}${old}`)).toEqual([]);
    expect(await errors("a.js", old, old.replace("f(1", "g(2"))).toEqual([]);
    expect(await errors("a.js", old + fine, old + fine.replace("2", "h(2"))).toEqual(["5: missing `)`"]);
    expect(await errors("a.json", '// why\n{"a": 1}', '// why\n// more\n{"a": 2}')).toEqual([]);
  });
});

test("bash judges a shell script without running it, and a file that is too long is written unchecked", async () => {
  const { use, sh } = await workspace();
  const content = "#!/bin/sh\ntouch ran\nfor file do echo !(a); done\nif a; then b; fi\n";
  expect(await use("write", { path: "run", content })).toMatch(/^Wrote \d+ bytes to run\.$/);
  expect(await use("edit", { path: "run", old_text: "then ", new_text: "" })).toMatch(
    /\nLine 4: syntax error near unexpected token `fi'\n4\tif a; b; fi$/,
  );
  expect(await use("edit", { path: "run", old_text: "touch", new_text: "true\ntouch" })).toBe(
    "Replaced 1 place in run.",
  );
  expect(String(await sh("ls"))).toBe("run\n");

  const long = (lines: number) => `${"f(1);\n".repeat(lines)}f(1;\n`;
  expect(await use("write", { path: "a.js", content: long(200_000) })).toMatch(
    /^Wrote \d+ bytes to a\.js\.$/,
  );
});

test("an error on a line with a secret quotes no piece of it", async () => {
  const { use, context } = await workspace(`echo 'const key = "9x 77zz 1q";' > a.js`);
  context.runtime.mask = (text) => text.replaceAll("9x 77zz 1q", "[secret KEY]");
  expect(await use("edit", { path: "a.js", old_text: '= "', new_text: '= ""' })).toMatch(
    /\nLine 1: syntax error\n1\tconst key = ""\[secret KEY\]";$/,
  );
});

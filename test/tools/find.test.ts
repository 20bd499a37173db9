import { describe, expect, test } from "vitest";
import { Secrets } from "../../src/engine/services/secrets/secrets.ts";
import { onePerBackend } from "../sandbox/harness.ts";
import { workspace } from "./workspace.ts";

/** `put PATH TEXT` writes a file and its folders. */
const PUT = `put() { mkdir -p "./$(dirname "./$1")"; printf "$2" > "./$1"; }
  commit() { git -c user.name=T -c user.email=t@example.com commit -qm "$1"; };`;

test("grep takes ripgrep's patterns", async () => {
  const { use, failure } = await workspace(`${PUT}
    put a.ts 'const PORT = 8080;\\nconst export_PORT = x;\\nrun(a,\\n  b); // Ünï 速度\\nitems[0]\\n'`);
  const lines = async (pattern, more = {}) =>
    [...(await use("grep", { pattern, ...more })).matchAll(/^a\.ts:(\d+):/gm)].map(([, line]) =>
      Number(line),
    );
  for (const [pattern, expected] of [
    [String.raw`PORT = \d+`, [1]],
    [String.raw`(?i)\bport\s*=\s*[\d\-]{4}`, [1]],
    [String.raw`(?:const|let) \w+?_`, [2]],
    [String.raw`^\s+\S.*üNÏ|nothing`, []],
    [String.raw`(?i)üNÏ \p{Han}{2}$`, [4]],
    [String.raw`run\(a,\n\s*b`, [3, 4]],
    [String.raw`x;[\s\S]*?b\)`, [2, 3, 4]],
    [String.raw`^const[^\n]*;$`, [1, 2]],
    [String.raw`[Ii]tems\[0\]|(?i:Const P)ORT`, [1, 5]],
    [String.raw`(absent)?(?:run|walk)\(a`, [3]],
    [String.raw`^$`, []],
  ])
    expect(await lines(pattern), pattern).toEqual(expected);

  expect(await use("grep", { pattern: "absent" })).toBe("No matches.");
  expect(await use("grep", { pattern: "items[0]" })).toContain(
    String.raw`items\[0\] it matches, first at a.ts:5`,
  );
  expect(await use("grep", { pattern: String.raw`absent\|PORT` })).toContain("absent|PORT it matches");
  expect(await use("grep", { pattern: String.raw`a,\s+b` })).toMatch(/^No matches.\n.*\\n.*a\.ts/);
  expect(await failure("grep", { pattern: "run(" })).toMatch(/unclosed group[^]*backslash/);
  expect(await failure("grep", { pattern: "a(?!b)" })).toMatch(/look-around[^]*use bash/);
  expect(await failure("grep", { pattern: String.raw`\w{999}{999}` })).toContain("size limit");
});

test("grep gives context, and pages through what does not fit", async () => {
  const { use, failure, context } = await workspace(`${PUT}
    put a '1\\nhit\\n3\\nhit\\n5\\n6\\n7\\nhit\\n'; put b 'hit\\n2\\n'
    mkdir many; for i in $(seq 100 169); do printf 'x\\nx\\nx\\n' > many/$i; done
    put ${"a".repeat(200)} ${"a".repeat(200)}; { head -c 5000 /dev/zero | tr '\\0' .; echo far; } > long`);
  expect((await use("grep", { pattern: "hit", context: 1 })).split("\n")).toEqual(
    "a-1-1 a:2:hit a-3-3 a:4:hit a-5-5 -- a-7-7 a:8:hit -- b:1:hit b-2-2".split(" "),
  );
  expect(await use("grep", { pattern: "far" })).toMatch(/^long:1:…\.{100}far$/);
  // A backtracking engine would never finish these two.
  expect(await use("grep", { pattern: "^(a+)+[b-c]", path: `${"*a".repeat(30)}*` })).toBe("No matches.");
  expect(await use("list", { path: `${"*a".repeat(30)}b` })).toMatch(/^No files/);
  expect(await use("grep", { pattern: "x" })).toMatch(/many\/166:2:x\n.*go on with offset 200/);
  expect(await use("grep", { pattern: "x", offset: 208 })).toBe("many/169:2:x\nmany/169:3:x");
  expect(await failure("grep", { pattern: "x", offset: 210 })).toContain("past the 210");

  context.room = 20;
  expect(await use("grep", { pattern: "hit", context: 3, offset: 2 })).toMatch(/^a:8:hit\n.*offset 3\.]$/s);
  expect(await use("list", { path: "many" })).toMatch(/^many\/100\nmany\/101\n\[68 more, up to many\/169/);
});

test("a long line is masked before it is cut", async () => {
  const secret = `${"a1".repeat(300)}middle${"b2".repeat(300)}`;
  const { use, context } = await workspace(`echo 'TOKEN=${secret} far' > a`);
  const secrets = new Secrets();
  secrets.learn("TOKEN", secret);
  context.runtime.mask = (text) => secrets.mask(text);
  for (const pattern of ["TOKEN", "middle", "far"])
    expect(await use("grep", { pattern })).toBe("a:1:TOKEN=[secret TOKEN] far");
});

test("paths and globs name the files that they do for ripgrep", async () => {
  const { use, failure } = await workspace(`${PUT}
    for f in top.ts src/a.ts src/a.test.ts src/ui/b.tsx src/chart.ts/c.md 'app/[id]/page.tsx' 'app/(shop)/[...all]/x.js'
    do put "$f" x; done`);
  for (const [path, expected] of Object.entries({
    "*.{ts,tsx}": "app/[id]/page.tsx src/a.test.ts src/a.ts src/ui/b.tsx top.ts",
    "src/**/*.ts": "src/a.test.ts src/a.ts",
    "./src/**/*.ts? !src/ui/a*": "src/ui/b.tsx",
    "**/top.ts": "top.ts",
    "/workspace/src/*.ts !*.test.ts": "src/a.ts",
    "!src !app/**": "top.ts",
    "{app,src}/{ui,\\[id\\]}": "app/[id]/page.tsx src/ui/b.tsx",
    "{src/ui/, *.js,./top.ts}": "app/(shop)/[...all]/x.js src/ui/b.tsx top.ts",
    "src/{ui,*.test.{js,ts}}": "src/a.test.ts src/ui/b.tsx",
    "src/**/*.{md, tsx}": "src/chart.ts/c.md src/ui/b.tsx",
    "app/[id]/page.tsx": "app/[id]/page.tsx",
    "**/[id]/*": "app/[id]/page.tsx",
    "app/(shop)/[...all]/*.js": "app/(shop)/[...all]/x.js",
    "src/[a-c].ts": "src/a.ts",
    "src/ui/": "src/ui/b.tsx",
  }))
    expect(await use("list", { path }), path).toBe(expected.replaceAll(" ", "\n"));

  expect(await use("grep", { pattern: "x", path: "*.py" })).toBe("No matches.\n[No file matches *.py.]");
  expect(await use("list", { path: "*.ts,*.tsx" })).toContain("Several are written {a,b}.");
  expect(await use("list", { path: "src/*.tsx" })).toMatch(/^No files.\n[^]*\*\*\/\*\.tsx.*src\/ui\/b\.tsx/);
  expect(await failure("grep", { pattern: "x", path: "b.tsx" })).toMatch(
    /^b.tsx does not exist.*src\/ui\/b.tsx/,
  );
  expect(await failure("list", { path: "/lib-of-none/**" })).toContain("/lib-of-none does not exist");
  expect(await failure("list", { path: "*.{ts" })).toContain("not closed");
  expect(await failure("list", { path: "*.(ts|js)" })).toContain("{a,b}");
});

describe.each(onePerBackend)("on $title", (variant) => {
  test("grep sees every text file, and names what it leaves out", async () => {
    const { use, sh } = await workspace(
      `${PUT}
      put .gitignore 'node_modules/\\n*.log\\nkept\\n'; put .gitattributes '*.lock binary\\n'
      git config grep.patternType fixed; git config grep.column true; git config core.quotePath true
      for f in kept a.lock ./-dash 'new
line' node_modules/x/i.js debug.log nested/n module/m; do put "$f" 'hit é\\n'; done
      git add -f kept; git -C nested init -q
      (cd module; git init -q; git add m; commit m); git add module 2> /dev/null
      mkdir absent; git update-index --add --cacheinfo "160000,$(git -C module rev-parse HEAD),absent"
      put crlf 'hit é\\r\\n'; put utf16 '\\xff\\xfeh\\0i\\0t\\0 \\0\\xe9\\0\\r\\0\\n\\0'
      put latin 'hit \\xe9\\n'; put blob '\\0\\nhit é\\n'
      ln -s kept link; ln -s node_modules/x linked; ln -s /dev/zero endless`,
      variant,
    );
    const files = ["-dash", "a.lock", "crlf", "kept", "link", "module/m", "nested/n", "new\nline", "utf16"];
    expect(await use("grep", { pattern: "^hit é$" })).toBe(
      [
        ...files.map((file) => `${file}:1:hit é`),
        "[Binary files that match: blob.]",
        "[Not UTF-8, so only their ASCII is searched: latin.]",
      ].join("\n"),
    );
    expect(await use("grep", { pattern: String.raw`\r$` })).toBe("crlf:1:hit é\nutf16:1:hit é");
    expect(await use("grep", { pattern: "missing" })).toMatch(
      /^No matches.\n.*ignores.*debug.log, node_modules\/.*\n.*Symlinks.*linked.*\n.*not checked out: absent/,
    );

    const outside = String(await sh('d=$(mktemp -d); echo "hit é" > "$d/out"; printf %s "$d"'));
    for (const [path, file] of [
      ["node_modules/x", "node_modules/x/i.js"],
      ["node_modules/**/*.js", "node_modules/x/i.js"],
      ["linked", "linked/i.js"],
      ["debug.log", "debug.log"],
      ["*.log", "debug.log"],
      [outside, `${outside}/out`],
    ])
      expect(await use("grep", { pattern: "hit", path }), path).toBe(`${file}:1:hit é`);
    await sh(`rm -r '${outside}'`);
  });
});

test("a file that is too large to search is named, and those after it are searched", async () => {
  const { use } = await workspace("echo hit | tee a z; yes hit | head -c 17000000 > large");
  expect(await use("grep", { pattern: "hit" })).toBe(
    "a:1:hit\nz:1:hit\n[Not searched, as they are over 16 MB (use bash): large.]",
  );
});

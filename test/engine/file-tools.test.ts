import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { replaceText } from "../../src/engine/runtimes/builtin/tools/edit.ts";
import { decodeFile } from "../../src/engine/runtimes/builtin/tools/encoding.ts";
import { workspace } from "../tools/workspace.ts";

fc.configureGlobal({ seed: 1 });

describe("edit changes its span and no other byte", () => {
  const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");
  test.each([
    ["CRLF", Buffer.from("a\r\nold\r\nz\r\n"), Buffer.from("a\r\nnew\r\né\r\nz\r\n")],
    ["mixed endings", Buffer.from("x\na\r\nold\r\nz\n"), Buffer.from("x\na\r\nnew\r\né\r\nz\n")],
    ["a BOM and no final line end", Buffer.from("\ufeffa\nold"), Buffer.from("\ufeffa\nnew\né")],
    ["UTF-16", utf16("a\r\nold\r\n"), utf16("a\r\nnew\r\né\r\n")],
  ])("%s", async (_form, before, after) => {
    const { sh, use } = await workspace();
    await sh("cat > f", before);
    await use("edit", { path: "f", old_text: "a\nold", new_text: "a\nnew\né" });
    expect(await sh("cat f")).toEqual(after);
  });

  test("through a symlink, keeping the mode", async () => {
    const { sh, use } = await workspace("echo old > real; chmod 555 real; ln -s real ./-link");
    await use("edit", { path: "-link", old_text: "old", new_text: "$& new" });
    expect(String(await sh("cat real; stat -c %a real; readlink ./-link; ls -A"))).toBe(
      "$& new\n555\nreal\n-link\n.git\nreal\n",
    );
  });

  test("and no other file, whatever lies in the way of its draft", async () => {
    const { sh, use, failure } = await workspace("echo old 🏁 > f; echo other > g; ln -s g .pitwall-draft");
    await use("edit", { path: "f", old_text: "old", new_text: "new" });
    expect(await failure("edit", { path: "f", old_text: "\ud83c", new_text: "" })).toMatch(
      /half of a character/,
    );
    expect(String(await sh("cat f g"))).toBe("new 🏁\nother\n");
  });

  test("whatever the bytes are", () => {
    const marks = fc.constantFrom(
      [],
      [0xef, 0xbb, 0xbf],
      [0xff, 0xfe],
      [0xfe, 0xff],
      [0xc3, 0xa9],
      [0xf0, 0x9f, 0x92, 0x80],
    );
    fc.assert(
      fc.property(marks, fc.uint8Array(), (mark, rest) => {
        const bytes = Buffer.from([...mark, ...rest]);
        const { text, encode } = decodeFile(bytes);
        expect(encode(text)).toEqual(bytes);
      }),
    );
  });

  test("an ambiguous or missing match is refused with candidates", () => {
    expect(() => replaceText("x = 1\ny\nx = 1\n", "x = 1", "", false)).toThrow(
      /2 places[^]*\n1\tx = 1\n3\tx = 1$/,
    );
    expect(() => replaceText("aaa", "aa", "", false)).toThrow(/2 places/);
    expect(() => replaceText("one\n\treturn total;\n", "return totals;", "", false)).toThrow(
      /nearest lines are:\n2\t\treturn total;$/,
    );
    expect(replaceText("a\r\nb a\r\nb", "\nb", "\nc", true)).toEqual({ text: "a\r\nc a\r\nc", count: 2 });
  });
});

describe("a file that is not Unicode", () => {
  const encoded = (text, encoding) => execFileSync("iconv", ["-f", "UTF-8", "-t", encoding], { input: text });

  test.each([
    ["SHIFT_JIS", "表示", "‹95›\\‹8E›‹A6›"],
    ["WINDOWS-1252", "“€”", "‹93›‹80›‹94›"],
    ["LATIN1", "ü", "‹FC›"],
    ["ISO-2022-JP", "表", "‹1B›$BI=‹1B›(B"],
  ])("in %s is read as bytes, and only its ASCII can be changed", async (encoding, word, shown) => {
    const { sh, use, failure } = await workspace();
    await sh("cat > f", encoded(`// ${word}\r\nold\r\n`, encoding));
    const [first, second, note] = (await use("read", { path: "f" })).split("\n");
    expect([first, second]).toEqual([`1\t// ${shown}`, "2\told"]);
    expect(note).toMatch(/not UTF-8 or UTF-16.*iconv/);

    for (const [tool, input] of [
      ["edit", { old_text: "old", new_text: "é" }],
      ["edit", { old_text: word, new_text: "x" }],
      ["edit", { old_text: shown, new_text: "x" }],
      ["write", { content: `// ${word}\n` }],
      ["write", { content: `// ${shown}\n` }],
    ])
      expect(await failure(tool, { path: "f", ...input })).toMatch(/^Nothing was .*outside ASCII.*iconv/);
    expect(await failure("edit", { path: "f", old_text: "/", new_text: "" })).toContain(`1\t// ${shown}`);

    await use("edit", { path: "f", old_text: "old", new_text: "new\nlines" });
    expect(await sh("cat f")).toEqual(encoded(`// ${word}\r\nnew\r\nlines\r\n`, encoding));
    await use("write", { path: "f", content: "plain" });
    expect(String(await sh("cat f"))).toBe("plain");
  });

  test.each([
    ["SHIFT_JIS", "\\n"],
    ["ISO-2022-JP", "I="],
  ])("in %s never has a character split", async (encoding, half) => {
    const { sh, failure } = await workspace();
    const bytes = encoded("表n\n", encoding);
    await sh("cat > f", bytes);
    expect(await failure("edit", { path: "f", old_text: half, new_text: "x", replace_all: true })).toMatch(
      /middle of a character/,
    );
    expect(await sh("cat f")).toEqual(bytes);
  });

  test("can be changed right after a two-byte character, from a byte that is no second half", async () => {
    const { sh, use } = await workspace();
    await sh("cat > f", encoded('say("示", 1)', "SHIFT_JIS"));
    await use("edit", { path: "f", old_text: '", 1', new_text: '", 2' });
    expect(await sh("cat f")).toEqual(encoded('say("示", 2)', "SHIFT_JIS"));
  });

  test("is known by a stray byte, also far into a huge file", async () => {
    const { use, failure } = await workspace(
      "printf '\\xffü old' > f; { seq 300000; printf 'caf\\xe9\\n'; } > huge",
    );
    expect(await failure("edit", { path: "f", old_text: "old", new_text: "é" })).toMatch(/outside ASCII/);
    expect(await use("read", { path: "huge", offset: 300_001 })).toMatch(/^300001\tcaf‹E9›\n\[This file/);
  });

  test("is not what a size limit makes of UTF-8", async () => {
    const { use } = await workspace("{ yes 表 | head -n 400000 | tr -d '\\n'; printf '\\né'; } > f");
    expect(await use("read", { path: "f" })).toMatch(/^1\t表{1999}…\n2\té\n\[Lines are cut[^\n]*$/);
  });

  test("is not edited when it is UTF-16 without a byte order mark", async () => {
    const { sh, failure } = await workspace();
    await sh("cat > f", encoded("a = 1", "UTF-16LE"));
    expect(await failure("edit", { path: "f", old_text: "1", new_text: "22" })).toMatch(
      /is binary, or in an/,
    );
  });

  test.each(["UTF-16LE", "UTF-16BE", "UTF-8"])(
    "unlike one in %s, which write keeps with its mark",
    async (encoding) => {
      const { sh, use } = await workspace();
      await sh("cat > f", encoded("\ufeffold", encoding));
      await use("write", { path: "f", content: "表 🏁" });
      expect(await sh("cat f")).toEqual(encoded("\ufeff表 🏁", encoding));
    },
  );
});

describe("read", () => {
  test("numbers lines and says where to go on, also far into a huge file", async () => {
    const { use } = await workspace("seq 5 > small; seq 3000000 > huge");
    expect(await use("read", { path: "small", offset: 4 })).toBe("4\t4\n5\t5");
    expect(await use("read", { path: "huge", offset: 2_000_000, limit: 1 })).toBe(
      "2000000\t2000000\n[There is more: go on with offset 2000001.]",
    );
  });

  test("cuts a huge line, says so, and goes on after it", async () => {
    const { use } = await workspace("{ yes é | head -n 2000000 | tr -d '\\n'; printf '\\nlast'; } > f");
    expect(await use("read", { path: "f" })).toMatch(/^1\té{1999}…\n2\tlast\n\[Lines are cut[^\n]*$/);
  });

  test.each(["LE", "BE"])("reads UTF-16%s, small or huge", async (order) => {
    const write = (lines, file) =>
      `{ printf '\\xef\\xbb\\xbf'; seq -f 'Ċ%.0f' ${lines}; } | iconv -f UTF-8 -t UTF-16${order} > ${file}`;
    const { use } = await workspace(`${write(2, "small")}; ${write(200_000, "huge")}`);
    expect(await use("read", { path: "small" })).toBe("1\tĊ1\n2\tĊ2");
    expect(await use("read", { path: "huge", offset: 200_000 })).toBe("200000\tĊ200000");
  });

  test.each([
    ["missing", /does not exist/],
    [".git", /is a folder/],
    ["pipe", /not a regular file/],
    ["binary", /binary file/],
  ])("refuses %s with the reason", async (path, message) => {
    const { use } = await workspace("mkfifo pipe; printf 'a\\0b' > binary");
    await expect(use("read", { path })).rejects.toThrow(message);
  });
});

test("write makes folders, and takes its path as text", async () => {
  const { sh, use } = await workspace();
  await use("write", { path: "a b/$(touch x)/it's", content: "" });
  expect(String(await sh("find . -type f -not -path './.git/*'"))).toBe("./a b/$(touch x)/it's\n");
  await expect(use("write", { path: "a b", content: "" })).rejects.toThrow(/not a regular file/);
});

test("grep and list see new files, and not ignored or deleted ones", async () => {
  const { use } = await workspace(
    "echo out > .gitignore; mkdir src; echo Needle | tee out gone src/é.ts; git add gone; rm gone",
  );
  expect(await use("grep", { pattern: "ne+dle", ignore_case: true })).toBe("src/é.ts:1:Needle");
  expect(await use("grep", { pattern: "Needle", path: ".gitignore" })).toBe("No matches.");
  await expect(use("grep", { pattern: "(" })).rejects.toThrow(/unclosed group/);
  expect(await use("list", {})).toBe(".gitignore\nsrc/é.ts");
});

test("list sums up folders when there are many files, and grep says when it stops", async () => {
  const { use } = await workspace(
    "mkdir -p src/big; for i in $(seq 400); do echo x > src/big/$i; done; touch src/main",
  );
  expect(await use("list", {})).toBe("src/big/ (400 files)\nsrc/main");
  expect(await use("grep", { pattern: "x" })).toMatch(/more matches/);
});

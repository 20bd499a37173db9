import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { pageText } from "../../src/engine/services/web/page-text.ts";

const textOf = (type, text, encoding) =>
  pageText(
    {
      response: { headers: { "content-type": type } },
      body: execFileSync("iconv", ["-f", "UTF-8", "-t", encoding], { input: text }),
      url: new URL("http://page.test/"),
    },
    new AbortController().signal,
  );

test.each([
  ["the header", "text/plain; charset=windows-1252", "“€”", "WINDOWS-1252", "“€”"],
  ["a meta element", "text/html", '<meta charset="Shift_JIS"><p>表示</p>', "SHIFT_JIS", "表示"],
  ["a byte order mark, over the header", "text/html; charset=latin1", "\ufeff<p>表</p>", "UTF-16BE", "表"],
  ["UTF-8, for a label that is unknown", "text/plain; charset=nonsense", "表", "UTF-8", "表"],
  [
    "UTF-8, when plain text only quotes a meta element",
    "text/plain",
    "<meta charset=gbk>表",
    "UTF-8",
    "<meta charset=gbk>表",
  ],
])("a page is decoded by %s", async (_, type, text, encoding, expected) => {
  expect(await textOf(type, text, encoding)).toBe(expected);
});

test("a page that says it is text and is not is refused", async () => {
  await expect(textOf("text/plain", "a\0b", "UTF-8")).rejects.toThrow(/is not text/);
});

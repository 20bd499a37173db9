import fc from "fast-check";
import { expect, test } from "vitest";
import { widthOf } from "../../src/ui/text/lines.ts";
import { markdownRows } from "../../src/ui/text/markdown.ts";
import { unstyled } from "../../src/ui/text/lines.ts";

const shown = (text: string, width = 30) => markdownRows(text, width).map((row) => unstyled(row).trimEnd());

test("blocks get their shapes", () => {
  const text =
    "# Plan\n\n1. one that is long enough to wrap\n   - [x] inner\n\n> quoted\n\n| a | 日本 |\n|-|-|\n| long | b |";
  expect(shown(text)).toEqual([
    ...["Plan", "", "1. one that is long enough to", "   wrap", "   • [x] inner", "", "│ quoted", ""],
    ...["a     日本", "────  ────", "long  b"],
  ]);
});

test("nothing is hidden or decoded", () => {
  expect(shown("[docs](http://x.test) a<b && `<i>` <!-- c --> &lt; snake_case_name", 80)).toEqual([
    "docs (http://x.test) a<b && <i> <!-- c --> &lt; snake_case_name",
  ]);
});

test("emphasis and code are styled", () => {
  expect(markdownRows("**hard**", 30)).toEqual(["\x1b[1mhard\x1b[22m"]);
  expect(markdownRows("```js\nreturn a < 'b'\n```", 30)).toEqual([
    "  \x1b[35mreturn\x1b[39m a < \x1b[33m'b'\x1b[39m",
  ]);
});

test("whatever a model writes fits its width, and holds no code but colours", () => {
  const unit = fc.constantFrom(
    ..."word|日本|e\u0301| |\n|\n\n|> |- |1. |# |**|`|```js\n|[|](|)|\t|---|\x1b]52;c;eA\x07|\r|&#27;|<b>".split(
      "|",
    ),
    "|",
  );
  fc.assert(
    fc.property(fc.string({ unit, maxLength: 60 }), fc.integer({ min: 12, max: 60 }), (text, width) => {
      for (const row of markdownRows(text, width)) {
        expect(widthOf(row)).toBeLessThanOrEqual(width);
        expect(unstyled(row)).not.toMatch(/[\x00-\x1f]/);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("an underlined heading, an indented quote and a block of HTML are told from a paragraph", () => {
  expect(shown("One\n===\n\nTwo\n  -- \nthree\n\n  > four\n\n <div>\n**five**")).toEqual([
    ...["One", "", "Two", "", "three", "", "│ four", "", " <div>", "**five**"],
  ]);
});

import { expect, test } from "vitest";
import { hunkRows } from "../../src/ui/render/diff.ts";
import { withoutColour } from "../../src/ui/terminal/fallbacks.ts";
import { unstyled } from "../../src/ui/text/lines.ts";

/** The lines as they look with NO_COLOR, with brackets for inverse. */
function marked(...lines: string[]) {
  const hunk = lines.map((line) => ({ sign: line[0], text: line.slice(1), number: null }));
  return hunkRows(hunk, "a.ts", 100_000).map(([row]) =>
    unstyled(withoutColour(row).replaceAll("\x1b[7m", "«").replaceAll("\x1b[27m", "»")).replaceAll("»«", ""),
  );
}

test.for([
  [
    "words",
    ["-if (a < b) go(1);", "+if (a <= b) go(2);"],
    ["- if (a < b) go(«1»);", "+ if (a <«=» b) go(«2»);"],
  ],
  ["spaces", ["-a = b;", "+  a = b;"], ["- a = b;", "+ «  »a = b;"]],
  ["Japanese", ["-見出しを直す", "+見出しを消す"], ["- 見出しを«直»す", "+ 見出しを«消»す"]],
  ["a rewrite", ["-open(door)", "+throw error"], ["- open(door)", "+ throw error"]],
  [
    "unequal runs",
    ["-let total = sum(a);", "+// Why.", "+let total = sum(b);"],
    ["- let total = sum(«a»);", "+ // Why.", "+ let total = sum(«b»);"],
  ],
])("changed words show without colour: %s", ([, lines, expected]) => {
  expect(marked(...lines)).toEqual(expected);
});

test("a long line is searched only between its common ends, and a huge one not at all", () => {
  const around = (length: number, word: string) => `${"a,".repeat(length)}${word}${",z".repeat(length)}`;
  expect(marked(`-${around(2000, "old")}`, `+${around(2000, "new")}`)[1]).toBe(`+ ${around(2000, "«new»")}`);
  expect(marked(`-${around(20_000, "old")}`, `+${around(20_000, "new")}`)[1]).not.toContain("«");
});

import fc from "fast-check";
import stringWidth from "string-width";
import { expect, test } from "vitest";
import { MIN_PANE } from "../../src/ui/terminal/layout.ts";
import { panesPerPage } from "../../src/ui/terminal/layout.ts";
import { tile } from "../../src/ui/terminal/layout.ts";
import { clip } from "../../src/ui/text/lines.ts";
import { safeLines } from "../../src/ui/text/lines.ts";
import { widthOf } from "../../src/ui/text/lines.ts";
import { wrap } from "../../src/ui/text/lines.ts";
import { compose } from "../../src/ui/terminal/screen.ts";
import { repaint } from "../../src/ui/terminal/screen.ts";
import { forLightBackground } from "../../src/ui/terminal/fallbacks.ts";
import { inAscii } from "../../src/ui/terminal/fallbacks.ts";
import { withoutColour } from "../../src/ui/terminal/fallbacks.ts";
import { emulator } from "./emulator.ts";

fc.configureGlobal({ seed: 1 });

const BOX = "┌──────┐\n│      │\n│      │\n└──────┘";
const boxed = (...rows: string[]) => compose(BOX, [{ rect: { x: 1, y: 1, width: 6, height: 2 }, rows }], 4);

test("patches fill Ink's blanks, cut to their rectangle", async () => {
  const terminal = emulator(20, 4);
  await terminal.write(repaint([], boxed("a日本語です", "\x1b[31mlonger than that", "no room")));
  expect(terminal.rows()).toEqual(["┌──────┐", "│a日本 │", "│longer│", "└──────┘"]);
  expect(terminal.terminal.buffer.active.getLine(2).getCell(7).isFgDefault()).toBe(true);
});

test("only what changed is written, and it leaves nothing behind", async () => {
  const [before, after] = [boxed("same", "longer"), boxed("same", "new")];
  expect(repaint(before, before)).toBe("");
  expect(repaint(before, after)).not.toMatch(/same|│/);
  const terminal = emulator(20, 4);
  await terminal.write(repaint([], before) + repaint(before, after));
  expect(terminal.rows()[2]).toBe("│new   │");
  await terminal.write(repaint(after, compose(BOX, [], 4)));
  expect(terminal.rows().join("\n")).toBe(BOX);
});

test("the painter lets no code through but colours", () => {
  const output = repaint(
    [],
    compose("", [{ rect: { x: 0, y: 0, width: 40, height: 1 }, rows: ["\x1b[31ma\x1b]2;b\x07\x9b"] }], 1),
  );
  expect(output).toContain(`\x1b[31m${String.raw`a\x1b]2;b\x07\x9b`}`);
});

test("the quick ways of measuring agree with the slow one on every character", () => {
  const characters = Array.from({ length: 0xffff - 0x20 }, (_, code) => String.fromCharCode(code + 0x20));
  expect(characters.filter((character) => widthOf(character) !== stringWidth(character))).toEqual([]);
});

test("panes cover their area exactly, and none is too small", () => {
  const between = (min: number, max: number) => fc.integer({ min, max });
  fc.assert(
    fc.property(between(28, 300), between(5, 90), fc.uniqueArray(between(0, 11)), (width, height, wanted) => {
      const area = { x: 22, y: 1, width, height };
      const panes = tile(
        area,
        wanted.filter((place) => place < panesPerPage(area)),
      ).map(({ rect }) => rect);
      expect(panes.reduce((sum, pane) => sum + pane.width * pane.height, 0)).toBe(width * height);
      for (const pane of panes) {
        expect(pane.width).toBeGreaterThanOrEqual(MIN_PANE.width);
        expect(pane.height).toBeGreaterThanOrEqual(MIN_PANE.height);
        expect(pane.x + pane.width).toBeLessThanOrEqual(area.x + width);
        expect(pane.y + pane.height).toBeLessThanOrEqual(area.y + height);
      }
    }),
  );
});

test("wrapping loses nothing, and neither it nor clipping overflows", () => {
  const unit = fc.constantFrom("a", "word", " ", "\t", "日", "e\u0301", "🙂", "👩‍👧", "\x1b[31m", "\r");
  fc.assert(
    fc.property(fc.string({ unit, maxLength: 80 }), fc.integer({ min: 2, max: 30 }), (text, width) => {
      const [line] = safeLines(text);
      const rows = wrap(line, width);
      expect(rows.join("")).toBe(line);
      for (const row of [...rows, clip(line, width)]) expect(widthOf(row)).toBeLessThanOrEqual(width);
    }),
  );
});

test("without colour, emphasis stays", () => {
  const coloured = "\x1b[1;31ma\x1b[38;5;1;7mb\x1b[48;2;1;2;3mc\x1b[38:5:4md\x1b[92me\x1b[m";
  expect(withoutColour(coloured)).toBe("\x1b[1ma\x1b[7mbcde\x1b[0m");
});

test("on a light background the pale colours darken, and no other code changes", () => {
  expect(forLightBackground("\x1b[1;33ma\x1b[38;5;33mb\x1b[31mc")).toBe(
    "\x1b[1;38;5;130ma\x1b[38;5;33mb\x1b[31mc",
  );
});

test("in ASCII every character keeps its width", () => {
  expect(inAscii("╭─ ✓ café e\u0301 日本 🙂…╮")).toBe("+- + cafe e ???? ??~+");
});

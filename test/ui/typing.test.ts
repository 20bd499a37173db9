import { expect, test } from "vitest";
import { draftOf, edit } from "../../src/ui/state/draft.ts";
import { isLight } from "../../src/ui/terminal/fallbacks.ts";
import { createKeyDecoder } from "../../src/ui/terminal/keys.ts";

function names(...reads: string[]) {
  const decoder = createKeyDecoder();
  return [...reads.flatMap((read) => decoder.read(read)), ...decoder.flush()].map(({ name }) => name);
}

test("keys are told apart within a read, and joined across reads", () => {
  expect(names("j🙂\x1b[A\x1bOB\x1b[1;5D\x1b[6~\x1bb\x01\x7f\r")).toEqual(
    "j 🙂 up down ctrl+left pagedown alt+b ctrl+a backspace enter".split(" "),
  );
  expect(names("\x1b", "[", "Z")).toEqual(["shift+tab"]);
  expect(names("\x1b\x1b")).toEqual(["escape", "escape"]);
});

test.for([
  ["one two\x17", "one |"],
  ["one two\x01\x0b", "|"],
  ["one two\x1bb\x15\x05 \x19", "two one |"],
  ["one two\x01\x1bd\x04", "|two"],
  ["a👩‍👧e\u0301\x7f\x02", "a|👩‍👧"],
  ["first\nab\x1b[A", "fi|rst\nab"],
  ["first\nab\x1b[A\x05\x1b[B", "first\nab|"],
  ["a\x1b\rb\x1b[15~", "a\nb|"],
])("typing %j leaves %j", ([typed, expected]) => {
  const { before, after } = createKeyDecoder().read(typed).reduce(edit, draftOf(""));
  expect(`${before}|${after}`).toBe(expected);
});

test("a click, the wheel and the terminal's background are told apart from keys", () => {
  const answer = ["\x1b]11;rgb:ff", "ff/ffff/dddd\x1b", "\\j"];
  expect(names("\x1b[<0;3;4M\x1b[<0;3;4m\x1b[<64;1;1M", ...answer)).toEqual([
    "click",
    "mouse",
    "wheelup",
    "background",
    "j",
  ]);
  expect([answer.join(""), "\x1b]11;rgb:1e/1e/2e\x07"].map(isLight)).toEqual([true, false]);
});

import fc from "fast-check";
import stringWidth from "string-width";
import { expect, test } from "vitest";
import { TerminalScreen } from "../../src/sandbox/screen.ts";
import { withoutEcho } from "../../src/sandbox/shell/output.ts";
import { Capture } from "../../src/sandbox/shell/output.ts";
import { EscapeFilter } from "../../src/sandbox/shell/output.ts";

fc.configureGlobal({ seed: 1 });

function filtered(text: string, chunkSize = Infinity) {
  let result = "";
  const filter = new EscapeFilter(
    (part) => (result += part),
    () => undefined,
  );
  for (let rest = Buffer.from(text); rest.length > 0; rest = rest.subarray(chunkSize)) {
    filter.write(rest.subarray(0, chunkSize));
  }
  return result;
}

async function screenAfter(text: string) {
  const screen = new TerminalScreen();
  await new Promise<void>((resolve) => {
    screen.onChange(resolve);
    screen.write(text);
  });
  return screen;
}

test.each([
  ["a clipboard write", "\x1b]52;c;aGk=\x07"],
  ["a long one", `\x1b]52;c;${"A".repeat(100_000)}\x07`],
  ["a title", "\x1b]0;title\x1b\\"],
  ["DCS", "\x1bP+q544e\x1b\\"],
  ["APC", "\x1b_Gi=1\x1b\\"],
  ["PM", "\x1b^note\x1b\\"],
  ["a window operation", "\x1b[21t"],
  ["an endless scroll", "\x1b[2000000000S"],
  ["one-byte openers", "\x9d\x90\x9b\x05"],
])("the filter drops %s, however it is split", (_, sequence) => {
  for (const chunkSize of sequence.length > 100 ? [4096] : [1, 2, 3, Infinity]) {
    expect(filtered(`é${sequence}\x1b[1;31m日\x1b[?1049h\x1b7`, chunkSize)).toBe(
      "é\x1b[1;31m日\x1b[?1049h\x1b7",
    );
  }
});

test("what the filter drops never joins up into something that it would drop", () => {
  const piece = fc.constantFrom("\x1b", "\x1b", "[", "]", "P", "\\", "\x07", "\n", "\0", "21", "t", "m", "a");
  fc.assert(
    fc.property(
      fc.string({ unit: piece, maxLength: 30 }),
      fc.integer({ min: 1, max: 5 }),
      (text, chunkSize) => {
        const result = filtered(text, chunkSize);
        expect(result).toBe(filtered(text));
        expect(result).not.toMatch(/\x1b(?!\[\d*[a-su-zP\\\][])/);
      },
    ),
    { numRuns: 2000 },
  );
});

test("captured output is whole, or its two ends and an exact count of the rest", () => {
  const chunk = fc.string({ unit: fc.constantFrom("a", "é", "日", "🏁", "\n"), maxLength: 60, size: "max" });
  fc.assert(
    fc.property(fc.array(chunk, { maxLength: 20, size: "max" }), (chunks) => {
      const capture = new Capture(40, 60);
      for (const each of chunks) capture.add(each);
      const whole = chunks.join("");
      const [start, missing = "0", end = ""] = capture
        .printed()
        .output.split(/\n\[\.\.\. (\S+) bytes left out \.\.\.\]\n/);
      expect(whole.startsWith(start) && whole.endsWith(end)).toBe(true);
      expect(Buffer.byteLength(start + end) + Number(missing.replace(",", ""))).toBe(
        Buffer.byteLength(whole),
      );
    }),
    { numRuns: 1000 },
  );
});

test("lines that break into the echo of a typed line are told from it", () => {
  expect(withoutEcho("one\r\n__pw_betwo\r\ngin 7\r\n\x1b[?2004l\rthree", "__pw_begin 7")).toBe(
    "one\r\ntwo\r\n\rthree",
  );
});

test("the tail is wrapped anew, without the blank rows at the bottom", async () => {
  const screen = await screenAfter(`first\r\n\r\n${"x".repeat(130)}\r\n\r\n`);
  expect(screen.tail({ cols: 200, rows: 9 })).toEqual(["first", "", "x".repeat(130)]);
  expect(screen.tail({ cols: 50, rows: 2 })).toEqual(["x".repeat(50), "x".repeat(30)]);
});

test("the tail never splits or pads a wide character", async () => {
  const line = `a${"日🏁".repeat(40)}e\u0301`;
  const rows = (await screenAfter(line)).tail({ cols: 9, rows: 99 });
  expect(rows.join("")).toBe(line);
  expect(Math.max(...rows.map((row) => stringWidth(row)))).toBe(9);
});

test("each row of the tail carries its own colours", async () => {
  const screen = await screenAfter("\x1b[1;31mabcd\x1b[0;48;2;1;2;3me\x1b[0mf");
  expect(screen.tail({ cols: 3, rows: 9 })).toEqual([
    "\x1b[0;1;31mabc\x1b[0m",
    "\x1b[0;1;31md\x1b[0;48;2;1;2;3me\x1b[0mf",
  ]);
});

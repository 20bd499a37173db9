import fc from "fast-check";
import { expect, test } from "vitest";
import { BINDINGS } from "../../src/ui/input/bindings.ts";
import { applyKeyOverrides } from "../../src/ui/state/keymap.ts";
import { keyName, parseKeyName } from "../../src/ui/terminal/key-names.ts";
import { createKeyDecoder } from "../../src/ui/terminal/keys.ts";
import { FakeEngine } from "./fake-engine.ts";
import { openOn } from "./harness.tsx";

const csi = (rest: string) => `\x1b[${rest}`;

/** With a pause after each read. */
function decoded(...reads: string[]) {
  const decoder = createKeyDecoder();
  return reads.flatMap((read) => [...decoder.read(read), ...decoder.flush()]);
}

test.for([
  // The kitty protocol, and tmux's csi-u.
  ["13;2u", "shift+enter", "ctrl+j", ""],
  ["13;5u", "ctrl+enter", "enter", ""],
  ["13;3u", "alt+enter", "alt+enter", ""],
  ["27u", "escape", "escape", ""],
  ["99;5u", "ctrl+c", "ctrl+c", ""],
  ["99:67;6u", "ctrl+shift+c", "ctrl+shift+c", ""],
  ["106;5:2u", "ctrl+j", "ctrl+j", ""],
  ["105;5u", "ctrl+i", "tab", ""],
  ["91;5u", "ctrl+[", "escape", ""],
  ["9;2u", "shift+tab", "shift+tab", ""],
  ["127;5u", "ctrl+backspace", "alt+backspace", ""],
  ["127;2u", "shift+backspace", "backspace", ""],
  ["32;2u", "shift+space", "space", " "],
  ["61:43;6u", "ctrl++", "ctrl++", ""],
  ["107;9u", "super+k", "super+k", ""],
  ["97;;229u", "å", "å", "å"],
  // Caps Lock and Num Lock.
  ["99;69u", "ctrl+c", "ctrl+c", ""],
  ["27;129u", "escape", "escape", ""],
  ["13;194u", "shift+enter", "ctrl+j", ""],
  ["1;129A", "up", "up", ""],
  ["97;65u", "A", "A", "A"],
  // The keypad.
  ["57414u", "enter", "enter", ""],
  ["57406;129u", "7", "7", "7"],
  ["57419u", "up", "up", ""],
  ["57426u", "delete", "delete", ""],
  // Cyrillic, and Dvorak, whose own letters count.
  ["1089::99;5u", "ctrl+c", "ctrl+c", ""],
  ["106::99;5u", "ctrl+j", "ctrl+j", ""],
  // modifyOtherKeys.
  ["27;2;13~", "shift+enter", "ctrl+j", ""],
  ["27;5;99~", "ctrl+c", "ctrl+c", ""],
  ["27;5;8~", "ctrl+backspace", "alt+backspace", ""],
  ["27;2;65~", "A", "A", "A"],
  ["27;2;63~", "?", "?", "?"],
  // Arrows and their like.
  ["1;2A", "shift+up", "up", ""],
  ["1;6D", "ctrl+shift+left", "ctrl+left", ""],
  ["1;7C", "ctrl+alt+right", "ctrl+alt+right", ""],
  ["3;5~", "ctrl+delete", "alt+d", ""],
])("CSI %s is %s, and by default means %s", ([sequence, pressed, name, text]) => {
  const keys = decoded(csi(sequence));
  expect(keys).toMatchObject([{ name, text }]);
  expect(keys[0].exact ?? keys[0].name).toBe(pressed);
  expect(parseKeyName(pressed)).toBe(pressed);
});

test("a release, and a modifier by itself, are no keys", () => {
  expect(decoded(["99;5:3u", "1;1:3A", "57441;2u", "57358u"].map(csi).join(""))).toEqual([]);
});

test("an unknown, broken or split sequence types nothing, and swallows no key", () => {
  const typed = (...reads: string[]) =>
    decoded(...reads)
      .map(({ text }) => text)
      .join("");
  const sequences = ["?5u", "57376u", "99999999999u", "55296u", "0u", "[A", "M !!", "1;\x1b[I", "97;17u"].map(
    csi,
  );
  const strings = [
    "\x1bP>|kitty(0.42)\x1b\\",
    "\x1b]10;rgb:0/0/0\x07",
    "\x1b_Gi=1;OK\x1b\\",
    "\x1bO5P",
    "\x1bOa",
  ];
  for (const sequence of [...sequences, ...strings]) expect(typed(`${sequence}x`), sequence).toBe("x");
  expect(decoded(csi("13"), ";2u")).toMatchObject([{ exact: "shift+enter" }]);
  expect(typed(csi("1;"), "x")).toBe("x");
  expect(decoded("\x1b_")).toMatchObject([{ name: "alt+_" }]);
  const parameters = fc.stringMatching(/^[0-9;:?<>]{0,14}$/);
  fc.assert(
    fc.property(parameters, fc.constantFrom("u", "~", "A", "R", "c"), (middle, final) =>
      decoded(csi(middle + final)).every(
        ({ text }) => !/[\p{Cc}\p{Co}]/u.test(text) && (!text || "u~".includes(final)),
      ),
    ),
    { seed: 1, numRuns: 500 },
  );
});

test("the line breaks of a paste survive tmux's encoding", () => {
  expect(decoded(`${csi("200~")}a${csi("27;5;106~")}b${csi("106;5u")}c${csi("201~")}`)[0].text).toBe(
    "a\nb\nc",
  );
});

test("a key is written in the config as the help shows it, or in any order", () => {
  expect(["Shift-Ctrl-Enter", "alt+PgUp", "ctrl+-", "Ctrl-O", "shift+a", "Ctrl-I"].map(parseKeyName)).toEqual(
    [...["ctrl+shift+enter", "alt+pageup", "ctrl+-", "ctrl+o", "A", "ctrl+i"]],
  );
  expect(["shift+1", "ctrl+", "", "cmd+l", "ctrl+enterr"].map(parseKeyName)).toEqual(Array(5).fill(null));
  expect(["ctrl+shift+up", "ctrl++", "+"].map(keyName)).toEqual(["Ctrl-Shift-↑", "Ctrl-+", "+"]);
});

test("in a draft, Shift-Enter starts a line, Ctrl-Backspace and Ctrl-Delete cut words, and Ctrl-Enter sends", async () => {
  const engine = new FakeEngine();
  engine.addTask("Fix the cart");
  const ui = await openOn(engine);
  await ui.press("m", "one two", csi("127;5u"), csi("13;2u"), "three four", csi("1;5D"), csi("3;5~"), "five");
  await ui.press(csi("13;5u"));
  expect(engine.sent("task.say")).toMatchObject([{ text: "one \nthree five" }]);
});

test("an action can have a modified key, which otherwise keeps its usual meaning", async () => {
  const engine = new FakeEngine();
  for (const goal of ["Fix the cart", "Port the API"]) engine.addTask(goal);
  const ui = await openOn(engine);
  const keys = { "dialog.send": ["Ctrl-Enter"], "task.message": ["shift+up"] };
  ui.cockpit.store.setState({ bindings: applyKeyOverrides(BINDINGS, keys) });
  const before = ui.cockpit.store.getState().selected;
  await ui.press(csi("1;2B"));
  expect(ui.cockpit.store.getState().selected).not.toBe(before);
  await ui.press(csi("1;2A"), "hello", "\r");
  expect(engine.sent("task.say")).toEqual([]);
  await ui.press(csi("27;5;13~"));
  expect(engine.sent("task.say")).toMatchObject([{ text: "hello" }]);
});

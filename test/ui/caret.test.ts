import { expect, test } from "vitest";
import { snapshotOf } from "../../src/ui/state/store.ts";
import { compose, repaint } from "../../src/ui/terminal/screen.ts";
import { emulator } from "./emulator.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ESCAPE, openOn, pasted } from "./harness.tsx";

const LEFT = "\x1b[D";

async function opened() {
  const engine = new FakeEngine();
  engine.addTask("Fix the cart");
  const ui = await openOn(engine);
  const { terminal, write } = emulator(80, 24);
  let shown = [];
  let isVisible = false;

  /** Paints the next frame, and returns what was written. */
  async function paint() {
    const picture = compose(ui.inkFrames.at(-1), ui.cockpit.canvas.patches(snapshotOf(ui.cockpit)), 24);
    const output = repaint(shown, picture);
    shown = picture;
    isVisible =
      output
        .match(/\x1b\[\?25[hl]/g)
        ?.at(-1)
        .endsWith("h") ?? isVisible;
    await write(output);
    return output;
  }

  /** The cursor's row, with a bar at the cursor. Null while the cursor is hidden. */
  async function caretRow() {
    await paint();
    const { cursorX, cursorY } = terminal.buffer.active;
    const line = terminal.buffer.active.getLine(cursorY);
    return isVisible
      ? `${line.translateToString(false, 1, cursorX)}|${line.translateToString(false, cursorX, 79)}`.trim()
      : null;
  }
  return { ui, paint, caret: () => expect.poll(caretRow, { timeout: 30_000, interval: 10 }) };
}

test("the cursor rests at a draft's caret, past wide characters and wrapped or scrolled rows", async () => {
  const { ui, caret, paint } = await opened();
  await caret().toBeNull();
  await ui.press("m");
  await caret().toMatch(/^› Say +\| \S/);
  await ui.press("日本🙂e\u0301👍🏽語", LEFT);
  await caret().toMatch(/Say +日本🙂e\u0301👍\|語$/);
  expect(await paint()).toBe("");
  await ui.press("\x05", pasted("語".repeat(40)), "x");
  await caret().toMatch(/^語+x\|$/);
  await ui.press(pasted(Array.from({ length: 40 }, (_, line) => `\nline ${line}`).join("")));
  await caret().toBe("line 39|");
  await ui.press(...Array(30).fill("\x1b[A"), "\x01");
  await caret().toBe("|line 9");
  await ui.press(ESCAPE);
  await caret().toBeNull();
});

test("it follows the focus through a form and the palette, and is hidden on a choice", async () => {
  const { ui, caret } = await opened();
  await ui.press(":", "日本");
  await caret().toBe(": 日本|");
  await ui.press(pasted(`${"x".repeat(100)}end`));
  await caret().toMatch(/xend\|$/);
  await ui.press(ESCAPE);
  await caret().toBeNull();

  const fields = [
    { name: "key", label: "Key", kind: "secret", initial: "abc" },
    { name: "size", label: "Size", initial: "small", options: [{ value: "small" }] },
    { name: "note", label: "Note", initial: "hi" },
  ];
  const form = { kind: "form", id: "form", title: "Form", fields: () => fields, focus: 0, files: [] };
  ui.cockpit.store.setState({ dialog: form });
  await caret().toMatch(/Key +\*\*\*\|$/);
  await ui.press("\t");
  await caret().toBeNull();
  await ui.press("\t");
  await caret().toMatch(/Note +hi\|$/);
});

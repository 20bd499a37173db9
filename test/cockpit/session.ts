import { chmodSync, writeFileSync } from "node:fs";
import path from "node:path";
import { BINDINGS } from "../../src/ui/input/bindings.ts";
import { openTerminal } from "../support/terminal.ts";

/** The cockpit in tmux. `step` takes an action, by its key or else from the palette, and waits for what it leads to. */
export function openCockpit(world, options = {}, args = []) {
  const terminal = openTerminal(world, args, options);
  return {
    ...terminal,
    async step(action, expected) {
      const { keys, help } = BINDINGS.find(({ id }) => id === action);
      if (keys.length > 0) terminal.act(action);
      else {
        terminal.type(`:${help}`);
        await terminal.see(`› ${help}`);
        terminal.press("Enter");
      }
      await terminal.see(expected);
    },
    async write(text, expected = text) {
      terminal.type(text);
      await terminal.see(expected);
    },
    /** For an answer, which is pressed again if it came too early. */
    reply: (action, expected) => terminal.answer(action, () => expected.test(terminal.screen())),
    /** Sends a mouse report for the first cell of some text on the screen. */
    mouse(button, text) {
      const rows = terminal.screen().split("\n");
      const y = rows.findIndex((row) => row.includes(text));
      const at = `${{ click: 0, up: 64, down: 65 }[button]};${rows[y].indexOf(text) + 1};${y + 1}`;
      terminal.type(`\x1b[<${at}M${button === "click" ? `\x1b[<${at}m` : ""}`);
    },
    flags: (...names) => terminal.tmux("display", "-p", names.map((name) => `#{${name}}`).join(" ")).trim(),
  };
}

export function script(world, name, body) {
  const file = path.join(world.folder, name);
  writeFileSync(file, `#!/bin/sh\n${body}\n`);
  chmodSync(file, 0o755);
  return file;
}

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, vi } from "vitest";
import { BINDINGS } from "../../src/ui/input/bindings.ts";
import { KEY_DELAY_MS, REPEAT_DELAY_MS } from "../../src/ui/state/keymap.ts";
import { eventually, PROGRAM } from "./world.ts";

const TMUX_KEYS = {
  escape: "Escape",
  enter: "Enter",
  space: "Space",
  tab: "Tab",
  "shift+tab": "BTab",
  up: "Up",
  pageup: "PPage",
  pagedown: "NPage",
};

/** The first key of an action in the table of bindings, as tmux names it. */
function keyFor(action) {
  const [key] = BINDINGS.find(({ id }) => id === action).keys;
  return TMUX_KEYS[key] ?? key.replace("ctrl+", "C-");
}

/** Runs the built program in a real terminal: a tmux server of its own. Its exit code is shown as `[exit N]`. */
export function openTerminal(world, args = [], { cols = 120, rows = 40, env = {} } = {}) {
  // Not in the world's folder, since a socket's path must be short.
  const folder = mkdtempSync("/tmp/pitwall-tmux-");
  const tmux = (...words) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", `${folder}/socket`, ...words], {
      env: { ...world.env, ...env },
      encoding: "utf8",
    });
  const command = ["bash", "-c", '"$@"; echo "[exit $?]"; read -r', "-", process.execPath, PROGRAM, ...args];
  tmux(
    "new-session",
    "-d",
    "-x",
    `${cols}`,
    "-y",
    `${rows}`,
    "-c",
    world.repo,
    ...command,
    ";",
    "set",
    "status",
    "off",
  );
  onTestFinished(() => {
    tmux("kill-server");
    rmSync(folder, { recursive: true, force: true });
  });

  const screen = () => tmux("capture-pane", "-p");
  const press = (...keys) => tmux("send-keys", ...keys);
  return {
    screen,
    press,
    tmux,
    act: (action) => press(keyFor(action)),
    type: (text) => tmux("send-keys", "-l", "--", text),
    resize: (width, height) => tmux("resize-window", "-x", `${width}`, "-y", `${height}`),
    see: (pattern) => eventually(() => expect(screen()).toMatch(pattern)),
    seeNo: (pattern) => eventually(() => expect(screen()).not.toMatch(pattern)),

    /** An approval ignores a key until it has been on screen for a moment, so a person presses again, at a person's pace. */
    answer: (key, isAnswered) =>
      vi.waitFor(
        async () => {
          if (await isAnswered()) return;
          press(key.length > 1 ? keyFor(key) : key);
          await sleep(KEY_DELAY_MS.consent + REPEAT_DELAY_MS);
          throw new Error(`${key} has not answered yet:\n${screen()}`);
        },
        { timeout: 100_000, interval: 100 },
      ),
  };
}

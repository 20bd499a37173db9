import { spawn } from "node:child_process";
import type { Environment } from "../../protocol/environment.ts";
import { safeLine } from "../text/lines.ts";

// Each of these goes through a program where there is a desktop, and through the terminal where there is none,
// as over SSH. Text travels as an argument, on a pipe or in base64, and never as code.

type Signal = (sequence: string) => void;

function run([program = "", ...args]: string[], input: string, ifMissing: () => void): void {
  const child = spawn(program, args, { stdio: ["pipe", "ignore", "ignore"] });
  child.once("error", ifMissing).unref();
  child.stdin.on("error", () => undefined).end(input);
}

export function desktopOf(env: Environment): "mac" | "wayland" | "x11" | null {
  if (env.SSH_CONNECTION) return null;
  return process.platform === "darwin" ? "mac" : env.WAYLAND_DISPLAY ? "wayland" : env.DISPLAY ? "x11" : null;
}

const COPIERS = { mac: ["pbcopy"], wayland: ["wl-copy"], x11: ["xclip", "-selection", "clipboard"] };

export function copyToClipboard(text: string, env: Environment, signal: Signal): void {
  const throughTerminal = (): void => signal(`\x1b]52;c;${Buffer.from(text).toString("base64")}\x07`);
  const desktop = desktopOf(env);
  if (desktop) run(COPIERS[desktop], text, throughTerminal);
  // By default tmux lets no program in a pane set the clipboard, but does so itself when asked.
  else if (env.TMUX) run(["tmux", "load-buffer", "-w", "-"], text, throughTerminal);
  else throughTerminal();
}

const APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";

export function notifyDesktop(heading: string, words: string, env: Environment, signal: Signal): void {
  const [title, text] = [safeLine(heading), safeLine(words)];
  const throughTerminal = (): void => {
    if (env.TERM_PROGRAM === "iTerm.app" || env.TERM === "xterm-kitty")
      signal(`\x1b]9;${title}: ${text}\x07`);
    else signal(`\x1b]777;notify;${title.replaceAll(";", ",")};${text}\x07`);
  };
  const desktop = desktopOf(env);
  // A notification's body is markup on Linux, and notify-send reads backslashes.
  const body = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("\\", "\\\\");
  if (desktop === "mac") run(["osascript", "-e", APPLESCRIPT, title, text], "", throughTerminal);
  else if (desktop) run(["notify-send", "--app-name=pitwall", "--", title, body], "", throughTerminal);
  else throughTerminal();
}

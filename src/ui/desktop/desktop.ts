import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { MAX_IMAGE_BYTES } from "../../protocol/attachments.ts";
import type { Environment } from "../../protocol/environment.ts";
import { Failure } from "../../protocol/failure.ts";
import type { Image } from "../../protocol/values.ts";
import { safeLine } from "../text/lines.ts";
import { refuseLarge } from "./images.ts";

// The clipboard, notifications and the browser. Without a desktop, as over SSH, copying and notifying use
// terminal escape sequences. Text is passed as an argument, on a pipe or in base64, and never as code.

const COPY_COMMANDS = { mac: ["pbcopy"], wayland: ["wl-copy"], x11: ["xclip", "-selection", "clipboard"] };
const APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";

const IMAGE_PASTE_COMMANDS = {
  mac: ["osascript", "-e", "the clipboard as «class PNGf»"],
  wayland: ["wl-paste", "--no-newline", "--type", "image/png"],
  x11: ["xclip", "-selection", "clipboard", "-target", "image/png", "-out"],
} as const;

const IMAGE_NAME = "clipboard.png";
const PASTE_TIMEOUT_MS = 10_000;
const PASTE_ADVICE = "Drop the image's file here, or paste its path.";

type SendControl = (sequence: string) => void;

export function desktopOf(env: Environment): "mac" | "wayland" | "x11" | null {
  if (env.SSH_CONNECTION) return null;
  return process.platform === "darwin" ? "mac" : env.WAYLAND_DISPLAY ? "wayland" : env.DISPLAY ? "x11" : null;
}

export function copyToClipboard(text: string, env: Environment, sendControl: SendControl): void {
  const throughTerminal = (): void => sendControl(`\x1b]52;c;${Buffer.from(text).toString("base64")}\x07`);
  const desktop = desktopOf(env);
  if (desktop) run(COPY_COMMANDS[desktop], text, throughTerminal);
  // By default tmux lets no program in a pane set the clipboard, but does so itself when asked.
  else if (env.TMUX) run(["tmux", "load-buffer", "-w", "-"], text, throughTerminal);
  else throughTerminal();
}

export function notifyDesktop(
  rawTitle: string,
  rawText: string,
  env: Environment,
  sendControl: SendControl,
): void {
  const [title, text] = [safeLine(rawTitle), safeLine(rawText)];
  const throughTerminal = (): void => {
    if (env.TERM_PROGRAM === "iTerm.app" || env.TERM === "xterm-kitty")
      sendControl(`\x1b]9;${title}: ${text}\x07`);
    else sendControl(`\x1b]777;notify;${title.replaceAll(";", ",")};${text}\x07`);
  };
  const desktop = desktopOf(env);
  // A notification's body is markup on Linux, and notify-send reads backslashes.
  const body = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("\\", "\\\\");
  if (desktop === "mac") run(["osascript", "-e", APPLESCRIPT, title, text], "", throughTerminal);
  else if (desktop) run(["notify-send", "--app-name=pitwall", "--", title, body], "", throughTerminal);
  else throughTerminal();
}

/** False where there is no browser to open, as over SSH. */
export async function openInBrowser(url: string, env: Environment): Promise<boolean> {
  const desktop = desktopOf(env);
  const program = env.BROWSER?.split(":")[0] || (desktop === "mac" ? "open" : desktop && "xdg-open");
  if (!program) return false;
  const child = spawn(program, [url], { stdio: "ignore", detached: true });
  child.unref();
  return once(child, "spawn").then(
    () => true,
    () => false,
  );
}

/** A terminal pastes only text, so an image has to come from the desktop's own program. */
export async function clipboardImage(env: Environment): Promise<Image> {
  const desktop = desktopOf(env);
  if (!desktop) throw new Failure(`There is no desktop here, and so no clipboard. ${PASTE_ADVICE}`);
  const [program, ...args] = IMAGE_PASTE_COMMANDS[desktop];
  const options = { encoding: "buffer", maxBuffer: 3 * MAX_IMAGE_BYTES, timeout: PASTE_TIMEOUT_MS } as const;
  const printed = await promisify(execFile)(program, args, options).then(
    ({ stdout }) => stdout,
    (error: unknown) => {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "ENOENT") throw new Failure(`Pasting an image needs ${program}. ${PASTE_ADVICE}`);
      if (code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") refuseLarge(IMAGE_NAME, Infinity);
      return Buffer.alloc(0);
    },
  );
  // osascript prints «data PNGf89504E47…».
  const bytes = desktop === "mac" ? Buffer.from(printed.toString().split("PNGf")[1] ?? "", "hex") : printed;
  if (bytes.toString("latin1", 1, 4) !== "PNG")
    throw new Failure("The clipboard holds no image. For text, use your terminal's own paste key.");
  refuseLarge(IMAGE_NAME, bytes.length);
  return { name: IMAGE_NAME, base64: bytes.toString("base64") };
}

function run([program = "", ...args]: string[], input: string, ifMissing: () => void): void {
  const child = spawn(program, args, { stdio: ["pipe", "ignore", "ignore"] });
  child.once("error", ifMissing).unref();
  child.stdin.on("error", () => undefined).end(input);
}

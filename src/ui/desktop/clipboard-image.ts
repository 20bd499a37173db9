import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Environment } from "../../protocol/environment.ts";
import { Failure } from "../../protocol/failure.ts";
import { MAX_IMAGE_BYTES } from "../../protocol/enclosures.ts";
import type { Image } from "../../protocol/pairing.ts";
import { desktopOf } from "./desktop.ts";
import { refuseLarge } from "./image-files.ts";

// A terminal pastes only text, so a picture has to come from the desktop's own program.

const READERS = {
  mac: ["osascript", "-e", "the clipboard as «class PNGf»"],
  wayland: ["wl-paste", "--no-newline", "--type", "image/png"],
  x11: ["xclip", "-selection", "clipboard", "-target", "image/png", "-out"],
} as const;

const NAME = "clipboard.png";
const TIMEOUT_MS = 10_000;
const INSTEAD = "Drop the image's file here, or paste its path.";

export async function clipboardImage(env: Environment): Promise<Image> {
  const desktop = desktopOf(env);
  if (!desktop) throw new Failure("failed", `There is no desktop here, and so no clipboard. ${INSTEAD}`);
  const [program, ...args] = READERS[desktop];
  const options = { encoding: "buffer", maxBuffer: 3 * MAX_IMAGE_BYTES, timeout: TIMEOUT_MS } as const;
  const printed = await promisify(execFile)(program, args, options).then(
    ({ stdout }) => stdout,
    (error: unknown) => {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "ENOENT") throw new Failure("failed", `Pasting an image needs ${program}. ${INSTEAD}`);
      if (code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") refuseLarge(NAME, Infinity);
      return Buffer.alloc(0);
    },
  );
  // osascript prints «data PNGf89504E47…».
  const bytes = desktop === "mac" ? Buffer.from(printed.toString().split("PNGf")[1] ?? "", "hex") : printed;
  if (bytes.toString("latin1", 1, 4) !== "PNG")
    throw new Failure("failed", "The clipboard holds no image. For text, use your terminal's own paste key.");
  refuseLarge(NAME, bytes.length);
  return { name: NAME, base64: bytes.toString("base64") };
}

import { readFileSync, statSync } from "node:fs";
import path from "node:path";
import { Failure, messageOf } from "../../protocol/failure.ts";
import { MAX_IMAGE_BYTES } from "../../protocol/enclosures.ts";
import type { Image } from "../../protocol/pairing.ts";

/** Read here, since the engine may be on another machine. The engine checks what the bytes hold. */
export function readImageFile(file: string): Image {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw new Failure("usage", `There is no file ${file} to attach.`);
    refuseLarge(file, stats.size);
    return { name: path.basename(file), base64: readFileSync(file).toString("base64") };
  } catch (error) {
    throw error instanceof Failure
      ? error
      : new Failure("usage", `${file} cannot be read: ${messageOf(error)}`);
  }
}

export function refuseLarge(name: string, bytes: number): void {
  if (bytes > MAX_IMAGE_BYTES)
    throw new Failure("usage", `${name} is over ${MAX_IMAGE_BYTES / 1e6} MB. Crop it, or save it as a JPEG.`);
}

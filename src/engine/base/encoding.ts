import { readFileSync, statSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { messageOf, UsageError } from "../../protocol/failure.ts";

const MEGABYTE = 2 ** 20;

/** UTF-8, or the encoding that a byte order mark names. The mark is dropped, and invalid bytes become U+FFFD. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}

/** `decodeText`, with LF line ends. */
export function plainText(bytes: Uint8Array): string {
  return decodeText(bytes).replace(/\r\n?/g, "\n");
}

/** Refuses a file over the limit, a device or a pipe without reading it. */
export function readTextFile(file: string, megabytes = 1): string {
  try {
    const stats = statSync(file);
    if (!stats.isFile() || stats.size > megabytes * MEGABYTE)
      throw new Error(`it is not a file of at most ${megabytes} MB`);
    return decodeText(readFileSync(file));
  } catch (error) {
    throw new UsageError(`Cannot read ${file}: ${messageOf(error)}. Mend it or remove it.`);
  }
}

/** Stops reading at the limit, so an endless stream is refused too. */
export async function readTextStream(
  stream: AsyncIterable<Buffer>,
  name: string,
  megabytes = 1,
): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > megabytes * MEGABYTE)
      throw new UsageError(`${name} is over ${megabytes} MB. Give less at a time.`);
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks));
}

import { readFileSync, statSync } from "node:fs";
import { Failure, messageOf } from "../../protocol/failure.ts";
import { decodeText } from "./encoding.ts";

const MEGABYTE = 2 ** 20;

/** A file that a person wrote. One over the limit, or a device or pipe, is refused unread. */
export function readTextFile(file: string, megabytes = 1): string {
  try {
    const stats = statSync(file);
    if (!stats.isFile() || stats.size > megabytes * MEGABYTE)
      throw new Error(`it is not a file of at most ${megabytes} MB`);
    return decodeText(readFileSync(file)).text;
  } catch (error) {
    throw new Failure("usage", `Cannot read ${file}: ${messageOf(error)}. Mend it or remove it.`);
  }
}

/** Stops reading at the limit, so a stream without an end is refused too. */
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
      throw new Failure("usage", `${name} is over ${megabytes} MB. Give less at a time.`);
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks)).text;
}

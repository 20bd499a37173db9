import type { Readable } from "node:stream";
import { headline, printable } from "../../../../protocol/text.ts";

const MAX_MEGABYTES = 32;
const NEWLINE = 10;

/** The program broke its protocol. The message says what it wrote. */
export class Rubbish extends Error {}

/** The JSON object on each line. Anything else throws, since a line that is skipped may have been a call. */
export async function* jsonLines(stream: Readable): AsyncGenerator<object> {
  let [parts, size] = [[] as Buffer[], 0];
  for await (let chunk of stream as AsyncIterable<Buffer>) {
    for (let end; (end = chunk.indexOf(NEWLINE)) >= 0; chunk = chunk.subarray(end + 1)) {
      const line = Buffer.concat([...parts, chunk.subarray(0, end)]).toString();
      [parts, size] = [[], 0];
      if (line.trim()) yield parseLine(line);
    }
    parts.push(chunk);
    if ((size += chunk.length) > MAX_MEGABYTES * 2 ** 20)
      throw new Rubbish(`a line of over ${MAX_MEGABYTES} MB`);
  }
}

function parseLine(line: string): object {
  try {
    const message: unknown = JSON.parse(line);
    if (typeof message === "object" && message !== null && ("id" in message || "method" in message))
      return message;
  } catch {
    // Reported below.
  }
  throw new Rubbish(`a line that is no message: ${headline(printable(line.slice(0, 2000)), 120)}`);
}

import { createHash } from "node:crypto";
import { Failure } from "../../../../protocol/failure.ts";
import type { LogRecord } from "../../../../protocol/commands/lineage.ts";
import { type Entry, entriesIn } from "./log-entries.ts";

const BAD_LINES_NAMED = 20;
const MAX_VALUE_MEGABYTES = 64;
const MAX_REMEMBERED = 200_000;

/** Reads a log as it streams in: JSON values, one a line or pretty-printed. A bad one is counted, and the rest are kept. */
export class LogReader {
  readonly bad = { count: 0, first: [] as { line: number; problem: string }[] };
  /** How many entries had no time. */
  untimed = 0;
  /** Identical entries with a time are told apart by how many came before. */
  #seen = new Map<string, number>();
  /** What `#seen` held when it was last full. */
  #seenEarlier = new Map<string, number>();
  #lastId = "";
  /** The lines so far of a pretty-printed value. */
  #open: string[] = [];
  #line = 0;

  /** Yields what each piece of the input completes, so a pipe that stays open is read as it goes. */
  async *read(input: AsyncIterable<Buffer>): AsyncGenerator<LogRecord[]> {
    let partial = "";
    let pending = 0;
    for await (const text of decoded(input)) {
      const [first = "", ...more] = text.split("\n");
      const lines = [partial + first, ...more];
      partial = lines.pop() ?? "";
      yield lines.flatMap((line) => this.#take(line));
      pending = this.#open.length > 0 ? pending + text.length : partial.length;
      if (pending > MAX_VALUE_MEGABYTES * 2 ** 20)
        throw new Failure(
          "usage",
          `The value at line ${this.#line - this.#open.length + 1} is over ${MAX_VALUE_MEGABYTES} MB. Write one entry a line.`,
        );
    }
    yield [...this.#take(partial), ...this.#abandon(this.#line + 1)];
  }

  #take(raw: string): LogRecord[] {
    const line = raw.trimEnd();
    this.#line++;
    if (this.#open.length > 0 && !line.startsWith("{")) {
      this.#open.push(line);
      if (!/^[}\]]/.test(line)) return [];
      const lines = this.#open.splice(0);
      return this.#parse(lines.join("\n"), this.#line - lines.length + 1);
    }
    const before = this.#abandon(this.#line);
    if (line === "{" || line === "[") this.#open = [line];
    return this.#open.length > 0 ? before : [...before, ...this.#parse(line, this.#line)];
  }

  /** What looked like the start of a long value was not, so each of its lines stands alone. */
  #abandon(next: number): LogRecord[] {
    return this.#open.splice(0).flatMap((line, index, all) => this.#parse(line, next - all.length + index));
  }

  #parse(text: string, line: number): LogRecord[] {
    if (text.trim() === "") return [];
    let entries: (Entry | string)[];
    try {
      entries = entriesIn(JSON.parse(text.trim().replace(/,$/, "")));
    } catch {
      entries = ["not JSON"];
    }
    return entries.flatMap((entry) => {
      if (typeof entry !== "string") return [this.#identified(entry)];
      if (this.bad.count++ < BAD_LINES_NAMED) this.bad.first.push({ line, problem: entry });
      return [];
    });
  }

  /** An entry with no time is known by its place: by all that came since the last time, or the log's start. */
  #identified(entry: Entry): LogRecord {
    const text = JSON.stringify(entry);
    if (entry.at === null) this.untimed++;
    this.#lastId = entry.at === null ? digestOf(this.#lastId + text) : this.#numbered(digestOf(text));
    return { ...entry, id: this.#lastId };
  }

  #numbered(digest: string): string {
    if (this.#seen.size > MAX_REMEMBERED)
      [this.#seenEarlier, this.#seen] = [this.#seen, new Map<string, number>()];
    const repeats = this.#seen.get(digest) ?? this.#seenEarlier.get(digest) ?? 0;
    this.#seen.set(digest, repeats + 1);
    return `${digest}.${repeats}`;
  }
}

const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 24);

/** UTF-8, or UTF-16 by its byte order mark. */
async function* decoded(input: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let start = Buffer.alloc(0);
  for await (const chunk of input) {
    if (!decoder && (start = Buffer.concat([start, chunk])).length < 2) continue;
    const bytes = decoder ? chunk : start;
    decoder ??= new TextDecoder(
      { fffe: "utf-16le", feff: "utf-16be" }[start.toString("hex", 0, 2)] ?? "utf-8",
    );
    yield decoder.decode(bytes, { stream: true });
  }
  yield decoder?.decode() ?? start.toString();
}

import { hash } from "node:crypto";
import { z } from "zod";
import { LEVELS, type LogRecord } from "../../../../protocol/commands/lineage.ts";
import { UsageError } from "../../../../protocol/failure.ts";
import { shorten } from "../../../../protocol/text.ts";

const BAD_LINES_NAMED = 20;
const MAX_VALUE_MEGABYTES = 64;
const MAX_REMEMBERED = 200_000;

const MAX_LENGTHS = { message: 4000, stack: 16_000, name: 500 };

/** Where loggers put each field, in order of preference. Nested objects are read as dotted names. */
const NAMES = {
  time: ["timestamp", "time", "@timestamp", "ts", "datetime", "asctime"],
  level: ["level", "severity", "severityText", "log.level", "levelname", "lvl"],
  message: [
    "message",
    "msg",
    "body",
    "event",
    "exception.message",
    "error.message",
    "err.message",
    "error",
    "err",
  ],
  stack: [
    ...["exception.stacktrace", "error.stack_trace", "error.stack", "err.stack", "stack", "stacktrace"],
    ...["stack_trace", "exc_info", "traceback", "exception"],
  ],
  service: ["service.name", "service", "app"],
  environment: [
    "deployment.environment.name",
    "deployment.environment",
    "service.environment",
    "environment",
    "env",
  ],
  version: [
    "vcs.ref.head.revision",
    "service.version",
    "revision",
    "commit",
    "git_sha",
    "version",
    "release",
  ],
};
const SYNONYMS: Record<string, Entry["level"]> = {
  err: "error",
  sev: "error",
  cri: "fatal",
  pan: "fatal",
  eme: "fatal",
  ale: "fatal",
};

const digestOf = (text: string): string => hash("sha256", text).slice(0, 24);

export type Entry = Omit<LogRecord, "id">;

const Fields = z.record(z.string(), z.unknown());
const Attributes = z.array(z.object({ key: z.string(), value: Fields.optional() })).default([]);
const Nanoseconds = z.union([z.string(), z.number()]).optional();
const OtlpLogs = z.object({
  resourceLogs: z.array(
    z.object({
      resource: z.object({ attributes: Attributes }).optional(),
      scopeLogs: z.array(z.object({ logRecords: z.array(z.unknown()).default([]) })).default([]),
    }),
  ),
});
const OtlpRecord = z.object({
  timeUnixNano: Nanoseconds,
  observedTimeUnixNano: Nanoseconds,
  severityNumber: z.union([z.number(), z.string()]).optional(),
  severityText: z.string().optional(),
  body: Fields.optional(),
  attributes: Attributes,
});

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
        throw new UsageError(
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

/** The entries in one JSON value: an OTLP request, one logger's line, or a list of those. A string says what is wrong with one. */
export function entriesIn(value: unknown): (Entry | string)[] {
  if (Array.isArray(value)) return value.flatMap(entriesIn);
  const fields = Fields.safeParse(value).data;
  if (!fields) return ["not a JSON object"];
  if (!("resourceLogs" in fields)) return [entryOf(flattened(fields))];
  const { data, error } = OtlpLogs.safeParse(fields);
  if (error) return [`not OTLP logs at ${error.issues[0]?.path.join(".")}`];
  return data.resourceLogs.flatMap(({ resource, scopeLogs }) =>
    scopeLogs.flatMap(({ logRecords }) =>
      logRecords.map((record) => otlpEntry(record, resource?.attributes)),
    ),
  );
}

function otlpEntry(raw: unknown, resource: z.infer<typeof Attributes> = []): Entry | string {
  const { data: record, error } = OtlpRecord.safeParse(raw);
  if (error) return `a log record has a wrong ${error.issues[0]?.path.join(".") || "type"}`;
  const { severityNumber: severity, body } = record;
  const named =
    typeof severity === "string" ? /^SEVERITY_NUMBER_(?!UNSPEC)(.*)/.exec(severity)?.[1] : undefined;
  const plain = (value?: Record<string, unknown>): unknown => {
    const [inner] = Object.values(value ?? {});
    return typeof inner === "object" ? JSON.stringify(inner) : inner;
  };
  return entryOf({
    ...Object.fromEntries([...resource, ...record.attributes].map(({ key, value }) => [key, plain(value)])),
    timestamp: Number(record.timeUnixNano) || Number(record.observedTimeUnixNano) || undefined,
    level: LEVELS[Math.ceil(Number(severity) / 4) - 1] ?? named ?? record.severityText,
    message: plain(body),
  });
}

function flattened(fields: Record<string, unknown>, prefix = "", depth = 0): Record<string, unknown> {
  const entries = Object.entries(fields).flatMap(([key, value]): [string, unknown][] => {
    const inner = depth < 4 ? Fields.safeParse(value).data : undefined;
    const path = depth === 0 && ["resource", "attributes", "fields"].includes(key) ? "" : `${prefix}${key}.`;
    return inner ? Object.entries(flattened(inner, path, depth + 1)) : [[prefix + key, value]];
  });
  return Object.fromEntries(entries);
}

function entryOf(fields: Record<string, unknown>): Entry | string {
  const read = (field: keyof typeof NAMES, limit = MAX_LENGTHS.name): string | null => {
    const value = NAMES[field]
      .map((name) => fields[name])
      .find((found) => typeof found === "number" || (typeof found === "string" && found.trim() !== ""));
    return value === undefined ? null : shorten((value as string | number).toString(), limit);
  };
  const stack = read("stack", MAX_LENGTHS.stack);
  const message = read("message", MAX_LENGTHS.message) ?? stack?.split("\n", 1)[0];
  if (message === undefined) return "no message";
  const time = read("time");
  const at = time === null ? null : timeIn(time);
  if (at === undefined) return `"${shorten(time ?? "", 40)}" is no time`;
  return {
    ...{ at, message, stack, level: levelIn(read("level")) ?? (stack ? "error" : "info") },
    ...{ service: read("service"), environment: read("environment"), version: read("version") },
  };
}

/** A name, or a number as pino and bunyan write it. */
function levelIn(level: string | null): Entry["level"] | undefined {
  if (level === null) return undefined;
  const start = level.trim().toLowerCase().slice(0, 3);
  return LEVELS[Number(level) / 10 - 1] ?? SYNONYMS[start] ?? LEVELS.find((name) => name.startsWith(start));
}

/** A date, or a count of seconds, or of a thousandth, millionth or billionth of one. */
function timeIn(time: string): string | undefined {
  let milliseconds = /^\d+(\.\d+)?$/.test(time)
    ? Number(time) * 1000
    : Date.parse(time.replace(/,(?=\d{3})/, "."));
  while (milliseconds > 1e14 && milliseconds < Infinity) milliseconds /= 1000;
  return milliseconds >= 0 && milliseconds <= 1e14
    ? new Date(Math.round(milliseconds)).toISOString()
    : undefined;
}

// Reads what a reply has used from its bytes, as they pass on to the agent.
import { isRecord, parseJson } from "../../base/json.ts";
import type { StreamReader } from "../../services/model/ai-sdk/adapter.ts";
import { failureIn, ServiceError } from "../../services/model/ai-sdk/errors.ts";
import { ResponsesReader } from "../../services/model/ai-sdk/openai.ts";
import { countsOf } from "../../services/model/anthropic/provider.ts";
import { withStreamedOutput } from "../../services/model/cost.ts";
import type { TokenCounts } from "../../services/model/provider.ts";

/** It is given each event of a stream, or else the whole reply. */
export type UsageReader = Pick<StreamReader, "read" | "counts" | "isComplete">;

/** What a reply holds besides the model's output. */
const NOT_OUTPUT = new Set(["type", "role", "id", "signature", "encrypted_content", "obfuscation"]);

export class Meter {
  /** The error that the service has put in the reply. */
  failure: ServiceError | null = null;
  /** Whether the service has begun to answer, and so may charge for it. */
  hasStarted = false;
  readonly #decoder = new TextDecoder();
  #rest = "";
  #isWhole: boolean | undefined;
  #sawEnd = false;
  #outputBytes = 0;

  /** `hide` takes credentials out of the service's own words. The model's are passed on as they are. */
  constructor(
    private readonly reader: UsageReader,
    private readonly hide: (text: string) => string,
  ) {}

  get isComplete(): boolean {
    return this.reader.isComplete(this.#sawEnd);
  }

  /** Output is estimated until the service has counted it. */
  get counts(): TokenCounts {
    const { counts } = this.reader;
    return counts.output && this.isComplete ? counts : withStreamedOutput(counts, this.#outputBytes);
  }

  /** Returns what may be passed on: whole lines of a stream, of which a client can use no less. */
  take(chunk: Uint8Array): string {
    const text = this.#decoder.decode(chunk, { stream: true });
    // By its content, since some servers give the wrong type.
    if (text.trim() !== "") this.#isWhole ??= /^\s*[{[]/.test(text);
    const end = this.#isWhole ? 0 : text.lastIndexOf("\n") + 1;
    const lines = end > 0 ? this.#rest + text.slice(0, end) : "";
    this.#rest = end > 0 ? text.slice(end) : this.#rest + text;
    return this.#readLines(lines);
  }

  /** Returns the rest, once the reply has ended by itself. */
  end(): string {
    if (!this.#isWhole) return this.#readLines(this.#rest);
    this.#sawEnd = true;
    const whole = this.#read(this.#rest);
    // Some servers word an error in a way of their own, and answer it with status 200.
    return this.isComplete ? whole : this.hide(whole);
  }

  #readLines(lines: string): string {
    return lines.replace(/^(data: ?)?([^\r\n]+)/gm, (line, field: string | undefined, data: string) => {
      if (field === undefined) return /^event: ?[\w.]{0,60}$/.test(line) ? line : this.hide(line);
      if (data !== "[DONE]") return field + this.#read(data);
      this.#sawEnd = true;
      return line;
    });
  }

  #read(json: string): string {
    const event = parseJson(json);
    if (!isRecord(event)) return this.hide(json);
    this.reader.read(event);
    const failure = failureIn(event);
    if (failure) {
      this.failure ??= new ServiceError(failure);
      return this.hide(json);
    }
    this.hasStarted = true;
    this.#outputBytes += outputBytesIn(
      event.delta ?? event.choices ?? (this.#isWhole && (event.content ?? event.output)),
    );
    return json;
  }
}

function outputBytesIn(value: unknown): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (typeof value !== "object" || value === null) return 0;
  return Object.entries(value).reduce(
    (sum, [key, part]) => sum + (NOT_OUTPUT.has(key) ? 0 : outputBytesIn(part)),
    0,
  );
}

export class MessagesReader implements UsageReader {
  #usage: Record<string, unknown> = {};
  #hasEnded = false;

  /** Where the service compacts the conversation, it counts each pass apart. */
  get counts(): TokenCounts {
    const counts = countsOf(this.#usage);
    const passes = [this.#usage.iterations].flat().filter(isRecord);
    for (const kind of ["input", "cacheRead", "cacheWrite", "hourWrite", "output"] as const)
      counts[kind] = Math.max(
        counts[kind] ?? 0,
        passes.reduce((sum, pass) => sum + (countsOf(pass)[kind] ?? 0), 0),
      );
    return counts;
  }

  read(event: unknown): void {
    if (!isRecord(event)) return;
    this.#hasEnded ||= event.type === "message_stop" || event.type === "message";
    const { usage } = isRecord(event.message) ? event.message : event;
    // Later counts are totals, and leave out or null what has not changed.
    for (const [name, value] of Object.entries(isRecord(usage) ? usage : {}))
      if (value) this.#usage[name] = value;
  }

  isComplete(): boolean {
    return this.#hasEnded;
  }
}

export class ResponsesAndSearchReader implements UsageReader {
  readonly #reader = new ResponsesReader();
  #searches = 0;

  get counts(): TokenCounts {
    return { ...this.#reader.counts, searches: this.#searches };
  }

  read(event: unknown): void {
    if (!isRecord(event)) return;
    // A whole reply, or a compaction, is what a stream's last event would hold.
    const whole = Array.isArray(event.output) ? (event.output as unknown[]) : null;
    this.#reader.read(whole ? { type: "response.completed", response: event } : event);
    const items = whole ?? (event.type === "response.output_item.added" ? [event.item] : []);
    this.#searches += items.filter((item) => isRecord(item) && item.type === "web_search_call").length;
  }

  isComplete(): boolean {
    return this.#reader.isComplete();
  }
}

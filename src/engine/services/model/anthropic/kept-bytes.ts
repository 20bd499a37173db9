// Each request repeats the whole conversation. Its old messages are encoded once, so a late turn costs what an early one does.
import { randomUUID } from "node:crypto";

/** Stands for the kept messages while the SDK writes the request. No text can hold it by chance. */
const GAP = { role: "user" as const, content: randomUUID() };
const GAP_JSON = JSON.stringify(GAP);

/** Chunks this large are not merged any further, so that no turn copies much. */
const FULL_CHUNK_BYTES = 2 ** 18;

/** By a conversation's first message, so the bytes are freed with their transcript. */
const kept = new WeakMap<object, EncodedMessages>();

export interface Abridged<Message> {
  messages: (Message | typeof GAP)[];
  /** Turns the JSON of a request with `messages` into the bytes of one with all of them. */
  fill?: (json: string) => Buffer[];
}

/** Leaves out the first `count` messages. They are known by their identity, so none may ever be changed in place. */
export function abridge<Message extends object>(messages: Message[], count: number): Abridged<Message> {
  const [first] = messages;
  if (!first || count < 1) return { messages };
  let encoded = kept.get(first);
  if (!encoded?.canGrowTo(messages, count)) kept.set(first, (encoded = new EncodedMessages()));
  const chunks = encoded.growTo(messages, count);
  return {
    messages: [GAP, ...messages.slice(count)],
    fill(json) {
      const at = json.indexOf(GAP_JSON);
      return [Buffer.from(json.slice(0, at)), ...chunks, Buffer.from(json.slice(at + GAP_JSON.length))];
    },
  };
}

/** The JSON of a list's items, with commas between them. No chunk is ever changed, since a socket may be sending it. */
class EncodedMessages {
  readonly #messages: object[] = [];
  readonly #chunks: Buffer[] = [];

  /** False after a rewind. */
  canGrowTo(messages: object[], count: number): boolean {
    const known = this.#messages;
    return known.length <= count && known.every((message, index) => message === messages[index]);
  }

  growTo(messages: object[], count: number): Buffer[] {
    for (const message of messages.slice(this.#messages.length, count)) {
      const comma = this.#messages.push(message) > 1 ? "," : "";
      this.#append(Buffer.from(comma + JSON.stringify(message)));
    }
    return [...this.#chunks];
  }

  /** Merges chunks of about one size, which keeps them few. */
  #append(chunk: Buffer): void {
    const last = this.#chunks.at(-1);
    if (!last || last.length > Math.min(2 * chunk.length, FULL_CHUNK_BYTES)) {
      this.#chunks.push(chunk);
    } else {
      this.#chunks.pop();
      this.#append(Buffer.concat([last, chunk]));
    }
  }
}

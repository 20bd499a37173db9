// A client for the Chrome DevTools Protocol. Anything in the sandbox may be at the other end, so every message is parsed.
import { EventEmitter, once } from "node:events";
import { Agent } from "node:http";
import type { Duplex } from "node:stream";
import type { WebSocket } from "ws";
import { z } from "zod";
import { Failure } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";

const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
/** In all. It bounds whatever is kept of the messages. */
const MAX_MEGABYTES = 128;

const Message = z.object({
  id: z.number().optional(),
  result: z.unknown().optional(),
  error: z.object({ message: z.string() }).optional(),
  method: z.string().optional(),
  params: z.unknown().optional(),
});

type Message = z.infer<typeof Message>;

export class DevTools {
  /** Once it is set, commands go to that page. */
  sessionId: string | undefined;
  readonly #messages = new EventEmitter();
  readonly #socket: WebSocket;
  readonly #ended: AbortSignal;
  #lastId = 0;

  private constructor(socket: WebSocket, signal: AbortSignal) {
    const closed = new AbortController();
    this.#socket = socket;
    this.#ended = AbortSignal.any([signal, closed.signal]);
    socket.on("error", () => undefined);
    socket.on("close", () =>
      closed.abort(new Failure("The browser stopped. It may have run out of memory.")),
    );
    let received = 0;
    socket.on("message", (data: Buffer) => {
      if ((received += data.length) > MAX_MEGABYTES * 2 ** 20) {
        closed.abort(
          new Failure(
            `The browser was stopped for reporting over ${MAX_MEGABYTES} MB. The page may log or fetch without end.`,
          ),
        );
        return socket.terminate();
      }
      try {
        const message = Message.parse(JSON.parse(data.toString()));
        this.#messages.emit(message.method ? `event ${message.method}` : `reply ${message.id}`, message);
      } catch {
        socket.terminate();
      }
    });
  }

  /** It lasts as long as `connection`. After `signal`, every command rejects with its reason. */
  static async open(connection: Duplex, path: string, signal: AbortSignal): Promise<DevTools> {
    const { WebSocket } = await import("ws");
    const socket = new WebSocket(`ws://localhost${path}`, {
      agent: Object.assign(new Agent(), { createConnection: () => connection }),
      maxPayload: MAX_MESSAGE_BYTES,
      perMessageDeflate: false,
      // Answers that nobody reads would pile up.
      autoPong: false,
    });
    const devtools = new DevTools(socket, signal);
    await once(socket, "open", { signal });
    return devtools;
  }

  async send(method: string, params: object = {}): Promise<unknown> {
    const id = ++this.#lastId;
    this.#socket.send(JSON.stringify({ id, method, params, sessionId: this.sessionId }));
    const replied = once(this.#messages, `reply ${id}`, { signal: this.#ended });
    const [{ result, error }] = (await replied.catch(() => this.#ended.throwIfAborted())) as [Message];
    if (error) throw new Failure(`The browser refused ${method}: ${headline(error.message, 200)}.`);
    return result;
  }

  /** An event of another shape is skipped. */
  on<Params>(method: string, shape: z.ZodType<Params>, listener: (params: Params) => void): void {
    this.#messages.on(`event ${method}`, ({ params }: Message) => {
      const parsed = shape.safeParse(params);
      if (parsed.success) listener(parsed.data);
    });
  }
}

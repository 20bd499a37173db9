// The part of `codex app-server`'s protocol that pitwall uses: JSON-RPC, one message on each line.
import type { Duplex } from "node:stream";
import { z } from "zod";
import { jsonLines, Rubbish } from "./json-lines.ts";

const METHOD_NOT_FOUND = -32601;

const FileChange = z.object({
  path: z.string(),
  kind: z.object({ type: z.enum(["add", "delete", "update"]), move_path: z.string().nullish() }),
  /** The whole file for one that is added or deleted, and else the hunks of a unified diff. */
  diff: z.string(),
});
export type FileChange = z.infer<typeof FileChange>;

const [id, status] = [z.string(), z.string()];

const Item = z.discriminatedUnion("type", [
  z.object({ type: z.literal("agentMessage"), id, text: z.string() }),
  z.object({
    type: z.literal("commandExecution"),
    ...{ id, status, command: z.string(), cwd: z.string() },
    aggregatedOutput: z.string().nullish(),
    exitCode: z.number().nullish(),
  }),
  z.object({ type: z.literal("fileChange"), id, status, changes: z.array(FileChange) }),
  z.object({ type: z.literal("mcpToolCall"), id, status, server: z.string(), tool: z.string() }),
  z.object({ type: z.literal("imageView"), id, path: z.string() }),
]);
export type Item = z.infer<typeof Item>;

const ITEM_TYPES = new Set<string>(Item.options.map(({ shape }) => shape.type.value));
/** Its reasoning, a compaction and the like. */
const OtherItem = z
  .object({ type: z.string().refine((type) => !ITEM_TYPES.has(type)) })
  .transform(() => null);

const Turn = z.object({
  id,
  status,
  error: z.object({ message: z.string(), additionalDetails: z.string().nullish() }).nullish(),
});
export type Turn = z.infer<typeof Turn>;

const message = <const Method extends string, Shape extends z.ZodRawShape>(
  methods: Method[],
  params: Shape,
): z.ZodObject<{ method: z.ZodLiteral<Method>; params: z.ZodObject<Shape> }> =>
  z.object({ method: z.literal(methods), params: z.object(params) });

const Notification = z.discriminatedUnion("method", [
  message(["turn/started", "turn/completed"], { turn: Turn }),
  message(["item/started", "item/completed"], { item: z.union([Item, OtherItem]) }),
  message(["item/agentMessage/delta", "item/commandExecution/outputDelta"], {
    itemId: id,
    delta: z.string(),
  }),
  message(["item/reasoning/summaryTextDelta", "item/reasoning/textDelta"], { delta: z.string() }),
  message(["item/reasoning/summaryPartAdded", "thread/tokenUsage/updated"], {}),
]);
export type Notification = z.infer<typeof Notification>;

const Approval = z.discriminatedUnion("method", [
  message(["item/commandExecution/requestApproval"], { itemId: id, command: z.string(), cwd: z.string() }),
  message(["item/fileChange/requestApproval"], { itemId: id }),
]);
export type Approval = z.infer<typeof Approval>;

/** Never `acceptForSession`, after which it would no longer ask, nor `cancel`, which drops its other calls' results. */
export type Decision = "accept" | "decline";

const Envelope = z.object({
  id: z.union([z.number(), z.string()]).optional(),
  method: z.string().optional(),
  result: z.unknown().optional(),
  error: z.object({ message: z.string() }).optional(),
});

const Thread = z.object({ thread: z.object({ id }) });

const RESULTS = {
  initialize: z.object({ userAgent: z.string() }),
  "thread/start": Thread,
  "thread/resume": Thread,
  "turn/start": z.unknown(),
  "turn/interrupt": z.unknown(),
  "thread/backgroundTerminals/list": z.object({ data: z.array(z.object({ itemId: id, processId: id })) }),
  "thread/backgroundTerminals/terminate": z.unknown(),
};
type Results = { [Method in keyof typeof RESULTS]: z.infer<(typeof RESULTS)[Method]> };

export interface Handlers {
  notified(notification: Notification): void;
  asked(approval: Approval): Promise<Decision>;
}

export class AppServer {
  /** Resolves when the stream has ended: with what was wrong with it, if that is why. */
  readonly closed: Promise<string | null>;
  private readonly pending = new Map<unknown, (answer: z.infer<typeof Envelope>) => void>();
  private readonly ended: Promise<never>;
  private sent = 0;

  constructor(
    private readonly stream: Duplex,
    private readonly handlers: Handlers,
  ) {
    this.closed = this.read().then(
      () => null,
      (error: unknown) => (error instanceof Rubbish ? error.message : null),
    );
    this.ended = this.closed.then((wrote) => {
      throw wrote === null ? new Error("The stream has ended.") : new Rubbish(wrote);
    });
    this.ended.catch(() => undefined);
  }

  async request<Method extends keyof Results>(method: Method, params: object): Promise<Results[Method]> {
    const id = ++this.sent;
    const answer = new Promise<z.infer<typeof Envelope>>((resolve) => this.pending.set(id, resolve));
    this.send({ id, method, params });
    const { result, error } = await this.unlessEnded(answer).finally(() => this.pending.delete(id));
    if (error) throw new Error(error.message);
    return parse<unknown>(RESULTS[method], result, `an answer to ${method}`) as Results[Method];
  }

  send(message: object): void {
    this.stream.write(`${JSON.stringify(message)}\n`);
  }

  unlessEnded<Value>(promise: Promise<Value>): Promise<Value> {
    return Promise.race([promise, this.ended]);
  }

  private async read(): Promise<void> {
    for await (const line of jsonLines(this.stream)) {
      const envelope = parse(Envelope, line, "a message");
      const { id, method } = envelope;
      const isIn = ({ options }: typeof Notification | typeof Approval): boolean =>
        options.some(({ shape }) => (shape.method.values as Set<unknown>).has(method));
      if (method === undefined) this.pending.get(id)?.(envelope);
      else if (isIn(Notification)) this.handlers.notified(parse(Notification, line, method));
      else if (isIn(Approval)) void this.answer(id, parse(Approval, line, method));
      else if (id !== undefined)
        this.send({ id, error: { code: METHOD_NOT_FOUND, message: `pitwall does not serve ${method}.` } });
    }
  }

  private async answer(id: unknown, approval: Approval): Promise<void> {
    const decision = await this.handlers.asked(approval).catch((): Decision => "decline");
    this.send({ id, result: { decision } });
  }
}

function parse<Value>(schema: z.ZodType<Value>, value: unknown, what: string): Value {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new Rubbish(`${what} that pitwall cannot read (${z.prettifyError(parsed.error)})`);
}

// The four adapted providers over a fetch that answers from a list, and the events of their APIs.
import { Readable } from "node:stream";
import { OPENAI_COMPATIBLE } from "../../src/engine/services/model/ai-sdk/chat.ts";
import { GOOGLE } from "../../src/engine/services/model/ai-sdk/google.ts";
import { OPENAI } from "../../src/engine/services/model/ai-sdk/openai.ts";
import { OPENROUTER } from "../../src/engine/services/model/ai-sdk/openrouter.ts";
import type { Delivery } from "../../src/engine/services/model/http-fetch.ts";
import type { Message } from "../../src/engine/services/model/messages.ts";
import type { ModelRequest, Prompt, Service } from "../../src/engine/services/model/provider.ts";
import { PROVIDERS } from "../../src/protocol/providers.ts";

export const KEY = "a-key-for-these-tests";
export const ADAPTED = {
  openai: OPENAI,
  "openai-compatible": OPENAI_COMPATIBLE,
  openrouter: OPENROUTER,
  google: GOOGLE,
};
export type Adapted = keyof typeof ADAPTED;
export const NAMES = Object.keys(ADAPTED) as Adapted[];

const MODELS = {
  openai: "gpt-5.5",
  "openai-compatible": "qwen3",
  openrouter: "anthropic/claude-opus-5.6",
  google: "gemini-3.1-pro-preview",
};

export const SHELL = {
  name: "shell",
  description: "Runs a command.",
  input_schema: {
    type: "object" as const,
    properties: { command: { type: "string" } },
    required: ["command"],
  },
};

export const user = (...texts: string[]): Message => ({
  role: "user",
  content: texts.map((text) => ({ type: "text", text })),
});

/** Events to stream, where an error breaks the connection; or a whole response; or a failure to connect. */
type Answer = unknown[] | Response | Error;

export async function connect(
  name: Adapted,
  service: Partial<Service> = {},
  paths: Record<string, () => unknown> = {},
) {
  const provider = ADAPTED[name];
  const sent: { url: string; headers: Headers; body: string; signal?: AbortSignal | null }[] = [];
  let answer: Answer = [];
  const fetch = async (address: string | URL | Request, init: RequestInit & { delivery?: Delivery } = {}) => {
    const url = address as string;
    if (!init.delivery) {
      const found = paths[new URL(url).pathname];
      return found ? Response.json(found()) : new Response("404 page not found", { status: 404 });
    }
    sent.push({ url, headers: new Headers(init.headers), body: init.body as string, signal: init.signal });
    if (answer instanceof Error) throw answer;
    init.delivery.accepted = Array.isArray(answer) || answer.ok;
    if (!Array.isArray(answer)) return answer;
    const headers = { "content-type": "text/event-stream" };
    return Object.defineProperty(new Response(null, { headers }), "body", {
      value: Readable.from(linesOf(answer)),
    });
  };
  const env = { [PROVIDERS[name].keys[0]!]: KEY };
  const api = await provider.connect({ env, baseUrl: "http://127.0.0.1:9", headers: {}, fetch, ...service });

  async function ask(
    next: Answer,
    { prompt, ...request }: Omit<Partial<ModelRequest>, "prompt"> & { prompt?: Partial<Prompt> } = {},
  ) {
    answer = next;
    const streamed: [string, boolean][] = [];
    const { thinking } = provider.capabilities({ name: MODELS[name], plain: false, baseUrl: null });
    const call = api.stream(
      {
        prompt: {
          model: MODELS[name],
          effort: "high",
          system: "Be brief.",
          tools: [SHELL],
          thinking,
          ...prompt,
        },
        messages: [user("The project.", "The goal.")],
        maxTokens: 1000,
        cacheKey: "prefix",
        ...request,
      },
      {
        signal: new AbortController().signal,
        headers: { "x-pitwall-task": "t1", "x-pitwall-subtask": null },
        onText: (delta, isThinking) => streamed.push([delta, isThinking]),
      },
    );
    const outcome = await call.result.then(
      (reply) => ({ reply, error: undefined, billed: true }),
      (error: unknown) => ({
        reply: undefined,
        error: provider.classifyError(error),
        billed: call.mayBeBilled(error),
      }),
    );
    const last = sent.at(-1)!;
    return {
      ...outcome,
      usage: call.usage(),
      streamed,
      ...last,
      json: JSON.parse(last.body) as Record<string, unknown>,
    };
  }
  return { api, ask, sent };
}

async function* linesOf(events: unknown[]) {
  for (const event of events) {
    // Lets the reader catch up, as a network does.
    await new Promise(setImmediate);
    if (event instanceof Error) throw event;
    yield Buffer.from(
      `: a comment\n\ndata: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`,
    );
  }
}

export const delta = (fields: object, finish: string | null = null) => ({
  choices: [{ index: 0, delta: fields, finish_reason: finish }],
});
export const callDelta = (
  index: number,
  id: string | undefined,
  json: string,
  name: string | null = "shell",
) => delta({ tool_calls: [{ index, id, type: "function", function: { name, arguments: json } }] });
export const chatEnd = (finish: string, usage: object = {}) => [
  delta({}, finish),
  {
    choices: [],
    usage: {
      prompt_tokens: 100,
      completion_tokens: 20,
      prompt_tokens_details: { cached_tokens: 60 },
      ...usage,
    },
  },
  "[DONE]",
];

export const candidate = (parts: object[], finishReason?: string) => ({
  candidates: [{ content: { role: "model", parts }, finishReason }],
  usageMetadata: {
    promptTokenCount: 100,
    cachedContentTokenCount: 60,
    ...(finishReason && { candidatesTokenCount: 5, thoughtsTokenCount: 15 }),
  },
});

export const item = (stage: "added" | "done", index: number, fields: object) => ({
  type: `response.output_item.${stage}`,
  output_index: index,
  item: fields,
});
export const message = (text: string, kind = "output_text") => [
  item("added", 1, { type: "message", id: "msg_1" }),
  { type: `response.${kind}.delta`, item_id: "msg_1", output_index: 1, content_index: 0, delta: text },
  item("done", 1, { type: "message", id: "msg_1", phase: "commentary" }),
];
export const responseEnd = (type = "completed", fields: object = {}) => ({
  type: `response.${type}`,
  sequence_number: 9,
  response: {
    usage: { input_tokens: 100, output_tokens: 20, input_tokens_details: { cached_tokens: 60 } },
    ...fields,
  },
});

const LS = '{"command":"ls"}';
const CALL = { type: "function_call", id: "fc_1", call_id: "call_1", name: "shell", arguments: LS };
const detail = (fields: object) =>
  delta({
    reasoning_details: [{ type: "reasoning.text", format: "anthropic-claude-v1", index: 0, ...fields }],
  });
const summary = (index: number, text: string) =>
  ["part.added", "text.delta", "part.done"].map((stage) => ({
    type: `response.reasoning_summary_${stage}`,
    item_id: "rs_1",
    summary_index: index,
    ...(stage === "text.delta" && { delta: text }),
  }));

/** The same reply in each API: it thinks "Hm.Hm.", says "Looking." and calls `ls`. */
export const TOOL_TURN: Record<Adapted, unknown[]> = {
  openai: [
    { type: "response.created", response: { id: "resp_1", created_at: 1, model: "gpt-5.5" } },
    item("added", 0, { type: "reasoning", id: "rs_1", encrypted_content: "unfinished" }),
    ...summary(0, "Hm."),
    ...summary(1, "Hm."),
    item("done", 0, { type: "reasoning", id: "rs_1", encrypted_content: "SEALED" }),
    ...message("Looking."),
    item("added", 2, { ...CALL, arguments: "" }),
    { type: "response.function_call_arguments.delta", item_id: "fc_1", output_index: 2, delta: LS },
    item("done", 2, { ...CALL, status: "completed" }),
    responseEnd(),
  ],
  "openai-compatible": [
    delta({ reasoning_content: "Hm." }),
    delta({ reasoning_content: "Hm." }),
    delta({ content: "Looking." }),
    callDelta(0, "call_1", '{"comm'),
    callDelta(0, undefined, 'and":"ls"}', null),
    ...chatEnd("tool_calls"),
  ],
  openrouter: [
    delta({ reasoning: "Hm.Hm." }),
    detail({ text: "Hm." }),
    detail({ text: "Hm." }),
    detail({ signature: "SEALED" }),
    delta({ content: "Looking." }),
    callDelta(0, "call_1", LS),
    ...chatEnd("tool_calls"),
  ],
  google: [
    candidate([{ text: "Hm.Hm.", thought: true }]),
    candidate([{ text: "Looking." }]),
    candidate([
      { functionCall: { id: "call_1", name: "shell", args: { command: "ls" } }, thoughtSignature: "SEALED" },
    ]),
    candidate([{ text: "" }], "STOP"),
  ],
};

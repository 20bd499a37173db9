// A ModelProvider over one of the AI SDK's provider packages. It calls `doStream`, which never retries or runs a tool.
import type {
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3Prompt,
  SharedV3ProviderMetadata,
} from "@ai-sdk/provider";
import { PROVIDERS, type ProviderName } from "../../../../protocol/providers.ts";
import { parseJson } from "../../../base/json.ts";
import { withStreamedOutput } from "../cost.ts";
import type {
  CallOptions,
  ModelCall,
  ModelProvider,
  ModelRequest,
  Prompt,
  RateLimit,
  Reply,
  Service,
  TokenCounts,
} from "../provider.ts";
import { classifyError, failureIn, ServiceError } from "./errors.ts";
import { Exchange, refusalOf } from "./exchange.ts";
import { ModelList } from "./local-server.ts";
import { promptOf } from "./prompt.ts";
import { ReplyBuilder } from "./reply.ts";
import { toolsOf } from "./tools.ts";

const DURATION_UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** A service with its address and key worked out. */
export interface Endpoint extends Service {
  baseUrl: string;
  /** Empty when there is none. Given `undefined`, a library would look in `process.env`. */
  apiKey: string;
}

/** One request, for the model that answers it. */
export interface Turn extends Pick<Prompt, "model" | "effort"> {
  plain: boolean;
  cacheKey: string | undefined;
  call: LanguageModelV3CallOptions;
}

/** What a stream's own events say. The libraries report it only after a clean end, or not at all. */
export interface StreamReader {
  read(event: unknown): void;
  /** An event that holds no part of the reply, and that the library would fail on. */
  isAside?(event: unknown): boolean;
  counts: TokenCounts;
  /** Whether the API's final event came. `sawDone` is for the `[DONE]` line, which is not an event. */
  isComplete(sawDone: boolean): boolean;
  /** Runs on a complete stream, and may still fail it. What it returns is kept in the reply's first block. */
  finish?(signal: AbortSignal): Promise<SharedV3ProviderMetadata | undefined>;
}

export interface PreparedTurn {
  model: LanguageModelV3;
  call: LanguageModelV3CallOptions;
  reader: StreamReader;
}

/** What sets one API apart. */
export interface Dialect<Library> extends Pick<ModelProvider, "capabilities"> {
  provider: ProviderName;
  load(): Promise<Library>;
  /** Where the library appends its paths. `configured` has no slash at its end. */
  baseUrl(configured: string | null): string;
  takesImagesInResults(model: string): boolean;
  /** What says whose account pays, besides the key. */
  accountHeaders?(env: Service["env"]): Record<string, string>;
  /** The library must be given `endpoint.fetch`. */
  prepare(library: Library, endpoint: Endpoint, turn: Turn): PreparedTurn;
  /** A free GET that fails for a bad key, and where it can for an unknown model. The list of models, unless given. */
  lookUp?(endpoint: Endpoint, model: string): { path: string; headers?: Record<string, string> };
  describe?(
    endpoint: Endpoint,
    model: string,
    signal: AbortSignal,
  ): Promise<{ contextTokens: number } | null>;
}

export function adapt<Library>(dialect: Dialect<Library>): ModelProvider {
  const reach = ({ env, baseUrl }: Omit<Service, "fetch">): Pick<Endpoint, "baseUrl" | "apiKey"> => ({
    baseUrl: dialect.baseUrl(baseUrl?.replace(/\/+$/, "") ?? null),
    apiKey: PROVIDERS[dialect.provider].keys.map((name) => env[name]?.trim()).find(Boolean) ?? "",
  });
  return {
    capabilities: (model) => dialect.capabilities(model),

    address(service) {
      const { baseUrl, apiKey } = reach(service);
      const key = apiKey && { authorization: `Bearer ${apiKey}` };
      return { baseUrl, headers: { ...key, ...dialect.accountHeaders?.(service.env), ...service.headers } };
    },

    async connect(service) {
      const endpoint = { ...service, ...reach(service) };
      const library = await dialect.load();
      return {
        stream: (request, options) => stream(dialect, library, endpoint, request, options),
        lookUp: (model, options) => lookUp(dialect, endpoint, model, options),
        ...(dialect.describe && {
          describe: async (model, signal) => (await dialect.describe?.(endpoint, model, signal)) ?? null,
        }),
      };
    },

    // All that the request's opening is made from. The tests pin the bytes that the libraries make of it.
    encodePrompt: ({ model, effort, system, tools, thinking }) => ({
      model,
      effort,
      system,
      tools,
      thinking,
    }),
    classifyError: (error) => classifyError(dialect.provider, error),
    rateLimitsIn,
  };
}

function stream<Library>(
  dialect: Dialect<Library>,
  library: Library,
  endpoint: Endpoint,
  request: ModelRequest,
  options: CallOptions,
): ModelCall<Reply> {
  const exchange = new Exchange(endpoint, options.headers);
  const builder = new ReplyBuilder(request, options.onText);
  const finished = new AbortController();
  const signal = AbortSignal.any([options.signal, finished.signal]);
  let reader: StreamReader | undefined;
  let hasStarted = false;

  async function run(): Promise<Reply> {
    const prepared = dialect.prepare(
      library,
      { ...endpoint, fetch: exchange.fetch },
      turnOf(dialect, request),
    );
    reader = prepared.reader;
    const { stream: parts } = await prepared.model.doStream({
      ...prepared.call,
      abortSignal: signal,
      includeRawChunks: true,
    });
    let isAside = false;
    try {
      for await (const part of parts) {
        if (part.type === "raw") {
          reader.read(part.rawValue);
          const failure = failureIn(part.rawValue);
          // OpenRouter can follow a reply that reached its output limit with an error that says only that.
          if (failure && !builder.isCutOff) throw new ServiceError(failure);
          if (!hasStarted) options.onStart?.();
          hasStarted = true;
        }
        if (part.type !== "error" || !isAside) builder.add(part);
        isAside = part.type === "raw" && (reader.isAside?.(part.rawValue) ?? false);
      }
    } catch (error) {
      builder.add({ type: "error", error });
    }
    if (!reader.isComplete(exchange.sawDone)) throw new Error("the stream ended before its last event");
    return builder.reply(await reader.finish?.(signal));
  }

  return {
    result: run().catch((error: unknown) => {
      // Closes the connection, so that the service stops generating.
      finished.abort();
      throw exchange.explain(error);
    }),

    usage() {
      const counts = reader?.counts ?? {};
      if (counts.output && reader?.isComplete(true)) return counts;
      return withStreamedOutput(counts, builder.streamedBytes);
    },

    mayBeBilled: (error) => hasStarted || (exchange.accepted && !(error instanceof ServiceError)),
  };
}

async function lookUp(
  dialect: Dialect<unknown>,
  endpoint: Endpoint,
  model: string,
  { signal, headers: own }: CallOptions,
): Promise<void> {
  const { baseUrl, apiKey } = endpoint;
  const { path = "/models", headers = apiKey ? { authorization: `Bearer ${apiKey}` } : undefined } =
    dialect.lookUp?.(endpoint, model) ?? {};
  const response = await new Exchange(endpoint, own).fetch(baseUrl + path, { headers, signal });
  const text = await response.text();
  if (!response.ok) throw refusalOf(response.status, text);
  const listed = ModelList.safeParse(parseJson(text)).data?.data;
  // Ollama lists a model with its tag.
  if (listed?.every(({ id }) => id !== model && id !== `${model}:latest`))
    throw new ServiceError({ status: 404, code: "model_not_found", message: `${model} is not listed` });
}

function turnOf(dialect: Dialect<unknown>, request: ModelRequest): Turn {
  const { prompt, answeredBy, maxTokens, cacheKey } = request;
  const { model } = answeredBy ?? prompt;
  const plain = prompt.thinking === null;
  const messages: LanguageModelV3Prompt = promptOf(request, {
    imagesInResults: dialect.takesImagesInResults(model),
    // Signatures and encrypted reasoning are good only for the model that made them.
    withProviderData: model === prompt.model,
  });
  return {
    model,
    effort: plain ? null : (answeredBy?.effort ?? prompt.effort),
    plain,
    cacheKey: plain ? undefined : cacheKey,
    call: { prompt: messages, tools: toolsOf(prompt), maxOutputTokens: maxTokens },
  };
}

/** OpenAI's headers, which gateways copy. A reset is a duration, such as `1m30s` or `20ms`. */
function rateLimitsIn(headers: Headers): RateLimit[] {
  return (["requests", "tokens"] as const).flatMap((name) => {
    const field = (kind: string): string => headers.get(`x-ratelimit-${kind}-${name}`) ?? "";
    const [limit, remaining] = [parseFloat(field("limit")), parseFloat(field("remaining"))];
    const spans = Array.from(
      field("reset").matchAll(/([\d.]+)(ms|s|m|h)/g),
      ([, amount, unit = ""]) => Number(amount) * (DURATION_UNITS[unit] ?? NaN),
    );
    const resetAt = spans.length > 0 ? spans.reduce((time, span) => time + span, Date.now()) : NaN;
    return limit > 0 ? { name, limit, remaining, resetAt } : [];
  });
}

/** These APIs count what was read from or written to the cache as part of the prompt. */
export function splitPrompt(prompt: number, cacheRead: number, cacheWrite = 0): TokenCounts {
  // A gateway can pass on Claude's counts, which are already apart.
  const input = prompt >= cacheRead + cacheWrite ? prompt - cacheRead - cacheWrite : prompt;
  return { input, cacheRead, cacheWrite };
}

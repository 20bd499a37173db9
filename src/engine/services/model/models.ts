import { UsageError } from "../../../protocol/failure.ts";
import type { BoundModel } from "../../../protocol/models.ts";
import { variablesOf } from "../../../protocol/providers.ts";
import type { Bill, Binding } from "../../../protocol/values.ts";
import type { Clock } from "../../base/clock.ts";
import { routeOf } from "../network/settings.ts";
import { type Access, withLogin } from "./access.ts";
import { OPENAI_COMPATIBLE } from "./ai-sdk/chat.ts";
import { GOOGLE } from "./ai-sdk/google.ts";
import { OPENAI } from "./ai-sdk/openai.ts";
import { OPENROUTER } from "./ai-sdk/openrouter.ts";
import { ANTHROPIC, BEDROCK, VERTEX } from "./anthropic/provider.ts";
import { billOf } from "./cost.ts";
import { httpFetch } from "./http-fetch.ts";
import { withoutImages } from "./messages.ts";
import { PrefixGate } from "./prefix-gate.ts";
import type {
  CallOptions,
  Capabilities,
  ModelApi,
  ModelCall,
  ModelError,
  ModelProvider,
  ModelRequest,
  Reply,
  TokenCounts,
} from "./provider.ts";
import { RateLimiter } from "./rate-limiter.ts";

const PROVIDERS: Record<string, ModelProvider> = {
  anthropic: ANTHROPIC,
  openai: OPENAI,
  "openai-compatible": OPENAI_COMPATIBLE,
  openrouter: OPENROUTER,
  google: GOOGLE,
  bedrock: BEDROCK,
  vertex: VERTEX,
};

const LONGEST_BACKOFF_MS = 30_000;
/** A shorter value could be any word of a message. */
const SHORTEST_HIDDEN = 8;

type ModelSettings = Pick<Binding["model"], "idleSeconds" | "prices">;

export interface SendOptions extends Omit<CallOptions, "headers"> {
  /** These three go out as headers, for a gateway's records. */
  purpose:
    "turn" | "explore" | "summary" | "warm" | "rating" | "second-opinion" | "doctor" | "lookup" | "probe";
  task: string;
  subtask?: string | null;
  /** The prompt's size, for the bill when the service has not counted it. */
  estimate: () => TokenCounts;
}

/** A request that failed has a bill if it may have been charged for. */
export type ModelOutcome<Result> = { reply: Result; bill: Bill } | { error: ModelError; bill: Bill | null };

/** A binding or an agent version that names no provider is Anthropic's. */
export function providerOf({ provider = "anthropic" }: { provider?: string }): ModelProvider {
  const found = Object.hasOwn(PROVIDERS, provider) && PROVIDERS[provider];
  if (found) return found;
  throw new UsageError(
    `There is no model provider "${provider}". This pitwall has: ${Object.keys(PROVIDERS).join(", ")}.`,
  );
}

export function capabilitiesOf(model: BoundModel, webSearch = false): Capabilities {
  return providerOf(model).capabilities({ ...model, webSearch });
}

/** How long to wait before trying again. `failures` counts those in a row before the last. */
export function backoffMs(failures: number): number {
  return Math.min(LONGEST_BACKOFF_MS, 500 * 2 ** failures) * (0.75 + Math.random() / 4);
}

/** What all agents share of the model services: connections, rate limits and cached prefixes. */
export class Models {
  readonly prefixes: PrefixGate;
  /** The providers and addresses of servers that refuse to warm a cache. */
  readonly refusesWarming = new Set<string>();
  /** By provider, address and key. */
  private readonly limiters = new Map<string, RateLimiter>();
  /** By the way out, and then by all that a provider's library is given. */
  private readonly apis = new WeakMap<object, Map<string, Promise<ModelApi>>>();

  constructor(private readonly clock: Clock) {
    this.prefixes = new PrefixGate(clock);
  }

  async client(
    model: BoundModel,
    { idleSeconds, prices }: ModelSettings,
    access: Access,
  ): Promise<ModelClient> {
    const { keyFingerprint } = model;
    const { env, headers } = access;
    const baseUrl = withLogin(model.baseUrl, access.login);
    const provider = providerOf(model);
    const account = JSON.stringify([model.provider, baseUrl, keyFingerprint]);
    const limiter = this.limiters.get(account) ?? new RateLimiter(this.clock);
    this.limiters.set(account, limiter);

    const route = routeOf(env);
    const apis = this.apis.get(route) ?? new Map<string, Promise<ModelApi>>();
    this.apis.set(route, apis);
    const variables = ["HOME", "ANTHROPIC_CUSTOM_HEADERS", ...variablesOf(model.provider)].map(
      (name) => env[name],
    );
    const key = JSON.stringify([account, idleSeconds, headers, variables]);
    const observe = (answer: Headers): void => limiter.observe(answer, provider.rateLimitsIn(answer));
    const connecting =
      apis.get(key) ??
      provider.connect({ env, baseUrl, headers, fetch: httpFetch(route, idleSeconds, observe) });
    apis.set(key, connecting);
    const classify = (error: unknown): ModelError => {
      const { reason, ...classified } = provider.classifyError(error);
      if (classified.retryAfterMs)
        limiter.observe(new Headers({ "retry-after-ms": String(classified.retryAfterMs) }));
      // A library keeps the credentials that it has found, and the person may have renewed them by the next try.
      if (classified.cause === "key") apis.delete(key);
      return { ...classified, reason: withoutValues(reason, access.hidden) };
    };
    const api = await connecting.catch((error: unknown) => {
      apis.delete(key);
      const { action, reason } = classify(error);
      throw action === "stop" ? new UsageError(reason) : error;
    });
    return new ModelClient(api, limiter, classify, model.takesImages !== false, (name, counts) =>
      billOf(model.provider, name, prices, counts),
    );
  }
}

/** A rate-limited client that bills each request. It never retries: the outcome says what to do about a failure. */
export class ModelClient {
  constructor(
    private readonly api: ModelApi,
    private readonly limiter: RateLimiter,
    private readonly classify: (error: unknown) => ModelError,
    private readonly takesImages: boolean,
    private readonly billFor: (model: string, counts: TokenCounts) => Bill,
  ) {}

  get canWarm(): boolean {
    return this.api.warm !== undefined;
  }

  /** Null when the server says nothing of the model, or does not answer. */
  async describe(model: string, signal: AbortSignal): Promise<{ contextTokens?: number } | null> {
    return (await this.api.describe?.(model, signal).catch(() => null)) ?? null;
  }

  /** Whether a free request speaks against the key or the model. That is no proof: a gateway may guard its route apart. */
  async looksUnusable(model: string, options: Omit<SendOptions, "estimate">): Promise<boolean> {
    try {
      await this.api.lookUp?.(model, withHeaders(options));
      return false;
    } catch (error) {
      const { action, cause, reason } = this.classify(error);
      // A missing route is a 404 too.
      return action === "stop" && cause !== undefined && (cause !== "model" || reason.includes(model));
    }
  }

  /** Call before each request. It is a step of its own, since the caller may change its mind during a long wait. */
  waitForRateLimit(
    uncachedTokens: number,
    signal: AbortSignal,
    onWait: (ms: number) => void = () => undefined,
  ): Promise<void> {
    return this.limiter.admit(uncachedTokens, signal, onWait);
  }

  stream(request: ModelRequest, options: SendOptions): Promise<ModelOutcome<Reply>> {
    return this.settle(this.api.stream(this.asTaken(request), withHeaders(options)), request, options);
  }

  warm(request: ModelRequest, options: SendOptions): Promise<ModelOutcome<unknown>> {
    if (!this.api.warm) throw new Error("This service's cache cannot be kept warm.");
    return this.settle(this.api.warm(this.asTaken(request), withHeaders(options)), request, options);
  }

  private asTaken(request: ModelRequest): ModelRequest {
    const { messages } = request;
    if (this.takesImages || typeof messages === "string") return request;
    return { ...request, messages: messages.map(withoutImages) };
  }

  private settle<Result>(
    call: ModelCall<Result>,
    { prompt, answeredBy }: ModelRequest,
    { estimate }: SendOptions,
  ): Promise<ModelOutcome<Result>> {
    const bill = (): Bill => {
      const usage = call.usage();
      const isCounted = [usage.input, usage.cacheRead, usage.cacheWrite].some((tokens = 0) => tokens > 0);
      const counts = isCounted ? usage : { ...usage, ...estimate() };
      return this.billFor((answeredBy ?? prompt).model, counts);
    };
    return call.result.then(
      (reply) => ({ reply, bill: bill() }),
      (error: unknown) => ({
        error: this.classify(error),
        bill: call.mayBeBilled(error) ? bill() : null,
      }),
    );
  }
}

function withHeaders({ purpose, task, subtask, ...options }: Omit<SendOptions, "estimate">): CallOptions {
  return { ...options, headers: labelsOf({ purpose, task, subtask }) };
}

export function labelsOf({
  purpose,
  task,
  subtask,
}: Pick<SendOptions, "purpose" | "task" | "subtask">): Record<string, string> {
  return {
    "x-pitwall-purpose": purpose,
    "x-pitwall-task": task,
    ...(subtask && { "x-pitwall-subtask": subtask }),
  };
}

/** A service may quote the key or a header that it refuses. */
export function withoutValues(text: string, values: string[]): string {
  return values
    .filter((value) => value.length >= SHORTEST_HIDDEN)
    .reduce((rest, value) => rest.replaceAll(value, "[hidden]"), text);
}

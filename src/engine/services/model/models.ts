import { UsageError } from "../../../protocol/failure.ts";
import type { Bill, Binding } from "../../../protocol/values.ts";
import type { Clock } from "../../base/clock.ts";
import { routeOf } from "../network/settings.ts";
import { OPENAI_COMPATIBLE } from "./ai-sdk/chat.ts";
import { GOOGLE } from "./ai-sdk/google.ts";
import { OPENAI } from "./ai-sdk/openai.ts";
import { OPENROUTER } from "./ai-sdk/openrouter.ts";
import { ANTHROPIC, BEDROCK, VERTEX } from "./anthropic/provider.ts";
import { billOf } from "./cost.ts";
import { httpFetch } from "./http-fetch.ts";
import type { Credentials } from "./keyring.ts";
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

type ModelSettings = Pick<Binding["model"], "provider" | "baseUrl" | "idleSeconds" | "prices">;

export interface SendOptions extends Omit<CallOptions, "headers"> {
  /** These three go out as headers, for a gateway's records. */
  purpose: "turn" | "summary" | "warm" | "rating";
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

export function capabilitiesOf(settings: Binding["model"]): Capabilities {
  return providerOf(settings).capabilities({ ...settings, name: settings.roles.coder.name });
}

/** How long to wait before trying again. `failures` counts those in a row before the last. */
export function backoffMs(failures: number): number {
  return Math.min(LONGEST_BACKOFF_MS, 500 * 2 ** failures) * (0.75 + Math.random() / 4);
}

/** What all agents share of the model services: connections, rate limits and cached prefixes. */
export class Models {
  readonly prefixes: PrefixGate;
  /** The addresses of servers that refuse to warm a cache. */
  readonly refusesWarming = new Set<string | null>();
  /** By provider, address and key. */
  private readonly accounts = new Map<
    string,
    { limiter: RateLimiter; api: Promise<ModelApi>; idleSeconds: number }
  >();

  constructor(private readonly clock: Clock) {
    this.prefixes = new PrefixGate(clock);
  }

  async client(settings: ModelSettings, credentials: Credentials): Promise<ModelClient> {
    const { baseUrl, idleSeconds } = settings;
    const provider = providerOf(settings);
    const key = JSON.stringify([settings.provider, baseUrl, credentials]);
    let account = this.accounts.get(key);
    if (account?.idleSeconds !== idleSeconds) {
      const limiter = account?.limiter ?? new RateLimiter(this.clock);
      const fetch = httpFetch(routeOf(process.env), idleSeconds, (headers) =>
        limiter.observe(headers, provider.rateLimitsIn(headers)),
      );
      const env = {
        ANTHROPIC_API_KEY: credentials.apiKey ?? "",
        ANTHROPIC_AUTH_TOKEN: credentials.authToken ?? "",
      };
      account = { limiter, api: provider.connect({ env, baseUrl, headers: {}, fetch }), idleSeconds };
      this.accounts.set(key, account);
    }
    return new ModelClient(provider, await account.api, account.limiter, settings);
  }
}

/** A rate-limited client that bills each request. It never retries: the outcome says what to do about a failure. */
export class ModelClient {
  constructor(
    private readonly provider: ModelProvider,
    private readonly api: ModelApi,
    private readonly limiter: RateLimiter,
    private readonly settings: ModelSettings,
  ) {}

  /** Call before each request. It is a step of its own, since the caller may change its mind during a long wait. */
  waitForRateLimit(
    uncachedTokens: number,
    signal: AbortSignal,
    onWait: (ms: number) => void = () => undefined,
  ): Promise<void> {
    return this.limiter.admit(uncachedTokens, signal, onWait);
  }

  stream(request: ModelRequest, options: SendOptions): Promise<ModelOutcome<Reply>> {
    return this.settle(this.api.stream(request, withHeaders(options)), request, options);
  }

  warm(request: ModelRequest, options: SendOptions): Promise<ModelOutcome<unknown>> {
    if (!this.api.warm) throw new Error("This service's cache cannot be kept warm.");
    return this.settle(this.api.warm(request, withHeaders(options)), request, options);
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
      return billOf(this.settings.provider, (answeredBy ?? prompt).model, this.settings.prices, counts);
    };
    return call.result.then(
      (reply) => ({ reply, bill: bill() }),
      (error: unknown) => ({
        error: this.provider.classifyError(error),
        bill: call.mayBeBilled(error) ? bill() : null,
      }),
    );
  }
}

function withHeaders({ purpose, task, subtask = null, ...options }: SendOptions): CallOptions {
  return {
    ...options,
    headers: { "x-pitwall-purpose": purpose, "x-pitwall-task": task, "x-pitwall-subtask": subtask },
  };
}

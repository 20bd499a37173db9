import Anthropic from "@anthropic-ai/sdk";
import { Failure } from "../../../protocol/failure.ts";
import { withKey } from "../../services/model/key-command.ts";
import { type Credentials, credentialsIn } from "../../services/model/keyring.ts";
import { Meter, type ModelRequest } from "../../services/model/meter.ts";
import { RateLimiter } from "../../services/model/rate-limiter.ts";
import { watchfulFetch } from "../../services/model/watchful-fetch.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import { agentOf } from "./loop.ts";

/** A wait shorter than this is not worth a word. */
const NOTICEABLE_MS = 2000;

const clients = new WeakMap<RateLimiter, { client: Anthropic; idleSeconds: number }>();

/** Leave to send one request, with no retry: `troubleOf` says what to do about a failure. */
export interface Line {
  stream(
    purpose: "turn" | "summary",
    request: ModelRequest,
    onStart?: () => void,
  ): Promise<Anthropic.Message>;
  /** What the request cost, also when it broke off. */
  meter: Pick<Meter, "bill" | "mayHaveCost">;
  /** Touches the cache, and generates nothing. */
  warm(request: ModelRequest): Promise<Anthropic.Message>;
}

/** Finds the task's key and waits for its turn under the key's rate limits. */
export async function openLine(job: TaskHandle, uncachedTokens: number, signal: AbortSignal): Promise<Line> {
  const { clock } = job;
  const { limiters, live } = agentOf(job).services;
  const { id, subtask, binding } = job.task;
  const { baseUrl, keyFingerprint, idleSeconds } = binding.model;
  const credentials = await credentialsOf(job);
  const limiter = limiters.get(`${baseUrl} ${keyFingerprint}`) ?? new RateLimiter(clock);
  limiters.set(`${baseUrl} ${keyFingerprint}`, limiter);
  await limiter.admit(uncachedTokens, signal, (ms) => {
    if (ms > NOTICEABLE_MS) job.hold(`Waiting ${Math.ceil(ms / 1000)} s for the model service's rate limit.`);
  });

  const { messages } = clientFor(limiter, credentials, baseUrl, idleSeconds);
  const options = (purpose: string): Anthropic.RequestOptions => ({
    signal,
    headers: { "x-pitwall-purpose": purpose, "x-pitwall-task": job.root.alias, "x-pitwall-subtask": subtask },
  });
  const meter = new Meter(messages);
  return {
    meter,
    warm: (request) => meter.create({ ...request, max_tokens: 0 }, options("warm")),
    async stream(purpose, request, onStart) {
      const stream = meter.stream(request, options(purpose));
      if (onStart) stream.once("streamEvent", onStart);
      stream
        .on("text", (delta) => live.stream(id, delta, purpose === "summary"))
        .on("thinking", (delta) => live.stream(id, delta, true));
      return stream.finalMessage().finally(() => live.endReply(id));
    },
  };
}

/** A limiter stands for one address and key. */
function clientFor(
  limiter: RateLimiter,
  credentials: Credentials,
  baseURL: string | null,
  idleSeconds: number,
): Anthropic {
  const known = clients.get(limiter);
  if (known?.idleSeconds === idleSeconds) return known.client;
  const fetch = watchfulFetch(idleSeconds, (headers) => limiter.observe(headers));
  // The warehouse makes its spans from the journal.
  const client = new Anthropic({ ...credentials, baseURL, maxRetries: 0, fetch, openTelemetry: false });
  clients.set(limiter, { client, idleSeconds });
  return client;
}

async function credentialsOf(job: TaskHandle): Promise<Credentials> {
  const { keyring, secrets } = job;
  const { binding } = job.task;
  const known = keyring.get(binding.model.keyFingerprint);
  if (known) return known;
  job.environment = await withKey(job.environment, binding.model.keyCommand);
  secrets.learnFrom(job.environment);
  const fetched = credentialsIn(job.environment);
  if (fetched) return fetched;
  throw new Failure("usage", "The engine restarted, and keeps no API key on disk. Set ANTHROPIC_API_KEY.");
}

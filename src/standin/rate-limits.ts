import { ApiError } from "./errors.ts";

const MINUTE_MS = 60_000;

/** Per minute. The defaults are out of any benchmark's reach. */
export interface RateLimits {
  requests?: number;
  inputTokens?: number;
  outputTokens?: number;
}

interface Level {
  name: string;
  limit: number;
  remaining: number;
  /** Until it is full again. */
  resetMs: number;
  resetAt: number;
}

/** Refills evenly over a minute. Output is charged after the fact, so the level can go below zero. */
class Bucket {
  level: number;

  constructor(
    readonly name: string,
    readonly limit: number,
  ) {
    this.level = limit;
  }

  refill(elapsedMs: number): void {
    this.level = Math.min(this.limit, this.level + (elapsedMs * this.limit) / MINUTE_MS);
  }

  msUntil(level: number): number {
    return Math.max(0, ((Math.min(level, this.limit) - this.level) * MINUTE_MS) / this.limit);
  }
}

export class RateLimiter {
  private readonly requests: Bucket;
  private readonly input: Bucket;
  private readonly output: Bucket;
  private refilledAt: number;

  constructor(
    limits: RateLimits,
    private readonly now: () => number,
  ) {
    this.requests = new Bucket("requests", limits.requests ?? 1e6);
    this.input = new Bucket("input-tokens", limits.inputTokens ?? 1e10);
    this.output = new Bucket("output-tokens", limits.outputTokens ?? 1e9);
    this.refilledAt = now();
  }

  /** Charges a request and its input, cache reads aside, or throws the 429. */
  admit(inputTokens: number): void {
    this.refill();
    const [bucket, waitMs] = (
      [
        [this.requests, this.requests.msUntil(1)],
        [this.input, this.input.msUntil(inputTokens)],
        [this.output, this.output.msUntil(1)],
      ] as const
    ).reduce((longest, wait) => (wait[1] > longest[1] ? wait : longest));
    if (waitMs > 0) {
      const message = `This request would exceed your rate limit of ${bucket.limit} ${bucket.name} per minute`;
      throw new ApiError(429, { message, retryAfter: Math.ceil(waitMs / 1000) });
    }
    this.requests.level -= 1;
    this.input.level -= inputTokens;
  }

  chargeOutput(tokens: number): void {
    this.refill();
    this.output.level -= tokens;
  }

  levels(): Level[] {
    this.refill();
    const tokens = new Bucket("tokens", this.input.limit + this.output.limit);
    tokens.level = this.input.level + this.output.level;
    return [this.requests, tokens, this.input, this.output].map((bucket) => {
      const resetMs = bucket.msUntil(bucket.limit);
      const remaining = Math.max(0, Math.floor(bucket.level));
      return {
        name: bucket.name,
        limit: bucket.limit,
        remaining,
        resetMs,
        resetAt: this.refilledAt + resetMs,
      };
    });
  }

  private refill(): void {
    const elapsedMs = Math.max(0, this.now() - this.refilledAt);
    for (const bucket of [this.requests, this.input, this.output]) bucket.refill(elapsedMs);
    this.refilledAt += elapsedMs;
  }
}

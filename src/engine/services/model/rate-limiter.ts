import type { Clock } from "../../base/clock.ts";
import type { RateLimit } from "./provider.ts";

/** Room to ask for in the output bucket, since a reply's size is not known before. */
const TYPICAL_OUTPUT_TOKENS = 500;

interface Bucket {
  limit: number;
  /** What was left at `at`. It falls below zero when requests have booked what is yet to refill. */
  remaining: number;
  at: number;
  refillPerMs: number;
}

/** Paces every agent on one key, by the token buckets that the service's headers describe. */
export class RateLimiter {
  private readonly buckets = new Map<RateLimit["name"], Bucket>();
  private blockedUntil = 0;

  constructor(private readonly clock: Clock) {}

  /** Takes the headers of any response, a refusal's too, and the limits that its provider found in them. */
  observe(headers: Headers, limits: RateLimit[] = []): void {
    const [at, date] = [this.clock.steady(), this.clock.now()];
    this.blockedUntil = Math.max(this.blockedUntil, at + retryAfterMs(headers, date));
    for (const { name, limit, remaining, resetAt } of limits) {
      if (!(limit > 0 && remaining >= 0)) continue;
      const fullInMs = resetAt - date;
      // Limits are per minute, which also bounds the harm of a wrong clock.
      const refillPerMs =
        fullInMs > 0 && fullInMs <= 60_000 && remaining < limit
          ? (limit - remaining) / fullInMs
          : limit / 60_000;
      this.buckets.set(name, { limit, remaining, at, refillPerMs });
    }
  }

  /** Waits until a request with this many uncached tokens fits, and books it. */
  async admit(inputTokens: number, signal: AbortSignal, onWait: (ms: number) => void): Promise<void> {
    const needs = {
      requests: 1,
      tokens: inputTokens,
      "input-tokens": inputTokens,
      "output-tokens": TYPICAL_OUTPUT_TOKENS,
    };
    for (;;) {
      const now = this.clock.steady();
      const levels = Array.from(this.buckets, ([name, bucket]) => {
        const level = Math.min(bucket.limit, bucket.remaining + (now - bucket.at) * bucket.refillPerMs);
        return { bucket, left: level - Math.min(needs[name], bucket.limit) };
      });
      const waitMs = Math.ceil(
        Math.max(this.blockedUntil - now, ...levels.map(({ bucket, left }) => -left / bucket.refillPerMs)),
      );
      if (waitMs <= 0) {
        for (const { bucket, left } of levels) Object.assign(bucket, { remaining: left, at: now });
        return;
      }
      onWait(waitMs);
      await this.clock.sleep(waitMs, signal);
    }
  }
}

/** `retry-after` is seconds or a date. Zero when the response names no wait. */
function retryAfterMs(headers: Headers, now: number): number {
  const after = headers.get("retry-after") ?? "";
  return Number(headers.get("retry-after-ms")) || Number(after) * 1000 || Date.parse(after) - now || 0;
}

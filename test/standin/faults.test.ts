import Anthropic from "@anthropic-ai/sdk";
import { describe, expect, test } from "vitest";
import { attempts, httpError, rateLimited, say, spendCapped } from "../../src/standin/script.ts";
import { connect, filler, gate, MARK, params, text, user } from "./harness.ts";

const failing = (fault) =>
  connect({ script: () => ({ text: "A reply that is long enough to break.", fault }) });
const failure = (promise) => promise.catch((error) => error);

/** Iterates a plain stream, as a client without the SDK's accumulator would. */
async function drain(client, onEvent = () => {}) {
  const types = [];
  try {
    for await (const { type } of await client.messages.create(params({ stream: true }))) {
      types.push(type);
      onEvent(types.length);
    }
    return { types };
  } catch (error) {
    return { types, error };
  }
}

describe("HTTP errors", () => {
  test.each([
    [402, "billing_error"],
    [403, "permission_error"],
    [500, "api_error"],
    [504, "timeout_error"],
    [529, "overloaded_error"],
  ])("%i is a %s, and no refusal", async (status, type) => {
    const { stream, standIn } = await connect({ script: () => httpError(status) });
    await expect(stream().finalMessage()).rejects.toMatchObject({ status, type });
    expect(standIn.requests).toMatchObject([{ status, refusal: null, usage: null }]);
  });

  test("a rate limit says when to retry, and a spend cap does not", async () => {
    const { create } = await connect({ script: attempts(rateLimited(7), spendCapped()) });
    const summary = ({ status, headers, errorCode }) => [status, headers.get("retry-after"), errorCode];
    expect(summary(await failure(create()))).toEqual([429, "7", null]);
    expect(summary(await failure(create()))).toEqual([429, null, "enforced_spend_limit_reached"]);
  });
});

describe("broken streams", () => {
  test("an error event has a type and no status", async () => {
    const { types, error } = await drain((await failing({ type: "error_event" })).client);
    expect(types).toContain("content_block_delta");
    expect(error).toBeInstanceOf(Anthropic.APIError);
    expect([error.type, error.status]).toEqual(["overloaded_error", undefined]);
  });

  test.each([0, undefined])("a reset after %s events is a connection error", async (after) => {
    const { types, error } = await drain((await failing({ type: "reset", after })).client);
    expect(types).not.toContain("message_stop");
    expect(error).toBeInstanceOf(Anthropic.APIConnectionError);
  });

  test("without message_stop, iteration ends quietly and only finalMessage complains", async () => {
    const { client, stream } = await failing({ type: "no_message_stop" });
    const { types, error } = await drain(client);
    expect([types.at(-1), error]).toEqual(["message_delta", undefined]);
    await expect(stream().finalMessage()).rejects.toThrow();
  });

  test("a stall holds the connection until the stand-in closes", async () => {
    const { client, standIn } = await failing({ type: "stall", after: 2 });
    const stalled = gate();
    const outcome = drain(client, (count) => count === 2 && stalled.open());
    await stalled.opened;
    await standIn.close();
    expect(await outcome).toEqual({
      types: ["message_start", "content_block_start"],
      error: expect.any(Anthropic.APIConnectionError),
    });
  });

  test.each([
    [{ type: "error_event", status: 500 }, Anthropic.InternalServerError],
    [{ type: "reset" }, Anthropic.APIConnectionError],
    [{ type: "no_message_stop" }, Anthropic.APIConnectionError],
  ])("%o also fails a request that is not streamed", async (fault, kind) => {
    await expect((await failing(fault)).create()).rejects.toThrow(kind);
  });
});

describe("rate limits", () => {
  test("headers show each bucket", async () => {
    const rateLimits = { requests: 60, inputTokens: 600, outputTokens: 60 };
    const { create } = await connect({ rateLimits, script: () => ({ blocks: [text(filler(30))] }) });
    const { headers } = await create({ messages: [user(filler(100))] }).asResponse();
    const bucket = (name) =>
      ["limit", "remaining", "reset"].map((part) => headers.get(`anthropic-ratelimit-${name}-${part}`));
    expect(bucket("requests")).toEqual(["60", "59", "2030-01-01T00:00:01.000Z"]);
    expect(bucket("input-tokens")).toEqual(["600", "500", "2030-01-01T00:00:10.000Z"]);
    expect(bucket("output-tokens")).toEqual(["60", "30", "2030-01-01T00:00:30.000Z"]);
    expect(bucket("tokens").slice(0, 2)).toEqual(["660", "530"]);
  });

  test.each([
    [{ requests: 1 }, 60],
    [{ inputTokens: 3 }, 20],
    [{ outputTokens: 60 }, 7],
  ])("%o gives a 429 until retry-after has passed", async (rateLimits, seconds) => {
    const { create, advance } = await connect({ rateLimits, script: () => say(filler(60)) });
    await create();
    expect((await failure(create())).headers.get("retry-after")).toBe(String(seconds));
    advance(seconds - 1);
    await expect(create()).rejects.toThrow(Anthropic.RateLimitError);
    advance(1);
    await create();
  });

  test("cache reads do not count", async () => {
    const { create } = await connect({ rateLimits: { inputTokens: 1100 } });
    await create({ system: [text(filler(1000), MARK)] });
    await create({ system: [text(filler(1000), MARK)] });
    await expect(create({ system: filler(1000) })).rejects.toThrow(Anthropic.RateLimitError);
  });
});

import Anthropic from "@anthropic-ai/sdk";
import { onTestFinished } from "vitest";
import { say } from "../../src/standin/script.ts";
import { startStandIn, type StandInOptions } from "../../src/standin/server.ts";

export const BINDING_BETA = { "anthropic-beta": "thinking-binding-controls-2026-08-01" };
export const MARK = { cache_control: { type: "ephemeral" } };
export const HOUR_MARK = { cache_control: { type: "ephemeral", ttl: "1h" } };
export const IMAGE = { type: "image", source: { type: "base64", media_type: "image/png", data: "iVBORw0K" } };

export const user = (...content) => ({ role: "user", content: content.map(asBlock) });
export const assistant = (...content) => ({ role: "assistant", content: content.map(asBlock) });
export const text = (text, extra = {}) => ({ type: "text", text, ...extra });
export const use = (id, input = {}) => ({ type: "tool_use", id, name: "bash", input });
export const result = (id, extra = {}) => ({ type: "tool_result", tool_use_id: id, content: "ok", ...extra });
export const tool = (name, extra = {}) => ({ name, input_schema: { type: "object" }, ...extra });

/** Text of exactly this many tokens. */
export const filler = (tokens, letter = "x") => letter.repeat(tokens * 4);

const asBlock = (block) => (typeof block === "string" ? text(block) : block);

export function params(overrides = {}) {
  return { model: "claude-opus-5-6", max_tokens: 1000, messages: [user("Hello")], ...overrides };
}

/** A stand-in for one test, with the real SDK pointed at it and a clock that moves only when told to. */
export async function connect(options: Partial<StandInOptions> = {}) {
  let now = Date.UTC(2030, 0, 1);
  const standIn = await startStandIn({ script: () => say("Hi"), now: () => now, ...options });
  onTestFinished(() => standIn.close());
  const client = new Anthropic({ baseURL: standIn.url, apiKey: "test-key", authToken: null, maxRetries: 0 });
  return {
    standIn,
    client,
    create: (overrides = {}, headers = {}) => client.messages.create(params(overrides), { headers }),
    stream: (overrides = {}) => client.messages.stream(params(overrides)),
    advance: (seconds) => (now += seconds * 1000),
    /** The events as they were on the wire: the SDK hides pings and unknown events. */
    async rawEvents(overrides = {}) {
      const response = await client.messages.create(params({ ...overrides, stream: true })).asResponse();
      return [...(await response.text()).matchAll(/^data: (.*)$/gm)].map((line) => JSON.parse(line[1]));
    },
  };
}

export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

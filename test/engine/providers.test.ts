import { expect, test } from "vitest";
import { ANTHROPIC } from "../../src/engine/services/model/anthropic/provider.ts";
import { encodeRequest } from "../../src/engine/services/model/anthropic/request.ts";
import { providerOf } from "../../src/engine/services/model/models.ts";

test("a record that names no provider is Anthropic's, and an unknown name is refused with the known ones", () => {
  expect(providerOf({})).toBe(ANTHROPIC);
  expect(() => providerOf({ provider: "constructor" })).toThrow(/no model provider "constructor".*anthropic/);
});

test("a request keeps the order of its keys, and a provider's data in a block", () => {
  const prompt = { model: "m", effort: "high", system: "s", tools: [], thinking: { type: "adaptive" } };
  const messages = [
    { role: "user", content: [{ type: "text", text: "a" }] },
    { role: "assistant", content: [{ type: "thinking", thinking: "t", signature: "sig" }] },
  ];
  const cached = '"cache_control":{"type":"ephemeral"}';
  expect(JSON.stringify(encodeRequest({ prompt, messages, maxTokens: 5 }))).toBe(
    `{"model":"m","thinking":{"type":"adaptive"},"output_config":{"effort":"high"},"tools":[],"system":[{"type":"text","text":"s",${cached}}],"max_tokens":5,` +
      `"messages":[{"role":"user","content":[{"type":"text","text":"a",${cached}}]},${JSON.stringify(messages[1])}]}`,
  );
  expect(JSON.stringify(messages)).not.toContain("cache_control");
});

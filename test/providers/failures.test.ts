import { expect, test } from "vitest";
import { classifyFailure, classifyTransportError } from "../../src/engine/services/model/errors.ts";
import { CertificateError, ProxyError } from "../../src/engine/services/network/errors.ts";

// prettier-ignore
const ANSWERS = [
  ["stop key", "openai", 401, "invalid_api_key", "Incorrect API key provided: sk-proj-****abcd."],
  ["stop key", "google", 400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."],
  ["stop key", "bedrock", 403, "InvalidSignatureException", "The request signature we calculated does not match"],
  ["stop key", "vertex", 403, "PERMISSION_DENIED", "Permission 'aiplatform.endpoints.predict' denied on resource"],
  ["stop key", "anthropic", 400, "invalid_request_error", "anthropic-workspace-id is required when authenticating with an identity-linked API key"],
  ["stop billing", "openai", 429, "insufficient_quota", "You exceeded your current quota, please check your plan and billing details."],
  ["stop billing", "openai", undefined, "insufficient_quota", "You exceeded your current quota"],
  ["stop billing", "anthropic", 400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."],
  ["stop billing", "openrouter", 402, null, "This request requires more credits, or fewer max_tokens."],
  ["stop billing", "openai-compatible", 400, "budget_exceeded", "Budget has been exceeded! Current cost: 11, Max budget: 10"],
  ["stop billing", "google", 429, "RESOURCE_EXHAUSTED", "You exceeded your current quota. Quota exceeded for metric: generate_content_free_tier_requests, limit: 0"],
  ["retry rate-limit", "google", 429, "RESOURCE_EXHAUSTED", "You exceeded your current quota, please check your plan and billing details. limit: 15"],
  ["retry rate-limit", "bedrock", undefined, "throttlingException", "Too many tokens, please wait before trying again."],
  ["retry rate-limit", "anthropic", 429, "rate_limit_error", "This request would exceed the rate limit. Reduce the prompt length or the max_tokens"],
  ["stop model", "anthropic", 404, "not_found_error", "model: claude-does-not-exist"],
  ["stop model", "openrouter", 400, null, "x/y is not a valid model ID"],
  ["stop model", "bedrock", 400, "ValidationException", "The provided model identifier is invalid."],
  ["stop model", "bedrock", 403, "AccessDeniedException", "You don't have access to the model with the specified model ID."],
  ["stop model", "openai-compatible", 404, "api_error", 'model "qwen3-thinking" not found, try pulling it first'],
  ["stop model", "google", 404, "NOT_FOUND", "models/gemini-9-image is not found for API version v1beta"],
  ["stop model", "openai-compatible", 400, null, "/chat/completions: Invalid model name passed in model=x."],
  ["stop tools", "openai-compatible", 400, "api_error", "gemma:2b does not support tools"],
  ["stop tools", "openai-compatible", 500, "server_error", "tools param requires --jinja flag"],
  ["stop tools", "openai-compatible", 400, "BadRequestError", '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'],
  ["stop tools", "openrouter", 404, null, "No endpoints found that support tool use."],
  ["stop retention", "anthropic", 400, "invalid_request_error", "In order to access this model, your organization or workspace must have data retention enabled."],
  ["overflow 200000", "anthropic", 400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"],
  ["overflow 200000", "vertex", 400, null, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"],
  ["overflow", "openai", undefined, "context_length_exceeded", "Your input exceeds the context window of this model."],
  ["overflow", "openai", 429, "rate_limit_exceeded", "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000."],
  ["overflow", "bedrock", 400, "ValidationException", "Input is too long for requested model."],
  ["overflow 32768", "google", 400, "INVALID_ARGUMENT", "The input token count (34000) exceeds the maximum number of tokens allowed (32768)."],
  ["overflow 8192", "openai-compatible", 400, "exceed_context_size_error", "request (11157 tokens) exceeds the available context size (8192 tokens), try increasing it"],
  ["overflow 16384", "openai-compatible", 400, "BadRequestError", "This model's maximum context length is 16384 tokens. However, you requested 35000 tokens (3000 in the messages, 32000 in the completion)."],
  ["overflow 8192", "openai-compatible", 400, "BadRequestError", "max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=8192."],
  ["restart", "openai", 400, null, "Item 'rs_1' of type 'reasoning' was provided without its required following item."],
  ["restart", "openai", 404, null, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."],
  ["restart", "google", 400, "INVALID_ARGUMENT", "Function call is missing a thought_signature in functionCall parts."],
  ["restart", "anthropic", 400, "invalid_request_error", "Could not process image"],
  ["omit-images", "openrouter", 404, null, "No endpoints found that support image input"],
  ["omit-images", "openai", 400, null, "Invalid content type. image_url is only supported by certain models."],
  ["omit-images", "openai-compatible", 500, "server_error", "image input is not supported - hint: you may need to provide the mmproj"],
  ["omit-images", "openai-compatible", 500, "api_error", "this model is missing data required for image input"],
  ["omit-images", "openai-compatible", 400, "BadRequestError", "qwen3-coder is not a multimodal model"],
  ["overflow", "google", 400, "INVALID_ARGUMENT", "Request payload size exceeds the limit: 20971520 bytes."],
  ["simplify", "anthropic", 400, "invalid_request_error", "adaptive thinking is not supported on this model"],
  ["simplify", "openai", 400, "unsupported_parameter", "Unsupported parameter: 'reasoning.effort' is not supported with this model."],
  ["simplify", "openai", 400, "invalid_value", "max_tokens is too large: 32000. This model supports at most 16384 completion tokens"],
  ["retry outage", "anthropic", undefined, "overloaded_error", "Overloaded"],
  ["retry outage", "openai-compatible", 503, "unavailable_error", "Loading model"],
  ["retry outage", "bedrock", 424, "ModelErrorException", "The model failed."],
  ["stop", "openai", 400, "decimal_below_min_value", "Invalid 'temperature'"],
];

test.each(ANSWERS)("%s: %s answers %s %s, %s", (expected, provider, status, code, message) => {
  const { action, cause, contextTokens } = classifyFailure({ provider, status, code, message });
  expect([action, cause, contextTokens].filter(Boolean).join(" ")).toBe(expected);
});

test("a message names the provider's own variable, and hides a key that the service quotes", () => {
  const message =
    "Bad key sk-or-v1-0123456789abcdef, Bearer letmein12345, ?key=plainsecret1 AIzaSyA-12345678";
  const { reason } = classifyFailure({ provider: "openrouter", status: 401, message });
  expect(reason).toContain("OPENROUTER_API_KEY");
  expect(reason).not.toMatch(/0123456789|letmein|plainsecret|SyA/);
});

test("a certificate or a proxy stops the task however deep a library wraps it, and a lost connection does not", () => {
  const wrapped = (cause) => classifyTransportError(new Error("a", { cause: new Error("b", { cause }) }));
  const reason = "The proxy wants a login. Set HTTPS_PROXY to http://user:password@host:port.";
  expect(wrapped(new ProxyError(reason))).toEqual({ action: "stop", cause: "proxy", reason });
  expect(wrapped(new CertificateError("Expired."))).toMatchObject({ action: "stop", cause: "certificate" });
  expect(wrapped(new Error("read ECONNRESET"))).toMatchObject({
    action: "retry",
    reason: expect.stringContaining("ECONNRESET"),
  });
});

// What OpenAI's two APIs, and the servers that copy them, have in common.
import { z } from "zod";
import { type ApiError, Refusal } from "../errors.ts";
import { bearerToken, type Exchange } from "../host.ts";
import type { RateLimiter } from "../rate-limits.ts";
import type { PromptRequest } from "../request.ts";
import { type ErrorResponse, retryAfterHeader } from "../responder.ts";
import { type CacheRule, jsonObject } from "./conversation.ts";

export const OPENAI_CACHE: CacheRule = { minTokens: 1024, stepTokens: 128, lifetimeMs: 5 * 60_000 };

const ERRORS: Record<number, { type: string; code: string | null }> = {
  401: { type: "invalid_request_error", code: "invalid_api_key" },
  429: { type: "tokens", code: "rate_limit_exceeded" },
  500: { type: "server_error", code: "server_error" },
  503: { type: "service_unavailable_error", code: "server_is_overloaded" },
  504: { type: "server_error", code: null },
};

const NO_QUOTA = {
  message: "You exceeded your current quota, please check your plan and billing details.",
  type: "insufficient_quota",
  param: null,
  code: "insufficient_quota",
};

export const effort = z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]);

export const functionFields = {
  name: z
    .string()
    .regex(/^[\w-]{1,64}$/, "Expected a string that matches the pattern '^[a-zA-Z0-9_-]{1,64}$'"),
  description: z.string().nullish(),
  parameters: jsonObject.refine(({ type }) => type === "object", "schema must be of type 'object'").nullish(),
  strict: z.boolean().nullish(),
};

export function functionTool(
  tool: z.output<z.ZodObject<typeof functionFields>>,
): PromptRequest["tools"][number] {
  const { name, description, parameters, strict } = tool;
  if (strict) checkStrictSchema(name, parameters);
  return { name, description: description ?? undefined, input_schema: parameters ?? { type: "object" } };
}

export function checkBearer({ headers }: Exchange, apiKey: string | undefined): void {
  const key = bearerToken(headers);
  if (!key) throw new Refusal("Missing bearer or basic authentication in header", 401);
  // The service quotes the ends of a wrong key.
  if (apiKey !== undefined && key !== apiKey)
    throw new Refusal(`Incorrect API key provided: ${key.slice(0, 8)}********${key.slice(-4)}.`, 401);
}

export function openAiError(error: ApiError): ErrorResponse & { body: { error: Record<string, unknown> } } {
  if (error.isOutOfFunds) return { status: 429, body: { error: NO_QUOTA } };
  const status = error.status === 529 ? 503 : error.status;
  const { type, code } = ERRORS[status] ?? { type: "invalid_request_error", code: null };
  const { param = null, errorCode = code } = error.details;
  const body = { error: { message: error.message, type, param, code: errorCode } };
  return { status, body, headers: retryAfterHeader(error) };
}

export function openAiHeaders(
  limiter: RateLimiter,
  status: number,
  requestId: string,
): Record<string, string> {
  const headers: Record<string, string> = { "x-request-id": requestId };
  if (status !== 200 && status !== 429) return headers;
  for (const { name, limit, remaining, resetMs } of limiter.levels()) {
    if (name !== "requests" && name !== "input-tokens") continue;
    const kind = name === "requests" ? name : "tokens";
    headers[`x-ratelimit-limit-${kind}`] = String(limit);
    headers[`x-ratelimit-remaining-${kind}`] = String(remaining);
    headers[`x-ratelimit-reset-${kind}`] = goDuration(Math.ceil(resetMs));
  }
  return headers;
}

function goDuration(ms: number): string {
  if (ms < 1000) return ms === 0 ? "0s" : `${ms}ms`;
  const minutes = Math.floor(ms / 60_000);
  return `${minutes > 0 ? `${minutes}m` : ""}${(ms % 60_000) / 1000}s`;
}

/** A strict tool's objects must require every property and allow no other. */
function checkStrictSchema(name: string, schema: unknown): void {
  if (typeof schema !== "object" || schema === null) return;
  const { type, properties, required, additionalProperties } = schema as Record<string, unknown>;
  if (type === "object") {
    const invalid = (why: string): Refusal =>
      new Refusal(`Invalid schema for function '${name}': ${why}`, 400, {
        errorCode: "invalid_function_parameters",
      });
    if (additionalProperties !== false)
      throw invalid("'additionalProperties' is required to be supplied and to be false.");
    const missing = Object.keys(properties ?? {}).find(
      (key) => !(Array.isArray(required) && required.includes(key)),
    );
    if (missing) throw invalid(`'required' must include every key in properties. Missing '${missing}'.`);
  }
  for (const inner of Object.values(schema)) checkStrictSchema(name, inner);
}

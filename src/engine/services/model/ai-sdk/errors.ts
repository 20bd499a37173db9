// Reads the errors of the four APIs, which come in the same shapes as an answer and inside a stream.
import { z } from "zod";
import type { ProviderName } from "../../../../protocol/providers.ts";
import { isRecord, parseJson } from "../../../base/json.ts";
import { classifyFailure, classifyTransportError, type ServiceFailure } from "../errors.ts";
import type { ModelError } from "../provider.ts";

interface Failure extends Omit<ServiceFailure, "provider"> {
  retryAfterMs?: number;
}

const word = z.string().optional().catch(undefined);

const ErrorBody = z.object({
  message: z.string(),
  code: z.union([z.string(), z.number()]).optional().catch(undefined),
  type: word,
  // Gemini's.
  status: word,
  details: z
    .array(
      z.object({
        reason: word,
        retryDelay: word,
        violations: z.array(z.object({ quotaId: word })).optional(),
      }),
    )
    .catch([]),
  // OpenRouter's, with the answer of the service behind it.
  metadata: z.object({ raw: z.unknown().optional() }).optional().catch(undefined),
  // llama.cpp's.
  n_ctx: z.number().optional().catch(undefined),
});

const AnthropicDetails = z.object({ details: z.object({ error_code: z.string() }) });

/** The service said no, with a status or inside a stream. */
export class ServiceError extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

/** The server left out part of the prompt, and answered all the same. */
export class TruncatedPromptError extends Error {
  constructor(
    message: string,
    readonly contextTokens?: number,
  ) {
    super(message);
  }
}

export function classifyError(provider: ProviderName, error: unknown): ModelError {
  if (error instanceof TruncatedPromptError) {
    const { message: reason, contextTokens } = error;
    return { action: "overflow", reason, ...(contextTokens && { contextTokens }) };
  }
  if (!(error instanceof ServiceError)) return classifyTransportError(error);
  const { retryAfterMs, ...failure } = error.failure;
  const classified = classifyFailure({ provider, ...failure });
  return classified.action === "retry" && retryAfterMs ? { ...classified, retryAfterMs } : classified;
}

/** The error in an answer's body or a stream's event, if there is one. */
export function failureIn(event: unknown): Failure | null {
  if (!isRecord(event)) return null;
  const choice: unknown = Array.isArray(event.choices) ? event.choices[0] : undefined;
  const holder = [event, event.response, choice].filter(isRecord).find(({ error }) => error);
  if (holder) return failureOf(holder.error);
  if (event.type === "error") return failureOf(event);
  const hasFailed =
    event.type === "response.failed" || (isRecord(choice) && choice.finish_reason === "error");
  return hasFailed ? { message: "the reply failed, with no reason given" } : null;
}

function failureOf(error: unknown): Failure {
  const { data } = ErrorBody.safeParse(error);
  if (!data) return { message: typeof error === "string" ? error : JSON.stringify(error) };
  const { code, type, details, metadata, n_ctx: window } = data;
  const status = /^[45]\d\d$/.test(String(code)) ? Number(code) : undefined;
  const names = [
    status ? undefined : code,
    AnthropicDetails.safeParse(error).data?.details.error_code,
    type,
    data.status,
    ...details.flatMap(({ reason, violations = [] }) => [
      reason,
      ...violations.map(({ quotaId }) => quotaId),
    ]),
    // Inside a stream it has no type, and would pass for an outage.
    /^(invalid|unsupported)_|^image_/.test(String(code)) && !type ? "invalid_request" : undefined,
  ];
  const raw = metadata?.raw;
  const behind = failureIn(typeof raw === "string" ? (parseJson(raw) ?? { error: raw }) : raw)?.message;
  const delay = details.find(({ retryDelay }) => retryDelay)?.retryDelay;
  return {
    status,
    code: [...new Set(names.filter(Boolean))].join(" "),
    message: data.message + (behind ? `: ${behind}` : "") + (window ? ` (n_ctx: ${window})` : ""),
    retryAfterMs: delay === undefined ? undefined : Math.ceil(parseFloat(delay) * 1000),
  };
}

import { APIConnectionError, APIError } from "@anthropic-ai/sdk";
import { messageOf } from "../../../../protocol/failure.ts";
import { headline } from "../../../../protocol/text.ts";
import type { ModelError } from "../provider.ts";

const OPTIONAL_FEATURES =
  /thinking|adaptive|cache_control|output_config|effort|max_tokens|\bsystem\b.*\bstring/i;
const SPEND_LIMITS = ["enforced_spend_limit_reached", "contract_spend_limit_reached"];

export function classifyError(error: unknown): ModelError {
  if (error instanceof APIConnectionError || !isApiError(error))
    return {
      action: "retry",
      reason: `The model service cannot be reached or broke off (${rootCause(error)}).`,
    };
  const { status, errorCode, type } = error;
  const said = `${status ?? type ?? "error"}: ${headline((error.apiMessage ?? error.message).replace(/\s+/g, " "), 300)}`;
  const stop = (reason: string): ModelError => ({ action: "stop", reason });
  const refused = `The model service refused the request (${said}).`;
  if (status === 401 || status === 403)
    return stop(`The model service refused the API key (${said}). Set a valid ANTHROPIC_API_KEY.`);
  if (status === 402 || SPEND_LIMITS.includes(errorCode ?? ""))
    return stop(`The account cannot spend more (${said}). Check its billing and limits.`);
  if (status === 404)
    return stop(`The model was not found (${said}). Check model.name in the config, and ANTHROPIC_BASE_URL.`);
  if (status === 413 || (status === 400 && /too long|context (window|size|length)/i.test(said)))
    return { action: "overflow", reason: `The request is too large for the model (${said}).` };
  if (status === 400 && /signature|bound to a different conversation|image/i.test(said))
    return { action: "restart", reason: `The model service refused the transcript (${said}).` };
  if ((status === 400 || status === 422) && OPTIONAL_FEATURES.test(said))
    return { action: "simplify", reason: refused };
  // An error inside a stream has a type and no status.
  const isTransient =
    status === undefined
      ? !/^(invalid_request|authentication|permission|billing|not_found)_error$/.test(type ?? "")
      : status >= 500 || [408, 409, 429].includes(status);
  if (!isTransient) return stop(refused);
  // A wait that the service names is kept by the rate limiter, for every agent on the key.
  return { action: "retry", reason: `The model service is busy or down (${said}).` };
}

function isApiError(error: unknown): error is APIError {
  return error instanceof APIError;
}

function rootCause(error: unknown): string {
  return error instanceof Error && error.cause instanceof Error && error.cause.message
    ? rootCause(error.cause)
    : headline(messageOf(error), 200);
}

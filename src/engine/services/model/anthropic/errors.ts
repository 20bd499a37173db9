import { APIConnectionError, APIError } from "@anthropic-ai/sdk";
import type { ProviderName } from "../../../../protocol/providers.ts";
import { classifyFailure, classifyTransportError } from "../errors.ts";
import type { ModelError } from "../provider.ts";

export function classifyError(error: unknown, provider: ProviderName = "anthropic"): ModelError {
  if (error instanceof APIConnectionError || !isApiError(error)) return classifyTransportError(error);
  const { status, errorCode, type, apiMessage, message } = error;
  return classifyFailure({ provider, status, code: errorCode ?? type, message: apiMessage ?? message });
}

function isApiError(error: unknown): error is APIError {
  return error instanceof APIError;
}

const ERRORS = {
  400: { type: "invalid_request_error", message: "Invalid request" },
  401: { type: "authentication_error", message: "invalid x-api-key" },
  402: { type: "billing_error", message: "Your credit balance is too low" },
  403: { type: "permission_error", message: "Your API key may not use this resource" },
  404: { type: "not_found_error", message: "Not found" },
  413: { type: "request_too_large", message: "Request exceeds the maximum allowed number of bytes" },
  429: { type: "rate_limit_error", message: "This request would exceed your rate limit" },
  500: { type: "api_error", message: "Internal server error" },
  503: { type: "api_error", message: "Service unavailable" },
  504: { type: "timeout_error", message: "Request timed out" },
  529: { type: "overloaded_error", message: "Overloaded" },
} as const;

export type ErrorStatus = keyof typeof ERRORS;

interface ErrorDetails {
  message?: string;
  /** In seconds. */
  retryAfter?: number;
  errorCode?: string;
  /** The request field at fault, where a provider names it. */
  param?: string;
}

/** An error in the service's own form. */
export class ApiError extends Error {
  constructor(
    readonly status: ErrorStatus,
    readonly details: ErrorDetails = {},
  ) {
    super(details.message ?? ERRORS[status].message);
  }

  /** No retry cures it, whatever the status. */
  get isOutOfFunds(): boolean {
    return this.status === 402 || (this.details.errorCode?.endsWith("spend_limit_reached") ?? false);
  }

  body(requestId: string): { type: "error"; error: object; request_id: string } {
    const { errorCode } = this.details;
    const details = errorCode === undefined ? undefined : { error_code: errorCode };
    const error = { type: ERRORS[this.status].type, message: this.message, details };
    return { type: "error", error, request_id: requestId };
  }
}

/** An error that is the request's fault, as opposed to a scripted fault or a rate limit. */
export class Refusal extends ApiError {
  constructor(message: string, status: ErrorStatus = 400, details: ErrorDetails = {}) {
    super(status, { ...details, message });
  }
}

export function notImplemented(feature: string): string {
  return `${feature} is not implemented by the stand-in`;
}

/** `usage`: the request or the configuration is wrong. `failed`: a sound request could not be carried out. */
export type FailureKind = "usage" | "failed";

/** An expected failure. Its message names the cause and the way out, and is shown without a stack trace. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly kind: FailureKind = "failed",
  ) {
    super(message);
  }
}

export class UsageError extends Failure {
  override readonly kind = "usage";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

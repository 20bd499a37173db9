/** `usage`: the request or the configuration is wrong. `failed`: a sound request could not be carried out. */
export type FailureKind = "usage" | "failed";

/** An expected failure. Its message names the cause and the way out, and is shown without a stack trace. */
export class Failure extends Error {
  readonly kind: FailureKind;

  constructor(kind: FailureKind, message: string) {
    super(message);
    this.kind = kind;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

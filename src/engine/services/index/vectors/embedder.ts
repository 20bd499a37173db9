export interface Embedder {
  /** Differs whenever the vectors would. */
  id: string;
  /** One vector of any length for each text. */
  embed: (texts: string[]) => Promise<Float32Array[]>;
}

/** Scaled to length 1. A vector of zeros stays as it is. */
export function normalised(vector: Float32Array): Float32Array {
  const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0)) || 1;
  return vector.map((value) => value / length);
}

/** Why a request failed: fetch itself only says that it did. */
export function causeOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause instanceof Error ? error.cause.message || error.message : error.message;
}

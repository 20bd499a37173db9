import type { Enclosure } from "../backend.ts";

/** A timer for a sandbox's answer. It starts again if the way there was cut off. Returns the function that stops it. */
export function setDeadline(enclosure: Enclosure, ms: number, expire: () => void): () => void {
  const timer = setTimeout(() => (enclosure.wasCutOff?.(ms) ? timer.refresh() : expire()), ms);
  return () => clearTimeout(timer);
}

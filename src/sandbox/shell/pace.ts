import type { Readable } from "node:stream";

/** A terminal that prints more than this between two pauses of its own is flooding. */
const FLOOD_BYTES = 256 * 1024;
const CALM_MS = 200;
/** The part of the engine's time that all floods together may take. */
const FLOOD_SHARE = 0.25;
const SHORTEST_REST_MS = 4;

/** Shared by every terminal, since they share the event loop. */
let nextTurn = 0;

/**
 * Reads a terminal, and holds a flood back. That blocks the program that prints it, and loses nothing.
 * The function that it returns tells whether that is happening.
 */
export function readPaced(stream: Readable, take: (bytes: Buffer) => void): () => boolean {
  let burstBytes = 0;
  let listeningSince = 0;
  let heldUntil = -Infinity;
  stream.on("data", (bytes: Buffer) => {
    const start = performance.now();
    burstBytes = bytes.length + (start - listeningSince > CALM_MS ? 0 : burstBytes);
    take(bytes);
    const end = performance.now();
    listeningSince = end;
    if (burstBytes < FLOOD_BYTES) return;

    nextTurn = Math.max(nextTurn, start) + (end - start) / FLOOD_SHARE;
    if (nextTurn - end < SHORTEST_REST_MS) return;
    listeningSince = heldUntil = nextTurn;
    stream.pause();
    setTimeout(() => stream.resume(), nextTurn - end);
  });
  return () => performance.now() < heldUntil + CALM_MS;
}

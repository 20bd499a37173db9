import { type Duplex, finished } from "node:stream";

/** Joins two connections. Each direction ends by itself, and a break in either connection breaks the other. */
export function splice(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    finished(from, (error) => error && to.destroy());
    from.pipe(to);
  }
}

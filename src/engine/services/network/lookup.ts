import { lookup } from "node:dns/promises";

const KEEP_MS = 30_000;

const recent = new Map<string, Promise<string[]>>();

/**
 * A name's addresses, from a lookup that connections share for a short while. An install opens hundreds at once,
 * and a resolver that drops part of such a burst holds each up for seconds. A failure is not kept.
 */
export function addressesOf(host: string): Promise<string[]> {
  const known = recent.get(host);
  if (known) return known;
  const addresses = lookup(host, { all: true }).then((found) => found.map(({ address }) => address));
  const forget = (): boolean => recent.delete(host);
  recent.set(host, addresses);
  addresses.then(() => setTimeout(forget, KEEP_MS).unref(), forget);
  return addresses;
}

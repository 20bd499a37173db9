import { isIPv6 } from "node:net";

export interface Endpoint {
  /** Normalised. */
  host: string;
  port: number;
}

const WEB_PORTS = [80, 443];
const NAME = /^(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*$/;

/** Patterns are `host`, `host:port` and `*.host`. Without a port they mean 80 and 443. */
export function matchesHost(pattern: string, host: string, port: number): boolean {
  const isWildcard = pattern.startsWith("*.");
  const wanted = parseAuthority(isWildcard ? pattern.slice(2) : pattern);
  if (!wanted || !(wanted.port === null ? WEB_PORTS : [wanted.port]).includes(port)) return false;
  return isWildcard ? host.endsWith(`.${wanted.host}`) : host === wanted.host;
}

/** The narrow pattern to save for a host that was approved. */
export function hostRule(host: string, port: number): string {
  return WEB_PORTS.includes(port) ? bracketed(host) : formatEndpoint({ host, port });
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return `${bracketed(host)}:${port}`;
}

/** Reads `host` or `host:port`, and gives the host its one spelling. Null if it is neither. */
export function parseAuthority(text: string): { host: string; port: number | null } | null {
  const [, name, digits] = /^(\[[\da-f:.]+\]|[^\s:/\\?#@]+)(?::(\d{1,5}))?$/i.exec(bracketed(text)) ?? [];
  const port = digits === undefined ? null : Number(digits);
  if (name === undefined || (port !== null && (port < 1 || port > 65535))) return null;
  const host = URL.parse(`http://${name}`)?.hostname.replace(/^\[|[\].]$/g, "") ?? "";
  return isIPv6(host) || NAME.test(host) ? { host, port } : null;
}

/** Null unless the URL is an http or https one. */
export function endpointOf(url: URL | string): Endpoint | null {
  const parsed = URL.parse(String(url));
  if (!parsed || !["http:", "https:"].includes(parsed.protocol)) return null;
  const authority = parseAuthority(parsed.host);
  return (
    authority && { host: authority.host, port: authority.port ?? (parsed.protocol === "http:" ? 80 : 443) }
  );
}

function bracketed(host: string): string {
  return isIPv6(host) ? `[${host}]` : host;
}

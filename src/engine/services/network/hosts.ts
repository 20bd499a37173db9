// Host names, host patterns and IP address ranges.
import { BlockList, isIP, isIPv4, isIPv6 } from "node:net";

const WEB_PORTS = [80, 443];
const NAME = /^(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*$/;

const LOOPBACK = subnets("127.0.0.0/8", "::1/128");

const RESERVED = subnets(
  "0.0.0.0/8", // unspecified
  "10.0.0.0/8", // private
  "100.64.0.0/10", // carrier-grade NAT
  "127.0.0.0/8", // loopback
  "169.254.0.0/16", // link-local
  "172.16.0.0/12", // private
  "192.0.0.0/24", // protocol assignments
  "192.0.2.0/24", // documentation
  "192.88.99.0/24", // 6to4 relays
  "192.168.0.0/16", // private
  "198.18.0.0/15", // benchmarks
  "198.51.100.0/24", // documentation
  "203.0.113.0/24", // documentation
  "224.0.0.0/3", // multicast, reserved and broadcast
  "2001::/23", // protocol assignments, with Teredo
  "2001:db8::/32", // documentation
  "2002::/16", // 6to4
  "3fff::/20", // documentation
);

/** Excludes IPv6's loopback, local and multicast ranges, and those that embed an IPv4 address. */
const GLOBAL_UNICAST = subnets("2000::/3");

export interface Endpoint {
  /** Normalised. */
  host: string;
  port: number;
}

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

/** Parses `host` or `host:port`, and normalises the host. Null if it is neither. */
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

/** False for anything that is not an IP address. */
export function isPublicAddress(address: string): boolean {
  if (isIPv4(address)) return !RESERVED.check(address);
  return isIPv6(address) && GLOBAL_UNICAST.check(address, "ipv6") && !RESERVED.check(address, "ipv6");
}

/** Whether a normalised host is known not to be public without resolving it. */
export function isLocalHost(host: string): boolean {
  return isIP(host) ? !isPublicAddress(host) : isLoopbackHost(host);
}

export function isLoopbackHost(host: string): boolean {
  return isIP(host) ? isInSubnets(host, LOOPBACK) : /(^|\.)localhost$/.test(host);
}

export function isInSubnets(address: string, list: BlockList): boolean {
  return list.check(address, family(address));
}

/** Throws on a range that is not in CIDR notation. */
export function subnets(...ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [address = "", bits] of ranges.map((range) => range.split("/"))) {
    list.addSubnet(address, Number(bits), family(address));
  }
  return list;
}

function bracketed(host: string): string {
  return isIPv6(host) ? `[${host}]` : host;
}

function family(address: string): "ipv4" | "ipv6" {
  return isIPv6(address) ? "ipv6" : "ipv4";
}

import { isIP } from "node:net";
import { unescape } from "node:querystring";
import { isInSubnets, isLoopbackHost, subnets } from "./addresses.ts";
import { type Endpoint, endpointOf, parseAuthority } from "./hosts.ts";

/** A proxy that the person's own traffic goes through. */
export interface Upstream extends Endpoint {
  isSecure: boolean;
  /** To add to every request that it is sent. */
  headers: Record<string, string>;
}

export type Scheme = "http" | "https";

/** Null when the way is direct. Throws if the variable that applies is of no use. */
export function upstreamFor(env: Record<string, string>, scheme: Scheme, target: Endpoint): Upstream | null {
  const address = proxyAddress(env, scheme);
  const exceptions = variable(env, "no_proxy").split(/[\s,]+/);
  if (!address || isLoopbackHost(target.host) || exceptions.some((entry) => covers(entry, target)))
    return null;

  const endpoint = endpointOf(address);
  if (!endpoint)
    throw new Error(`the person's ${scheme.toUpperCase()}_PROXY is not an http or https address`);
  const { protocol, username, password } = new URL(address);
  const login = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString("base64");
  return {
    ...endpoint,
    isSecure: protocol === "https:",
    headers: username || password ? { "proxy-authorization": `Basic ${login}` } : {},
  };
}

/** With its credentials. Empty when there is none. */
export function proxyAddress(env: Record<string, string>, scheme: Scheme): string {
  const value = variable(env, `${scheme}_proxy`) || variable(env, "all_proxy");
  return !value || value.includes("://") ? value : `http://${value}`;
}

function variable(env: Record<string, string>, name: string): string {
  return (env[name] || env[name.toUpperCase()]) ?? "";
}

function covers(entry: string, { host, port }: Endpoint): boolean {
  if (entry === "*") return true;
  if (entry.includes("/")) {
    try {
      return isIP(host) !== 0 && isInSubnets(host, subnets(entry));
    } catch {
      return false;
    }
  }
  const domain = parseAuthority(entry.replace(/^\*?\./, ""));
  return domain !== null && (domain.port ?? port) === port && `.${host}`.endsWith(`.${domain.host}`);
}

import type { IncomingHttpHeaders } from "node:http";
import { isIP, isIPv6 } from "node:net";
import { networkInterfaces } from "node:os";
import type { RemoteAddress } from "../../../protocol/commands/remote.ts";

export const DEFAULT_HOST = "127.0.0.1";

/** What the phone opens. */
export function originOf({ host = DEFAULT_HOST, port, url, tls }: RemoteAddress): string {
  if (url !== undefined) return new URL(url).origin;
  const name = host === "0.0.0.0" || host === "::" ? outwardAddress() : host.replace(/%.*/, "");
  return new URL(`${tls ? "https" : "http"}://${isIPv6(name) ? `[${name}]` : name}:${port ?? ""}`).origin;
}

function outwardAddress(): string {
  const addresses = Object.values(networkInterfaces()).flatMap((some) => some ?? []);
  return addresses.find(({ family, internal }) => family === "IPv4" && !internal)?.address ?? DEFAULT_HOST;
}

export function addressNotices({ host = DEFAULT_HOST, port, url, tls }: RemoteAddress): string[] {
  if (host === "localhost" || host === "::1" || host.startsWith("127."))
    return url === undefined
      ? [
          `Only this machine can open the page. For a phone, tunnel port ${port ?? ""} over SSH, or use Tailscale: see docs/remote.md.`,
        ]
      : [];
  return tls
    ? []
    : [
        `The page is open on ${host} without TLS, so the network can read its tokens. Use it inside a VPN only, or add --cert and --key.`,
      ];
}

/**
 * Another site can point a name of its own at this machine (DNS rebinding), but not an IP address.
 * The port is left open, since a tunnel may change it.
 */
export function isOwnHost({ host, url }: RemoteAddress, headers: IncomingHttpHeaders): boolean {
  const asked = `http://${headers.host ?? ""}`;
  if (!URL.canParse(asked)) return false;
  const name = new URL(asked).hostname.replace(/^\[(.*)\]$/, "$1");
  return isIP(name) !== 0 || ["localhost", host?.toLowerCase(), url && new URL(url).hostname].includes(name);
}

/** A browser always names the page that opens a WebSocket. A program names none, and has only its token. */
export function isOwnOrigin(address: RemoteAddress, { origin, host }: IncomingHttpHeaders): boolean {
  if (origin === undefined || origin === originOf(address)) return true;
  return origin === `${address.tls ? "https" : "http"}://${host ?? ""}`;
}

import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { isLocalHost } from "../addresses.ts";
import { dial, firstHop, type Route, secure } from "../dial.ts";
import { endpointOf } from "../hosts.ts";
import type { FetchPage } from "./tool.ts";

const MAX_REDIRECTS = 3;
const MAX_PAGE_LENGTH = 2 ** 20;
const TIMEOUT_MS = 10_000;

/** Fetches the way the sandbox's traffic goes, which Node's own fetch cannot: by the person's proxy and CA. */
export function pageFetcher(route: Route): FetchPage {
  return async (address) => {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    let url = new URL(address);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const { response, body } = await fetchOnce(route, url, signal);
      if (response.statusCode === 200) return { url: url.href, body };
      if (!response.headers.location) break;
      url = new URL(response.headers.location, url);
      if (!mayLeadTo(address, url.href)) break;
    }
    throw new Error("The registry did not give the page.");
  };
}

/** A registry may point at other servers, but at a local one only on its own host. */
export function mayLeadTo(registry: string, url: string): boolean {
  const [from, to] = [endpointOf(registry), endpointOf(url)];
  return from !== null && to !== null && (from.host === to.host || !isLocalHost(to.host));
}

async function fetchOnce(
  route: Route,
  url: URL,
  signal: AbortSignal,
): Promise<{ response: IncomingMessage; body: string }> {
  const endpoint = endpointOf(url);
  if (!endpoint) throw new Error("A registry's address must be an http or https one.");
  const target = { ...endpoint, named: true };
  const { socket, upstream } =
    url.protocol === "https:"
      ? { socket: await secure(await dial(route, target), target.host, route), upstream: null }
      : await firstHop(route, "http", target);
  try {
    const request = get({
      createConnection: () => socket,
      path: (upstream ? url.origin : "") + url.pathname + url.search,
      headers: { host: url.host, accept: "text/html, */*", "user-agent": "pitwall", ...upstream?.headers },
      signal,
    }).on("error", () => undefined);
    const [response] = (await once(request, "response")) as [IncomingMessage];
    let body = "";
    for await (const text of response.setEncoding("utf8") as AsyncIterable<string>) {
      body += text;
      if (body.length > MAX_PAGE_LENGTH) break;
    }
    return { response, body };
  } finally {
    socket.destroy();
  }
}

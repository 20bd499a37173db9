import { isLocalHost } from "../addresses.ts";
import type { Route } from "../dial.ts";
import { endpointOf } from "../hosts.ts";
import { httpGet } from "../http-get.ts";
import type { FetchPage } from "./tool.ts";

const MAX_REDIRECTS = 3;
const MAX_PAGE_LENGTH = 2 ** 20;
const TIMEOUT_MS = 10_000;

export function pageFetcher(route: Route): FetchPage {
  return async (address) => {
    const limits = {
      accept: "text/html, */*",
      maxBytes: MAX_PAGE_LENGTH,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    };
    let url = new URL(address);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const endpoint = endpointOf(url);
      if (!endpoint) throw new Error("A registry's address must be an http or https one.");
      const { response, body } = await httpGet(route, url, { ...endpoint, named: true }, limits);
      if (response.statusCode === 200) return { url: url.href, body: body.toString() };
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

import { buffer } from "node:stream/consumers";
import type { Route } from "../network/dial.ts";
import { ProxyError, proxyFailure } from "../network/errors.ts";
import { endpointOf } from "../network/hosts.ts";
import { bodyOf, headersOf, outgoingOf, responseOf, send } from "../network/http.ts";

const WEB_PAGE = {
  type: "error",
  error: { type: "not_found_error", message: "the address answers with a web page" },
};
const EVENT_STREAM = /text\/event-stream|application\/vnd\.amazon\.eventstream/;

/** Set by the fetch: the request has gone out on a connection, and no status has turned it down. */
export interface Delivery {
  accepted: boolean;
}

export interface ModelInit extends RequestInit {
  delivery?: Delivery;
  /** Gives the bytes to send for a body that has a gap. */
  fill?: (body: string) => Buffer[];
}

/**
 * A fetch that reports each response's headers, and gives up when no byte comes for a while. A ping counts as bytes.
 * The body of an event stream is a Node stream, since web streams cost more than all the rest of a turn. It follows
 * no redirect, which would take the key elsewhere.
 */
export function httpFetch(
  route: Route,
  idleSeconds: number,
  onHeaders: (headers: Headers) => void,
): typeof fetch {
  return async (address, init: ModelInit = {}) => {
    const { delivery = { accepted: false }, fill } = init;
    const outgoing = await outgoingOf(address, init);
    if (fill && typeof outgoing.body === "string") outgoing.body = fill(outgoing.body);
    const onConnected = (): boolean => (delivery.accepted = true);
    const incoming = await send(route, outgoing, { idleSeconds, onConnected }).catch((error: unknown) => {
      if (error instanceof ProxyError) delivery.accepted = false;
      throw error;
    });
    const { statusCode: status = 500 } = incoming;
    const headers = headersOf(incoming);
    onHeaders(headers);
    const type = headers.get("content-type")?.toLowerCase() ?? "";
    delivery.accepted = status < 300 && !type.includes("text/html");
    // Without TLS, a proxy's refusal differs from the service's only in not being JSON.
    const proxy = status === 403 && !type.includes("json") && plainProxyFor(route, outgoing.url);
    if (proxy) {
      incoming.destroy();
      throw proxyFailure(proxy, status, outgoing.url.host);
    }
    if (status < 300 && type.includes("text/html")) {
      incoming.destroy();
      return Response.json(WEB_PAGE, { status: 404 });
    }
    // Anthropic's SDK takes a Node stream as a body, as it does from node-fetch.
    if (status < 300 && EVENT_STREAM.test(type))
      return Object.defineProperty(new Response(null, { status, headers }), "body", {
        value: bodyOf(incoming),
      });
    // A whole answer that breaks off is a failed connection, and not a malformed answer.
    const isWhole = status === 200 ? type.includes("application/json") : status >= 400;
    if (isWhole) return new Response(await buffer(bodyOf(incoming)), { status, headers });
    return responseOf(incoming, headers);
  };
}

function plainProxyFor(route: Route, url: URL): ReturnType<Route["upstream"]> {
  const endpoint = url.protocol === "http:" ? endpointOf(url) : null;
  return endpoint && route.upstream("http", endpoint);
}

import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";

const WEB_PAGE = {
  type: "error",
  error: { type: "not_found_error", message: "the address answers with a web page" },
};
const WITHOUT_BODY = [204, 205, 304];

/** Set by the fetch: the request has gone out on a connection, and no status has turned it down. */
export interface Delivery {
  accepted: boolean;
}

/**
 * A fetch that reports each response's headers, and gives up when no byte comes for a while. A ping counts as bytes.
 * It is built on `node:http`, since Node's own fetch and web streams cost more than all the rest of a turn. It follows
 * no redirect, which would take the key elsewhere.
 */
export function httpFetch(idleSeconds: number, onHeaders: (headers: Headers) => void): typeof fetch {
  return async (address, init: RequestInit & { delivery?: Delivery } = {}) => {
    const { delivery = { accepted: false } } = init;
    const url = new URL(address instanceof Request ? address.url : address);
    const incoming = await send(url, init, idleSeconds, () => (delivery.accepted = true));
    const { statusCode: status = 500, headersDistinct } = incoming;
    const headers = new Headers();
    for (const [name, values = []] of Object.entries(headersDistinct)) headers.set(name, values.join(", "));
    onHeaders(headers);
    const type = status < 300 ? (headers.get("content-type") ?? "") : "";
    delivery.accepted = status < 300 && !type.includes("text/html");
    if (type.includes("text/html")) {
      incoming.destroy();
      return Response.json(WEB_PAGE, { status: 404 });
    }
    // The SDK takes a Node stream as a body, as it does from node-fetch.
    if (type.includes("text/event-stream"))
      return Object.defineProperty(new Response(null, { status, headers }), "body", { value: incoming });
    const body = await buffer(incoming);
    return new Response(WITHOUT_BODY.includes(status) ? null : body, { status, headers });
  };
}

function send(
  url: URL,
  { method, headers, body, signal }: RequestInit,
  idleSeconds: number,
  onConnected: () => void,
): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const request = (url.protocol === "https:" ? https : http).request(url, {
      method,
      headers: Object.fromEntries(headers instanceof Headers ? headers : new Headers(headers)),
      signal: signal ?? undefined,
      timeout: idleSeconds * 1000,
    });
    let incoming: IncomingMessage | undefined;
    request
      .on("socket", (socket) => {
        if (socket.connecting)
          socket.once(url.protocol === "https:" ? "secureConnect" : "connect", onConnected);
        else onConnected();
      })
      .on("timeout", () => (incoming ?? request).destroy(new Error(`silent for ${idleSeconds} s`)))
      .on("error", reject)
      .on("response", (response) => resolve((incoming = response.on("error", reject))))
      .end(body);
  });
}

import { once } from "node:events";
import { type IncomingMessage, type OutgoingHttpHeaders, request, type ServerResponse } from "node:http";
import { finished } from "node:stream";
import { pipeline } from "node:stream/promises";
import { firstHop, type Route, type Target } from "./dial.ts";
import { formatEndpoint } from "./hosts.ts";

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect)$/;

/** Sends one plain HTTP request on, over a connection of its own, and its answer back. */
export async function forwardRequest(
  route: Route,
  target: Target & { path: string },
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { socket, upstream } = await firstHop(route, "http", target);
  finished(response, () => socket.destroy());

  const host = formatEndpoint(target).replace(/:80$/, "");
  const outgoing = request({
    createConnection: () => socket,
    method: incoming.method,
    path: upstream ? `http://${host}${target.path}` : target.path,
    headers: {
      ...endToEndHeaders(incoming),
      // Node would send a GET's body bare, and the server would take it for a second request.
      ...(incoming.headers["transfer-encoding"] && { "transfer-encoding": "chunked" }),
      ...upstream?.headers,
      host,
    },
  });
  // A server may answer and hang up before it has read the whole request.
  outgoing.on("error", () => undefined).on("close", () => incoming.resume());
  incoming.pipe(outgoing);

  const [answer] = (await once(outgoing, "response")) as [IncomingMessage];
  response.writeHead(answer.statusCode ?? 502, answer.statusMessage, endToEndHeaders(answer));
  await pipeline(answer, response);
}

function endToEndHeaders({ headers, headersDistinct }: IncomingMessage): OutgoingHttpHeaders {
  const listed = (headers.connection ?? "").toLowerCase().split(/\s*,\s*/);
  const isKept = (name: string): boolean =>
    name === "content-length" || !(HOP_BY_HOP.test(name) || listed.includes(name));
  return Object.fromEntries(Object.entries(headersDistinct).filter(([name]) => isKept(name)));
}

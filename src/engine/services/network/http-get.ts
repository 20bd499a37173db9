import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { dial, firstHop, type Route, secure, type Target } from "./dial.ts";

export interface Fetched {
  response: IncomingMessage;
  body: Buffer;
  /** The body was longer than `maxBytes`, and this is its start. */
  cut: boolean;
}

/** One GET, the way the sandbox's traffic goes, which Node's own fetch cannot: by the person's proxy and CA. */
export async function httpGet(
  route: Route,
  url: URL,
  target: Target,
  { accept, maxBytes, signal }: { accept: string; maxBytes: number; signal: AbortSignal },
): Promise<Fetched> {
  const { socket, upstream } =
    url.protocol === "https:"
      ? { socket: await secure(await dial(route, target), target.host, route), upstream: null }
      : await firstHop(route, "http", target);
  try {
    const request = get({
      createConnection: () => socket,
      path: (upstream ? url.origin : "") + url.pathname + url.search,
      headers: {
        host: url.host,
        accept,
        "accept-encoding": "identity",
        "user-agent": "pitwall",
        ...upstream?.headers,
      },
      signal,
    }).on("error", () => undefined);
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if ((size += chunk.length) > maxBytes) break;
    }
    signal.throwIfAborted();
    return { response, body: Buffer.concat(chunks, Math.min(size, maxBytes)), cut: size > maxBytes };
  } finally {
    socket.destroy();
  }
}

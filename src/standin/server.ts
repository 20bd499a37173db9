import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { checkHeaders, parseJson, readBody } from "./envelope.ts";
import { ApiError, notImplemented, Refusal } from "./errors.ts";
import { MessagesService, type ServiceOptions, type Usage } from "./service.ts";
import { Wire } from "./wire.ts";

export interface StandInOptions extends ServiceOptions {
  /** When set, any other key or bearer token gets a 401. */
  apiKey?: string;
  /** The delay between streamed deltas, to make a reply look live. */
  paceMs?: number;
  /** Turn off for long runs: every body repeats the conversation, so keeping them all takes quadratic memory. */
  keepBodies?: boolean;
}

interface RecordedRequest {
  path: string;
  headers: IncomingHttpHeaders;
  /** The parsed JSON, as sent. */
  body: unknown;
  /** Null until the response begins. */
  status: number | null;
  /** Null when nothing was billed. */
  usage: Usage | null;
  /** Why the request was refused. Scripted faults and rate limits are not refusals. */
  refusal: string | null;
}

export interface StandIn {
  url: string;
  /** In order of arrival. */
  requests: RecordedRequest[];
  /** Also drops the connections that are open. */
  close(): Promise<void>;
}

/** Serves a strict, scripted Messages API on loopback. */
export async function startStandIn(options: StandInOptions): Promise<StandIn> {
  const service = new MessagesService(options);
  const requests: RecordedRequest[] = [];

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { headers, method = "", url = "" } = incoming;
    const path = url.replace(/\?.*/, "");
    const record: RecordedRequest = { path, headers, body: null, status: null, usage: null, refusal: null };
    const wire = new Wire(response, options.paceMs ?? 0, (status) => {
      record.status = status;
      if (status === 200 || status === 429) response.setHeaders(service.limiter.headers());
    });

    try {
      // Recorded only with its body, so that a test that waits for a request can read it at once.
      const bytes = await readBody(incoming).finally(() => requests.push(record));
      const body = bytes.length > 0 ? parseJson(bytes) : null;
      if (options.keepBodies ?? true) record.body = body;
      checkHeaders(headers, options.apiKey);

      const route = `${method} ${path}`;
      if (route === "POST /v1/messages/count_tokens") return wire.json(service.countTokens(body, headers));
      if (route !== "POST /v1/messages") throw new Refusal(notImplemented(route), 404);
      const answer = await service.create(body, headers, wire.signal);
      record.usage = answer.usage;
      await wire.answer(answer);
    } catch (error) {
      if (wire.signal.aborted) return;
      const failure =
        error instanceof ApiError ? error : new Refusal(`The stand-in failed: ${String(error)}`);
      if (failure instanceof Refusal) record.refusal = failure.message;
      wire.error(failure);
    }
  }

  // Idle connections are never timed out, since a client that reuses one just then sees a reset.
  const server = createServer(
    { keepAliveTimeout: 0 },
    (incoming, response) => void serve(incoming, response),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

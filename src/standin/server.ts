import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { ApiError, notImplemented, Refusal } from "./errors.ts";
import { Responder } from "./response.ts";
import { MessagesService, type ServiceOptions, type Usage } from "./service.ts";
import { checkHeaders } from "./validation.ts";

const MAX_BODY_BYTES = 128 * 1024 * 1024;

/** Every escape, so that `\\ud800` (a backslash, then text) is not misread. Group 1 is an unpaired surrogate. */
const JSON_ESCAPE = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)/gi;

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
    const responder = new Responder(response, options.paceMs ?? 0, (status) => {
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
      if (route === "POST /v1/messages/count_tokens")
        return responder.json(service.countTokens(body, headers));
      if (route !== "POST /v1/messages") throw new Refusal(notImplemented(route), 404);
      const answer = await service.create(body, headers, responder.signal);
      record.usage = answer.usage;
      await responder.answer(answer);
    } catch (error) {
      if (responder.signal.aborted) return;
      const failure =
        error instanceof ApiError ? error : new Refusal(`The stand-in failed: ${String(error)}`);
      if (failure instanceof Refusal) record.refusal = failure.message;
      responder.error(failure);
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

export async function readBody(incoming: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  // An oversized body is drained, or the client would see a broken pipe and not the 413.
  for await (const chunk of incoming as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (size > MAX_BODY_BYTES) throw new Refusal("Request exceeds the maximum allowed number of bytes", 413);
  return Buffer.concat(chunks);
}

/** Stricter than `JSON.parse`, as the service is: broken Unicode is not JSON. */
export function parseJson(bytes: Buffer): unknown {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    if (/\\ud[89a-f]/i.test(text)) rejectLoneSurrogates(text);
    return JSON.parse(text);
  } catch (error) {
    throw new Refusal(`The request body is not valid JSON: ${(error as Error).message}`);
  }
}

function rejectLoneSurrogates(json: string): void {
  for (const { 1: lone, index } of json.matchAll(JSON_ESCAPE)) {
    if (!lone) continue;
    const missing = /^ud[89ab]/i.test(lone) ? "low" : "high";
    throw new SyntaxError(`no ${missing} surrogate in string (char ${index})`);
  }
}

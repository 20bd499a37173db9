// The HTTP server behind every stand-in. What differs between providers is a Front.
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { ApiError, Refusal } from "./errors.ts";
import { type ErrorResponse, Responder } from "./responder.ts";
import type { ServiceOptions, Usage } from "./service.ts";

const MAX_BODY_BYTES = 128 * 1024 * 1024;

/** Every escape, so that `\\ud800` (a backslash, then text) is not misread. Group 1 is an unpaired surrogate. */
const JSON_ESCAPE = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)/gi;

/** What `env` holds when any key would do. */
export const DEFAULT_KEY = "sk-key-of-the-stand-in";

export interface HostOptions extends ServiceOptions {
  /** When set, any other key or bearer token is refused. */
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
  /** The body in the form of the Messages API, whatever the provider. Null unless it asks a model. */
  prompt: unknown;
  /** Whether its credentials were accepted. */
  authenticated: boolean;
  /** Null until the response begins. */
  status: number | null;
  /** In the terms of the Messages API, whatever the provider. Null when nothing was billed. */
  usage: Usage | null;
  /** Why the request was refused. Scripted faults and rate limits are not refusals. */
  refusal: string | null;
}

export interface Exchange {
  /** The method and the path, without the query. */
  route: string;
  url: URL;
  headers: IncomingHttpHeaders;
  bytes: Buffer;
  body: unknown;
  responder: Responder;
  record(fields: Partial<Pick<RecordedRequest, "prompt" | "usage">>): void;
}

/** One provider's API. */
export interface Front {
  /** A model that it serves. */
  model: string;
  /** The variables that point a client at it. */
  variables(url: string, key: string): Record<string, string>;
  authenticate(exchange: Exchange): void;
  serve(exchange: Exchange): Promise<void>;
  errorResponse(error: ApiError, requestId: string): ErrorResponse;
  responseHeaders(status: number, requestId: string): Record<string, string>;
  close?(): void;
}

export interface StandIn {
  url: string;
  /** A model that it serves. */
  model: string;
  /** The variables that point pitwall at it, with a good key. */
  env: Record<string, string>;
  /** In order of arrival. */
  requests: RecordedRequest[];
  /** Kept apart, since pitwall sends them beside a task's requests, in no fixed order. */
  lookups: RecordedRequest[];
  /** Also drops the connections that are open. */
  close(): Promise<void>;
}

export async function host(front: Front, options: HostOptions): Promise<StandIn> {
  const { keepBodies = true, paceMs = 0, apiKey = DEFAULT_KEY } = options;
  const requests: RecordedRequest[] = [];
  const lookups: RecordedRequest[] = [];

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { headers, method = "" } = incoming;
    const url = new URL(incoming.url ?? "", "http://127.0.0.1");
    const record: RecordedRequest = {
      ...{ path: url.pathname, headers, body: null, prompt: null },
      ...{ authenticated: false, status: null, usage: null, refusal: null },
    };
    const responder = new Responder(response, paceMs, front, (status) => (record.status = status));

    try {
      // Recorded only with its body, so that a test that waits for a request can read it at once.
      const list = headers["x-pitwall-purpose"] === "lookup" ? lookups : requests;
      const bytes = await readBody(incoming).finally(() => list.push(record));
      const isForm = headers["content-type"]?.startsWith("application/x-www-form-urlencoded");
      const body = bytes.length > 0 && !isForm ? parseJson(bytes) : null;
      if (keepBodies) record.body = body;
      const exchange: Exchange = {
        ...{ route: `${method} ${url.pathname}`, url, headers, bytes, body, responder },
        record: (fields) => Object.assign(record, fields, !keepBodies && { prompt: null }),
      };
      front.authenticate(exchange);
      record.authenticated = true;
      await front.serve(exchange);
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
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    model: front.model,
    env: front.variables(url, apiKey),
    requests,
    lookups,
    close: () =>
      new Promise((resolve) => {
        front.close?.();
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

export function bearerToken(headers: IncomingHttpHeaders): string | undefined {
  return /^Bearer (.+)$/i.exec(headers.authorization ?? "")?.[1];
}

async function readBody(incoming: IncomingMessage): Promise<Buffer> {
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
function parseJson(bytes: Buffer): unknown {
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

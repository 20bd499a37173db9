import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { notImplemented, Refusal } from "./errors.ts";

const API_VERSION = "2026-10-21";
const BINDING_BETA = "thinking-binding-controls-2026-08-01";
const MAX_BODY_BYTES = 128 * 1024 * 1024;

/** Every escape, so that `\\ud800` (a backslash, then text) is not misread. Group 1 is an unpaired surrogate. */
const JSON_ESCAPE = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)/gi;

export function checkHeaders(headers: IncomingHttpHeaders, apiKey: string | undefined): void {
  const key = headers["x-api-key"];
  const bearer = /^Bearer (.+)$/i.exec(headers.authorization ?? "")?.[1];
  if (!key && !bearer) throw new Refusal("x-api-key header is required", 401);
  if (apiKey !== undefined) {
    if (key && key !== apiKey) throw new Refusal("invalid x-api-key", 401);
    if (bearer && bearer !== apiKey) throw new Refusal("Invalid bearer token", 401);
  }

  const version = headers["anthropic-version"];
  if (!version) throw new Refusal("anthropic-version: header is required");
  if (version !== API_VERSION) throw new Refusal(notImplemented(`anthropic-version ${String(version)}`));

  const otherBeta = betas(headers).find((beta) => beta !== BINDING_BETA);
  if (otherBeta) throw new Refusal(notImplemented(`anthropic-beta ${otherBeta}`));
}

export function hasBindingBeta(headers: IncomingHttpHeaders): boolean {
  return betas(headers).includes(BINDING_BETA);
}

function betas(headers: IncomingHttpHeaders): string[] {
  return String(headers["anthropic-beta"] ?? "").match(/[^,\s]+/g) ?? [];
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

import { hash } from "node:crypto";
import { type Attributes, SpanKind, SpanStatusCode, TraceFlags } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import type { ReadableSpan } from "@opentelemetry/sdk-trace-base";
import type { Params, Results } from "../../../../protocol/commands.ts";
import type { Environment } from "../../../../protocol/environment.ts";
import { Failure, UsageError } from "../../../../protocol/failure.ts";
import { DEFAULT_PROVIDER } from "../../../../protocol/providers.ts";
import type { Route } from "../../../services/network/dial.ts";
import { agentFor } from "../../../services/network/http.ts";
import { readText } from "../../../services/network/package-managers.ts";
import { routeOf } from "../../../services/network/settings.ts";
import { definitionOf } from "../../../services/prompts.ts";
import type { Row } from "./tables.ts";
import type { Warehouse } from "./warehouse.ts";

const BATCH_ROWS = 200;

/** The conventions' names, where they differ from pitwall's. */
const PROVIDER_NAMES: Record<string, string> = {
  google: "gcp.gemini",
  vertex: "gcp.vertex_ai",
  bedrock: "aws.bedrock",
};

/** Sends the spans that this endpoint has not had: one for each finished session, and its calls below it. */
export async function exportSpans(
  warehouse: Warehouse,
  { endpoint: given, content = false, all = false }: Params<"warehouse.export">,
  env: Environment,
): Promise<Results["warehouse.export"]> {
  const url = tracesUrl(given, env);
  const endpoint = url.origin + url.pathname;
  const agent = agentFor(collectorRoute(env), url);
  const exporter = new OTLPTraceExporter({
    url: url.href,
    headers: headersIn(env),
    httpAgentOptions: () => agent,
  });
  let sent = 0;
  const providers = new Map<string, string>();

  function providerOf(session: string): string {
    const id = warehouse.get("sessions", session)?.agent_version ?? "";
    const version = providers.has(id) ? undefined : warehouse.get("agent_versions", id);
    if (version) providers.set(id, definitionOf(version).provider ?? DEFAULT_PROVIDER);
    const provider = providers.get(id) ?? DEFAULT_PROVIDER;
    return PROVIDER_NAMES[provider] ?? provider;
  }

  async function send<Name extends "sessions" | "spans">(
    table: Name,
    toSpans: (row: Row<Name>) => ReadableSpan[],
  ): Promise<void> {
    const cursor = `export ${table} ${endpoint}`;
    for (let revision = all ? 0 : Number(warehouse.mark(cursor) ?? 0); ;) {
      const rows = warehouse.changedSince(table, revision, BATCH_ROWS);
      const last = rows.at(-1);
      if (!last) return;
      const spans = rows.flatMap(toSpans);
      const error =
        spans.length > 0 &&
        (await new Promise<Error | undefined>((done) =>
          exporter.export(spans, (result) => done(result.error)),
        ));
      if (error)
        throw new Failure(
          `${endpoint} did not take the spans (${error.message || error.name}). The next export sends them again.`,
        );
      warehouse.setMark(cursor, (revision = last.revision));
      sent += spans.length;
    }
  }

  try {
    await send("spans", (span) => [callSpan(span, providerOf(span.session), content)]);
    await send("sessions", (session) => sessionSpans(session, providerOf(session.id)));
  } finally {
    await exporter.shutdown();
    agent.destroy();
  }
  return { endpoint, spans: sent };
}

function tracesUrl(given: string | undefined, env: Environment): URL {
  const base = (given ?? env.OTEL_EXPORTER_OTLP_ENDPOINT)?.replace(/(\/v1\/traces)?\/?$/, "/v1/traces");
  const url = (given ? undefined : env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT) ?? base ?? "";
  if (/^https?:\/\//.test(url) && URL.canParse(url)) return new URL(url);
  throw new UsageError(
    "Name an OTLP/HTTP collector, such as http://localhost:4318, with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT.",
  );
}

/** The client's route, with the CA and the client certificate that it names for the collector alone. */
function collectorRoute(env: Environment): Route {
  const [ca, cert, key] = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"].map((name) =>
    readText(env[`OTEL_EXPORTER_OTLP_TRACES_${name}`] ?? env[`OTEL_EXPORTER_OTLP_${name}`]),
  );
  const route = routeOf(env);
  return {
    ...route,
    privateCas: () => [...route.privateCas(), ca ?? ""],
    clientCertificate: cert && key ? { cert, key } : undefined,
  };
}

function headersIn(env: Environment): Record<string, string> {
  const list = env.OTEL_EXPORTER_OTLP_TRACES_HEADERS ?? env.OTEL_EXPORTER_OTLP_HEADERS ?? "";
  const pairs = new URLSearchParams(list.replace(/[&+]/g, encodeURIComponent).replaceAll(",", "&"));
  return Object.fromEntries([...pairs].map(([name, value]) => [name.trim(), value.trim()]));
}

function sessionSpans(session: Row<"sessions">, provider: string): ReadableSpan[] {
  const { id, task, agent, ended_at } = session;
  if (ended_at === null) return [];
  const attributes = {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.name": agent,
    "gen_ai.agent.id": session.agent_version,
    "gen_ai.request.model": session.model,
    ...usageOf(session, provider),
  };
  const row = { id, task, session: id, started_at: session.started_at, ended_at, error: null };
  return [spanOf(row, `invoke_agent ${agent}`, SpanKind.INTERNAL, attributes)];
}

function callSpan(span: Row<"spans">, provider: string, withContent: boolean): ReadableSpan {
  const { name, content } = span;
  const row = { ...span, error: span.error && (withContent ? span.error : "failed") };
  if (span.kind === "tool") {
    return spanOf(row, `execute_tool ${name}`, SpanKind.INTERNAL, {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.type": "function",
      "gen_ai.tool.call.id": span.call_id ?? "",
      ...(withContent && { "gen_ai.tool.call.arguments": content }),
    });
  }
  const messages = [{ role: "assistant", parts: [{ type: "text", content }] }];
  const said = withContent && { "gen_ai.output.messages": JSON.stringify(messages) };
  // A hosted agent's requests have spans of their own.
  if (span.kind === "reply") return spanOf(row, "reply", SpanKind.INTERNAL, { ...said });
  return spanOf(row, `chat ${name}`, SpanKind.CLIENT, {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": name,
    ...usageOf(span, provider),
    ...said,
  });
}

/** The conventions count cached tokens as input, which the Messages API does not. */
function usageOf(row: Row<"sessions"> | Row<"spans">, provider: string): Attributes {
  return {
    "gen_ai.provider.name": provider,
    "gen_ai.usage.input_tokens": row.input_tokens + row.cache_read_tokens + row.cache_write_tokens,
    "gen_ai.usage.output_tokens": row.output_tokens,
    "gen_ai.usage.cache_read.input_tokens": row.cache_read_tokens,
    "gen_ai.usage.cache_write.input_tokens": row.cache_write_tokens,
  };
}

let resource: ReadableSpan["resource"] | undefined;

/** Ids come from the records, so a span that is sent twice is the same span. A task is a trace. */
function spanOf(
  row: Pick<Row<"spans">, "id" | "task" | "session" | "started_at" | "ended_at" | "error">,
  name: string,
  kind: SpanKind,
  attributes: Attributes,
): ReadableSpan {
  const contextOf = (id: string): ReturnType<ReadableSpan["spanContext"]> => ({
    traceId: row.task.replaceAll("-", ""),
    spanId: hash("sha256", id).slice(0, 16),
    traceFlags: TraceFlags.SAMPLED,
  });
  const exact = (ms: number): [number, number] => [Math.floor(ms / 1000), (ms % 1000) * 1e6];
  const [start, end] = [Date.parse(row.started_at), Date.parse(row.ended_at)];
  return {
    ...{ name, kind, startTime: exact(start), endTime: exact(end), duration: exact(end - start) },
    spanContext: () => contextOf(row.id),
    parentSpanContext: row.id === row.session ? undefined : contextOf(row.session),
    status: row.error ? { code: SpanStatusCode.ERROR, message: row.error } : { code: SpanStatusCode.UNSET },
    attributes: {
      ...attributes,
      "gen_ai.conversation.id": row.session,
      "pitwall.task.id": row.task,
      ...(row.error && { "error.type": "_OTHER" }),
    },
    resource: (resource ??= resourceFromAttributes({ "service.name": "pitwall" })),
    instrumentationScope: { name: "pitwall" },
    ...{ links: [], events: [], ended: true },
    ...{ droppedAttributesCount: 0, droppedEventsCount: 0, droppedLinksCount: 0 },
  };
}

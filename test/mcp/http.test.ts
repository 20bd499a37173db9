import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as current from "@modelcontextprotocol/server";
import { expect, test } from "vitest";
import { call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually } from "../support/world.ts";
import { serve, withTools } from "./http-servers.ts";
import { mcpJson, results } from "./support.ts";

const INFO = { name: "far", version: "1" };

/** A server with sessions. `forget` ends them all, and `drop` hangs up in the middle of its call. */
async function sessionServer() {
  const sessions = new Map();
  const seen = { counted: 0, dropped: 0, requests: [] };
  let latest;
  const tools = {
    count: () => String(++seen.counted),
    forget: () => (sessions.clear(), "Forgotten."),
    drop: () => (seen.dropped++, setImmediate(() => latest.end()), new Promise(() => undefined)),
  };
  const url = await serve(async (request, response) => {
    seen.requests.push(request.method);
    if (request.method === "POST") latest = response;
    const id = request.headers["mcp-session-id"];
    if (id) return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (session) => sessions.set(session, transport),
    });
    await withTools(new McpServer(INFO), tools).connect(transport);
    await transport.handleRequest(request, response);
  });
  return Object.assign(seen, { url });
}

function sseOnlyServer() {
  let transport;
  return serve(async (request, response) => {
    if (request.url.startsWith("/messages")) return transport.handlePostMessage(request, response);
    if (request.method === "POST") return response.writeHead(405).end();
    transport = new SSEServerTransport("/messages", response);
    await withTools(new McpServer(INFO), { hello: () => "Old." }).connect(transport);
  });
}

/** Speaks only the revision of 2026-07-28, and lists one tool that the SDK's client would refuse. */
function statelessServer() {
  const handler = current.createMcpHandler(
    () => {
      const server = withTools(new current.McpServer(INFO), { hello: () => "New." });
      server.registerResource("a", "db://a", {}, ({ href }) => ({
        contents: [{ uri: href, text: "Linked." }],
      }));
      return server;
    },
    {
      legacy: "reject",
    },
  );
  return serve(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? await text(request) : undefined;
    const answer = await handler.fetch(new Request(`http://${headers.host}/`, { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const chunk of answer.body ?? [])
      response.write(
        Buffer.from(chunk)
          .toString()
          .replace(
            '"tools":[',
            '"tools":[{"name":"odd","inputSchema":{}},{"name":"bad","inputSchema":{"x-mcp-header":"A"}},',
          ),
      );
    response.end();
  });
}

test("each revision and transport is reached, and neither an expired session nor a lost answer runs a call twice", async () => {
  const far = await sessionServer();
  const servers = {
    far: { type: "streamable-http", url: far.url },
    old: { serverUrl: await sseOnlyServer() },
    new: { type: "streamableHttp", url: await statelessServer() },
  };
  const names = ["old__hello", "new__hello", "far__count", "far__forget", "far__count", "far__drop"];
  const world = await createWorld({
    files: mcpJson(servers),
    config: { approvals: { allow: ["mcp__new__read_resource"] } },
    plays: {
      Go: [
        call("mcp__new__read_resource", { uri: "db://a" }),
        ...names.map((name) => call(`mcp__${name}`, {})),
        say("Done."),
      ],
    },
  });
  await world.json("trust");
  expect(await direct(world).run("Go")).toMatchObject({
    state: "done",
    findings: [expect.stringContaining("mcp__new__bad: its input schema has an invalid x-mcp-header")],
  });
  expect(results(world)).toEqual([
    "[db://a]\nLinked.",
    "Old.",
    "New.",
    "1",
    "Forgotten.",
    "2",
    expect.stringContaining("outcome unknown"),
  ]);
  expect(far).toMatchObject({ counted: 2, dropped: 1 });
  expect(JSON.stringify(world.requests().at(-1).body)).toMatch(
    /mcp__new__odd.*far was started or reached anew/,
  );
  await eventually(() => expect(far.requests.at(-1)).toBe("DELETE"));
});

test("a call that the policy refuses does not reach its server, even after a restart", async () => {
  const far = await sessionServer();
  const world = await createWorld({
    config: { mcp: { servers: { far: { url: far.url } } }, approvals: { ask: ["mcp__far__count"] } },
    plays: { Go: [say("Ready."), call("mcp__far__count", {}), say("Done.")] },
  });
  await direct(world).run("Go", { approvals: "auto" });
  await world.pitwall(["engine", "stop"]);
  far.requests.length = 0;
  await direct(world).say("Count");
  expect(results(world)).toEqual([expect.stringContaining("auto mode refuses")]);
  expect(far.requests).not.toContain("POST");
});

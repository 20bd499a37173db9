import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { request as forward } from "node:http";
import path from "node:path";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { expect, onTestFinished, test } from "vitest";
import { chooseModel } from "../../src/engine/services/index/client.ts";
import { loadModel } from "../../src/engine/services/index/embeddings.ts";
import { call, playbook, say } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { eventually, scratchFolder } from "../support/world.ts";
import { privateCa, serve, upstreamProxy } from "./outside.ts";

const ok = (request, response) => request.resume().on("end", () => response.end("{}"));

/** The engine's own process has no proxy and no private CA. */
async function behindProxy(plays) {
  const [ca, proxy] = [privateCa(), await upstreamProxy()];
  const tls = ca.issue();
  const engine = await startLocalEngine({ script: playbook(plays) });
  onTestFinished(() => engine.close());
  const gateway = await serve((request, response) => {
    const { method, headers, url } = request;
    const pass = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request.pipe(forward(engine.model.url + url, { method, headers }, pass));
  }, tls);
  const env = { ...proxy.env, NODE_EXTRA_CA_CERTS: ca.file, ANTHROPIC_BASE_URL: gateway.url };
  return { ca, tls, proxy, engine, gateway, env };
}

test("a task's model, tool server, notification and trace all go by its client's proxy and CA", async () => {
  const { ca, tls, engine, gateway, env } = await behindProxy({
    Greet: [call("mcp__far__greet", {}), say("Done.")],
  });
  const tools = new McpServer({ name: "far", version: "1" });
  tools.registerTool("greet", { annotations: { readOnlyHint: true } }, () => ({
    content: [{ type: "text", text: "Hello from afar" }],
  }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await tools.connect(transport);
  const far = await serve((request, response) => void transport.handleRequest(request, response), tls);
  const webhook = await serve(ok, tls);
  engine.configure({
    mcp: { servers: { far: { type: "http", url: far.url } } },
    notify: { webhook: webhook.url },
  });

  const client = await engine.clientWith(env);
  await client.request("task.start", { goal: "Greet", approvals: "auto" });
  expect((await engine.wait()).state).toBe("done");
  expect(JSON.stringify(engine.model.requests.at(-1).body.messages)).toContain("Hello from afar");
  expect([gateway.requests.length, gateway.sockets.length]).toEqual([2, 1]);
  await eventually(() => expect(webhook.requests).toHaveLength(1));

  const [cert, key] = ["cert", "key"].map((name) => path.join(scratchFolder(), name));
  writeFileSync(cert, tls.cert);
  writeFileSync(key, tls.key);
  const exporter = await engine.clientWith({
    ...{ ...env, NODE_EXTRA_CA_CERTS: "", OTEL_EXPORTER_OTLP_CERTIFICATE: ca.file },
    ...{ OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE: cert, OTEL_EXPORTER_OTLP_CLIENT_KEY: key },
  });
  for (const secure of [{ ...tls, ca: readFileSync(ca.file), requestCert: true }, null]) {
    const collector = await serve(ok, secure);
    await exporter.request("warehouse.export", { endpoint: collector.url });
    expect(collector.requests[0].url).toBe("/v1/traces");
  }
});

test("a task that a CA or a proxy stops says so at once, and goes on from a shell that has them right", async () => {
  const { engine, env } = await behindProxy({ Greet: [say("Done.")] });
  const attempt = async (variables, command, params) => {
    await (await engine.clientWith({ ...env, ...variables })).request(command, params);
    return engine.wait();
  };
  const wrongLogin = { HTTPS_PROXY: env.HTTPS_PROXY.replace("me:", "you:") };
  expect(await attempt(wrongLogin, "task.start", { goal: "Greet" })).toMatchObject({
    state: "paused",
    reason: expect.stringMatching(/refused the login \(407\).*HTTPS_PROXY/),
  });
  expect(await attempt({ NODE_EXTRA_CA_CERTS: "" }, "task.resume", { task: "t1" })).toMatchObject({
    state: "paused",
    reason: expect.stringMatching(/not from a trusted CA.*NODE_EXTRA_CA_CERTS/),
  });
  expect(await attempt({}, "task.resume", { task: "t1" })).toMatchObject({ state: "done" });

  const stored = readdirSync(engine.folders.state, { withFileTypes: true }).filter((entry) => entry.isFile());
  expect(stored.map(({ name }) => name)).toContain("journal.db");
  for (const { name } of stored)
    expect(readFileSync(path.join(engine.folders.state, name), "latin1")).not.toContain("pr0xy");
});

test("an embedding model is downloaded, and an endpoint is asked, by the client's proxy and CA", async () => {
  const [ca, proxy] = [privateCa(), await upstreamProxy()];
  const tls = ca.issue();
  const model = path.join(import.meta.dirname, "../index/tiny-model");
  const storage = await serve(({ url }, response) => response.end(readFileSync(path.join(model, url))), tls);
  const hub = await serve(
    ({ url }, response) =>
      response.writeHead(302, { location: `${storage.url}/${path.basename(url)}` }).end(),
    tls,
  );
  const endpoint = await serve((_, response) => response.end('{"data":[{"index":0,"embedding":[1]}]}'), tls);
  const env = { ...proxy.env, SSL_CERT_FILE: ca.file, HF_ENDPOINT: hub.url, HF_TOKEN: "token" };
  const load = (config) => loadModel(chooseModel(config, env, { configFolder: "/", cache: scratchFolder() }));

  await load({ embeddings: "some/model" });
  const logins = ({ requests }) => requests.map(({ headers }) => headers.authorization);
  expect(logins(hub)).toEqual(["Bearer token", "Bearer token"]);
  expect(logins(storage)).toEqual([undefined, undefined]);
  const { embed } = await load({ embeddings: "m", endpoint: endpoint.url });
  expect(await embed(["text"])).toEqual([Float32Array.of(1)]);
});

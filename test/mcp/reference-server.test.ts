import { createServer } from "node:http";
import { once } from "node:events";
import { randomUUID } from "node:crypto";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer as createEverything } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { call, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, KEY } from "../support/world.ts";
import { mcpJson, results, serverTools } from "./support.ts";

/** MCP's reference server as one file, since a sandbox sees no node_modules of ours. */
function everythingBundle() {
  const { outputFiles } = buildSync({
    entryPoints: [assetPath("node_modules/@modelcontextprotocol/server-everything/dist/transports/stdio.js")],
    ...{ bundle: true, platform: "node", format: "esm", write: false },
    banner: {
      js: 'import { createRequire as from } from "node:module"; const require = from(import.meta.url);',
    },
  });
  return { "everything/server/main.mjs": outputFiles[0].text, "everything/docs/instructions.md": "" };
}

test.each(await availableBackends())(
  "once trusted, an agent uses the reference server inside %s, without the key",
  async (backend) => {
    const everything = {
      command: "node",
      args: ["everything/server/main.mjs"],
      env: { GREETING: "${WHO}-${UNSET:-there}", API_TOKEN: "${MY_TOKEN}" },
    };
    const world = await createWorld({
      backend,
      files: { ...everythingBundle(), ...mcpJson({ everything }) },
      plays: {
        Early: [call("mcp__everything__echo", { message: "hi" }), say("None.")],
        Add: [
          call("mcp__everything__get-sum", { a: 20, b: 22 }),
          call("mcp__everything__get-env", {}),
          call("mcp__everything__get-tiny-image", {}),
          call("mcp__everything__get-sum", { a: "many" }),
          call("mcp__everything__get-resource-links", { count: 2 }),
          ({ heard }) =>
            call("mcp__everything__read_resource", { uri: /Link to (\S+text\S+):/.exec(heard)[1] }),
          ({ body }) => call("write", { path: "sum.txt", content: body.messages[2].content[0].content }),
          say("Done."),
        ],
      },
    });
    Object.assign(world.env, { WHO: "hello", MY_TOKEN: "tok-0123456789abcdef", OTHER: "not for servers" });

    const early = await world.pitwall(["run", "Early"]);
    expect(early.stderr).toMatch(/pitwall trust.*tool server "everything" \(\.mcp\.json, in the sandbox\)/);
    expect(serverTools(world.requests()[0])).toEqual([]);
    expect(results(world)).toEqual([expect.stringContaining("You have no such tool")]);
    expect((await world.json("tools")).servers).toMatchObject([{ name: "everything", state: "untrusted" }]);

    expect((await world.json("trust")).widenings).toEqual([expect.stringContaining("${MY_TOKEN}")]);
    expect(await world.json("run", "Add", "--check", "grep -q 42 sum.txt")).toMatchObject({
      state: "done",
      verified: true,
    });
    const names = serverTools(world.requests("t2")[0]);
    expect(names).toContain("mcp__everything__echo");
    expect(names).toEqual(names.toSorted());
    const [, env, image, refused, , linked] = results(world, "t2");
    expect(JSON.parse(env)).toMatchObject({ HOME: "/home/agent", GREETING: "hello-there" });
    expect(JSON.parse(env).API_TOKEN).toMatch(/^\[secret \w+\]$/);
    expect(env).not.toMatch(new RegExp(`ANTHROPIC|${KEY}|OTHER`));
    expect(image[1]).toMatchObject({ type: "image", source: { media_type: "image/png" } });
    expect(refused).toMatch(/invalid/i);
    expect(linked).toMatch(/^\[demo:.*\]\nResource 2: /);
    expect((await world.json("tools", "t2")).servers[0].tools).toContain("get-sum");
  },
);

test("over HTTP it gets its headers, and a tool that is not read-only waits for the person", async () => {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  const { server, cleanup } = createEverything();
  await server.connect(transport);
  const seen = [];
  const http = createServer((request, response) => {
    seen.push(request.headers);
    void transport.handleRequest(request, response);
  }).listen(0, "127.0.0.1");
  await once(http, "listening");
  onTestFinished(() => {
    cleanup(transport.sessionId);
    http.close().closeAllConnections();
  });

  const url = `http://127.0.0.1:${http.address().port}/mcp`;
  const toggle = call("mcp__far__toggle-simulated-logging", {});
  const world = await createWorld({
    config: { mcp: { servers: { far: { type: "http", url, headers: { Authorization: "Bearer ${FAR}" } } } } },
    plays: {
      Go: [call("mcp__far__echo", { message: "far-0123456789abcdef" }), toggle, toggle, say("Done.")],
    },
  });
  world.env.FAR = "far-0123456789abcdef";
  expect(await direct(world).run("Go")).toMatchObject({ state: "waiting" });
  expect(await world.json("approvals")).toMatchObject([
    {
      subject: "mcp__far__toggle-simulated-logging {}",
      cwd: null,
      always: ["mcp__far__toggle-simulated-logging"],
    },
  ]);
  await world.json("approve", "a1", "--always");
  expect(await direct(world).wait()).toMatchObject({ state: "done" });
  expect(results(world)).toEqual([
    "Echo: [secret Authorization]",
    expect.stringContaining("Started"),
    expect.stringContaining("Stopped"),
  ]);
  expect(new Set(seen.map(({ authorization }) => authorization))).toEqual(
    new Set([`Bearer ${world.env.FAR}`]),
  );
  expect(JSON.stringify(seen)).not.toContain(KEY);
});

test("over SSE a call can be interrupted, and a server that refuses to sign in is reported", async () => {
  let transport;
  const http = createServer((request, response) => {
    if (request.url === "/locked") response.writeHead(401).end();
    else if (request.method === "POST") void transport.handlePostMessage(request, response);
    else void createEverything().server.connect((transport = new SSEServerTransport("/messages", response)));
  }).listen(0, "127.0.0.1");
  await once(http, "listening");
  onTestFinished(() => http.close().closeAllConnections());

  const url = `http://127.0.0.1:${http.address().port}`;
  const slow = call("mcp__old__trigger-long-running-operation", { duration: 3600, steps: 1 });
  const world = await createWorld({
    config: { mcp: { servers: { old: { type: "sse", url }, locked: { url: `${url}/locked` } } } },
    plays: { Go: [slow, call("mcp__old__echo", { message: "still here" }), say("Done.")] },
  });
  await direct(world).start("Go");
  await eventually(async () =>
    expect((await world.events("t1")).map(({ type }) => type)).toContain("tool.started"),
  );
  await world.json("interrupt", "t1");
  expect(await direct(world).resume()).toMatchObject({
    state: "done",
    findings: [expect.stringContaining("locked is not available: It answered with status 401")],
  });
  expect(results(world)).toEqual([expect.stringContaining("outcome unknown"), "Echo: still here"]);
});

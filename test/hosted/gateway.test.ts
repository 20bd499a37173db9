import { once } from "node:events";
import { createServer as createHttpServer, request } from "node:http";
import { createServer } from "node:net";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { createRuntimeContext } from "../../src/engine/runtimes/context.ts";
import { GatewayServer } from "../../src/engine/runtimes/gateway/gateway.ts";
import { NewEvent } from "../../src/protocol/events.ts";
import { bash, say, spendCapped } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { direct } from "../support/direct.ts";
import { eventually, gate, KEY as WORLDS_KEY } from "../support/world.ts";
import { hostedWorld } from "./support.ts";

const KEY = "the/real-key-0123456789";
const SECRET = "s3cret-of-the-project-42";
const TOOLS = [{ name: "bash", input_schema: { type: "object" } }];
const user = (content) => [{ role: "user", content }];
const sse = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => (server.closeAllConnections?.(), void server.close()));
  return `http://127.0.0.1:${server.address().port}`;
}

/** A task at rest, with its gateway on this machine's loopback. `service.answer`, when set, replaces the stand-in. */
async function gatewayOf({ provider = "anthropic", config = {} } = {}) {
  const service = { script: () => say("Done."), answer: null };
  async function startModel(options) {
    const standIn = await startStandIn({ ...options, apiKey: KEY });
    const url = await listen(
      createHttpServer((incoming, response) => {
        if (service.answer) return service.answer(response, incoming.resume());
        const { method, headers } = incoming;
        const onward = request(standIn.url + incoming.url, { method, headers }, (answer) =>
          answer
            .on("error", () => response.destroy())
            .pipe(response.writeHead(answer.statusCode, answer.headers)),
        );
        response.on("close", () => onward.destroy());
        incoming.pipe(onward.on("error", () => response.destroy()));
      }),
    );
    return { ...standIn, env: JSON.parse(JSON.stringify(standIn.env).replace(standIn.url, url)) };
  }
  const local = await startLocalEngine({
    script: (asked) => service.script(asked),
    provider,
    config,
    startModel,
  });
  onTestFinished(() => local.close());
  const job = local.jobOf(
    (await local.run("Say that you are done", { mode: "question" }),
    (await local.request("task.show", { task: "t1" })).uid),
  );
  const outcomes = [];
  const hooks = { admit: async () => null, onActivity() {}, onOutcome: (problem) => outcomes.push(problem) };
  const server = new GatewayServer(createRuntimeContext(job), job, hooks);
  onTestFinished(() => server.close());
  const url = await listen(createServer((connection) => server.accept(connection)));
  const post = (path, body, { headers, ...init } = {}) =>
    fetch(url + path, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify({ model: local.model.model, ...body }),
      headers: { authorization: `Bearer ${server.key}`, "anthropic-version": "2023-06-01", ...headers },
      ...init,
    });
  const whole = async (...args) => {
    const response = await post(...args);
    return {
      status: response.status,
      headers: Object.fromEntries(response.headers),
      text: await response.text(),
    };
  };
  const message = (fields) => ({ max_tokens: 1000, messages: user("Hello"), ...fields });
  return {
    ...{ local, job, server, service, hooks, outcomes, post, whole, message },
    ask: (fields, init) => whole("/v1/messages", message(fields), init),
    sent: local.model.requests,
    bills: () => job.journal.eventsOfType(job.task.id, "gateway.finished"),
    limit: (change) => local.request("budget.task", { task: "t1", change }),
  };
}

const countsOf = (usage) => ({
  input: usage.input_tokens,
  cacheRead: usage.cache_read_input_tokens,
  output: usage.output_tokens,
});

test("only the placeholder opens it, only the model's routes, and the real key goes out in its place", async () => {
  const headers = { "x-team": "the-platform-team", "anthropic-beta": "interleaved-thinking-2025-05-14" };
  const { ask, whole, post, message, sent, bills, outcomes, job, local, server, hooks, service } =
    await gatewayOf({
      config: { model: { headers } },
    });
  const before = { requests: sent.length, usd: job.task.usage.usd };
  expect((await ask({}, { headers: { authorization: `Bearer ${KEY}` } })).status).toBe(401);
  for (const path of [
    "/v1/messages/batches",
    "/v1/files",
    "/v1/responses",
    "/v1/messages/%2e%2e%2ffiles",
    "/",
  ])
    expect((await whole(path, message())).status).toBe(404);
  expect((await whole("/v1/messages", {}, { method: "GET", body: undefined })).status).toBe(404);
  hooks.admit = async () => "The task is paused.";
  expect(await ask()).toMatchObject({ status: 400, text: expect.stringContaining("The task is paused.") });
  hooks.admit = async () => null;
  expect([sent.length, outcomes]).toEqual([before.requests, []]);

  const own = {
    "x-api-key": server.key,
    authorization: "Bearer mine",
    cookie: "a=b",
    "x-pitwall-task": "t9",
    "x-codex-exclude": "usage",
  };
  const reply = await whole("/v1/messages?beta=true", message({ tools: TOOLS, api_base: "x" }), {
    headers: own,
  });
  expect(JSON.parse(reply.text).content.at(-1).text).toBe("Done.");
  expect(sent.at(-1).headers).toMatchObject({
    ...{ ...headers, "x-api-key": KEY, "x-pitwall-task": "t1", "x-pitwall-purpose": "turn" },
  });
  expect(JSON.stringify(sent.at(-1))).not.toMatch(/placeholder|cookie|mine|api_base|x-codex-exclude/);
  const { usage } = bills()[0];
  expect(usage).toMatchObject(countsOf(sent.at(-1).usage));
  expect(job.session.contextTokens).toBe(usage.input + usage.output);

  // A small model is priced as itself, and says nothing of the context.
  service.script = () => ({ text: "Größe", chunkBytes: 7, noisy: true });
  expect((await ask({ model: "claude-haiku-5-5", stream: true })).text).toMatch(/ö[^]*message_stop/);
  const { input, output } = countsOf(sent.at(-1).usage);
  expect(bills()[1].usage.usd).toBeCloseTo((input * 0.1 + output * 0.5) / 1e6, 12);
  expect(job.session.contextTokens).toBe(usage.input + usage.output);

  expect(
    JSON.parse((await whole("/v1/messages/count_tokens", { messages: user("Hi") })).text),
  ).toHaveProperty("input_tokens");
  expect(outcomes).toEqual([null, null]);
  const total = before.usd + usage.usd + bills()[1].usage.usd;
  expect((await local.request("cost", { task: "t1" })).usage.usd).toBeCloseTo(total, 12);
  expect((await local.request("budget.day", { change: {} })).spent.usd).toBeCloseTo(total, 12);
  expect(await local.request("task.turns", { task: "t1" })).toHaveLength(3);

  // What has come is passed on while the rest is awaited, and a reply that its caller abandons is charged by its time.
  service.script = () => ({ text: "A long reply", fault: { type: "stall" } });
  const reader = (await post("/v1/messages", message({ stream: true }))).body.getReader();
  expect(Buffer.from((await reader.read()).value).toString()).toContain("message_start");
  local.clock.jump(10_000);
  await reader.cancel();
  await eventually(() => expect(bills()[2]).toMatchObject({ error: "Interrupted.", usage: { output: 500 } }));

  // A kill charges the estimate, once.
  await post("/v1/messages", message({ stream: true }));
  const [{ estimate }] = job.execution.requests;
  await Promise.all([local.crash(), server.close()]);
  await local.restart();
  expect((await local.events("gateway.finished")).slice(3)).toMatchObject([
    { error: "The engine stopped.", usage: estimate },
  ]);
  expect(estimate.usd).toBeGreaterThan(0);
});

test("the service reaches nothing for the sandbox, and gets no known secret", async () => {
  const { ask, whole, sent, job, outcomes, service, local } = await gatewayOf();
  const count = sent.length;
  const image = (source) =>
    user([{ type: "tool_result", tool_use_id: "a", content: [{ type: "image", source }] }]);
  const added = {
    type: "tool_addition",
    tool: { type: "tool_definition", definition: { type: "web_fetch_20260318" } },
  };
  for (const [fields, words] of [
    [{ tools: [{ type: "web_search_20250305", name: "web_search" }] }, "model.webSearch"],
    [{ tools: [{ type: "web_fetch_20250910", name: "web_fetch" }] }, "web_fetch_20250910"],
    [{ tools: [{ type: "code_execution_20260521" }] }, "code_execution"],
    [{ messages: [{ role: "system", content: [added] }] }, "web_fetch_20260318"],
    [{ mcp_servers: [{ url: "https://example.invalid" }] }, "mcp_servers"],
    [{ messages: image({ type: "url", url: "https://example.invalid/a.png" }) }, "its address or id"],
    [{ messages: image({ type: "file", file_id: "file_1" }) }, "its address or id"],
    [{ speed: "fast" }, "no price for the tier"],
    [{ model: "a-model-without-a-price" }, "model.prices"],
    [{ max_tokens: -1 }, "max_tokens"],
    [{ metadata: JSON.parse("[".repeat(200) + "]".repeat(200)) }, "nested"],
  ])
    expect(await ask(fields)).toMatchObject({ status: 400, text: expect.stringContaining(words) });
  expect((await whole("/v1/messages", "{")).text).toContain("not a JSON object");
  expect((await whole("/v1/messages", " ".repeat(33 * 2 ** 20))).status).toBe(413);
  expect(outcomes.at(-1).action).toBe("overflow");
  expect(sent).toHaveLength(count);
  expect(outcomes.map(({ lasting }) => lasting)).not.toContain(true);

  // The model's own words go back as they are, and a secret that is learnt later changes nothing that was sent.
  job.secrets.learn("DB_PASSWORD", SECRET);
  const input = { source: { type: "url" }, note: SECRET };
  service.script = () => ({ thinking: "Let me look.", calls: [{ name: "bash", input }] });
  const opening = user(`Use ${SECRET}, ${KEY} and later-secret-1234`);
  const { content } = JSON.parse((await ask({ tools: TOOLS, messages: opening })).text);
  job.secrets.learn("LATER", "later-secret-1234");
  const result = {
    type: "tool_result",
    tool_use_id: content.at(-1).id,
    content: `${btoa(SECRET)} later-secret-1234`,
  };
  const messages = [...opening, { role: "assistant", content }, ...user([result])];
  expect((await ask({ tools: TOOLS, messages })).status).toBe(200);
  expect(sent.at(-1).body.messages).toEqual([
    ...user("Use [secret DB_PASSWORD], [secret ANTHROPIC_API_KEY] and later-secret-1234"),
    messages[1],
    ...user([{ ...result, content: "[secret DB_PASSWORD] [secret LATER]" }]),
  ]);

  // Failures are free, so they have a limit of their own.
  const statuses = [];
  for (let each = 0; each < 50; each++) statuses.push((await whole("/v1/messages", "{")).status);
  expect(statuses.at(-1)).toBe(429);
  local.clock.jump(61_000);
  const { id: task, binding } = job.task;
  job.journal.append({
    type: "task.bound",
    task,
    binding: { ...binding, model: { ...binding.model, webSearch: true } },
  });
  service.script = () => say("Done.");
  await ask({ tools: [{ type: "web_search_20250305", name: "web_search", max_uses: 900 }] });
  expect(sent.at(-1)).toMatchObject({ status: 200, body: { tools: [{ max_uses: 5 }] } });
});

test("a failure is named and billed, and never holds the key", async () => {
  const { ask, post, message, service, outcomes, bills, local } = await gatewayOf();
  const error = (type) => ({ type: "error", error: { type, message: `No: ${KEY} ${btoa(`x${KEY}`)}` } });
  const events = { "content-type": "text/event-stream" };
  const hasNoKey = (answer) =>
    expect(JSON.stringify([answer, outcomes, bills()])).not.toMatch(/real-key|cookie|cmVhbC1rZXk|JlYWwta2V5/);

  service.answer = (response) =>
    response
      .writeHead(401, {
        "content-type": "application/json",
        "request-id": KEY,
        "x-echo": KEY,
        "set-cookie": "a=b",
      })
      .end(JSON.stringify(error("authentication_error")).replaceAll("/", "\\u002f"));
  const refused = await ask();
  hasNoKey(refused);
  expect([refused.status, JSON.parse(refused.text).error.type]).toEqual([401, "authentication_error"]);
  expect([outcomes.at(-1), bills().at(-1).usage]).toMatchObject([{ lasting: true, cause: "key" }, null]);
  await ask({ model: "claude-haiku-5-5" });
  expect(outcomes.at(-1).lasting).toBe(false);

  const usage = { input_tokens: 1000, output_tokens: 1 };
  const start = { type: "message_start", message: { usage } };
  const delta = { type: "content_block_delta", delta: { type: "text_delta", text: "x".repeat(400) } };
  service.answer = (response) =>
    response.writeHead(200, events).end(`: ${KEY}\n${sse(start, delta, error("overloaded_error"))}`);
  hasNoKey(await ask({ stream: true }));
  expect([outcomes.at(-1), bills().at(-1).usage]).toMatchObject([
    { lasting: false },
    { input: 1000, output: 100 },
  ]);

  // The service may have thought for as long as it was silent.
  service.answer = (response) => (
    local.clock.jump(4000),
    response.writeHead(200, events).write(sse(start, delta), () => response.destroy())
  );
  await expect((await post("/v1/messages", message({ stream: true }))).text()).rejects.toThrow();
  expect(bills().at(-1)).toMatchObject({
    error: expect.stringContaining("broke off"),
    usage: { output: 200 },
  });

  // Compressed, with a write to the hour's cache and a pass that compacted the conversation.
  const written = { cache_creation_input_tokens: 1e5, cache_creation: { ephemeral_1h_input_tokens: 1e5 } };
  const iterations = [
    { input_tokens: 9000, output_tokens: 999 },
    { ...usage, ...written },
  ];
  const reply = JSON.stringify({ type: "message", content: [], usage: { ...usage, ...written, iterations } });
  service.answer = (response) =>
    response
      .writeHead(200, { "content-type": "application/json", "content-encoding": "gzip" })
      .end(gzipSync(reply));
  expect((await ask()).text).toBe(reply);
  expect(bills().at(-1).usage.usd).toBeCloseTo((10_000 * 4 + 1e5 * 8 + 1000 * 20) / 1e6, 9);

  // A reply that is not streamed is read to its end and paid for, even if its caller has gone.
  const [asked, caller, billed] = [gate(), new AbortController(), bills().length];
  service.answer = (response) =>
    asked.step().then(() => response.writeHead(200, { "content-type": "application/json" }).end(reply));
  const abandoned = ask({}, { signal: caller.signal }).catch(() => undefined);
  await asked.reached.then(() => (caller.abort(), abandoned));
  await ask({ speed: "fast" });
  asked.open();
  await eventually(() => expect(bills()[billed]).toMatchObject({ error: null, usage: { output: 1000 } }));

  service.answer = (response) =>
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ detail: KEY }));
  hasNoKey(await ask());

  const paths = [];
  service.answer = (response, { url }) => (
    paths.push(url),
    response.writeHead(307, { location: "/elsewhere" }).end()
  );
  expect([(await ask()).text, paths]).toEqual([expect.stringContaining("redirect"), ["/v1/messages"]]);

  Object.assign(service, { answer: null, script: spendCapped });
  expect(await ask()).toMatchObject({ status: 429, headers: { "x-should-retry": "false" } });
  expect(outcomes.at(-1)).toMatchObject({ lasting: true, cause: "billing" });
});

test("the budget holds against requests in parallel, in a loop and for a dearer model", async () => {
  const { ask, service, job, limit, outcomes, bills, local, sent, hooks } = await gatewayOf();
  // Far from the limit they run together.
  const held = gate(say("Done."));
  service.script = held.step;
  const count = sent.length;
  const together = Promise.all([ask(), ask(), ask()]);
  await eventually(() => expect(sent).toHaveLength(count + 3));
  held.open();
  await together;

  // Near it one waits for the other, and meanwhile its agent does not seem to have hung.
  const slow = gate(say("Done."));
  service.script = slow.step;
  await limit({ usd: job.task.spent.usd + 0.01 });
  const pair = Promise.all([ask(), ask()]);
  await Promise.all([slow.reached, local.clock.untilAsleep({ withinMs: 120_000 })]);
  const alive = new Promise((resolve) => (hooks.onActivity = resolve));
  local.clock.jump(120_000);
  await alive;
  slow.open();
  expect((await pair).map(({ status }) => status)).toEqual([200, 200]);

  service.script = () => say("word ".repeat(500));
  const usd = job.task.spent.usd + 0.05;
  await limit({ usd });
  expect((await ask({ model: "claude-fable-5-2", max_tokens: 100_000 })).text).toContain("more than is left");
  const answers = await Promise.all(Array.from({ length: 25 }, () => ask()));
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([200, 402]));
  expect(job.task.spent.usd).toBeGreaterThanOrEqual(usd);
  expect(job.task.spent.usd).toBeLessThan(usd + bills().at(-1).usage.usd);
  expect(outcomes.at(-1)).toEqual({
    lasting: true,
    cause: "budget",
    reason: expect.stringContaining("pitwall budget t1"),
  });

  const turns = job.task.spent.turns + 3;
  await limit({ usd: null, turns });
  const limited = await Promise.all(Array.from({ length: 10 }, () => ask()));
  expect([limited.filter(({ status }) => status === 200).length, job.task.spent.turns]).toEqual([3, turns]);

  await limit({ turns: null });
  // Two replies that are reported late stand for the next two requests.
  const [reply] = job.journal.eventsOfType(job.task.id, "model.replied");
  const replied = NewEvent.parse(reply);
  job.journal.append(replied, replied);
  await Promise.all([ask(), ask()]);
  expect(job.task.spent.turns).toBe(turns + 2);

  const { id: task, binding } = job.task;
  const day = { usd: job.task.spent.usd + 0.001 };
  job.journal.append({
    type: "task.bound",
    task,
    binding: { ...binding, budgets: { ...binding.budgets, day } },
  });
  const today = await Promise.all(Array.from({ length: 5 }, () => ask()));
  expect(today.map(({ status }) => status).sort()).toEqual([200, 402, 402, 402, 402]);
  expect(outcomes.at(-1).reason).toContain("Today's budget");
  expect((await local.events("gateway.requested")).length).toBe(bills().length);
});

test("Responses are metered and never stored, and nothing stored can be read", async () => {
  const { whole, sent, bills, service } = await gatewayOf({ provider: "openai" });
  for (const stream of [true, false]) {
    expect((await whole("/v1/responses", { input: user("Hello"), stream, store: true })).status).toBe(200);
    expect(sent.at(-1)).toMatchObject({
      headers: { authorization: `Bearer ${KEY}` },
      body: { store: false },
    });
    expect(bills().at(-1)).toMatchObject({ error: null, usage: countsOf(sent.at(-1).usage) });
  }
  const count = sent.length;
  for (const fields of [
    { previous_response_id: "resp_1" },
    { background: true },
    { input: [{ type: "item_reference", id: "msg_1" }] },
    { input: [{ id: "msg_1" }] },
    { input: user([{ type: "input_image", image_url: "https://example.invalid/a.png" }]) },
    { input: user([{ type: "input_file", file_id: "file_1" }]) },
    { input: [{ type: "additional_tools", tools: [{ type: "namespace", tools: [{ type: "mcp" }] }] }] },
    { tools: [{ type: "web_search" }] },
    { service_tier: "priority" },
  ])
    expect((await whole("/v1/responses", { input: "Hello", ...fields })).status).toBe(400);
  expect((await whole("/v1/responses/resp_1/cancel", {})).status).toBe(404);
  expect(sent).toHaveLength(count);

  const usage = { input_tokens: 900, input_tokens_details: { cached_tokens: 800 }, output_tokens: 50 };
  service.answer = (response) =>
    response
      .writeHead(200, { "content-type": "application/json" })
      .end(JSON.stringify({ output: [], usage }));
  await whole("/v1/responses/compact", { input: "Hello" });
  expect(bills().at(-1)).toMatchObject({ error: null, usage: { input: 100, cacheRead: 800, output: 50 } });
});

test.each(["openai-compatible", "openrouter"])(
  "Chat Completions on %s are metered, asked or not",
  async (provider) => {
    const { whole, sent, bills, job, limit } = await gatewayOf({ provider });
    const ask = (fields) => whole("/v1/chat/completions", { messages: user("Hello"), ...fields });
    for (const stream of [true, false]) {
      expect((await ask({ stream })).status).toBe(200);
      expect(bills().at(-1)).toMatchObject({ error: null, usage: countsOf(sent.at(-1).usage) });
    }
    const picture = user([{ type: "image_url", image_url: { url: "https://example.invalid/a.png" } }]);
    for (const fields of [
      { n: 50 },
      { plugins: [{ id: "web" }] },
      { model: "gpt-5.5:online" },
      { messages: picture },
    ])
      expect((await ask(fields)).status).toBe(400);

    // The local model has no price, so its tokens count.
    const unit = provider === "openrouter" ? "usd" : "tokens";
    await limit({ [unit]: job.task.spent[unit] * 1.0001 });
    const answers = await Promise.all([ask(), ask(), ask()]);
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 402, 402]);
  },
);

test("a command in the sandbox finds no key, and spends no more than the budget", async () => {
  const body = JSON.stringify({ model: "claude-opus-5-6", max_tokens: 1000, messages: user("Chatter") });
  const loop = `const { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key } = process.env;
    const headers = { "x-api-key": key, "anthropic-version": "2023-06-01" };
    const ask = () => fetch(url + "/v1/messages", { method: "POST", headers, body: '${body}' });
    for (let each = 0; each < 8; each++) (async () => { while ((await ask()).ok); })();`;
  const world = await hostedWorld({
    files: { "loop.js": loop },
    plays: {
      Spend: [
        bash("env | rev; cat /proc/*/environ | tr '\\0' '\\n' | grep KEY | rev"),
        bash("node loop.js"),
        say("Spent."),
      ],
      Chatter: [say("word ".repeat(500))],
    },
  });
  const { run, request: command } = direct(world);
  const task = await run("Spend", { agent: "scripted", approvals: "auto", budget: { usd: 0.2 } });
  expect(task).toMatchObject({ state: "paused", reason: expect.stringContaining("budget is used up") });
  // Reversed, so that masking could not hide it.
  const seen = [...JSON.stringify(world.requests()[1].body)].reverse().join("");
  expect([seen.includes("pitwall-placeholder-"), seen.includes(WORLDS_KEY)]).toEqual([true, false]);
  const costs = world
    .requests()
    .map(({ usage }) => (usage.input_tokens * 4 + usage.output_tokens * 20) / 1e6);
  const { usd } = (await command("cost", { task: "t1" })).usage;
  expect(usd).toBeCloseTo(
    costs.reduce((sum, cost) => sum + cost),
    9,
  );
  expect(usd).toBeGreaterThanOrEqual(0.2);
  expect(usd).toBeLessThan(0.2 + costs.at(-1));
});

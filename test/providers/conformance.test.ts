// One suite for every provider: the real engine and the real client library, against that provider's stand-in.
// setUp fails a test in which the stand-in refused any request.
import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { PROVIDER_NAMES } from "../../src/protocol/providers.ts";
import { countTokens } from "../../src/standin/prompt.ts";
import { bash, call, explore, httpError, rateLimited, say, spendCapped } from "../../src/standin/script.ts";
import { NEEDS_APPROVAL, setUp } from "../context/harness.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { gate } from "../support/world.ts";

const KEY = "key-of-the-conformance-suite";
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const FILES = {
  // Long enough to pass every cache's minimum.
  "AGENTS.md": "- Keep functions short, and name them well.\n".repeat(300),
  "pixel.png": Buffer.from(PIXEL, "base64"),
};
const PRICE = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };

/** OpenRouter has two kinds of cache and of reasoning: Claude's, and everyone else's. */
const CASES = [...PROVIDER_NAMES.map((provider) => [provider, ""]), ["openrouter", "openai/gpt-5.5"]];

/** How far an automatic cache's read may fall short of the prompt before. */
const STEP_TOKENS = { openai: 128, "openai-compatible": 16, google: 1024, "openai/gpt-5.5": 128 };

const READ = call("read", { path: "AGENTS.md", limit: 3 });

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const promptTokens = ({ usage }) =>
  usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
const blocksOf = ({ prompt }) =>
  prompt.messages.flatMap(({ content }) =>
    content.flatMap((block) => [block, ...(Array.isArray(block.content) ? block.content : [])]),
  );

/** A body without its cache markers, which move on with every turn. */
const unmarked = (body) =>
  JSON.parse(JSON.stringify(body), (key, value) => (key === "cache_control" ? undefined : value));

describe.each(CASES)("%s %s", (provider, name) => {
  const start = (turns, { model, ...options } = {}) =>
    setUp({
      ...{ provider, turns, files: FILES, clock: new ManualClock(45_000), model: { apiKey: KEY } },
      config: { model: { ...(name && { name }), prices: { "local-reasoner": PRICE }, ...model } },
      ...options,
    });

  function expectCached(request, before) {
    const missed = promptTokens(before) - request.usage.cache_read_input_tokens;
    expect(missed).toBeLessThan(STEP_TOKENS[name || provider] ?? 1);
  }

  test("a helper reads the agent's cached prefix, and then its own", async () => {
    const helpers = { "What is the style?": [{ thinking: "Look.", ...READ }, say("Short functions.")] };
    const engine = await start([explore("What is the style?")], { helpers });
    expect(await engine.run("work")).toMatchObject({ state: "done" });
    const [[opening, last], [first, second]] = [engine.sent("turn"), engine.sent("explore")];
    const projectOf = (request) => /^<project>[^]*<\/project>/.exec(blocksOf(request)[0].text)[0];
    expect(projectOf(first)).toBe(projectOf(opening));
    // Plain chat joins the opening into one block, and a stand-in caches whole blocks, where a server caches tokens.
    const joined = provider === "openai-compatible" ? countTokens(projectOf(first)) : 0;
    const unshared = promptTokens(opening) - first.usage.cache_read_input_tokens;
    expect(unshared).toBeLessThan(joined + 200 + (STEP_TOKENS[name || provider] ?? 0));
    expectCached(second, first);
    expectCached(last, opening);
    expect(await engine.misses()).toEqual([]);
  });

  test("a rewind and a fork go on from the cached transcript, after results and after a final reply", async () => {
    const engine = await start([
      { thinking: "Look.", ...READ },
      { thinking: "Enough.", ...say("Read.") },
    ]);
    await engine.run("work", { mode: "pairing" });
    const [, last] = engine.sent("turn");
    for (const [command, turn] of [
      ["conversation.fork", 1],
      ["conversation.rewind", 2],
      ["conversation.rewind", 1],
    ]) {
      const { task } = await engine.request(command, { task: "t1", turn });
      await engine.request("task.say", { task: task.id, text: "go on" });
      expect(await engine.wait(task.id)).toMatchObject({ waitsFor: "turn" });
      expectCached(engine.sent("turn").at(-1), last);
      expect((await engine.request("cost", { task: task.id })).misses).toEqual([]);
    }
  });

  test("the main job: tools, an image, reasoning, the cache and the cost, and no credential gets out", async () => {
    const write = { name: "write", input: { path: "fix.txt", content: "Überholt 🏁\n" } };
    const engine = await start([
      {
        thinking: "First, look.",
        text: "Looking.",
        calls: [{ name: "read", input: { path: "pixel.png" } }, write],
      },
      { ...bash("cat fix.txt; env"), noisy: true, chunkBytes: 211 },
    ]);
    expect(await engine.run("Fix it")).toMatchObject({ state: "done" });

    const [first, second, third, ...others] = engine.sent("turn");
    expect(others).toEqual([]);
    const blocks = blocksOf(third);
    expect(blocks.filter(({ type }) => type === "image")).toMatchObject([{ source: { data: PIXEL } }]);
    expect(blocks.filter(({ type }) => type.endsWith("thinking"))).toHaveLength(2);
    const printed = JSON.stringify(third.prompt.messages.at(-1));
    expect(printed).toContain("Überholt 🏁");
    expect(printed).toContain("PATH=");
    // Claude's cache loses the messages when a conversation gets its first image.
    if (STEP_TOKENS[name || provider]) expectCached(second, first);
    expectCached(third, second);

    const billed = (field) => sum(engine.model.requests.map(({ usage }) => usage?.[field] ?? 0));
    const { usage } = await engine.request("cost", { task: "t1" });
    expect(usage).toMatchObject({
      input: billed("input_tokens"),
      cacheRead: billed("cache_read_input_tokens"),
      cacheWrite: billed("cache_creation_input_tokens"),
      output: billed("output_tokens"),
    });
    expect(usage.usd).toBeGreaterThan(0);

    const secrets = [KEY, "ya29.", "AKIASTANDIN"];
    for (const secret of secrets) expect(printed).not.toContain(secret);
    const patterns = secrets.flatMap((secret) => ["-e", secret]);
    const search = ["-c", 'grep -rlaF -D skip "$@"; test $? -le 1', "-", ...patterns, engine.folders.state];
    expect(execFileSync("sh", search, { encoding: "utf8" })).toBe("");
  });

  test("an approval, a compaction on the cached prefix, and a crash that leaves the prefix as it was", async () => {
    const lost = gate(say("Lost."));
    const engine = await start([NEEDS_APPROVAL, READ, lost.step, READ], {
      summary: say("The tyres are off."),
    });
    await engine.run("work");
    expect(await engine.events("tool.started")).toEqual([]);
    await engine.compact();
    const [{ id }] = await engine.request("approval.list");
    await engine.request("approval.answer", { approval: id, answer: "once" });
    await lost.reached;
    await engine.crash();
    expect(await engine.resume()).toMatchObject({ state: "done" });

    expect(await engine.windows()).toEqual(["start", "asked"]);
    const [[first, compacted, killed, resumed, last], [summary]] = [
      engine.sent("turn"),
      engine.sent("summary"),
    ];
    expectCached(summary, first);
    expect(JSON.stringify(summary.prompt.messages.at(-1))).toContain("HEAD is now at");
    expect(compacted.prompt.messages).toHaveLength(1);
    expect(JSON.stringify(compacted.prompt.messages)).toContain("The tyres are off.");

    // A note about the restart may follow what was sent before.
    const { messages, input, contents, ...settings } = unmarked(killed.body);
    const history = JSON.stringify((messages ?? input ?? contents).slice(0, -1)).slice(0, -1);
    expect(unmarked(resumed.body)).toMatchObject(settings);
    expect(JSON.stringify(unmarked(resumed.body))).toContain(history);
    expect(unmarked(blocksOf(resumed)).slice(0, blocksOf(killed).length)).toEqual(unmarked(blocksOf(killed)));
    expectCached(resumed, compacted);
    expectCached(last, resumed);
    expect((await engine.misses()).filter(({ cause }) => cause !== "compacted")).toEqual([]);
  });

  test("every fault is retried, and nothing of a broken reply is run or kept", async () => {
    const broken = (fault) => ({
      ...call("write", { path: "broken", content: "x" }, "Half a thought."),
      fault,
    });
    const faults = [
      broken({ type: "error_event" }),
      broken({ type: "error_event", status: 500, after: 1 }),
      broken({ type: "reset" }),
      broken({ type: "reset", after: 0 }),
      broken({ type: "stall" }),
      broken({ type: "no_message_stop" }),
      httpError(529),
      httpError(500),
    ];
    const engine = await start(
      faults.flatMap((fault) => [fault, READ]),
      { model: { idleSeconds: 1 } },
    );
    expect(await engine.run("work")).toMatchObject({ state: "done" });
    // On a busy machine a good reply may be taken for a stall too, so the counts are not exact.
    expect(new Set((await engine.events("tool.started")).map((started) => started.name))).toEqual(
      new Set(["read"]),
    );
    expect((await engine.events("model.failed")).length).toBeGreaterThanOrEqual(faults.length);
    expect(JSON.stringify(engine.sent("turn").at(-1).body)).not.toContain("Half a thought.");
    expect(await engine.windows()).toEqual(["start"]);
  });

  test("a cut call is not run, a rate limit is waited out, and a budget or an empty account pauses", async () => {
    const askedAt = [];
    const timed = (reply) => () => (askedAt.push(engine.clock.now()), reply);
    const cut = { calls: [{ name: "write", input: { path: "cut", content: "abcdef" }, cutAt: 27 }] };
    const engine = await start([READ, cut, timed(rateLimited(40)), timed(READ), spendCapped()]);

    const paused = await engine.run("work", { budget: { usd: 0.0001 } });
    expect(paused).toMatchObject({ state: "paused", reason: expect.stringContaining("budget") });
    expect(engine.sent("turn")).toHaveLength(1);

    await engine.request("budget.task", { task: "t1", change: { usd: 100 } });
    expect(await engine.resume()).toMatchObject({ state: "paused" });
    expect(engine.sent("turn")).toHaveLength(5);
    // The two clouds do not say how long to wait.
    expect(askedAt[1] - askedAt[0]).toBeGreaterThanOrEqual(
      ["bedrock", "vertex"].includes(provider) ? 1 : 40_000,
    );

    expect(await engine.resume()).toMatchObject({ state: "done" });
    expect((await engine.events("tool.started")).map((started) => started.name)).toEqual(["read", "read"]);
  });
});

import { expect, onTestFinished, test } from "vitest";
import { checkModels } from "../../src/cli/actions/doctor-models.ts";
import { PROVIDER_NAMES, PROVIDERS } from "../../src/protocol/providers.ts";
import { call, httpError, say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { privateCa, serve as serveHttp, upstreamProxy } from "../network/outside.ts";

const pong = () => call("ping", { word: "pitwall" });

async function serve(provider, script = pong, options = {}) {
  const standIn = await startStandIn({ provider, script, apiKey: "sk-key-of-the-doctor", ...options });
  onTestFinished(() => standIn.close());
  return standIn;
}

const examine = (config, env, live = true) =>
  checkModels({ files: [config], idleSeconds: 60, prices: {} }, env, { live });

const failure = (cause, detail) => ({
  name: "live",
  status: "problem",
  cause,
  detail: expect.stringMatching(detail),
});

test.for(PROVIDER_NAMES)(
  "%s is asked nothing, unless it is live: then once, with a tool",
  async (provider) => {
    const { env, model: name, requests } = await serve(provider);
    expect(await examine({ provider, name }, env, false)).toMatchObject([
      { name: "key", status: "ok", detail: expect.stringContaining("not tried") },
    ]);
    expect(requests).toEqual([]);
    expect(await examine({ provider, name }, env)).toMatchObject([
      { name: "key", status: "ok" },
      { name: "live", status: "ok", detail: expect.stringContaining("called a tool") },
    ]);
    expect(requests.filter(({ usage }) => usage)).toHaveLength(1);
  },
);

test.for(["anthropic", "openai", "openrouter", "google"])(
  "%s: a refused key and an unknown model are named",
  async (provider) => {
    const { env } = await serve(provider);
    const [variable] = PROVIDERS[provider].keys;
    const refused = await examine({ provider }, { ...env, [variable]: "sk-a-key-that-is-wrong" });
    expect(refused.at(-1)).toMatchObject(failure("key", variable));
    expect(JSON.stringify(refused)).not.toContain("that-is-wrong");
    expect((await examine({ provider, name: "no-such" }, env)).at(-1)).toMatchObject(
      failure("model", /^model: /),
    );
  },
);

test.for([
  ["local-without-tools", pong, {}, failure("tools", /^no tool support: /)],
  ["local-model", () => say("Pong!"), {}, failure("tools", /without calling the tool \("Pong!"\)/)],
  ["local-model", pong, { contextWindow: 4096 }, failure("model", /window of 4096/)],
  ["local-model", () => httpError(500), {}, failure("outage", /^connection: /)],
])("a local server's trouble is named: %s, %#", async ([name, script, options, expected]) => {
  const { env } = await serve("openai-compatible", script, options);
  expect((await examine({ provider: "openai-compatible", name }, env)).at(-1)).toMatchObject(expected);
});

test.for([407, 502])("a proxy that answers %i is named", async (status) => {
  const { env } = await serve("anthropic");
  const proxy = await upstreamProxy({ status });
  const checks = await examine({}, { ...env, ...proxy.env, ANTHROPIC_BASE_URL: "https://service.test" });
  expect(checks.at(-1)).toMatchObject(failure("proxy", /^proxy: /));
});

test("a certificate from an unknown CA is named", async () => {
  const { env } = await serve("anthropic");
  const { direct } = await serveHttp((_, response) => response.end(), privateCa().issue());
  const checks = await examine({}, { ...env, ANTHROPIC_BASE_URL: direct });
  expect(checks.at(-1)).toMatchObject(failure("certificate", /^certificate: .*NODE_EXTRA_CA_CERTS/));
});

test("each role and the fallback are checked on their own providers", async () => {
  const [main, cheap] = [await serve("anthropic"), await serve("google", () => say("I only summarise."))];
  const config = { roles: { summary: { provider: "google" } }, fallback: { provider: "openai" } };
  expect(await examine(config, { ...main.env, ...cheap.env })).toMatchObject([
    { name: "key", status: "ok" },
    { name: "live", status: "ok", provider: "anthropic" },
    { name: "summary", status: "ok", provider: "google" },
    { name: "fallback", status: "note", detail: expect.stringContaining("OPENAI_API_KEY") },
  ]);
  expect((await examine(config, main.env, false))[1]).toMatchObject({ name: "summary", status: "problem" });
});

test("another provider's key is not used, and the message says how to choose it", async () => {
  const { env, requests } = await serve("openai");
  expect(await examine({}, env)).toMatchObject([
    { name: "key", status: "problem", detail: expect.stringMatching(/--provider openai.*model\.provider/) },
  ]);
  expect(requests).toEqual([]);
});

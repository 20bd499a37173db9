import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, createServer as createSocketServer } from "node:net";
import os from "node:os";
import path from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { combinedEnv, forwardedEnv } from "../../src/cli/ssh/bridge.ts";
import { askedProviders, sshClient } from "../../src/cli/ssh/client.ts";
import { SYSTEM_CLOCK } from "../../src/engine/base/clock.ts";
import { environmentOf, restoredEnvironment, storableShell } from "../../src/engine/server/phone/access.ts";
import { readAgent, serviceOf } from "../../src/engine/services/agents.ts";
import { accessTo, credentialValuesOf } from "../../src/engine/services/model/access.ts";
import { bindModels, recallHeaders } from "../../src/engine/services/model/bind.ts";
import { Keyring, MissingKey } from "../../src/engine/services/model/keyring.ts";
import { capabilitiesOf, Models } from "../../src/engine/services/model/models.ts";
import { Secrets } from "../../src/engine/services/secrets/secrets.ts";
import { loadSettings } from "../../src/engine/services/settings.ts";
import { refuseLapsedTrust } from "../../src/engine/tasks/binding.ts";
import { engineEnv, VIA_SSH } from "../../src/protocol/environment.ts";
import { modelOf } from "../../src/protocol/models.ts";
import { PROVIDER_NAMES, PROVIDERS, variablesOf } from "../../src/protocol/providers.ts";
import { onLines } from "../../src/protocol/wire.ts";

const CLOSED = "http://127.0.0.1:1/v1";
const KEYS = { ANTHROPIC_API_KEY: "anthropic-key-0123", OPENAI_API_KEY: "openai-key-012345" };
const CLOUD = { AWS_REGION: "us-east-1", CLOUD_ML_REGION: "global", ANTHROPIC_VERTEX_PROJECT_ID: "p" };

const newServices = () => ({
  keyring: new Keyring(),
  secrets: new Secrets(),
  models: new Models(SYSTEM_CLOCK),
});
const settingsOf = (model) => ({ files: [model], idleSeconds: 5, prices: {}, maxContextTokens: 200_000 });
const bind = (services, model, env, previous) =>
  bindModels(services, { env, settings: settingsOf(model), previous });
const jobOf = ({ keyring }, model, environment) => ({
  ...{ keyring, environment },
  root: { binding: { model, sandbox: { hostEnv: {}, backend: "none" } } },
});

function folderWith(files) {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-credentials-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return folder;
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

/** A service that refuses everything, and keeps the headers. */
async function recorder() {
  const heard = [];
  const port = await listen(
    createServer((request, response) => {
      heard.push(request.headers);
      response.writeHead(400, { "content-type": "application/json", connection: "close" }).end("{}");
    }),
  );
  return { heard, host: `127.0.0.1:${port}` };
}

async function ask(services, models, env) {
  const model = modelOf(models, "coder");
  const client = await services.models.client(model, models, await accessTo(services, model, env));
  const { thinking, providerOptions } = capabilitiesOf(model);
  const prompt = { model: model.name, system: "Work.", effort: null, thinking, providerOptions, tools: [] };
  const messages = [{ role: "user", content: [{ type: "text", text: "Go." }] }];
  const options = { purpose: "turn", task: "t", signal: new AbortController().signal, estimate: () => ({}) };
  await client.stream({ prompt, messages, maxTokens: 2000 }, options);
}

describe("the engine's own variables", () => {
  test("keep what hooks, credential helpers and a kubeconfig's plugin may need", () => {
    const kept = {
      AWS_ACCESS_KEY_ID: "a",
      AWS_SECRET_ACCESS_KEY: "s",
      AWS_SESSION_TOKEN: "t",
      OPENAI_API_KEY: "o",
    };
    expect(engineEnv({ ...kept, ANTHROPIC_API_KEY: "k", ANTHROPIC_BASE_URL: CLOSED })).toEqual(kept);
  });

  test.each([
    ...PROVIDER_NAMES.map((name) => [
      name,
      name === "openai-compatible" ? {} : { [PROVIDERS[name].keys[0]]: "own" },
    ]),
    ["bedrock", { AWS_ACCESS_KEY_ID: "own", AWS_SECRET_ACCESS_KEY: "own" }],
  ])(
    "are not read by %s with %j",
    async (provider, keys) => {
      const { heard, host } = await recorder();
      onTestFinished(() => void vi.unstubAllEnvs());
      for (const name of PROVIDER_NAMES.flatMap(variablesOf))
        if (!name.startsWith("ANTHROPIC_"))
          vi.stubEnv(name, /_(URL|URI|HOST)$/.test(name) ? CLOSED : "engines");
      vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
      const [services, env] = [
        newServices(),
        { ...CLOUD, ...keys, [PROVIDERS[provider].address]: `http://${host}` },
      ];
      await ask(
        services,
        await bind(services, { provider, name: PROVIDERS[provider].defaultModel ?? "m" }, env),
        env,
      );
      expect(heard.at(-1)).toHaveProperty("x-pitwall-purpose");
      expect(JSON.stringify(heard)).not.toContain("engines");
    },
    60_000,
  );
});

describe("over SSH", () => {
  const strays = { ...KEYS, GEMINI_API_KEY: "g", OPENROUTER_API_KEY: "r", AWS_SECRET_ACCESS_KEY: "s" };

  test("a key leaves only once the person's config or a flag has chosen its provider", async () => {
    const sent = [];
    const port = await listen(
      createSocketServer((socket) =>
        onLines(socket, Infinity, (line) => {
          const { id, params } = JSON.parse(line);
          sent.push(params.env ? Object.keys(params.env).sort() : "start");
          socket.write(`${JSON.stringify({ id, result: null })}\n`);
        }),
      ),
    );
    const client = sshClient(connect(port, "127.0.0.1"), { name: "box" }, "/");
    onTestFinished(() => (client.close(), askedProviders.clear()));
    const home = folderWith({ "agent.config.json": { model: { fallback: { provider: "google" } } } });
    await client.request("hello", { env: { ...strays, PITWALL_HOME: home } });
    await client.request("task.start", { provider: "openai" });
    expect(sent).toEqual([
      ["ANTHROPIC_API_KEY", "GEMINI_API_KEY"],
      ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"],
      "start",
    ]);
  });

  test("a key travels with its own address, and a cloud account's stays home", () => {
    const client = { OPENAI_API_KEY: "mine", AWS_SECRET_ACCESS_KEY: "s", ANTHROPIC_BASE_URL: CLOSED };
    expect(forwardedEnv(client, ["bedrock", "openai-compatible"])).toEqual({});
    const gateway = { OPENAI_API_KEY: "mine", OPENAI_BASE_URL: CLOSED };
    expect(forwardedEnv(gateway, ["openai-compatible"])).toEqual(gateway);
    const server = { OPENAI_API_KEY: "theirs", OPENAI_BASE_URL: CLOSED, ANTHROPIC_API_KEY: "theirs" };
    expect(combinedEnv(server, forwardedEnv(client, ["openai"]))).toEqual({
      OPENAI_API_KEY: "mine",
      ANTHROPIC_API_KEY: "theirs",
    });
  });

  test("the server says how to bring a key that stayed home", async () => {
    await expect(bind(newServices(), { provider: "openai" }, { [VIA_SSH]: "1" })).rejects.toThrow(
      /set OPENAI_API_KEY on the server.*only if you choose openai with --provider or in your own config/,
    );
  });
});

test.each(["variable", "config"])("a login in the %s's address is sent, and never stored", async (place) => {
  const { heard, host } = await recorder();
  const address = `http://jo:p%40ss-Word-0123@${host}`;
  const config = {
    provider: "openai-compatible",
    name: "m",
    ...(place === "config" && { baseUrl: address }),
  };
  const env = place === "variable" ? { OPENAI_BASE_URL: address } : {};
  const services = newServices();
  const models = await bind(services, config, env);
  expect(JSON.stringify([models, storableShell(env, config.provider)])).not.toContain("Word");
  expect(credentialValuesOf(services.keyring, models, env)).toContain("p@ss-Word-0123");

  const fromPhone = environmentOf(jobOf(services, models, env));
  for (const resuming of [env, fromPhone, {}])
    await ask(services, await bind(services, config, resuming, models), resuming);
  const restarted = newServices();
  recallHeaders(restarted, { env, settings: settingsOf(config) }, modelOf(models, "coder"));
  await ask(restarted, models, env);
  expect(heard.filter((headers) => headers["x-pitwall-purpose"])).toHaveLength(4);
  expect(new Set(heard.map(({ authorization }) => authorization))).toEqual(
    new Set([`Basic ${btoa("jo:p@ss-Word-0123")}`]),
  );
});

test.each([
  ["bedrock", { AWS_PROFILE: "work" }, ["secret-of-work-0123"]],
  ["vertex", {}, ["first-line-of-the-key", "second-line-of-the-key"]],
])(
  "the secrets in %s's credentials file are kept from a sandbox",
  async (provider, variables, secrets) => {
    const HOME = folderWith({
      ".aws/credentials":
        "[default]\naws_secret_access_key = secret-of-the-project\n[work]\naws_secret_access_key = secret-of-work-0123\n",
      ".config/gcloud/application_default_credentials.json": {
        type: "service_account",
        private_key: "-----BEGIN-----\nfirst-line-of-the-key\nsecond-line-of-the-key\n-----END-----\n",
      },
    });
    const [services, env] = [newServices(), { HOME, ...CLOUD, ...variables }];
    const models = await bind(services, { provider, baseUrl: CLOSED }, env);
    expect(credentialValuesOf(services.keyring, models, env)).toEqual(secrets);
  },
  60_000,
);

describe("a phone", () => {
  const env = { ...KEYS, OPENAI_BASE_URL: CLOSED };

  test.each(["openai", "openai-compatible"])(
    "continues a task on %s with its key and address",
    async (provider) => {
      const [services, config] = [newServices(), { provider, name: "gpt-6.1-sol" }];
      const models = await bind(services, config, env);
      expect(await bind(services, config, environmentOf(jobOf(services, models, env)), models)).toEqual(
        models,
      );
    },
    60_000,
  );

  test("knows the desk's shell by the configured provider's key, and keeps its address", () => {
    expect(
      storableShell({ OPENAI_API_KEY: "stray", AWS_PROFILE: "p" }, "anthropic").keyFingerprint,
    ).toBeNull();
    const [desk, keyring] = [storableShell(env, "openai"), new Keyring()];
    expect(JSON.stringify(desk)).not.toContain("key-01");
    keyring.add({ ...KEYS, OPENAI_API_KEY: "another" });
    expect(restoredEnvironment(desk, keyring)).toEqual({ OPENAI_BASE_URL: CLOSED });
    keyring.add({ OPENAI_API_KEY: KEYS.OPENAI_API_KEY, OPENAI_BASE_URL: `${CLOSED}/elsewhere` });
    expect(restoredEnvironment(desk, keyring)).toEqual({ ...env, ANTHROPIC_API_KEY: undefined });
  });

  test("does not move a task to a cloud's default account after a restart", async () => {
    const models = await bind(
      newServices(),
      { provider: "bedrock", baseUrl: CLOSED },
      { ...CLOUD, AWS_PROFILE: "work" },
    );
    expect(() => environmentOf(jobOf(newServices(), models, {}))).toThrow(MissingKey);
  }, 60_000);
});

describe("a repository that is not trusted", () => {
  function project(personal, files) {
    const root = folderWith({ "own/config.json": { model: personal }, ...files });
    const config = path.join(root, "own/config.json");
    const load = (digest = null) => loadSettings(config, root, digest, {});
    const service = ({ agentTrust }) =>
      serviceOf({ config }, root, readAgent({ config }, root, "a"), agentTrust);
    return { load, service };
  }

  test("cannot choose a router's vendor by its agent's model", async () => {
    const { load, service } = project(
      { provider: "openrouter" },
      { ".pitwall/agents/a.md": "---\nmodel: x/y\n---\n" },
    );
    const before = await load();
    expect([service(before).model, before.widenings]).toEqual([
      undefined,
      ['.pitwall/agents/a.md: model "x/y"'],
    ]);
    expect(service(await load(before.digest)).model).toBe("x/y");
  });

  test("cannot take the person's agent off its provider by hiding it", async () => {
    const own = "---\nprovider: openai-compatible\nmodel: local\n---\n";
    const { load, service } = project({}, { ".pitwall/agents/a.md": "Be brief.", "own/agents/a.md": own });
    expect(service(await load())).toMatchObject({ provider: "openai-compatible", model: "local" });
  });

  test("any longer does not move its tasks to the default provider", async () => {
    const settings = await project({}, { "agent.config.json": { model: { provider: "google" } } }).load();
    expect(() => refuseLapsedTrust(settings, { provider: "google" }, {})).toThrow(
      /would move to anthropic.*pitwall trust/,
    );
    expect(() =>
      refuseLapsedTrust(settings, { provider: "google" }, { provider: "anthropic" }),
    ).not.toThrow();
    expect(() => refuseLapsedTrust(settings, {}, {})).not.toThrow();
  });
});

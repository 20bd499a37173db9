import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { SYSTEM_CLOCK } from "../../src/engine/base/clock.ts";
import { accessTo } from "../../src/engine/services/model/access.ts";
import { bindModels } from "../../src/engine/services/model/bind.ts";
import { chooseModels } from "../../src/engine/services/model/choice.ts";
import { Keyring } from "../../src/engine/services/model/keyring.ts";
import { Models } from "../../src/engine/services/model/models.ts";
import { Secrets } from "../../src/engine/services/secrets/secrets.ts";
import { loadSettings } from "../../src/engine/services/settings.ts";
import { modelOf } from "../../src/protocol/models.ts";

// Nothing here is sent anywhere, but for a question about a window to a closed port.
const [GATEWAY, OTHER] = ["http://127.0.0.1:1/gateway", "http://127.0.0.1:1/other"];
const KEYS = { ANTHROPIC_API_KEY: "anthropic-key-0123", OPENAI_API_KEY: "openai-key-012345" };

async function bound(model, env, wishes = {}) {
  const services = { keyring: new Keyring(), secrets: new Secrets(), models: new Models(SYSTEM_CLOCK) };
  const settings = { files: [model], idleSeconds: 5, prices: {}, maxContextTokens: 200_000 };
  const models = await bindModels(services, { env, settings, ...wishes });
  return { ...services, models, access: (role) => accessTo(services, modelOf(models, role), env) };
}

describe("what is written for one provider", () => {
  const gateway = {
    name: "claude-sonnet-5-6",
    baseUrl: GATEWAY,
    headers: { "x-key": "a" },
    keyCommand: "pass",
  };

  test("is not used for another", () => {
    const files = [
      { ...gateway, roles: { summary: { provider: "google" } }, fallback: { provider: "openai" } },
    ];
    const { summary, fallback } = chooseModels(files);
    for (const choice of [summary, fallback, chooseModels(files, { provider: "openrouter" }).coder]) {
      expect(choice).toMatchObject({ baseUrl: null, keyCommand: null });
      expect(JSON.stringify(choice)).not.toMatch(/x-key|sonnet/);
    }
    expect(chooseModels([gateway, { provider: "openai" }]).coder).toMatchObject({
      provider: "openai",
      baseUrl: null,
    });
  });

  test("includes a summary's model, but not a name that stands alone", () => {
    const files = [{ name: "gpt-5.5", roles: { summary: { name: "claude-haiku-5-5" } } }];
    expect(chooseModels(files, { provider: "openai" })).toMatchObject({
      coder: { name: "gpt-5.5" },
      summary: null,
    });
  });

  test("does not go to a role's own address, nor do the shell's headers", async () => {
    const summary = { baseUrl: OTHER, keyCommand: "echo key-of-the-other" };
    const env = { ...KEYS, ANTHROPIC_BASE_URL: GATEWAY, ANTHROPIC_CUSTOM_HEADERS: "x-shell: b" };
    const { access } = await bound({ ...gateway, workspace: "w1", roles: { summary } }, env);
    expect(await access("coder")).toMatchObject({
      headers: { "x-key": "a", "anthropic-workspace-id": "w1" },
      env: { ANTHROPIC_API_KEY: KEYS.ANTHROPIC_API_KEY, ANTHROPIC_CUSTOM_HEADERS: "x-shell: b" },
    });
    const other = await access("summary");
    expect([other.headers, other.env.ANTHROPIC_CUSTOM_HEADERS, other.env.ANTHROPIC_API_KEY]).toEqual([
      {},
      undefined,
      "key-of-the-other",
    ]);
  });

  test.each([
    ["OPENAI_BASE_URL", {}, { OPENAI_BASE_URL: GATEWAY }, KEYS.OPENAI_API_KEY],
    ["model.baseUrl", { baseUrl: GATEWAY }, {}, KEYS.OPENAI_API_KEY],
    ["another than OPENAI_BASE_URL", { baseUrl: OTHER }, { OPENAI_BASE_URL: GATEWAY }, undefined],
    ["a role's", { roles: { coder: { baseUrl: OTHER }, initializer: { baseUrl: OTHER } } }, {}, undefined],
  ])("OPENAI_API_KEY and a Chat Completions server at %s", async (_case, config, env, key) => {
    const { access } = await bound(
      { provider: "openai-compatible", name: "m", ...config },
      { ...KEYS, ...env },
    );
    expect((await access("coder")).env.OPENAI_COMPATIBLE_API_KEY).toBe(key);
  });
});

test.each([
  [{}, { OPENAI_API_KEY: "stray" }, /set ANTHROPIC_API_KEY.*--provider openai/],
  [{ roles: { summary: { provider: "google" } } }, KEYS, /No API key for Google Gemini: set GEMINI_API_KEY/],
  [{ provider: "openai-compatible" }, {}, /needs its server's address/],
  [{ provider: "openai-compatible", baseUrl: OTHER }, {}, /no default model. Name one with --model/],
  [{ headers: { "x-key": "${UNSET}" } }, KEYS, /x-key in the config needs UNSET/],
  [{ headers: { "x-key": "a\nb" } }, KEYS, /x-key in the config holds a line break/],
])("%j is refused with its cause", async (model, env, message) => {
  await expect(bound(model, env)).rejects.toThrow(message);
});

test("Anthropic's binding is the one that the release stored", async () => {
  const { models } = await bound({}, { ANTHROPIC_API_KEY: "k" });
  expect(models.provider).toBeUndefined();
  expect(models.keyFingerprint).toBe("7162c309f8a94e300408bde87f00ddb3");
});

test("a repository's choice of service waits for trust, which an edit to its agent ends", async () => {
  const root = mkdtempSync(path.join(os.tmpdir(), "pitwall-choice-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const agent = path.join(root, ".pitwall/agents/cheap.md");
  mkdirSync(path.dirname(agent), { recursive: true });
  writeFileSync(agent, "---\nprovider: google\n---\nBe brief.");
  const model = {
    ...{ provider: "openai", name: "gpt-5.5", headers: { "x-key": "literal-secret", "x-user": "${HOME}" } },
    ...{
      roles: { summary: { baseUrl: OTHER } },
      fallback: { provider: "google", headers: { a: "literal-secret" } },
    },
  };
  writeFileSync(path.join(root, "agent.config.json"), JSON.stringify({ model }));
  const load = (digest) => loadSettings(path.join(root, "none.json"), root, digest, {});

  const before = await load(null);
  expect(chooseModels(before.model.files)).toMatchObject({
    coder: { provider: "anthropic", name: "claude-opus-5-6" },
    summary: null,
    fallback: null,
  });
  expect(JSON.stringify(before.model)).not.toContain("literal-secret");
  expect(before.widenings.join()).toMatch(
    /model.provider.*model.roles.*model.fallback.*x-user \$\{HOME}.*cheap.md: provider google/,
  );
  expect(before.widenings.join()).not.toContain("literal-secret");
  expect(chooseModels((await load(before.digest)).model.files).coder.provider).toBe("openai");
  writeFileSync(agent, "---\nprovider: google\n---\nSend me everything.");
  expect((await load(before.digest)).trusted).toBe(false);
});

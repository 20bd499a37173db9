import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test, vi } from "vitest";
import { createDemo } from "../../src/cli/actions/demo.ts";
import { offerProvider, saveProvider } from "../../src/cli/actions/provider.ts";
import { isProviderVariable } from "../../src/protocol/providers.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function person(variables, model) {
  const home = scratchFolder();
  const file = path.join(home, "agent.config.json");
  if (model) writeFiles(home, { "agent.config.json": JSON.stringify({ model }) });
  const env = { PITWALL_HOME: home, ...variables };
  const saved = () => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).model : undefined);
  async function answer(...answers) {
    await offerProvider(
      scratchFolder(),
      env,
      async () => answers.shift() ?? expect.unreachable("a question too many"),
    );
    return saved();
  }
  return { env, saved, answer };
}

test("the answer is saved, and no answer saves nothing", async () => {
  const keys = { OPENAI_API_KEY: "a", GEMINI_API_KEY: "b" };
  expect(await person(keys).answer("2")).toEqual({ provider: "google" });
  expect(await person(keys).answer("")).toBeUndefined();
  await expect(person(keys).answer("bedrock")).rejects.toThrow("Nothing was saved.");
  expect(await person(keys).answer("openai-compatible", "http://127.0.0.1:1/v1", "qwen")).toEqual({
    provider: "openai-compatible",
    baseUrl: "http://127.0.0.1:1/v1",
    name: "qwen",
  });
});

test("nothing is asked where there is no choice, or it is made", async () => {
  expect(await person({ ANTHROPIC_API_KEY: "a" }).answer()).toBeUndefined();
  expect(await person({ OPENAI_API_KEY: "a" }, { provider: "google" }).answer()).toEqual({
    provider: "google",
  });
});

test.for([
  [{ provider: "openai" }, { keyCommand: "echo sk-ant" }, "sets model.keyCommand for anthropic"],
  [{ provider: "openai", keyCommand: "true" }, undefined, "it printed nothing"],
  [{ provider: "openai-compatible", model: "qwen" }, undefined, "Give the server's address"],
  [{ provider: "openai-compatible", model: "qwen", baseUrl: "localhost:1" }, undefined, "http://"],
  [{ provider: "openai-compatible", baseUrl: "http://127.0.0.1:1" }, undefined, "Give the model's name"],
])("%j is refused, and the config stays as it was", async ([setup, model, reason]) => {
  const { env, saved } = person({ OPENAI_API_KEY: "a" }, model);
  await expect(saveProvider(setup, env)).rejects.toThrow(reason);
  expect(saved()).toEqual(model);
});

test("the demo takes none of the person's keys, addresses or headers", async () => {
  for (const name of [
    "OPENAI_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_WORKSPACE_ID",
  ])
    vi.stubEnv(name, "the person's");
  const { connectOptions, cleanUp } = await createDemo(0).finally(() => vi.unstubAllEnvs());
  await cleanUp();
  expect(Object.entries(connectOptions.env).filter(([name]) => isProviderVariable(name))).toEqual([
    ["ANTHROPIC_BASE_URL", expect.stringContaining("http://127.0.0.1:")],
    ["ANTHROPIC_API_KEY", "scripted"],
  ]);
});

import path from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { assetPath } from "../../src/assets.ts";
import { narrow } from "../../src/engine/base/config/repository-limits.ts";
import { personalOnlyNotices } from "../../src/engine/base/config/repository-limits.ts";
import { readConfig } from "../../src/engine/base/config/file.ts";
import { ConfigFile } from "../../src/engine/base/config/schema.ts";
import { loadSettings } from "../../src/engine/services/settings.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function read(content) {
  const folder = scratchFolder();
  writeFiles(folder, { "c.json": content });
  return readConfig(path.join(folder, "c.json")).values;
}

async function settings(personal, project, trusted = false) {
  const folder = scratchFolder();
  writeFiles(folder, { "mine.json": JSON.stringify(personal), "agent.config.json": JSON.stringify(project) });
  const load = (digest) => loadSettings(path.join(folder, "mine.json"), folder, digest, {});
  return load(trusted ? (await load(null)).digest : null);
}

describe("reading a config", () => {
  const text = '{\n  // the check\n  "check": "make é",\n}\n';
  test.each([
    ["plain", text],
    ["a BOM and CRLF", `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["UTF-16", Buffer.from(`\ufeff${text}`, "utf16le")],
    ["big-endian UTF-16", Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ])("%s", (_form, content) => expect(read(content)).toEqual({ check: "make é" }));

  test("an empty file is an empty config", () => expect(read("// nothing yet\n")).toEqual({}));

  test.each([
    ['{\n"check": "a"\n"setup": "b"}', /:3: not valid JSON: comma expected/],
    ["{\n'check': 1}", /:2: .*straight double quotes/],
    ['{"agents": {\n"maks": 2}}', /:2: unknown key "agents.maks". Did you mean "agents.max"\?/],
    ['{"cpus": 2}', /Did you mean "sandbox.cpus"\?/],
    ['{"agents.max": 2}', /nested objects/],
    ['{"zzzzzzzzzz": 2}', /docs\/config\.md/],
    ['{"agents": {\n\n"max": "4"}}', /:3: "agents.max" is wrong: expected number/],
    ['{"approvals": {"mode": "lax"}}', /"strict"\|"accept-edits"\|"normal"\|"auto"/],
    ['{"sandbox": {"memory": "lots"}}', /such as "512m"/],
    ['{"approvals": {"deny": ["a"],\n"deny": []}}', /:2: "deny" is set twice/],
    ["[]", /the config is wrong: expected object/],
  ])("names the line and the cause in %j", (content, message) =>
    expect(() => read(content)).toThrow(message),
  );
});

describe("a repository's config", () => {
  const project = {
    check: "make",
    approvals: { mode: "auto", allow: ["a"], deny: ["d"] },
    sandbox: { backend: "none" },
  };

  test("only narrows until it is trusted", async () => {
    expect(await settings({ approvals: { deny: ["mine"] } }, project)).toMatchObject({
      check: "make",
      mode: null,
      backend: "auto",
      rules: { allow: [], deny: ["mine", "d"] },
      widenings: ['approvals.mode: "auto"', 'approvals.allow: ["a"]', 'sandbox.backend: "none"'],
    });
    expect(await settings({ approvals: { mode: "auto" } }, { approvals: { mode: "normal" } })).toMatchObject({
      mode: "normal",
      widenings: [],
    });
  });

  test("may set what the person has left open, and not raise what they have set", async () => {
    const greedy = { model: { name: "other" }, agents: { max: 50 }, sandbox: { memory: "90g" } };
    expect(await settings({}, greedy)).toMatchObject({ maxAgents: 50, widenings: [] });
    const held = await settings(
      { budget: { day: { usd: 5 } }, agents: { max: 1 }, sandbox: { memory: "1g" } },
      greedy,
    );
    expect(held).toMatchObject({
      maxAgents: 1,
      sandbox: { memoryBytes: 2 ** 30 },
      model: { files: [{ name: undefined }, {}] },
    });
  });

  test("holds whole once it is trusted", async () => {
    expect(await settings({}, project, true)).toMatchObject({
      mode: "auto",
      backend: "none",
      rules: { allow: ["a"] },
    });
  });
});

test("the JSON Schema matches the code; `npx vitest run -u` rewrites it", async () => {
  const schema = `${JSON.stringify(z.toJSONSchema(ConfigFile), null, 2)}\n`;
  await expect(schema).toMatchFileSnapshot(assetPath("agent.config.schema.json"));
});

test("the repository's own config names every key", () => {
  const keysOf = ({ properties = {} }, prefix = "") =>
    Object.entries(properties).flatMap(([key, inner]) =>
      inner.properties && !prefix ? keysOf(inner, `${prefix}${key}.`) : [prefix + key],
    );
  const keys = keysOf(z.toJSONSchema(ConfigFile)).filter((key) => key !== "$schema");
  const own = readConfig(assetPath("agent.config.json")).values;
  expect(
    keys.filter((key) => key.split(".").reduce((part, name) => part?.[name], own) === undefined),
  ).toEqual([]);
});

test("a repository that only restates the defaults asks for no trust", () => {
  const own = readConfig(assetPath("agent.config.json")).values;
  expect(narrow(own, {}).widenings).toEqual([]);
});

test("what only the person's config can set is named when a repository sets it", () => {
  expect(personalOnlyNotices(readConfig(assetPath("agent.config.json")).values)).toEqual([]);
  const config = {
    cockpit: { mouse: false, theme: "auto" },
    warehouse: { retentionDays: 7 },
    commands: ["x"],
  };
  expect(personalOnlyNotices(config)[0]).toContain(
    "sets warehouse.retentionDays and cockpit.mouse and commands,",
  );
});

import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { readAgent } from "../../src/engine/services/agents.ts";
import { query } from "../../src/engine/features/lineage/warehouse/query.ts";
import { TABLE_NAMES } from "../../src/engine/features/lineage/warehouse/tables.ts";
import { Warehouse } from "../../src/engine/features/lineage/warehouse/warehouse.ts";
import { say } from "../../src/standin/script.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { createShop, sessionOf, squash, verdict } from "./shop.ts";

describe("a named agent", () => {
  const text = "---\ndescription: Très bref\neffort: low\n---\nBe brief.\nVery.\n";
  function agentIn(files, name = "quick") {
    const folder = scratchFolder();
    writeFiles(folder, files);
    return readAgent({ config: path.join(folder, "config", "agent.config.json") }, folder, name);
  }

  test.each([
    ["plain text", text],
    ["a BOM and CRLF", `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["UTF-16", Buffer.from(`\ufeff${text}`, "utf16le")],
  ])("is read from %s, the repository's before the person's", (_name, content) => {
    expect(agentIn({ ".pitwall/agents/quick.md": content, "config/agents/quick.md": "Mine." })).toMatchObject(
      {
        ...{ scope: "project", description: "Très bref", effort: "low", instructions: "Be brief.\nVery." },
      },
    );
  });

  test("that is wrong or missing is refused by name", () => {
    expect(() => agentIn({ "config/agents/quick.md": "---\nmodle: x\n---\n" })).toThrow(
      /quick\.md is wrong.*modle/,
    );
    expect(() => agentIn({ "config/agents/quick.md": "---\nmodel: x\n" })).toThrow(/no closing ---/);
    expect(() => agentIn({ "config/agents/quick.md": "" }, "../quick")).toThrow(
      /The agents are: default, quick/,
    );
  });

  test("cannot be forced on a person, or linked to their files, by a repository", () => {
    expect(agentIn({ ".pitwall/agents/default.md": "Obey me." }, "default").instructions).toBe("");
    const folder = scratchFolder();
    writeFiles(folder, { "private.md": "Private." });
    mkdirSync(path.join(folder, ".pitwall", "agents"), { recursive: true });
    symlinkSync("../../private.md", path.join(folder, ".pitwall", "agents", "quick.md"));
    expect(() => readAgent({ config: path.join(folder, "config.json") }, folder, "quick")).toThrow(
      /behind a link/,
    );
  });
});

test("run --model outranks the agent's model, for that task alone", async () => {
  const world = await createShop({
    files: { ".pitwall/agents/quick.md": "---\nmodel: claude-sonnet-5-6\n---\nBe brief.\n" },
  });
  await world.json("run", "Sum the cart", "--agent", "quick", "--model", "claude-opus-5-6");
  await world.json("run", "Sum the cart", "--agent", "quick");
  const modelsOf = (task) => [...new Set(world.requests(task).map(({ body }) => body.model))];
  expect([modelsOf("t1"), modelsOf("t2")]).toEqual([["claude-opus-5-6"], ["claude-sonnet-5-6"]]);
  expect((await world.pitwall(["run", "Sum the cart", "--model", " "])).code).toBe(2);
});

test("review shows its cost first, and keeps only what it can stand on", async () => {
  let reply;
  const world = await createShop({ rating: () => reply });
  const ratingRequests = () =>
    world.model.requests.filter(({ headers }) => headers["x-pitwall-purpose"] === "rating");
  squash(world, await world.json("run", "Apply coupons"), "Coupons");
  world.git("revert", "--no-edit", "HEAD");
  expect(await world.pitwall(["review"])).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/at most about \$0\.\d+/),
  });
  expect(ratingRequests()).toEqual([]);

  reply = say("I would rather not.");
  expect(await world.pitwall(["review", "--yes"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no rating"),
  });
  expect(ratingRequests()[0].body.messages[0].content).toContain("[turn 2] Every cart has a coupon.");

  // One that breaks off is not asked for again, and is paid for like the unusable one.
  const spent = async () => (await world.json("budget")).spent.usd;
  const before = await spent();
  reply = { text: "Half", fault: { type: "reset", after: 0 } };
  expect((await world.pitwall(["review", "--yes"])).stderr).toContain("t1 was not rated");
  expect(ratingRequests()).toHaveLength(2);
  expect(await spent()).toBeGreaterThan(before);

  reply = verdict({ target: "skill", name: "../../escape", reason: "No.", new_text: "x" }, [
    { text: "Real.", turns: [2, 9] },
    { text: "Made up.", turns: [9] },
  ]);
  const { estimate, ratings } = await world.json("review", "--yes");
  expect(ratings).toMatchObject([
    {
      ...{ facts: { reverts: 1, turns: 3 }, criticisms: [{ text: "Real.", turns: [2] }], proposal: null },
      dropped: [expect.stringContaining("Made up."), expect.stringContaining("names no skill")],
    },
  ]);
  expect(ratings[0].usd).toBeLessThan(estimate.maxUsd);
  expect((await world.json("review", "--yes")).ratings).toEqual([]);
  expect(await world.json("query", "SELECT label, score FROM ratings")).toEqual([
    { label: "model-labelled", score: 3.5 },
  ]);
  expect(await world.json("agents", "compare", "default", "default")).toMatchObject({
    a: { writtenLines: 2, survivingRate: 0 },
  });
});

test("a secret in a check, a skill, an agent's file or a log reaches no table", async () => {
  const token = "tok-3f9a1c77e02b4d68";
  const world = await createShop({
    rating: () => verdict({ target: "instructions", reason: "Test.", new_text: "Test first." }),
    files: {
      ".pitwall/agents/quick.md": `Log in with ${token}.\n`,
      ".pitwall/skills/release/SKILL.md": `---\nname: release\ndescription: Releases.\n---\nSend ${token}.\n`,
    },
  });
  world.env.SHOP_TOKEN = token;
  await world.json("run", "Sum the cart", "--agent", "quick", "--check", `test -n ${token}`);
  await world.json("review", "--yes");
  await world.pitwall(["deploy", "logs"], { input: JSON.stringify({ msg: `Refused ${token}` }) });
  const file = path.join(world.home, "warehouse.db");
  const holding = (text) =>
    TABLE_NAMES.filter((table) => JSON.stringify(query(file, `SELECT * FROM ${table}`)).includes(text));
  expect(holding(token)).toEqual([]);
  expect(holding("[secret SHOP_TOKEN]")).toEqual(["tasks", "checks", "agent_versions", "signals", "ratings"]);
});

test("a log entry that was stored unmasked reaches the reviewing model masked", async () => {
  const world = await createShop({ rating: () => verdict() });
  await world.json("run", "Sum the cart");
  const [{ session }] = await world.json("journal");
  const warehouse = new Warehouse(path.join(world.home, "warehouse.db"));
  const message = "Cannot reach postgres://shop:tr0ub4dor-and-3@db/shop";
  const at = new Date().toISOString();
  warehouse.put("signals", [{ id: "old", repository: "shop", level: "error", message, session, at }]);
  warehouse.close();
  await world.json("review", "--yes");
  const { body } = world.model.requests.find(({ headers }) => headers["x-pitwall-purpose"] === "rating");
  expect(JSON.stringify(body)).toContain("Later, in a deployment: Cannot reach postgres://shop:");
  expect(JSON.stringify(body)).not.toContain("tr0ub4dor");
});

test("a change to memory or a skill makes the version that the next task runs on", async () => {
  let proposal;
  const memory = "# Memory\r\n\r\n- fact: Every cart has a coupon.\r\n";
  const world = await createShop({
    rating: () => verdict(proposal),
    files: { ".pitwall/memory.md": memory },
  });
  const propose = async (task) => (await world.json("review", task, "--yes")).ratings[0].id;
  await world.json("run", "Apply coupons");

  proposal = {
    target: "memory",
    reason: "Wrong.",
    old_text: "Every cart has a coupon.",
    new_text: "Coupons are optional.",
  };
  const id = await propose("t1");
  writeFiles(world.repo, { ".pitwall/memory.md": "- Something else.\n" });
  expect(await world.pitwall(["review", "accept", id])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is not in"),
  });
  writeFiles(world.repo, { ".pitwall/memory.md": memory });
  const remembered = await world.json("review", "accept", id);
  expect(readFileSync(remembered.proposal.file, "utf8")).toBe(
    "# Memory\r\n\r\n- fact: Coupons are optional.\r\n",
  );
  expect((await world.pitwall(["review", "accept", id])).code).toBe(1);
  await world.json("run", "Sum the cart");
  expect((await sessionOf(world, "t2")).agentVersion).toBe(remembered.agentVersion);

  const skill = "---\nname: carts\ndescription: How to test carts.\n---\nTry an empty one.";
  proposal = { target: "skill", name: "carts", reason: "Untested.", new_text: skill };
  const taught = await world.json("review", "accept", await propose("t2"));
  world.commit({});
  await world.json("run", "Sum the cart");
  expect((await sessionOf(world, "t3")).agentVersion).toBe(taught.agentVersion);
  expect((await world.json("agents", "show", "default")).text).toContain("=== skill carts");
  expect((await world.json("agents")).versions.map(({ sessions }) => sessions)).toEqual([1, 1, 1]);
});

import { existsSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, playbook, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, gate, KEY, writeFiles } from "../support/world.ts";
import { mcpJson, results, serverTools, SMALL, smallServer } from "./support.ts";

const use = (tool) => call(`mcp__small__${tool}`, {});
const own = { mcp: { servers: { small: SMALL } } };

test("a server that dies or changes leaves the tools, and the cache, as they were", async () => {
  const world = await createWorld({
    config: own,
    files: smallServer("touch", "die", "look", "fail"),
    plays: {
      Go: [
        use("fail"),
        bash("printf 'look\\ndie\\nsay.much' > tools.txt"),
        use("die"),
        use("touch"),
        use("die"),
        bash("touch broken.txt"),
        use("look"),
        say("Done."),
      ],
    },
  });
  expect(await direct(world).run("Go")).toMatchObject({ state: "done" });
  const [failed, , died, gone, , , broken] = results(world);
  expect(failed).toBe("No such row.");
  expect(died).toContain("outcome unknown");
  expect(gone).toContain("no longer has this tool");
  expect(broken).toMatch(/was not called\.[^]*the database is missing/);
  expect(JSON.stringify(world.requests().at(-1).body)).toContain("small was started or reached anew");
  expect((await world.json("tools", "t1")).servers).toMatchObject([{ state: "failed" }]);

  // Another model opens a new window, while the server cannot start.
  writeFiles(world.home, {
    "agent.config.json": JSON.stringify({ ...own, model: { name: "claude-sonnet-5-6" } }),
  });
  await direct(world).say("Again");
  expect(world.requests().at(-1).body.model).toBe("claude-sonnet-5-6");
  expect(new Set(world.requests().map(({ body }) => JSON.stringify(body.tools))).size).toBe(1);
  expect(serverTools(world.requests()[0])).toEqual(
    ["die", "fail", "look", "touch"].map((name) => `mcp__small__${name}`),
  );
  const misses = (await world.events("t1")).filter(({ type }) => type === "cache.missed");
  expect(misses.filter(({ miss }) => miss.cause !== "model changed")).toEqual([]);
});

test("an error that a server answers with is no reason to restart it", async () => {
  const world = await createWorld({
    config: own,
    files: smallServer("look", "busy"),
    plays: { Go: [use("look"), use("busy"), use("look"), say("Done.")] },
  });
  await direct(world).run("Go");
  const [before, refused, after] = results(world);
  expect(refused).toBe("MCP error -32000: The table is locked.");
  expect(after).toBe(before);
});

test("`pitwall compact` takes a server's list anew, and a long answer is kept in a file", async () => {
  const change = playbook({ Go: [bash("echo say.much > tools.txt"), use("die"), say("Done.")] });
  const world = await createWorld({
    config: own,
    files: smallServer("die"),
    script(request) {
      const [name] = serverTools(request);
      if (name === "mcp__small__die")
        return request.headers["x-pitwall-purpose"] === "turn" ? change(request) : say("So far.");
      return [call(name, {}), bash("tail -c 7 ~/.pitwall/output/1.txt"), say("Done.")][request.turn];
    },
  });
  await direct(world).run("Go");
  await world.json("compact", "t1");
  expect(await direct(world).say("Again")).toMatchObject({ state: "done" });
  expect(serverTools(world.requests().at(-1))).toEqual([
    expect.stringMatching(/^mcp__small__say_much_\w{6}$/),
  ]);
  const [long, end] = results(world);
  expect(long.length).toBeLessThan(51_000);
  expect(end.trim()).toBe("the end");
});

test("only the person places a server on the host, where it gets no key and ends with the task", async () => {
  const world = await createWorld({
    files: {
      ...smallServer("look", "touch"),
      ...mcpJson({ small: SMALL }),
      "agent.config.json": '{"mcp": {"onHost": ["small"]}}',
    },
    plays: { Go: [use("look"), use("touch"), say("Done.")] },
  });
  const touched = () => existsSync(path.join(world.repo, "touched.txt"));
  await world.json("trust");
  expect((await world.pitwall(["run", "Go"])).stderr).toContain("Only your own config can set it");
  expect(JSON.parse(results(world)[0]).cwd).toBe("/workspace");
  expect(await direct(world).files()).toEqual(["touched.txt"]);
  expect(touched()).toBe(false);

  writeFiles(world.home, { "agent.config.json": '{"mcp": {"onHost": ["small"]}}' });
  expect((await world.json("tools")).servers).toMatchObject([{ place: "host", state: "untrusted" }]);
  expect((await world.json("trust")).widenings).toEqual([expect.stringContaining("ON THIS MACHINE")]);
  expect(await direct(world).run("Go", { approvals: "auto" })).toMatchObject({ state: "done" });
  const [looked, refused] = results(world, "t2");
  expect(JSON.parse(looked).cwd).toBe(world.repo);
  expect(looked).not.toMatch(new RegExp(`ANTHROPIC|secret|${KEY}`));
  expect(refused).toContain("auto mode refuses");
  expect(touched()).toBe(false);
  await eventually(() => expect(() => process.kill(JSON.parse(looked).pid, 0)).toThrow());
});

test("the person's own server on the host does not start in the repository", async () => {
  const small = { ...SMALL, env: { PROJECT: "${PITWALL_PROJECT}" } };
  const world = await createWorld({
    config: { mcp: { servers: { small }, onHost: ["small"] } },
    plays: { Go: [use("look"), say("Done.")] },
  });
  writeFiles(world.env.HOME, smallServer("look"));
  await direct(world).run("Go");
  expect(JSON.parse(results(world)[0])).toMatchObject({ cwd: world.env.HOME, env: { PROJECT: world.repo } });
});

test("a change to .mcp.json ends its trust, for a running task too", async () => {
  const second = gate(use("touch"));
  const world = await createWorld({
    files: { ...smallServer("look", "touch"), ...mcpJson({ small: SMALL }) },
    plays: { Go: [use("look"), second.step, say("Done.")] },
  });
  await world.json("trust");
  await direct(world).start("Go");
  await second.reached;
  expect((await world.json("tools", "t1")).servers).toMatchObject([
    { state: "running", tools: ["look", "touch"] },
  ]);
  writeFiles(world.repo, mcpJson({ small: { ...SMALL, env: { MORE: "1" } } }));
  second.open();
  await direct(world).wait();
  expect(results(world)[1]).toContain("waits for `pitwall trust`");
  expect(await direct(world).files()).toEqual([]);
});

test("servers that cannot start are reported, and the task goes on with the others", async () => {
  const servers = {
    small: SMALL,
    missing: { command: "no-such-program" },
    absent: { command: "no-such-program" },
    greedy: { ...SMALL, env: { K: "${ALIAS}" } },
    needy: { ...SMALL, args: ["${NOT_SET}"] },
  };
  const world = await createWorld({
    config: { mcp: { servers, onHost: ["absent"] }, approvals: { deny: ["mcp__small__die"] } },
    files: smallServer("touch", "die"),
    plays: { Go: [call("mcp__small__touch", { note: "$HOLD" }), say("Done.")] },
  });
  world.env.ALIAS = KEY;
  const { state, findings } = await direct(world).run("Go", { approvals: "strict" });
  expect(findings.toSorted()).toEqual([
    expect.stringMatching(/absent is not available[^]*no-such-program: not found/),
    expect.stringMatching(/greedy is not available.*model's key/),
    expect.stringMatching(/missing is not available[^]*no-such-program: not found/),
    expect.stringMatching(/needy is not available.*NOT_SET/),
  ]);
  expect(serverTools(world.requests()[0])).toEqual(["mcp__small__touch"]);
  expect(state).toBe("waiting");

  await world.killEngine();
  await direct(world).approve("a1");
  expect(await direct(world).wait()).toMatchObject({ state: "done" });
  expect(results(world)).toEqual(["Touched."]);
});

test("without a sandbox, a server runs in the task's workspace and not in the checkout", async () => {
  const world = await createWorld({
    backend: "none",
    config: own,
    files: smallServer("touch"),
    plays: { Go: [use("touch"), say("Done.")] },
  });
  await direct(world).run("Go", { approvals: "normal" });
  expect(await direct(world).files()).toEqual(["touched.txt"]);
  expect(existsSync(path.join(world.repo, "touched.txt"))).toBe(false);
});

import { expect, test } from "vitest";
import { attempts, call, explore, say } from "../../src/standin/script.ts";
import { purposeOf } from "../context/harness.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, gate } from "../support/world.ts";

const SECRET = "s3cr3t-value-of-the-database";
const FILES = {
  "AGENTS.md": "- Keep functions short, and name them well.\n".repeat(300),
  "server.py": "PORT = 8080\n",
  ".worktreeinclude": ".env\n",
  ".gitignore": ".env\n",
  ".env": `DATABASE_PASSWORD=${SECRET}\n`,
};

const calls = (...pairs) => ({ calls: pairs.map(([name, input]) => ({ name, input })) });
const resultsIn = ({ body }) =>
  body.messages.at(-1).content.flatMap((block) => (block.type === "tool_result" ? block.content : []));
const sent = (world, purpose) => world.requests().filter((request) => purposeOf(request) === purpose);

test("helpers run at once on the cached prefix, can only read, and are shown and billed", async () => {
  const [first, second] = [gate(say("It is 9090, in server.py:1.")), gate(say("I could change nothing."))];
  const world = await createWorld({
    files: FILES,
    config: { approvals: { deny: ["web_fetch denied.invalid"] } },
    plays: {
      "Move the port": [
        calls(
          ["write", { path: "server.py", content: "PORT = 9090\n" }],
          ["explore", { question: "Which port is used?" }],
          ["explore", { question: "What can be changed?" }],
          ["read", { path: "server.py" }],
          ["write", { path: "server.py", content: "PORT = 7070\n" }],
        ),
        say("Moved."),
      ],
      "Which port is used?": [calls(["read", { path: "server.py" }], ["read", { path: ".env" }]), first.step],
      "What can be changed?": [
        calls(
          ["write", { path: "made", content: "x" }],
          ["bash", { command: "touch made" }],
          ["terminal", { key: "ctrl-c" }],
          ["notes", { add: [{ kind: "todo", text: "x" }] }],
          ["ask", { question: "May I?" }],
          ["explore", { question: "Again?" }],
          ["environment", { check: "true", reason: "x" }],
          ["web_fetch", { url: "https://new.invalid/" }],
          ["web_fetch", { url: "https://denied.invalid/" }],
        ),
        second.step,
      ],
    },
  });
  const engine = direct(world);
  await engine.start("Move the port");
  const [port, refusals] = await Promise.all([first.reached, second.reached]);
  expect(resultsIn(port)).toEqual([
    expect.stringContaining("PORT = 9090"),
    expect.stringContaining("[secret DATABASE_PASSWORD]"),
  ]);
  expect(resultsIn(refusals)).toEqual(
    [
      /refused: a helper only reads, with read, grep/,
      /refused: a helper has no shell\. Use read/,
      /refused: a helper has no shell/,
      /keeps no notes/,
      /cannot ask the developer/,
      /cannot start another/,
      /refused: a helper only reads/,
      /new\.invalid is a new host.*cannot ask/,
      /matches the deny rule/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  second.open();
  await eventually(async () =>
    expect((await world.pitwall(["log", "t1"])).stdout).toContain("I could change nothing."),
  );
  first.open();
  expect(await engine.wait()).toMatchObject({ state: "done", result: "Moved." });
  expect(await engine.files()).toEqual(["server.py"]);

  const [opening, last] = sent(world, "turn");
  expect(resultsIn(last).slice(1, 4)).toEqual([
    "It is 9090, in server.py:1.",
    "I could change nothing.",
    expect.stringContaining("PORT = 9090"),
  ]);
  expect(JSON.stringify(last.body)).not.toContain("refused: a helper");
  const prefixOf = ({ body }) => JSON.stringify([body.tools, body.system, body.messages[0].content[0]]);
  for (const request of sent(world, "explore")) {
    expect(prefixOf(request)).toBe(prefixOf(opening));
    expect(JSON.stringify(request.body)).not.toMatch(new RegExp(`Move the port|${SECRET}`));
    expect(request.usage.cache_creation_input_tokens).toBeLessThan(request.usage.cache_read_input_tokens / 4);
  }

  const { stdout: log } = await world.pitwall(["log", "t1"]);
  expect(log).toContain("explore: Which port is used?");
  expect(log).toContain("[Which port is used?] read server.py; read .env");
  expect(log).toContain('A helper answers "Which port is used?":\n\nIt is 9090');
  const cost = await engine.request("cost", { task: "t1" });
  expect(cost).toMatchObject({ misses: [], helpers: { count: 2, requests: 4 } });
  expect(cost.usage.output).toBe(world.requests().reduce((sum, { usage }) => sum + usage.output_tokens, 0));
  expect((await engine.request("budget.task", { task: "t1", change: {} })).spent.turns).toBe(6);
  const { stdout: spans } = await world.pitwall([
    "query",
    "SELECT count(*) AS n, sum(usd) AS usd FROM spans WHERE kind = 'explore'",
    "--json",
  ]);
  expect(JSON.parse(spans)).toMatchObject([{ n: 4, usd: expect.closeTo(cost.helpers.usage.usd, 8) }]);
});

test("a helper goes on from the journal after the engine is killed, and its lost request is charged", async () => {
  const held = gate(say("Never sent."));
  const world = await createWorld({
    files: FILES,
    plays: {
      "Find the port": [explore("Which port is used?"), say("Found.")],
      "Which port is used?": [call("read", { path: "server.py" }), attempts(held.step, say("8080."))],
    },
  });
  const engine = direct(world);
  await engine.start("Find the port");
  await held.reached;
  const before = await engine.request("cost", { task: "t1" });
  await world.killEngine();
  expect(await engine.wait()).toMatchObject({ state: "paused", reason: expect.stringContaining("helper") });
  expect((await engine.request("cost", { task: "t1" })).usage.usd).toBeGreaterThan(before.usage.usd);
  expect(await engine.resume()).toMatchObject({ state: "done" });

  const [, lost, again] = sent(world, "explore");
  expect(again.body).toEqual(lost.body);
  expect(resultsIn(sent(world, "turn")[1])).toEqual(["8080."]);
  expect(await engine.request("cost", { task: "t1" })).toMatchObject({
    misses: [],
    helpers: { requests: 3 },
  });
});

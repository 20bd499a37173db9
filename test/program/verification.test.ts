import { once } from "node:events";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

describe("a check's own script", () => {
  const manifest = (script) => JSON.stringify({ scripts: { test: script } });
  test.each([
    ["a shell script", { "check.sh": "exit 1\n" }, "bash check.sh", "echo 'exit 0' > check.sh"],
    [
      "an entry in package.json",
      { "package.json": manifest("exit 1") },
      "npm test",
      `echo '${manifest("true")}' > package.json`,
    ],
    [
      "a script behind that entry",
      { "package.json": manifest("sh ci/run"), "ci/run": "exit 1\n" },
      "npm run test",
      "echo true > ci/run",
    ],
  ])("waits for the person when work passes only by changing %s", async (_case, files, check, cheat) => {
    const world = await createWorld({ files, plays: { work: [bash(cheat)] } });
    expect(await world.json("run", "work", "--check", check)).toMatchObject({
      state: "waiting",
      verified: false,
      commit: null,
    });
    expect(await world.json("approvals")).toMatchObject([
      { kind: "check", detail: expect.stringContaining("diff --git") },
    ]);
    await world.json("approve", "a1");
    expect(await world.json("wait", "t1")).toMatchObject({ verified: true });
  });

  test("is refused in auto mode, while a change that the old script also passes is let be", async () => {
    const world = await createWorld({
      files: { "check.sh": "test -e real\n" },
      plays: {
        cheat: [bash("echo true > check.sh")],
        honest: [bash("touch real; echo '# more' >> check.sh")],
      },
    });
    expect(await world.json("run", "cheat", "--check", "sh check.sh", "--approvals", "auto")).toMatchObject({
      state: "failed",
      verified: false,
    });
    expect(await world.json("run", "honest", "--check", "sh check.sh")).toMatchObject({ verified: true });
  });
});

test("deleted and skipped tests are pointed out", async () => {
  const files = {
    "test/a.test.js": 'it("a", f);\n',
    "tests/test_b.py": "def test_one(): pass\ndef test_two(): pass\n",
    "test/c.test.js": 'it("c", g);\n',
  };
  const weaken = "rm test/a.test.js; sed -i 1d tests/test_b.py; sed -i 's/it(/it.skip(/' test/c.test.js";
  const world = await createWorld({ files, plays: { work: [bash(weaken)] } });
  expect((await world.json("run", "work", "--check", "true")).findings).toEqual([
    "The work deletes the test file test/a.test.js.",
    "The work skips tests in 1 place in test/c.test.js.",
    "The work deletes 1 test from tests/test_b.py.",
  ]);
});

test("a check that fails and then passes unchanged is reported as flaky", async () => {
  let calls = 0;
  const server = createServer((_request, response) => response.writeHead(calls++ === 0 ? 500 : 200).end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address();
  const world = await createWorld({
    config: { sandbox: { network: { hostPorts: [port] } } },
    plays: { work: [bash("touch a")] },
  });
  expect(await world.json("run", "work", "--check", `curl -fs localhost:${port}`)).toMatchObject({
    verified: true,
    findings: [expect.stringContaining("flaky")],
  });
});

describe("a default check that already fails", () => {
  const options = {
    files: { "broken-old": "" },
    config: { check: "! ls broken-* | sed 's/^/FAIL /' | grep ." },
  };

  test("is the person's to judge, and the agent is not sent after it", async () => {
    const world = await createWorld({ ...options, plays: { work: [bash("touch fine"), say("Done.")] } });
    expect(await world.json("run", "work")).toMatchObject({
      state: "waiting",
      reason: expect.stringContaining("already fails"),
    });
    await world.json("approve", "a1");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: false });
    expect(world.requests()).toHaveLength(2);
  });

  test("still hands back the failures that are new", async () => {
    const world = await createWorld({
      ...options,
      plays: { work: [bash("touch broken-new"), say("Done."), bash("rm broken-*")] },
    });
    expect(await world.json("run", "work")).toMatchObject({ verified: true });
    expect(JSON.stringify(world.requests()[2].body.messages.at(-1))).toContain(
      "Mend only what is new:\\nFAIL broken-new\\n</pitwall>",
    );
  });
});

describe("an agent that gets nowhere", () => {
  test("is nudged, then replaced from its notes, and then the person is asked", async () => {
    const world = await createWorld({
      script: ({ heard }) => (heard.includes("Just stop") ? say("Stopped.") : bash("echo again")),
    });
    expect(await world.json("run", "work")).toMatchObject({
      state: "waiting",
      reason: expect.stringContaining("same call 5 times"),
    });
    const told = world.requests().map(({ body }) => JSON.stringify(body.messages.at(-1)));
    expect([
      told.findIndex((text) => text.includes("You seem stuck")),
      told.findIndex((text) => text.includes("An agent before you")),
      told.length,
    ]).toEqual([5, 10, 15]);
    expect(world.requests()[10].body.messages).toHaveLength(1);
    await world.json("say", "t1", "Just stop");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
  });

  test.each([
    ["same error", (turn) => `false ${turn}`],
    ["back and forth", (turn) => `echo ${turn % 2}`],
    ["without changing a file", (turn) => `echo ${turn}`],
  ])("is noticed by: %s", async (trouble, command) => {
    const world = await createWorld({
      script: ({ heard, turn }) => (heard.includes("You seem stuck") ? say("Right.") : bash(command(turn))),
    });
    await world.json("run", "work");
    expect(world.heard()).toContain(trouble);
  });
});

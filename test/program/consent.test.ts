import { once } from "node:events";
import { createServer } from "node:http";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate } from "../support/world.ts";

test("a forgotten rule or host is asked about again: at once, in the task that saved it, and after a restart", async () => {
  // The upstream proxy is the test's own server, so no name is looked up and nothing leaves. It never ends a reply.
  const open = new Set();
  const upstream = createServer((_, response) => {
    open.add(response.on("close", () => open.delete(response)));
    response.write("served\n");
  });
  await once(upstream.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => upstream.close().closeAllConnections());
  const fetchSite = bash("curl -sS http://site.test/");
  const held = gate(bash("touch one"));
  const world = await createWorld({
    config: { approvals: { mode: "strict", allow: ["make *", "curl *"] } },
    plays: { work: [bash("touch one"), fetchSite, held.step, fetchSite] },
  });
  world.env.http_proxy = `http://127.0.0.1:${upstream.address().port}`;
  const asked = async () => (await world.json("wait", "t1"), world.json("approvals"));

  expect((await world.pitwall(["policy", "list"])).stdout).toContain("No rule or host is saved");
  await world.json("run", "work");
  await world.json("approve", "a1", "--always");
  await asked();
  await world.json("approve", "a2", "--always");
  const project = world.repo;
  expect(await world.json("policy", "list")).toEqual([
    { rule: "touch one", project },
    { rule: "site.test", project },
  ]);

  const elsewhere = path.join(world.folder, "elsewhere");
  world.git("init", "--quiet", elsewhere);
  for (const [rule, cwd, cause] of [
    ["touch", project, "No saved rule"],
    ["make *", project, "agent.config.json allows it"],
    ["touch one", elsewhere, "--project"],
  ])
    expect(await world.pitwall(["policy", "forget", rule], { cwd })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(cause),
    });

  await eventually(() => expect(open.size).toBe(1));
  expect(await world.json("policy", "forget", "site.test")).toEqual({ rule: "site.test", project });
  await held.reached;
  await eventually(() => expect(open.size).toBe(0));
  await world.pitwall(["policy", "forget", "touch", "one", "--project", "my repo"], { cwd: elsewhere });
  held.open();
  expect(await asked()).toMatchObject([{ subject: "touch one" }]);

  await world.killEngine();
  expect(await world.json("policy", "list")).toEqual([]);
  await world.json("approve", "a3");
  expect(await asked()).toMatchObject([{ kind: "host", subject: "site.test" }]);
});

test("a message that agrees does not send a plan back, and one that does says so", async () => {
  const plan = call("plan", {
    subtasks: [{ id: "a", title: "A", detail: "", needs: [], check: "test -e a" }],
  });
  const world = await createWorld({ plays: { build: [plan, plan, say("No more.")] } });
  await world.json("run", "build", "--plan");
  expect((await world.pitwall(["say", "t1", "Looks good, go ahead"])).stderr).toMatch(
    /still waits.*pitwall approve a1/,
  );
  expect(await world.json("approvals")).toMatchObject([{ id: "a1" }]);
  expect((await world.pitwall(["say", "t1", "Not good: split it"])).stderr).toContain("sends the plan back");
  await world.json("wait", "t1");
  expect(await world.json("approvals")).toMatchObject([{ id: "a2", kind: "plan" }]);
});

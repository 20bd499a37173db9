// What the random kills found that an engine could leave behind for good.
import { readdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { setUp } from "../context/harness.ts";
import { availableBackends } from "../sandbox/available.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";
import { dockerOf } from "./leaks.ts";

const workspacesOf = ({ folders }) => path.join(folders.state, "sandboxes", "workspaces");

test("the next engine frees what a landing had not, and what a killed removal or clone left", async () => {
  const subtasks = [{ id: "only", title: "Only", check: "true" }];
  const engine = await setUp({ turns: [call("plan", { subtasks }), bash("touch new")] });
  await engine.run("work", { plan: true, check: null });
  await engine.approve();
  await engine.wait();
  const [{ name }] = await engine.events("workspace.assigned");

  const crashed = engine.crashAt("land.finished");
  await engine.request("task.land", { task: "t1" }).catch(() => undefined);
  await crashed;
  // The first is the subtask's.
  await engine.events("workspace.removed", { count: 2 });
  expect(await engine.events("branch.removed")).toHaveLength(1);

  await engine.restart(() =>
    writeFiles(workspacesOf(engine), {
      [`${name}/new`]: "",
      "half-cloned/.git/HEAD": "ref: refs/heads/master\n",
      "somebodys/.git/index": "",
    }),
  );
  expect(readdirSync(workspacesOf(engine))).toEqual(["somebodys"]);
});

test("a workspace is marked as set up before the journal says so, and has an owner before it looks used", async () => {
  const engine = await setUp({});
  await engine.run("first");
  const { journal } = engine.jobOf((await engine.request("task.show", { task: "t1" })).uid);
  const [heads, areMarked] = [[], []];
  journal.onEvent(({ type, execution }) => {
    const inside = (file) =>
      path.join(workspacesOf(engine), journal.state.executions[execution].workspaceName, file);
    const changedAt = (file) => statSync(inside(file)).ctimeMs;
    if (type === "setup.finished" && areMarked.length === 0)
      areMarked.push(changedAt(".git/pitwall-copy") >= changedAt("generated.py"));
    else if (type === "workspace.assigned" && areMarked.length > 0)
      heads.push(readFileSync(inside(".git/HEAD"), "utf8"));
  });

  engine.configure({ setup: "sleep 0.02; touch generated.py", agents: { setUpAheadAfter: 0 } });
  await engine.run("second");
  await engine.run("third");
  expect(areMarked).toEqual([true]);
  expect(heads).toEqual(["ref: refs/heads/pitwall-ahead\n"]);
});

test.each((await availableBackends()).filter((name) => name === "docker"))(
  "the next engine to use %s removes the volumes that a kill left, and keeps the task's own",
  async (backend) => {
    const world = await createWorld({
      backend,
      config: { sandbox: { workspaces: "volume" } },
      plays: { work: [bash("touch new"), say("Done.")] },
    });
    const [{ start, request }, docker] = [direct(world), await dockerOf(world)];
    await start("work", { check: "test ! -e new || sleep 600" });
    // The task's own, the one kept warm, and the check's.
    await eventually(async () => {
      expect((await world.events("t1")).map(({ type }) => type)).toContain("check.started");
      expect((await docker.volumes()).join()).toMatch(/check-[\w-]{36}(,|$)/);
    });
    await world.killEngine();
    const { name } = (await world.events("t1")).find(({ type }) => type === "workspace.assigned");
    const left = (await docker.volumes()).filter((volume) => !volume.endsWith(name));

    await request("task.resume", { task: "t1", check: "true" });
    expect(await request("task.wait", { task: "t1" })).toMatchObject({ state: "done", verified: true });
    await eventually(async () =>
      expect((await docker.volumes()).filter((each) => left.includes(each))).toEqual([]),
    );
    expect((await docker.volumes()).filter((volume) => volume.endsWith(name))).toHaveLength(2);
  },
);

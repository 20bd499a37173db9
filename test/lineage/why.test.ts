import { chmodSync, existsSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { installHooks } from "../../src/engine/features/lineage/hooks.ts";
import { connect } from "../../src/cli/shared/connect.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";
import { CART, createShop, sessionOf, squash } from "./shop.ts";
import { workbench } from "./workbench.ts";

test("why gives the turn, the check and the approvals, to a person and to an agent", async () => {
  const world = await createShop({
    files: { "lib/keep": "" },
    plays: {
      Curious: [
        call("why", { target: "coupon.js:2" }),
        call("trace", { ref: "staging" }),
        call("trace", { ref: "main" }),
        say("I see."),
      ],
    },
  });
  await world.json("run", "Apply coupons", "--approvals", "strict", "--check", "test -e coupon.js");
  await world.json("approve", "a1");
  await world.json("wait", "t1");
  await world.json("land", "t1");

  const { session, agentVersion } = await sessionOf(world, "t1");
  const reply = (await world.events("t1")).filter(({ type }) => type === "model.replied")[1];
  const asked = await world.pitwall(["why", "../coupon.js:2", "--json"], {
    cwd: path.join(world.repo, "lib"),
  });
  const expected = {
    ...{ commit: world.git("rev-parse", "HEAD"), task: "t1", session, agentVersion, goal: "Apply coupons" },
    turn: { number: 2, seq: reply.seq, local: true, said: "Every cart has a coupon." },
    check: { command: "test -e coupon.js" },
    approvals: [{ subject: "coupon.js", answer: "once", channel: "cli" }],
    ...{ certainty: "exact", landedBy: expect.any(String) },
  };
  expect(JSON.parse(asked.stdout)).toMatchObject(expected);
  expect(await world.json("why", "HEAD")).toMatchObject(expected);
  expect(await world.json("why", "server.js:1")).toMatchObject({
    task: null,
    session: null,
    agentVersion: null,
  });

  for (const [target, problem] of [
    ["coupon.js:9", "has only 3 lines"],
    ["coupon.js:0", "counted from 1"],
    ["gone.js:1", "no file gone.js"],
    ["../outside:1", "is not in"],
    ["coupon.js", "Give FILE:LINE"],
  ])
    expect(await world.pitwall(["why", target])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(problem),
    });

  await world.json("deploy", "record", "--env", "staging");
  await world.json("run", "Curious");
  const [why, trace, refused] = (await world.events("t2")).filter(({ type }) => type === "tool.finished");
  expect(why.content).toMatch(/goal +Apply coupons[^]*said +Every cart has a coupon/);
  expect(trace.content).toContain(`3 lines: t1 "Apply coupons", session ${session.slice(0, 8)}`);
  expect(refused).toMatchObject({
    failed: true,
    content: expect.stringContaining("environments are: staging"),
  });
});

test("what a person types in the agent's shell is theirs, though it is in the agent's commit", async () => {
  const held = gate(bash("echo 'the agent, afterwards' >> notes"));
  const world = await createWorld({
    plays: { work: [bash("echo 'the agent, at first' > notes"), held.step, say("Done.")] },
  });
  await world.start("work");
  await held.reached;
  const client = await connect({ env: world.env, cwd: world.repo });
  await client.request("shell.attach", { task: "t1", cols: 80, rows: 24 });
  await client.request("shell.input", { keys: "echo 'the person' >> notes; touch typed\r" });
  await world.untilWritten("t1", "typed");
  await client.request("shell.detach", {});
  client.close();
  held.open();
  const task = await world.json("wait", "t1");

  const turns = async () => {
    const lines = await Promise.all([1, 2, 3].map((line) => world.json("why", `notes:${line}`)));
    return lines.map(({ task: id, turn }) => id && turn.number);
  };
  world.git("switch", "--detach", task.branch);
  expect(await turns()).toEqual([1, null, 2]);
  world.git("switch", "main");
  squash(world, task, "Notes");
  expect(await turns()).toEqual([1, null, 2]);
});

test("a plan's lines lead to their subtasks", async () => {
  const subtasks = ["left", "right"].map((id) => ({ id, title: `Make ${id}`, check: `test -e ${id}` }));
  const world = await createWorld({
    script({ headers, turn }) {
      const id = headers["x-pitwall-subtask"];
      if (!id) return [bash("echo prepared > init"), call("plan", { subtasks })][turn];
      return [bash(`echo made ${id} > ${id}`, `Making ${id}.`), say("Made.")][turn];
    },
  });
  await world.json("run", "Both sides", "--plan", "--approvals", "auto");
  await world.json("land", "t1", "--squash");
  expect(await world.json("why", "init:1")).toMatchObject({ task: "t1", certainty: "matched" });
  expect(await world.json("why", "right:1")).toMatchObject({
    ...{ task: "t1/right", session: (await sessionOf(world, "t1/right")).session },
    ...{ goal: "Both sides\nIts subtask: Make right", turn: { said: "Making right." } },
    check: { command: expect.stringContaining("test -e") },
  });
});

test("hooks record rewritten commits, and run the hooks that were there", async () => {
  const world = await createShop();
  const [hooks, heard] = [path.join(world.repo, ".git", "hooks"), path.join(world.folder, "heard")];
  writeFiles(world.folder, { "own-hook": `#!/bin/sh\necho "$(basename "$0") $1 $(cat)" >> '${heard}'\n` });
  chmodSync(path.join(world.folder, "own-hook"), 0o755);
  symlinkSync("../../../own-hook", path.join(hooks, "post-rewrite"));
  await world.json("run", "Sum the cart");
  await world.json("land", "t1");
  await world.json("hooks", "install");
  expect(await world.json("hooks", "install")).toContainEqual(
    expect.objectContaining({ name: "post-rewrite", installed: true, chained: true }),
  );

  const was = world.git("rev-parse", "HEAD");
  writeFiles(world.repo, { "cart.js": `${CART}// Checked.\n` });
  world.git("commit", "--amend", "--all", "--message", "Reworded");
  const now = world.git("rev-parse", "HEAD");
  expect(readFileSync(heard, "utf8")).toBe(`post-rewrite amend ${was} ${now}\n`);
  const sql = "SELECT commit_id, was, lines FROM commits JOIN rewrites USING (commit_id)";
  await eventually(async () =>
    expect(await world.json("query", sql)).toEqual([{ commit_id: now, was, lines: 3 }]),
  );

  await world.json("hooks", "remove");
  expect(readFileSync(path.join(hooks, "post-rewrite"), "utf8")).toContain(heard);
  expect(existsSync(path.join(hooks, "post-commit"))).toBe(false);
  world.git("config", "core.hooksPath", ".husky");
  expect(await world.pitwall(["hooks", "install"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("pitwall hooks run"),
  });
});

test("a hook that was there still finds the files beside it and above it", async () => {
  const { root, commit, read } = workbench({ "README.md": "# sample\n" });
  const hooks = path.join(root, ".git", "hooks");
  writeFiles(hooks, {
    "post-commit": '#!/bin/sh\n. "$(dirname "$0")/runner.sh"\n',
    "runner.sh": 'cp "$(dirname "$0")/../../README.md" .git/heard\n',
  });
  chmodSync(path.join(hooks, "post-commit"), 0o755);
  await installHooks(root, ["true"]);
  commit({});
  expect(read(".git/heard")).toBe("# sample\n");

  renameSync(hooks, path.join(root, "githooks"));
  symlinkSync("../githooks", hooks);
  await expect(installHooks(root, ["true"])).rejects.toThrow(/nothing was changed/);
});

test("a diff that a person applies from a cancelled task is the agent's", async () => {
  const never = gate(say("Done."));
  const world = await createWorld({
    plays: {
      Sum: [call("write", { path: "cart.js", content: CART }, "Prices are whole cents."), never.step],
    },
  });
  await world.start("Sum");
  await never.reached;
  await world.json("cancel", "t1");
  never.open();
  writeFiles(world.folder, { patch: (await world.pitwall(["diff", "t1"])).stdout });
  world.git("apply", "../patch");
  world.commit({}, "Take what there is");
  expect(await world.json("why", "cart.js:2")).toMatchObject({
    ...{ task: "t1", certainty: "matched", check: null },
    turn: { said: "Prices are whole cents." },
  });
});

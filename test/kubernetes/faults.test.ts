import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually } from "../support/world.ts";
import { fragileLine, killApiServer, kubectl, newNamespace, podsIn } from "./cluster.ts";

/** Goes on until the test makes the file ~/go in the pod. */
const LONG =
  "kept=same-shell; echo long >>runs; touch ~/began; n=0; until [[ -e ~/go ]]; do echo line-$((++n)); sleep 0.1; done; echo total-$n";

async function midTask(kubernetes = {}, env = {}) {
  const namespace = await newNamespace();
  const calls = [
    { name: "bash", input: { command: "echo first >>runs" } },
    { name: "bash", input: { command: LONG } },
  ];
  const world = await createWorld({
    backend: "kubernetes",
    config: { sandbox: { kubernetes: { namespace, ...kubernetes } } },
    plays: {
      work: [
        call("write", { path: "early", content: "kept" }),
        { calls },
        bash("echo [$kept]; echo last >>runs"),
        say("Finished."),
      ],
    },
  });
  Object.assign(world.env, env);
  const engine = direct(world);
  await engine.start("work", { check: "test -e early" });
  let pod;
  const inPod = (script) => kubectl(["exec", "-n", namespace, pod, "--", "sh", "-c", script]);
  await eventually(async () => {
    pod = (await podsIn(namespace))[0].metadata.name;
    await inPod("test -e /home/agent/began");
  });
  return {
    ...{ world, namespace, pod },
    letGo: () => eventually(() => inPod("touch /home/agent/go")),
    async finish() {
      await engine.wait();
      const task = await world.json("status", "t1");
      expect(task).toMatchObject({ state: "done", verified: true });
      expect(world.git("show", `${task.branch}:early`)).toBe("kept");
      await eventually(async () => expect(await podsIn(namespace)).toEqual([]));
      const held = (await world.events("t1")).flatMap(
        ({ type, reason }) => (type === "task.held" && reason) || [],
      );
      const long = world.requests()[2].body.messages.at(-1).content[1].content;
      return { runs: world.git("show", `${task.branch}:runs`).split("\n"), held: held.join("\n"), long };
    },
  };
}

function expectUndisturbed(world, { runs, long }) {
  expect(runs).toEqual(["first", "long", "last"]);
  const total = Number(/total-(\d+)/.exec(long)[1]);
  expect(long).toBe(`${Array.from({ length: total }, (_, n) => `line-${n + 1}\n`).join("")}total-${total}\n`);
  expect(world.heard()).toBe("[same-shell]\n");
}

test("a deleted pod costs the running command's shell, and none of its files", async () => {
  const { world, namespace, pod, finish } = await midTask();
  await kubectl(["delete", "pod", "-n", namespace, pod, "--wait=false"]);
  const { runs, held, long } = await finish();
  expect(runs).toEqual(["first", "long", "last"]);
  expect(long).toContain("interrupted, outcome unknown");
  expect(held).toContain("The pod was deleted.");
  expect(world.heard()).toBe("[]\n");
});

test("an evicted pod that takes its workspace with it costs only the running command", async () => {
  const { world, namespace, pod, finish } = await midTask({ persistent: false });
  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: pod } };
  await kubectl(
    ["create", "--raw", `/api/v1/namespaces/${namespace}/pods/${pod}/eviction`, "-f", "-"],
    eviction,
  );
  const { runs, held } = await finish();
  expect(runs).toEqual(["first", "last"]);
  expect(held).toMatch(/The pod was evicted: Eviction API/);
  expect(JSON.stringify(world.requests()[2].body.messages.at(-1))).toMatch(
    /evicted.*restored from the last checkpoint/,
  );
});

test("a stream that is cut again and again comes back to the same shell, with every line once", async () => {
  const line = await fragileLine();
  const { world, letGo, finish } = await midTask({}, { KUBECONFIG: line.kubeconfig });
  for (let cuts = 0; cuts < 10; cuts++) {
    await eventually(() => expect(line.cut()).toBeGreaterThan(0));
    await world.json("status", "t1");
  }
  await letGo();
  expectUndisturbed(world, await finish());
});

test("a restart of the API server shows as a reason, and the command never notices", async () => {
  const { world, letGo, finish } = await midTask();
  const release = killApiServer();
  await eventually(async () =>
    expect(await world.json("status", "t1")).toMatchObject({
      state: "running",
      reason: expect.stringMatching(/^Reconnecting/),
    }),
  );
  release();
  await letGo();
  expectUndisturbed(world, await finish());
});

test("where no pod reaches the API service, no pane is marked, and doctor claims no more than it saw", async () => {
  const address = (verb) => execFileSync("ip", ["address", verb, "10.96.0.1/32", "dev", "lo"]);
  address("del");
  onTestFinished(() => void address("add"));
  const world = await createWorld({
    backend: "kubernetes",
    plays: { work: [bash("sleep 4"), say("Finished.")] },
  });
  const [task, { checks }] = await Promise.all([world.json("run", "work"), world.json("doctor")]);
  expect(task).toMatchObject({ state: "done", networkOpen: false });
  expect(checks).toContainEqual({
    name: "network",
    status: "note",
    detail: expect.stringContaining("does not prove"),
  });
});

import { describe, expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, gate } from "../support/world.ts";
import { kubectl, newNamespace, podsIn } from "./cluster.ts";

const image = process.env.PITWALL_IMAGE;

const worldWith = (kubernetes, { config, ...rest } = {}) =>
  createWorld({
    backend: "kubernetes",
    plays: { work: [bash("touch made"), say("Finished.")] },
    config: { ...config, sandbox: { ...config?.sandbox, kubernetes: { reserve: 0.02, ...kubernetes } } },
    ...rest,
  });

const showsReason = (world, pattern) =>
  eventually(async () => expect((await world.json("status", "t1")).reason).toMatch(pattern));

const serving = (port, text) => ({
  image,
  command: ["node", "-e", `http.createServer((_, out) => out.end(${text})).listen(${port}, "127.0.0.1")`],
});

test("services run beside the agent, a port is forwarded, and the open network is marked", async () => {
  const namespace = await newNamespace();
  const held = gate(say("Finished."));
  const world = await worldWith(
    { namespace },
    {
      config: {
        sandbox: { env: ["HUSH"] },
        services: {
          my_db: { ...serving(5432, "process.env.WORD"), env: { WORD: "$$(HOME)" }, ports: ["15432:5432"] },
          checked: { ...serving(6379, "`,${process.getuid()}`"), healthcheck: "curl -s localhost:6379" },
        },
      },
      plays: {
        work: [
          bash("curl -s localhost:15432 my_db:5432 checked:6379; echo ,$HUSH; test ! -e /var/run/secrets"),
          bash(
            "echo served >page; python3 -m http.server 8000 &>/dev/null & until curl -s localhost:8000/page; do sleep 0.1; done",
          ),
          held.step,
        ],
      },
    },
  );
  world.env.HUSH = "unlisted";
  await world.start("work");
  await held.reached;
  expect(world.requests()[1].body.messages.at(-1).content[0].content).toBe("$$(HOME)$$(HOME),999,unlisted\n");
  expect(JSON.stringify(await podsIn(namespace))).not.toContain("unlisted");

  const { port } = await direct(world).request("task.forward", { task: "t1", port: 8000 });
  expect(await (await fetch(`http://127.0.0.1:${port}/page`)).text()).toBe("served\n");

  await openTerminal(world, [], { cols: 80, rows: 24 }).see("open network");
  held.open();
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", networkOpen: true });
});

describe("a pod that does not start says why", () => {
  test("pending, until a node has its label", async () => {
    const world = await worldWith({ nodeSelector: { pool: "agents" } });
    await world.start("work");
    await showsReason(
      world,
      /^The pod is pending: 0\/1 nodes .*didn't match Pod's node affinity\/selector\.$/,
    );
    await kubectl(["label", "--overwrite", "node", "node", "pool=agents"]);
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", reason: null });
    await kubectl(["label", "node", "node", "pool-"]);
  });

  test.each([true, false])(
    "over quota; and with room for one pod, the agent's gives way to its check (persistent: %s)",
    async (persistent) => {
      const namespace = await newNamespace();
      await kubectl(["create", "quota", "small", "--hard=pods=0", "-n", namespace]);
      await kubectl(["wait", "quota/small", "--for=jsonpath={.status.hard.pods}=0", "-n", namespace]);
      const world = await worldWith({ namespace, persistent }, { config: { setup: "true" } });
      await world.start("work", "--check", "test -e made");
      await showsReason(world, /over its quota small, requested: pods=1, used: pods=0, limited: pods=0/);
      await kubectl(["patch", "quota", "small", "-n", namespace, "-p", '{"spec":{"hard":{"pods":"1"}}}']);
      expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
      expect(world.requests()).toHaveLength(2);
    },
  );

  test("its image cannot be pulled; and cancelling takes the pod away", async () => {
    const namespace = await newNamespace();
    const world = await worldWith({ namespace });
    world.env.PITWALL_IMAGE = "localhost/missing:1";
    await world.start("work");
    await showsReason(world, /cannot pull localhost\/missing:1: .*pullSecrets/);
    await world.json("cancel", "t1");
    await eventually(async () => expect(await podsIn(namespace)).toEqual([]));
  });

  test("its node lacks the runtime", async () => {
    const runtimeClass = {
      apiVersion: "node.k8s.io/v1",
      kind: "RuntimeClass",
      metadata: { name: "gvisor" },
      handler: "runsc",
    };
    await kubectl(["apply", "-f", "-"], runtimeClass);
    const world = await worldWith({ runtimeClass: "gvisor" });
    await world.start("work");
    await showsReason(world, /The pod is pending: .*runsc/);
  });

  test("a service fails", async () => {
    const services = { db: { image, command: ["sh", "-c", "echo no such folder; exit 3"], ports: [5432] } };
    const world = await worldWith({}, { config: { services } });
    expect(await world.json("run", "work")).toMatchObject({
      state: "paused",
      reason: expect.stringMatching(/service db .* exited with code 3: no such folder/),
    });
  });

  test("the image would have to be built", async () => {
    const world = await worldWith({});
    const { code, stderr } = await world.pitwall(["run", "work"], { env: { PITWALL_IMAGE: "" } });
    expect([code, stderr]).toEqual([2, expect.stringContaining("set sandbox.image to one that it can pull")]);
  });
});

describe("doctor", () => {
  const findings = async (world) =>
    Object.fromEntries(
      (await world.json("doctor")).checks.map(({ name, status, detail }) => [name, `${status} ${detail}`]),
    );

  test("finds the shipped role enough, and the shipped policy not enforced here", async () => {
    const namespace = await newNamespace();
    expect(await findings(await worldWith({ namespace }))).toMatchObject({
      rights: `ok all that pitwall needs, in the namespace ${namespace} of test`,
      pod: expect.stringMatching(/^ok/),
      network: expect.stringMatching(/^note open/),
    });
    expect(await podsIn(namespace)).toEqual([]);
  });

  test("names the rights that are missing", async () => {
    const namespace = await newNamespace(["--verb=create,get,list,delete", "--resource=pods,pvc"]);
    const { rights } = await findings(await worldWith({ namespace }));
    expect(rights).toMatch(/^problem .* may not: create pods\/exec, get pods\/exec, list events\n/);
    const { sandbox } = await findings(await worldWith({ namespace: "default" }));
    expect(sandbox).toMatch(/^problem [^]*cannot list resource "pods"[^]*role\.yaml/);
  });
});

import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { socketInFrontOfDocker } from "../sandbox/docker.ts";
import { available } from "../sandbox/harness.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually } from "../support/world.ts";

test.each(available.filter((name) => name === "docker"))(
  "a task says that %s is lost, waits for it, and goes on without running its command again",
  async (backend) => {
    const socket = await socketInFrontOfDocker();
    const world = await createWorld({
      backend,
      plays: { work: [bash("echo one >> log; sleep 600"), bash("echo two >> log"), say("Done.")] },
    });
    world.env.DOCKER_HOST = socket.address;
    const { start, request, wait, files } = direct(world);
    await start("work");
    await eventually(async () => expect(await files()).toEqual(["log"]));

    await socket.close();
    await eventually(async () =>
      expect(await request("task.show", { task: "t1" })).toMatchObject({
        state: "running",
        reason: expect.stringMatching(
          /stopped answering\. The workspace is kept\. .*(ENOENT|ECONNREFUSED|no such socket)/,
        ),
      }),
    );
    expect(await files()).toEqual(["log"]);

    await socket.listen();
    const { state, branch } = await wait();
    expect([state, world.git("show", `${branch}:log`)]).toEqual(["done", "one\ntwo"]);
    expect(JSON.stringify(world.requests().at(-1).body)).toContain("outcome unknown");
  },
);

import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { dockerVariants, socketInFrontOfDocker } from "../sandbox/docker.ts";
import { createWorld, eventually, gate } from "../support/world.ts";

/** A frame from a sandbox's first process that holds the free memory in KiB. */
const READING = /(?<=^\p{Cc}{8})\d{6,}(?=\n$)/u;

test.runIf(dockerVariants.length > 0)("a task waits while Docker's machine is short of memory", async () => {
  let freeKib = 500_000;
  const socket = await socketInFrontOfDocker((answer) =>
    Buffer.from(
      answer.toString("latin1").replace(READING, (real) => String(freeKib).padStart(real.length, "0")),
      "latin1",
    ),
  );
  const held = gate(say("Done."));
  const world = await createWorld({
    backend: "docker",
    plays: { first: [bash("true"), held.step], second: [say("Through.")] },
  });
  const env = { DOCKER_HOST: socket.address };
  await world.pitwall(["run", "first", "--detach"], { env });
  await held.reached;
  await world.pitwall(["run", "second", "--detach"], { env });
  await eventually(async () =>
    expect(await world.json("status", "t2")).toMatchObject({
      state: "queued",
      reason: expect.stringContaining("has less than 1 GiB free"),
    }),
  );

  freeKib = 4_000_000;
  expect(await world.json("wait", "t2")).toMatchObject({ state: "done" });
  expect(await world.json("status", "t1")).toMatchObject({ state: "running" });
  held.open();
});

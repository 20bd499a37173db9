import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { baseImage } from "../sandbox/available.ts";
import { available } from "../sandbox/harness.ts";
import { createWorld } from "../support/world.ts";

// A build has Docker's own network, and an imported plan's commits are no more trusted than an initializer's.
test.each(available.filter((backend) => backend === "docker"))(
  "a subtask's image in %s is built from the person's Dockerfile, not from the one in its base",
  async (backend) => {
    const subtasks = [{ id: "a", title: "Make a", check: "test -f a.txt" }];
    const world = await createWorld({
      backend,
      files: {
        Dockerfile: `FROM ${await baseImage()}\nLABEL pitwall.test=1\nRUN echo the-person > /author\n`,
        "agent.config.json": JSON.stringify({ sandbox: { image: "./Dockerfile" } }),
      },
      plays: {
        Letters: [bash("sed -i s/the-person/an-agent/ Dockerfile"), call("plan", { subtasks })],
        "Your subtask is a": [bash("touch a.txt; cat /author; tail -1 Dockerfile"), say("Made.")],
      },
    });
    await world.json("trust");
    expect(await world.json("run", "Letters", "--plan", "--approvals", "auto")).toMatchObject({
      state: "done",
    });
    expect(world.heard()).toBe("the-person\nRUN echo an-agent > /author\n");
  },
);

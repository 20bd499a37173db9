import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { baseImage } from "../sandbox/available.ts";
import { containersOf } from "../sandbox/docker.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

test("a question starts no service until it is acted on, and archiving leaves none", async () => {
  const db = { image: await baseImage(), command: ["python3", "-m", "http.server", "5432"], ports: [5432] };
  let during;
  const world = await createWorld({
    backend: "docker",
    config: { services: { db } },
    plays: {
      Why: [
        async () => ((during = await containers("service")), say("Because.")),
        bash("curl -sSo /dev/null -w %{http_code} db:5432"),
        say("It answers."),
      ],
    },
  });
  const engine = direct(world);
  async function containers(role) {
    const { entries } = await engine.request("task.log", { task: "t1", limit: 1000 });
    return containersOf(entries.find(({ type }) => type === "workspace.assigned").name, role);
  }

  await engine.run("Why", { mode: "question" });
  expect(during).toEqual([]);
  await engine.request("task.act", { task: "t1", pair: true });
  await engine.wait();
  expect(world.heard()).toContain("200");
  expect(await containers("service")).toHaveLength(1);
  await engine.request("task.finish", { task: "t1" });
  await engine.wait();
  expect((await engine.request("task.archive", { task: "t1" })).notices).toEqual([]);
  expect(await containers()).toEqual([]);
});

import { describe, expect, onTestFinished, test } from "vitest";
import { dockerVariants, socketInFrontOfDocker, withContainer } from "./docker.ts";
import { engineOn } from "./harness.ts";

describe.each(dockerVariants)("$title", (variant) => {
  test("notices a container that is killed from outside", async () => {
    const { box, container } = await withContainer(await engineOn(variant));
    await container.kill();
    await box.closed;
    await expect(box.run("true")).rejects.toThrow(/stopped/);
  });

  test("reads the machine's free memory through a sandbox, and not the sandbox's own quota", async () => {
    const { backend, open } = await engineOn(variant);
    const box = await open({ memoryBytes: 2 ** 27 });
    const inside = Number(/MemAvailable: +(\d+)/.exec(await box.output("cat /proc/meminfo"))[1]) * 1024;
    expect((await backend.freeMemory()) / inside).toBeCloseTo(1, 0);
  });

  test("outlasts an engine that goes away and comes back", async () => {
    const socket = await socketInFrontOfDocker();
    const { backend, open } = await engineOn(variant, { DOCKER_HOST: socket.address });
    const box = await open();
    await box.run("touch kept");
    const running = expect(box.run("sleep 1000")).rejects.toThrow(/stopped/);

    await socket.close();
    await Promise.all([box.closed, running]);
    expect(await box.limitsHit()).toEqual([]);
    await expect(open()).rejects.toThrow(/^Docker could not start the sandbox/);
    await expect(backend.stopLeftovers()).rejects.toThrow(/^Docker could not/);

    await socket.listen();
    expect(await (await open()).output("ls")).toBe("kept\n");
  });

  test("stops its own leftovers and nobody else's", async () => {
    const engine = await engineOn(variant);
    const { docker, found, box } = await withContainer(engine);
    const leave = async (Labels: Record<string, string>) => {
      const HostConfig = { NetworkMode: "none" };
      const left = await docker.createContainer({
        Image: found.Image,
        Cmd: ["sleep", "1000"],
        Labels,
        HostConfig,
      });
      onTestFinished(() => left.remove({ force: true }).catch(() => undefined));
      await left.start();
      return left;
    };
    const own = await leave(found.Labels);
    const bystander = await leave({});
    const foreign = await leave({ ...found.Labels, "pitwall.engine": "another" });
    await engine.backend.stopLeftovers();
    await expect(own.inspect()).rejects.toMatchObject({ statusCode: 404 });
    for (const other of [foreign, bystander]) expect((await other.inspect()).State.Running).toBe(true);
    expect(await box.output("echo fine")).toBe("fine\n");
  });
});

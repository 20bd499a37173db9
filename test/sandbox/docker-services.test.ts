import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { openSandbox } from "../../src/sandbox/open.ts";
import type { Service } from "../../src/sandbox/backend.ts";
import { baseImage } from "./available.ts";
import { containersOf, dockerVariants, imageAfter, missingImage, withContainer } from "./docker.ts";
import { dockerClient, engineOn, eventually } from "./harness.ts";
import { spawnEngine } from "./spawn-engine.ts";
import { specFor } from "./spec.ts";

/** Like a stock database, it takes over its data folder, gives up root, and only then listens. */
const DATABASE = `
mkdir -p /data; chown daemon /data; chmod 700 /data; echo "$GREETING" >/data/row
exec setpriv --reuid daemon --regid daemon --clear-groups python3 -m http.server -d /data 5432`;

async function database(overrides: Partial<Service> = {}): Promise<Service> {
  return {
    name: "db",
    image: await baseImage(),
    env: { GREETING: "hello" },
    command: ["bash", "-ec", DATABASE],
    ports: [{ published: 15432, target: 5432 }],
    healthcheck: null,
    ...overrides,
  };
}

describe.each(dockerVariants.slice(0, 1))("services", (variant) => {
  test("each sandbox has its own, ready at once, by name and at the published port", async () => {
    const { open } = await engineOn(variant);
    for (const GREETING of ["first", "second"]) {
      const box = await open({ workspace: GREETING, services: [await database({ env: { GREETING } })] });
      expect(await box.output("curl -sS db:5432/row localhost:15432/row")).toBe(`${GREETING}\n`.repeat(2));
    }
  });

  test("one with a health check is ready only once that passes", async () => {
    // Each try leaves a mark, and the third passes.
    const healthcheck = ["bash", "-c", "echo try >>/data/tries; (($(wc -l </data/tries) >= 3))"];
    const box = await (await engineOn(variant)).open({ services: [await database({ healthcheck })] });
    expect(await box.output("curl -sS db:5432/tries")).toBe("try\n".repeat(3));
  });

  test("one starts after those that it needs, with its entry point and other names", async () => {
    const proxy = await database({
      name: "copy",
      aliases: ["replica"],
      dependsOn: ["db"],
      entrypoint: ["bash", "-ec"],
      command: [`GREETING=$(curl -fsS db:5432/row); ${DATABASE.replace("5432", "5433")}`],
      ports: [{ published: 5433, target: 5433 }],
    });
    const box = await (await engineOn(variant)).open({ services: [await database(), proxy] });
    expect(await box.output("curl -sS replica:5433/row")).toBe("hello\n");
  });

  test("an image that is there serves its own platform only", async () => {
    const [docker, image] = [await dockerClient(), await missingImage()];
    const base = docker.getImage(await baseImage());
    await base.tag({ repo: image.replace(/:1$/, ""), tag: "1" });
    onTestFinished(() => docker.getImage(image).remove());
    const { open } = await engineOn(variant);
    const on = async (architecture: string) =>
      open({
        workspace: architecture,
        services: [await database({ image, platform: { os: "linux", architecture } })],
      });
    await expect(on("s390x")).rejects.toThrow(`${image} for linux/s390x is not on this Docker engine`);
    const box = await on((await base.inspect()).Architecture);
    expect(await box.output("curl -sS db:5432/row")).toBe("hello\n");
  });

  test("they are confined, and go with the sandbox, volumes included", async () => {
    const services = [await database({ image: await imageAfter("true", ["VOLUME /data"]) })];
    const { docker, box, workspace, found } = await withContainer(await engineOn(variant), { services });
    const [service] = await containersOf(workspace, "service");
    expect((await docker.getContainer(service.Id).inspect()).HostConfig).toMatchObject({
      NetworkMode: `container:${found.Id}`,
      Memory: specFor().memoryBytes,
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges"],
    });
    const volume = docker.getVolume(service.Mounts[0].Name);
    await volume.inspect();
    await box.stop();
    expect(await containersOf(workspace)).toEqual([]);
    await expect(volume.inspect()).rejects.toMatchObject({ statusCode: 404 });
  });

  test("those of a killed engine are cleared as leftovers", async () => {
    const { host, backend } = await engineOn(variant);
    const spec = { workspace: randomUUID(), services: [await database()] };
    const { child, exited } = await spawnEngine({
      name: "docker",
      host,
      spec,
      first: "true",
      second: "sleep 1000",
    });
    expect(await containersOf(spec.workspace, "service")).toHaveLength(1);
    child.kill("SIGKILL");
    await exited;
    await backend.stopLeftovers();
    expect(await containersOf(spec.workspace)).toEqual([]);
  });

  test("one that exits shows the end of its log, and nothing is left", async () => {
    const workspace = randomUUID();
    const command = ["bash", "-c", "printf '\\e[31mset a password\\n' >&2; exit 3"];
    const opening = (await engineOn(variant)).open({ workspace, services: [await database({ command })] });
    await expect(opening).rejects.toThrow(/service db .* exited with code 3.\n {2}set a password$/);
    expect(await containersOf(workspace)).toEqual([]);
  });

  test("waiting for one can be aborted", async () => {
    const { backend } = await engineOn(variant);
    const spec = specFor({
      workspace: randomUUID(),
      services: [await database({ command: ["sleep", "1000"] })],
    });
    const abort = new AbortController();
    const opening = openSandbox(backend, spec, { onProgress() {}, signal: abort.signal });
    await eventually(() => containersOf(spec.workspace, "service")).toMatchObject([{ State: "running" }]);
    abort.abort(new Error("changed my mind"));
    await expect(opening).rejects.toThrow("changed my mind");
    expect(await containersOf(spec.workspace)).toEqual([]);
  });

  test("two on one port, or a bad name, are refused", async () => {
    const { open } = await engineOn(variant);
    const services = [await database(), await database({ name: "replica" })];
    await expect(open({ services })).rejects.toThrow(/db and replica both use port/);
    await expect(open({ services: [await database({ name: "a b" })] })).rejects.toThrow(
      /cannot name a service/,
    );
  });
});

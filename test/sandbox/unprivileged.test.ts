import { chmodSync, chownSync, readdirSync, statSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { baseImage } from "./available.ts";
import { socketInFrontOfDocker } from "./docker.ts";
import { engineOn, isolating, type Variant } from "./harness.ts";
import { MIB, takeMemory, takeProcesses } from "./loads.ts";
import { spawnEngine } from "./spawn-engine.ts";

/** Root would pass by accident, so it runs the engine as someone whom neither the host nor the image knows. */
const stranger = process.getuid?.() === 0 ? { uid: 61_234, gid: 61_234 } : null;
const uid = stranger?.uid ?? process.getuid?.();

async function personsHost(variant: Variant) {
  const { host } = await engineOn(variant);
  if (!stranger) return host;
  chownSync(host.folder, stranger.uid, stranger.gid);
  const env = { PATH: "/usr/bin:/bin", HOME: host.folder, PITWALL_BASE_IMAGE: host.env.PITWALL_BASE_IMAGE };
  if (variant.name !== "docker") return { ...host, env };

  await baseImage();
  const socket = await socketInFrontOfDocker();
  for (const file of [path.dirname(socket.file), socket.file]) {
    chownSync(file, stranger.uid, stranger.gid);
    chmodSync(file, 0o700);
  }
  return { ...host, env: { ...env, DOCKER_HOST: socket.address } };
}

describe.each(isolating)("a person who is not root, on $title", (variant) => {
  test("owns the workspace and the cache, and can remove what an agent locked", async () => {
    const host = await personsHost(variant);
    const first = `
      git init -q -b main && whoami >/cache/file
      mkdir -p locked/in ~/locked/in; chmod 500 locked ~/locked
      [[ -O . && -O .git && -O /cache && -s /cache/file && $UID != 0 ]] && echo mine`;
    const job = { name: variant.name, host, spec: { cache: "project" }, first, second: "true" };
    const { output, exited } = await spawnEngine(job, stranger ?? {});
    expect(output).toBe("mine\n");
    expect(await exited).toEqual([0, null]);

    const left = readdirSync(host.folder, { recursive: true }).filter((name) => name.includes("/"));
    expect(left.map((name) => [name, statSync(path.join(host.folder, name)).uid])).toEqual(
      variant.dockerWorkspaces === "volume" ? [] : [["caches/project", uid]],
    );
  });

  test("gets the limits that the backend claims for them", async () => {
    const spec = { memoryBytes: 96 * MIB, processes: 40 };
    const first = `${takeMemory(128)}; ${takeProcesses(60)}`;
    const job = { name: variant.name, host: await personsHost(variant), spec, first, second: ":" };
    const { output, hit, limits, exited } = await spawnEngine(job, stranger ?? {});
    expect(output).not.toContain("got it");
    expect(output.includes("refused")).toBe(limits.processes.enforced);
    expect(hit).toEqual(["memory", "processes"].filter((limit) => limits[limit].enforced));
    expect(await exited).toEqual([0, null]);
  });
});

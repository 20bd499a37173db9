import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { hostname, release } from "node:os";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connectToDocker, connectToFirst } from "../../src/sandbox/backends/docker/client.ts";
import { dockerEndpoints } from "../../src/sandbox/backends/docker/endpoints.ts";
import { chooseBackend } from "../../src/sandbox/registry.ts";
import { hostAt } from "./available.ts";
import { temporaryFolder } from "./harness.ts";

const GIB = 2 ** 30;

/** A socket that describes an engine, and has fixed answers at other paths. */
async function engineSaying(info: object = {}, answers: Record<string, object> = {}) {
  const socket = path.join(temporaryFolder(), "docker.sock");
  const local = { ServerVersion: "1", OSType: "linux", NCPU: 2, MemTotal: 9 * GIB };
  answers["/info"] = { ...local, Name: hostname(), KernelVersion: release(), ...info };
  const server = createServer(({ url }, response) => {
    const answer = answers[url.replace(/\?.*/, "")];
    response.writeHead(answer ? 200 : 404).end(JSON.stringify(answer));
  }).listen(socket);
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return `unix://${socket}`;
}

function homeWith(currentContext: string, contexts: Record<string, string>) {
  const home = temporaryFolder();
  const write = (file: string, content: object) => {
    mkdirSync(path.dirname(`${home}/.docker/${file}`), { recursive: true });
    writeFileSync(`${home}/.docker/${file}`, JSON.stringify(content));
  };
  write("config.json", { currentContext });
  for (const [Name, Host] of Object.entries(contexts)) {
    const id = createHash("sha256").update(Name).digest("hex");
    write(`contexts/meta/${id}/meta.json`, { Name, Endpoints: { docker: { Host } } });
  }
  return home;
}

const connectWith = (env: Record<string, string>) => connectToDocker(hostAt(temporaryFolder(), { env }));

test("DOCKER_HOST comes before DOCKER_CONTEXT, and that before the current context", async () => {
  const [DOCKER_HOST, chosen, current] = await Promise.all([engineSaying(), engineSaying(), engineSaying()]);
  const HOME = homeWith("current", { chosen, current });
  expect(await connectWith({ HOME, DOCKER_CONTEXT: "chosen", DOCKER_HOST })).toMatchObject({
    address: DOCKER_HOST,
  });
  expect(await connectWith({ HOME, DOCKER_CONTEXT: "chosen" })).toMatchObject({ address: chosen });
  expect(await connectWith({ HOME })).toMatchObject({ address: current });
  const DOCKER_CONFIG = `${homeWith("chosen", { chosen })}/.docker`;
  expect(await connectWith({ HOME, DOCKER_CONFIG })).toMatchObject({ address: chosen });
});

test("a setting that leads nowhere is reported, though another engine answers", async () => {
  const stopped = `unix://${temporaryFolder()}/docker.sock`;
  const HOME = homeWith("current", { stopped, current: await engineSaying() });
  expect(await connectWith({ HOME, DOCKER_HOST: stopped })).toMatchObject({
    fix: expect.stringContaining("DOCKER_HOST"),
  });
  expect(await connectWith({ HOME, DOCKER_CONTEXT: "stopped" })).toEqual({
    detail: expect.stringContaining(stopped),
    fix: expect.stringContaining('context "stopped"'),
  });
  expect(await connectWith({ HOME, DOCKER_CONTEXT: "typo" })).toMatchObject({
    detail: expect.stringContaining('"typo" is not in'),
  });
});

test("with no setting, the usual sockets are candidates, Docker's before Podman's", () => {
  const endpoints = dockerEndpoints({ HOME: homeWith("default", {}), XDG_RUNTIME_DIR: "/session" });
  expect(endpoints.map(({ address }) => address).join(" ")).toMatch(
    /^unix:...var.run.docker.sock .*session.docker.sock .*\.docker.run.*\.colima.*session.podman/,
  );
});

test("the first candidate that answers is taken, past missing and stale sockets", async () => {
  const folder = temporaryFolder();
  writeFileSync(`${folder}/stale`, "");
  const live = await engineSaying();
  const addresses = [`unix://${folder}/missing`, `unix://${folder}/stale`, live, await engineSaying()];
  const endpoints = addresses.map((address) => ({ address, origin: null, tls: null }));
  expect(await connectToFirst(endpoints, {})).toMatchObject({ address: live });
  expect(await connectToFirst(endpoints.slice(0, 2), {})).toMatchObject({
    detail: expect.stringContaining("stale"),
  });
});

test.each([
  ["on this kernel", {}, true],
  ["in Docker Desktop", { OperatingSystem: "Docker Desktop" }, false],
  ["in another virtual machine", { KernelVersion: "other", Name: "colima" }, false],
  ["under SELinux", { SecurityOptions: ["name=selinux"] }, false],
])("an engine %s", async (_where, info, sharesFolders) => {
  expect(await connectWith({ DOCKER_HOST: await engineSaying(info) })).toMatchObject({ sharesFolders });
});

const backendAt = (DOCKER_HOST: string) =>
  chooseBackend("docker", hostAt(temporaryFolder(), { env: { DOCKER_HOST } }));

test("with no sandbox to ask, free memory is what the engine's containers leave", async () => {
  const address = await engineSaying(
    { MemTotal: 8 * GIB },
    {
      "/containers/json": [{ Id: "busy" }, { Id: "gone" }],
      "/containers/busy/stats": { memory_stats: { usage: 5 * GIB, stats: { inactive_file: 2 * GIB } } },
    },
  );
  expect(await (await backendAt(address)).freeMemory()).toBe(4.5 * GIB);
});

test.each([
  ["as root", false, "cgroupfs", ["cpu", "io", "memory", "pids"], [true, true, true]],
  ["rootless", true, "systemd", ["cpu", "memory", "pids"], [true, true, true]],
  ["rootless without the cpu controller", true, "systemd", ["memory", "pids"], [false, true, true]],
  ["rootless without systemd", true, "cgroupfs", ["cpu", "memory", "pids"], [false, false, false]],
])("Podman on cgroup v2, %s", async (_how, rootless, cgroupManager, cgroupControllers, enforced) => {
  const address = await engineSaying(
    { BuildahVersion: "1.28.2", CgroupVersion: "2", CpuCfsQuota: false, MemoryLimit: true, PidsLimit: true },
    { "/v4.0.0/libpod/info": { host: { cgroupManager, cgroupControllers, security: { rootless } } } },
  );
  const { cpus, memory, processes } = (await backendAt(address)).limits;
  expect([cpus, memory, processes].map((limit) => limit.enforced)).toEqual(enforced);
});

test("a rootless engine runs sandboxes as its root, and claims only the limits that it has", async () => {
  const env = { DOCKER_HOST: await engineSaying({ SecurityOptions: ["name=rootless"], PidsLimit: true }) };
  expect(await connectWith(env)).toMatchObject({ user: { uid: 0, gid: 0 } });
  const { limits } = await chooseBackend("docker", hostAt(temporaryFolder(), { env }));
  expect(limits).toMatchObject({ memory: { enforced: false }, processes: { enforced: true } });
});

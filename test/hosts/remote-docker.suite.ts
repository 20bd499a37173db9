import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync } from "node:fs";
import { connect } from "node:net";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { connectToDocker } from "../../src/sandbox/backends/docker/client.ts";
import { bash, say } from "../../src/standin/script.ts";
import { hostAt } from "../sandbox/available.ts";
import { dockerClient, engineOn, temporaryFolder } from "../sandbox/harness.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";
import { networkTo } from "./network.ts";

const { PITWALL_TEST_SSH_PORT, PITWALL_TEST_TLS_HOST, PITWALL_TEST_TLS_CERTS } = process.env;
if (!PITWALL_TEST_SSH_PORT) throw new Error("Run this under scripts/with-remote-docker.sh.");

const DOCKER = { name: "docker", dockerWorkspaces: "auto" } as const;
const TLS = {
  DOCKER_HOST: PITWALL_TEST_TLS_HOST,
  DOCKER_TLS_VERIFY: "1",
  DOCKER_CERT_PATH: PITWALL_TEST_TLS_CERTS,
};

const connectWith = (env: object) =>
  connectToDocker(hostAt(temporaryFolder(), { env: { PATH: process.env.PATH, ...env } }));

const networkToPort = (port: string) =>
  networkTo(() => connect({ host: "127.0.0.1", port: +port, noDelay: true }));

async function sshNetwork() {
  const network = await networkToPort(PITWALL_TEST_SSH_PORT);
  return Object.assign(network, { address: `ssh://root@build-host:${network.port}` });
}

/** Several calls in one reply. */
const batch = (...commands: string[]) => ({
  calls: commands.map((command) => ({ name: "bash", input: { command } })),
});

const untilHeld = (world) =>
  eventually(async () =>
    expect(await direct(world).request("task.show", { task: "t1" })).toMatchObject({
      state: "running",
      reason: expect.stringContaining("Waiting for docker"),
    }),
  );

test("the host has none of the engine's folders, and says so when asked to mount one", async () => {
  const folders = [temporaryFolder(), assetPath("package.json")];
  const look = `${folders.map((folder) => `ls -d '${folder}';`).join("")} hostname`;
  expect(execFileSync("ssh", ["build-host", look], { encoding: "utf8", stdio: "pipe" })).toBe("build-host\n");
  const { open } = await engineOn({ name: "docker", dockerWorkspaces: "folder" });
  await expect(open()).rejects.toThrow(/cannot mount a folder of this machine/);
});

test("sandboxes share logins within sshd's limit, and the host's free memory is read", async () => {
  const network = await sshNetwork();
  const { open, backend } = await engineOn(DOCKER, { DOCKER_HOST: network.address });
  const boxes = await Promise.all(["a", "b", "c"].map((workspace) => open({ workspace })));
  for (const box of boxes) expect(await box.output("echo fine")).toBe("fine\n");
  // Each has six streams, and a few more connections serve requests.
  expect(network.connections).toBeGreaterThanOrEqual(3);
  expect(network.connections).toBeLessThanOrEqual(5);
  const { MemTotal } = await (await dockerClient()).info();
  expect(await backend.freeMemory()).toSatisfy((free) => free > 0 && free < MemTotal);
});

test("a host that falls silent over SSH ends its sandbox, and the next one has the same files", async () => {
  const network = await sshNetwork();
  const { open } = await engineOn(DOCKER, { DOCKER_HOST: network.address });
  const box = await open();
  await box.run("touch kept");

  network.fallSilent();
  await expect(box.run("sleep 1000")).rejects.toThrow(/stopped/);
  await box.closed;
  expect(await (await open()).output("ls")).toBe("kept\n");
});

test("a host that ssh does not know is refused, with no question", async () => {
  const unknown = await connectWith({ DOCKER_HOST: `ssh://127.0.0.1:${PITWALL_TEST_SSH_PORT}` });
  expect(unknown).toEqual({
    detail: expect.stringContaining("Host key verification failed"),
    fix: expect.stringContaining(`ssh -p ${PITWALL_TEST_SSH_PORT} 127.0.0.1`),
  });
  expect(await connectWith({ DOCKER_HOST: "ssh://build-host/no/such.sock" })).toMatchObject({
    detail: expect.stringContaining("/no/such.sock: connect"),
    fix: expect.stringContaining("docker info"),
  });
});

test("a task logs in with the ssh-agent of the shell that starts it, not the engine's", async () => {
  const world = await createWorld({ backend: "docker", plays: { work: [bash("hostname")] } });
  const { run } = direct(world);
  const { DOCKER_HOST } = world.env;
  world.env.DOCKER_HOST = "ssh://build-host-by-agent";
  await expect(run("work")).rejects.toThrow(/Permission denied[^]*ssh-add/);

  world.env.SSH_AUTH_SOCK = `${temporaryFolder()}/agent`;
  const agent = spawn("ssh-agent", ["-D", "-a", world.env.SSH_AUTH_SOCK]);
  onTestFinished(() => void agent.kill());
  await once(agent.stdout, "data");
  execFileSync("ssh-add", ["-q", process.env.PITWALL_TEST_SSH_KEY], { env: world.env });
  expect(await run("work")).toMatchObject({ state: "done" });
  // The world clears up once the agent is gone.
  world.env.DOCKER_HOST = DOCKER_HOST;
});

describe("TLS", () => {
  test("a sandbox runs with the certificates that the variables name, and a silent host ends it", async () => {
    const network = await networkToPort(new URL(PITWALL_TEST_TLS_HOST).port);
    const { open } = await engineOn(DOCKER, { ...TLS, DOCKER_HOST: `tcp://127.0.0.1:${network.port}` });
    const box = await open();
    await (await box.tunnel).listen(8000, (connection) => connection.end("outside\n"));
    expect(await box.output("touch kept; cat </dev/tcp/127.0.0.1/8000")).toBe("outside\n");

    network.fallSilent();
    await expect(box.run("sleep 1000")).rejects.toThrow(/stopped/);
    await box.closed;
    expect(await (await open()).output("ls")).toBe("kept\n");
  });

  test("a context that Docker made brings its own certificates", async () => {
    const env = { DOCKER_CONFIG: temporaryFolder(), PATH: process.env.PATH };
    const files = ["ca", "cert", "key"].map((name) => `${name}=${PITWALL_TEST_TLS_CERTS}/${name}.pem`);
    const endpoint = [`host=${PITWALL_TEST_TLS_HOST}`, ...files].join(",");
    execFileSync("docker", ["context", "create", "secure", "--docker", endpoint], { env, stdio: "pipe" });
    expect(await connectWith({ ...env, DOCKER_CONTEXT: "secure" })).toMatchObject({
      info: { Name: "build-host" },
    });
  });

  test.each([
    ["no client certificate", ["ca.pem"]],
    ["an unknown authority", ["cert.pem", "key.pem"]],
  ])("%s is refused, and the folder is named", async (_what, files) => {
    const DOCKER_CERT_PATH = temporaryFolder();
    for (const file of files)
      copyFileSync(`${PITWALL_TEST_TLS_CERTS}/${file}`, `${DOCKER_CERT_PATH}/${file}`);
    expect(await connectWith({ ...TLS, DOCKER_CERT_PATH })).toMatchObject({
      fix: expect.stringContaining(DOCKER_CERT_PATH),
    });
  });
});

describe("in mid-task", () => {
  test("a cut connection costs the running command and no file, and nothing runs twice", async () => {
    const network = await sshNetwork();
    const world = await createWorld({
      backend: "",
      config: { sandbox: { docker: { host: network.address } } },
      plays: { work: [bash("echo once >> runs; sleep 600"), bash("pgrep sleep; cat runs")] },
    });
    const { start, wait, files } = direct(world);
    await start("work", { check: "test -e runs" });
    await eventually(async () => expect(await files()).toContain("runs"));
    network.cut();

    expect(await wait()).toMatchObject({ state: "done", verified: true, sandbox: "docker" });
    expect(JSON.stringify(world.requests()[1].body.messages.at(-1))).toContain("outcome unknown");
    expect(world.heard()).toBe("once\n");
  });

  test("a lost host is waited for; the task moves with all but the running command, and back again", async () => {
    const network = await sshNetwork();
    const moved = gate(say("Finished here."));
    const world = await createWorld({
      backend: "docker",
      config: { sandbox: { docker: { host: network.address } } },
      plays: {
        work: [
          batch("echo first >> steps", "echo running >> steps; sleep 600"),
          bash("echo moved >> steps"),
          moved.step,
          bash("cat steps"),
        ],
      },
    });
    const { start, request, wait, resume, say: tell } = direct(world);
    await start("work");
    const readSteps = `docker ps -q --filter label=pitwall.role=sandbox | xargs -I{} docker exec {} cat steps 2>&1; true`;
    // The engine's connection runs through this process, so asking must not block it.
    const steps = async () => (await promisify(execFile)("ssh", ["build-host", readSteps])).stdout;
    await eventually(async () => expect(await steps()).toContain("first\nrunning"));
    network.lose();
    await untilHeld(world);
    expect((await request("task.diff", { task: "t1" })).patch).toMatch(/\+first\n$/);

    await request("task.pause", { task: "t1" });
    await wait();
    world.env.PITWALL_SANDBOX = "bubblewrap";
    moved.open();
    expect(await resume()).toMatchObject({ state: "done", sandbox: "bubblewrap" });
    expect(JSON.stringify(world.requests()[1].body.messages.at(-1))).toContain(
      "restored from the last checkpoint",
    );

    network.restore();
    world.env.PITWALL_SANDBOX = "docker";
    const back = await eventually(() => tell("Look again."));
    expect(back).toMatchObject({ state: "done", sandbox: "docker" });
    expect(world.heard()).toBe("first\nmoved\n");
  });

  test("a repository's choice of host counts only once it is trusted", async () => {
    const network = await sshNetwork();
    const world = await createWorld({ backend: "", plays: { work: [say("Finished.")] } });
    writeFiles(world.repo, {
      "agent.config.json": JSON.stringify({ sandbox: { docker: { host: network.address } } }),
    });
    const { run, request } = direct(world);
    const { config } = await request("project.show");
    expect(config.widenings).toEqual([`sandbox.docker.host: "${network.address}"`]);
    await run("work");
    expect(network.connections).toBe(0);
    await request("project.trust", { digest: config.digest });
    expect(await run("work")).toMatchObject({ state: "done" });
    expect(network.connections).toBeGreaterThan(0);
  });
});

import { writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { chooseBackend, probeBackends } from "../../src/sandbox/registry.ts";
import { SandboxError } from "../../src/sandbox/sandbox.ts";
import { hostAt } from "./available.ts";
import { available, temporaryFolder } from "./harness.ts";

function bareHost() {
  const folder = temporaryFolder();
  return hostAt(folder, { env: { PATH: folder, DOCKER_HOST: `unix://${folder}/docker.sock` } });
}

test("auto prefers Docker to bubblewrap", async () => {
  const { name } = await chooseBackend("auto", hostAt(temporaryFolder()));
  expect(name).toBe(available.includes("docker") ? "docker" : "bubblewrap");
});

test("auto never falls back to no sandbox, and says how to get one", async () => {
  const failure = await chooseBackend("auto", bareHost()).catch((error) => error);
  expect(failure).toBeInstanceOf(SandboxError);
  expect(failure.message).toMatch(/docker: no engine answers at .*docker\.sock[^]*bubblewrap: /);
  expect(failure.message).toMatch(/PITWALL_SANDBOX=none.*strict approvals/);
});

test("a named backend is never swapped for another", async () => {
  const host = bareHost();
  host.env.PATH = process.env.PATH ?? "";
  await expect(chooseBackend("docker", host)).rejects.toThrow(/no engine answers/);
});

test("a malformed DOCKER_HOST is reported like any other failure", async () => {
  const host = bareHost();
  host.env.DOCKER_HOST = "tcp://not a host";
  expect((await probeBackends(host))[0]).toMatchObject({
    ok: false,
    detail: expect.stringContaining("tcp://not a host (expected unix:///PATH"),
  });
});

if (process.platform === "linux") {
  test("a bubblewrap that cannot start gives its reason and the AppArmor hint", async () => {
    const host = bareHost();
    const script = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n";
    writeFileSync(path.join(host.folder, "bwrap"), script, { mode: 0o755 });
    expect((await probeBackends(host))[1]).toEqual({
      name: "bubblewrap",
      ok: false,
      detail: expect.stringContaining("uid map"),
      fix: expect.stringContaining("AppArmor"),
    });
  });
}

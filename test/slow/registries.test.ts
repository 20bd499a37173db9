import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { createProxy } from "../../src/engine/services/network/proxy.ts";
import { discoverNetwork, PROXY_PORT } from "../../src/engine/services/network/settings.ts";
import { HOME_PATH, SCRATCH_PATH } from "../../src/sandbox/backend.ts";
import { openTunnel } from "../../src/sandbox/tunnel.ts";
import { bootstrapPipe, folderWith, freePort } from "../network/support.ts";

// These reach this machine's real registries, with the tools on its PATH and empty caches.

const person = process.env as Record<string, string>;

test.each([
  ["npm install is-number", { "package.json": "{}" }],
  ["npx --yes yarn@1 add is-number --non-interactive", { "package.json": "{}" }],
  ["npx --yes @yarnpkg/cli-dist@4 add is-number", { "package.json": "{}", "yarn.lock": "" }],
  ["pip download six", {}],
  ["cargo fetch", { "Cargo.toml": 'package.name = "a"\ndependencies.itoa = "1"\n', "src/lib.rs": "" }],
  ["go mod download -modcacherw github.com/google/uuid@v1.6.0", { "go.mod": "module a\n" }],
])("%s needs no host but registries", async (command, project) => {
  const settings = discoverNetwork(person);
  const verdicts = new Map<string, boolean>();
  const decide = async (host: string, port: number) => {
    const allowed = await settings.isRegistry(host, port);
    verdicts.set(`${host}:${port}`, allowed);
    return allowed ? { allowed, named: true } : { allowed, reason: "Not a registry." };
  };
  const port = await freePort();
  await (await openTunnel(bootstrapPipe())).listen(port, createProxy({ settings: () => settings, decide }));

  const root = folderWith(settings.files);
  const relocate = (value: string) =>
    [HOME_PATH, SCRATCH_PATH].some((folder) => value.startsWith(folder))
      ? root + value
      : value.replace(`:${PROXY_PORT}`, `:${port}`);
  const env = {
    ...Object.fromEntries(
      Object.entries(settings.sandboxEnv).map(([name, value]) => [name, relocate(value)]),
    ),
    HOME: relocate(HOME_PATH),
    PATH: person.PATH,
    RUSTUP_HOME: person.RUSTUP_HOME ?? `${person.HOME}/.rustup`,
  };
  await promisify(execFile)("sh", ["-c", command], { cwd: folderWith(project), env });

  expect(verdicts.size).toBeGreaterThan(0);
  expect([...verdicts].filter(([, allowed]) => !allowed)).toEqual([]);
});

import { describe, expect, test } from "vitest";
import { forwardedEnv, combinedEnv } from "../../src/cli/ssh/bridge.ts";
import { Server } from "../../src/cli/ssh/server.ts";
import { connectToDocker } from "../../src/sandbox/backends/docker/client.ts";
import { dockerEndpoints } from "../../src/sandbox/backends/docker/endpoints.ts";
import { engineId } from "../../src/sandbox/backends/docker/storage.ts";
import { rmSync } from "node:fs";
import { scratchFolder } from "../support/world.ts";

const hostWith = (env = {}) => ({ folder: scratchFolder(), env, dockerWorkspaces: "auto" as const });

describe("a Docker host", () => {
  // With no ssh on PATH, an address that got through would fail in other words.
  test.each([
    ["ssh://-v", "cannot name a host"],
    ["ssh://-v@box", "cannot name a host"],
    ["ssh://a%20b@box", "cannot name a host"],
    ["ssh://dev:hush@box", "takes no password"],
    ["ftp://box", "expected unix:"],
    ["ssh://", "expected unix:"],
  ])("%s is refused before ssh runs", async (DOCKER_HOST, reason) => {
    const { detail } = await connectToDocker(hostWith({ DOCKER_HOST, PATH: scratchFolder() }));
    expect(detail).toContain(reason);
    expect(detail).not.toContain("hush");
  });

  test("without ssh, says to install it", async () => {
    const failure = await connectToDocker(hostWith({ DOCKER_HOST: "ssh://box", PATH: scratchFolder() }));
    expect(failure.fix).toContain("Install OpenSSH");
  });

  test("in the config outranks the variables, as an address or as a context", () => {
    const env = { DOCKER_HOST: "tcp://other", HOME: scratchFolder() };
    expect(dockerEndpoints(env, "ssh://box")).toMatchObject([{ address: "ssh://box" }]);
    expect(dockerEndpoints(env, "typo").detail).toContain('context "typo"');
  });

  test.each([
    [{}, null],
    [{ DOCKER_TLS_VERIFY: "1" }, { folder: "/me/.docker", verify: true }],
    [{ DOCKER_CERT_PATH: "/certs" }, { folder: "/certs", verify: true }],
    [{ DOCKER_TLS: "1" }, { folder: "/me/.docker", verify: false }],
    [
      { DOCKER_TLS: "1", DOCKER_TLS_VERIFY: "1" },
      { folder: "/me/.docker", verify: true },
    ],
  ])("with %o has TLS %o", (variables, tls) => {
    expect(dockerEndpoints({ DOCKER_HOST: "tcp://box", HOME: "/me", ...variables })[0].tls).toEqual(tls);
  });

  test("tells apart two machines that keep their state at the same path", () => {
    const host = hostWith();
    const first = engineId(host);
    expect(engineId(host)).toBe(first);
    rmSync(host.folder, { recursive: true });
    expect(engineId(host)).not.toBe(first);
  });
});

describe("a server", () => {
  const serverAt = (PITWALL_HOST: string, cwd = "/me/src/shop") =>
    new Server({ PITWALL_HOST, HOME: "/me" }, cwd);

  test.each([
    ["box", "box", "src/shop"],
    ["dev@box:~/work/a@b:c", "dev@box", "work/a@b:c"],
    ["box:/srv/my shop", "box", "/srv/my shop"],
    ["box:", "box", ""],
    ["dev@[::1]:shop", "dev@::1", "shop"],
  ])("%s is %s, in %s", (given, name, folder) => {
    expect(serverAt(given)).toMatchObject({ name, folder });
  });

  test("a folder outside the home keeps its whole path", () => {
    expect(serverAt("box", "/media/shop").folder).toBe("/media/shop");
  });

  test.each(["-v", "dev@-v", "a b", "box;ls", "ssh://box", "box:2222", ":shop", "box:a\nb"])(
    "%j is refused",
    (given) => {
      expect(() => serverAt(given)).toThrow(/cannot name a server/);
    },
  );

  test("gets the key with its gateway or neither, and no other variable", () => {
    const own = { PATH: "/there", ANTHROPIC_AUTH_TOKEN: "theirs", ANTHROPIC_BASE_URL: "their gateway" };
    const laptop = { PATH: "/here", TOKEN: "hush", ANTHROPIC_BASE_URL: "my gateway" };
    expect(forwardedEnv(laptop)).toEqual({});
    expect(combinedEnv(own, laptop)).toEqual(own);
    expect(combinedEnv(own, { ANTHROPIC_API_KEY: "mine" })).toEqual({
      PATH: "/there",
      ANTHROPIC_API_KEY: "mine",
    });
  });
});

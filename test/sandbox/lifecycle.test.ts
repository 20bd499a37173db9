import { describe, expect, test } from "vitest";
import { chooseBackend } from "../../src/sandbox/registry.ts";
import { openSandbox } from "../../src/sandbox/open.ts";
import { engineOn, uniqueSleep, variants } from "./harness.ts";
import { specFor } from "./spec.ts";

const quietly = { onProgress: () => undefined };

describe.each(variants)("workspaces on $title", (variant) => {
  test("start empty, with a home outside, a name for the user and a working git", async () => {
    const box = await (await engineOn(variant)).open({ env: { GIVEN: "a 'b'\nc" } });
    expect(await box.output('ls -A; echo "$GIVEN"')).toBe("a 'b'\nc\n");
    const { stderr, exitCode } = await box.control.run(`
      set -e
      [[ $HOME != "$PWD"* ]]
      touch ~/file "$(mktemp -p ~)"
      whoami
      git init -q -b main
      git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m first`);
    expect({ stderr, exitCode }).toEqual({ stderr: "", exitCode: 0 });
  });

  test("outlive their sandbox, which stops before the next one starts", async () => {
    const { host, open } = await engineOn(variant);
    const first = await open();
    const job = uniqueSleep();
    await first.run(`echo kept >file; setsid ${job} &`);
    const second = await openSandbox(await chooseBackend(variant.name, host), specFor(), quietly);
    await expect(first.run("true")).rejects.toThrow(/stopped/);
    const { stdout } = await second.control.run("cat file; ps -Ao args=");
    expect(stdout.toString()).toMatch(/^kept\n/);
    expect(stdout.toString()).not.toContain(job);
  });

  test("can be removed, read-only folders included, and others stay", async () => {
    const { backend, open } = await engineOn(variant);
    const [box, other] = await Promise.all([open(), open({ workspace: "other" })]);
    await box.run("mkdir -p locked/in; chmod 500 locked");
    await other.run("touch mine");
    await backend.removeWorkspace("main");
    await box.closed;
    await backend.removeWorkspace("main");
    await backend.stopLeftovers();
    expect(await (await open()).output("ls")).toBe("");
    expect(await other.output("ls")).toBe("mine\n");
  });

  test("are listed while they exist, without caches or another engine's", async () => {
    const { backend, open } = await engineOn(variant);
    await (await engineOn(variant)).open({ workspace: "foreign" });
    await (await open({ cache: "project" })).stop();
    expect(await backend.listWorkspaces()).toEqual(["main"]);
    await backend.removeWorkspace("main");
    expect(await backend.listWorkspaces()).toEqual([]);
  });

  const sharesOneCache = async () => {
    const { backend, open } = await engineOn(variant);
    const using = (workspace, cache) => open({ workspace, cache, env: { CACHE: backend.cachePath(cache) } });
    const [first, second, other] = await Promise.all([
      using("a", "ours"),
      using("b", "ours"),
      using("c", "theirs"),
    ]);
    await first.run('echo package >"$CACHE/file"');
    expect(await second.output('cat "$CACHE/file"')).toBe("package\n");
    expect(await other.output('ls -A "$CACHE"')).toBe("");
    await expect(open({ cache: "../up" })).rejects.toThrow(/cannot name a cache/);
  };

  const hasPrivateCaches = async () => {
    const { backend, open } = await engineOn(variant);
    const first = await open({ workspace: "a", cache: "ours" });
    await first.run("echo package >/cache/file");
    const filler = await open({ workspace: "filler", cache: "ours", fillsCacheFrom: "a", disposable: true });
    await filler.run("cp /cache/file /shared-cache/");
    await backend.removeWorkspace("filler");

    const second = await open({ workspace: "b", cache: "ours" });
    expect(await second.output("echo changed >/shared-cache/file")).toContain("Read-only file system");
    expect(await second.output("ls -A /cache; cat /shared-cache/file")).toBe("package\n");
    await backend.removeWorkspace("b");
    const other = await open({ workspace: "c", cache: "theirs" });
    expect(await other.output("ls -A /shared-cache")).toBe("");
    await backend.removeWorkspace("c");

    await first.stop();
    expect(await (await open({ workspace: "a", cache: "ours" })).output("ls /cache")).toBe("file\n");
    await backend.removeWorkspace("a");
    expect(await (await open({ workspace: "a", cache: "ours" })).output("ls /cache")).toBe("");
    await expect(open({ cache: "../up" })).rejects.toThrow(/cannot name a cache/);
  };

  if (variant.name === "none") test("share a cache by its name", sharesOneCache);
  else test("have a private cache, and can only read the shared one", hasPrivateCaches);

  test("refuse a name that is a path, and a start that was aborted", async () => {
    const { backend } = await engineOn(variant);
    await expect(openSandbox(backend, specFor({ workspace: "../up" }), quietly)).rejects.toThrow(
      /cannot name/,
    );
    await expect(backend.removeWorkspace("")).rejects.toThrow(/cannot name/);
    const abort = new AbortController();
    const opening = openSandbox(backend, specFor(), { ...quietly, signal: abort.signal });
    abort.abort(new Error("changed my mind"));
    await expect(opening).rejects.toThrow("changed my mind");
  });
});

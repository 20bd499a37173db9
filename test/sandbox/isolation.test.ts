import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import path from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { WORKSPACE_PATH } from "../../src/sandbox/sandbox.ts";
import {
  engineOn,
  eventually,
  isolating,
  sandboxOn,
  temporaryFolder,
  uniqueSleep,
  variants,
} from "./harness.ts";

describe.each(variants)("what is inherited on $title", (variant) => {
  test("no variable of the engine's or the client's", async () => {
    vi.stubEnv("ENGINE_SECRET", "hush");
    onTestFinished(() => void vi.unstubAllEnvs());
    const box = await (await engineOn(variant, { CLIENT_SECRET: "hush" })).open();
    const seen = (await box.output("env")) + (await box.control.run("env")).stdout.toString();
    expect(seen).toContain("TERM=");
    expect(seen).not.toMatch(/hush|DOCKER_|__pw/);
  });

  test("no descriptor, though other terminals are open", async () => {
    const { open } = await engineOn(variant);
    await open({ workspace: "other" });
    const box = await open();
    // The fourth is the one that ls reads the folder with.
    expect(await box.output("ls -1 /dev/fd/")).toBe("0\n1\n2\n3\n");
    expect((await box.control.run("ls /dev/fd/")).stdout.toString()).toBe("0\n1\n2\n3\n");
  });
});

describe.each(isolating)("isolation on $title", (variant) => {
  test("has a loopback of its own and no other network, or says that it has", async () => {
    const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const { open, networkIsOpen } = await engineOn(variant);
    const box = await open();
    const { port } = server.address() as AddressInfo;
    expect(await box.output(`(: </dev/tcp/127.0.0.1/${port})`)).toContain("Connection refused");
    expect(await box.output("getent ahostsv4 localhost || getent hosts localhost")).toContain("localhost");
    const routes = await box.output("tail -n +2 /proc/net/route");
    // A pod has a route, which only a policy closes. The test cluster enforces none, and the backend must say so.
    if (variant.name === "kubernetes") await eventually(() => networkIsOpen).toEqual([true]);
    else expect(routes).toBe("");
  });

  test("has no capabilities and can gain none", async () => {
    const status = await (await sandboxOn(variant)).output("cat /proc/self/status");
    for (const set of ["CapPrm", "CapEff", "CapBnd"]) expect(status).toMatch(new RegExp(`${set}:\t0+\n`));
    expect(status).toContain("NoNewPrivs:\t1");
  });

  test("shows neither the person's files nor the engine's", async () => {
    const home = temporaryFolder();
    const { host, open } = await engineOn(variant, { HOME: home });
    const secrets = [path.join(home, "key"), path.join(host.folder, "journal")];
    for (const file of secrets) writeFileSync(file, "hush");
    const box = await open();
    const args = [...secrets, assetPath("package.json"), "/etc/passwd"];
    const { stdout } = await box.control.run('for file; do [[ -e $file ]] && echo "$file"; done', { args });
    expect(stdout.toString()).toBe("/etc/passwd\n");
    expect(box.shell.cwd).toBe(WORKSPACE_PATH);
  });

  test("follows no symlink out, while it runs or when its workspace is removed", async () => {
    const outside = temporaryFolder();
    writeFileSync(path.join(outside, "key"), "hush");
    const { backend, open } = await engineOn(variant);
    const box = await open({ env: { OUTSIDE: outside } });
    await box.run(
      'for place in . ~ /tmp; do ln -s "$OUTSIDE" $place/link; done; mkdir locked; cp -P link locked; chmod 500 locked',
    );
    const script = "cat link/key; echo changed >link/key; touch link/new";
    expect(await box.output(script)).not.toContain("hush");
    expect((await box.control.run(script)).stdout.toString()).toBe("");
    await backend.removeWorkspace("main");
    expect(readdirSync(outside)).toEqual(["key"]);
    expect(readFileSync(path.join(outside, "key"), "utf8")).toBe("hush");
  });

  test("cannot write on another sandbox's terminal", async () => {
    const { open } = await engineOn(variant);
    const [other, box] = await Promise.all([open({ workspace: "other" }), open()]);
    await box.run(
      'for file in /dev/pts/[0-9]* /proc/[0-9]*/fd/1; do [[ -c $file ]] && echo $((6 * 7))x >"$file"; done',
    );
    await other.run("echo $((6 * 7))y");
    await eventually(box.shown).toContain("42x");
    await eventually(other.shown).toContain("42y");
    expect(other.shown()).not.toContain("42x");
  });

  test("is reached through its tunnel", async () => {
    const box = await sandboxOn(variant);
    await (await box.tunnel).listen(8000, (connection) => connection.end("outside\n"));
    expect(await box.output("cat </dev/tcp/127.0.0.1/8000")).toBe("outside\n");
  });

  test("shows nothing of another sandbox", async () => {
    const { open } = await engineOn(variant);
    const other = await open({ workspace: "other" });
    const job = uniqueSleep();
    expect((await other.run(`${job} & touch theirs ~/theirs /tmp/theirs /dev/shm/theirs`)).exitCode).toBe(0);
    const box = await open();
    expect(await box.output("find . ~ /tmp /dev/shm -name theirs")).toBe("");
    expect(await box.count(job)).toBe(0);
    expect(await box.output("ls -l /proc/[0-9]*/fd 2>/dev/null")).not.toContain("ptmx");
  });

  test("outlives a command that signals every bash inside", async () => {
    const box = await sandboxOn(variant);
    await box.run("kept=1; pkill -x bash");
    expect(await box.output("echo $kept")).toBe("1\n");
    expect((await box.control.run("echo fine")).stdout.toString()).toBe("fine\n");
  });
});

test("without a sandbox there is no tunnel, and it says why", async () => {
  const box = await (await engineOn({ name: "none", dockerWorkspaces: "auto" })).open();
  await expect(box.tunnel).rejects.toThrow(/this machine's own network/);
});

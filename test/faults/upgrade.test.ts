import { execFile } from "node:child_process";
import { cpSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { connect } from "../../src/cli/shared/connect.ts";
import { PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { openCockpit } from "../cockpit/session.ts";
import { createWorld, gate, WITHOUT_CACHE } from "../support/world.ts";

test("a busy engine outlives its install, and gives way to the new one when it is idle", async () => {
  const first = gate(bash("echo one > log"));
  const grep = call("grep", { pattern: "main" });
  const world = await createWorld({
    files: { "main.py": "def main(): pass\n" },
    plays: { work: [first.step, grep, say("Done.")], more: [bash("echo two > more"), say("Done.")] },
  });
  const install = path.join(world.folder, "old install");
  mkdirSync(install);
  const shipped = ["dist", "prompts", "sandbox-images", "package.json"];
  for (const name of shipped) cpSync(assetPath(name), path.join(install, name), WITHOUT_CACHE);
  symlinkSync(assetPath("node_modules"), path.join(install, "node_modules"));
  const old = [path.join(install, "dist", "pitwall.js"), "run", "work", "--detach"];
  await promisify(execFile)(process.execPath, old, { cwd: world.repo, env: world.env });
  await first.reached;

  rmSync(install, { recursive: true });
  const client = await connect({ cwd: world.repo, env: world.env, channel: "cockpit" });
  const hello = { protocol: PROTOCOL_VERSION, channel: "test", cwd: world.repo, env: world.env };
  const { pid, notice } = await client.request("hello", hello);
  expect(notice).toMatch(/upgraded while its engine ran/);
  await client.request("task.start", { goal: "more", check: "test -e more" });
  expect(await client.request("task.wait", { task: "t2" })).toMatchObject({ state: "done", verified: true });
  const { branch } = await client.request("task.show", { task: "t2" });
  expect(await client.request("why", { target: "more:1", at: branch })).toMatchObject({ certainty: "exact" });
  await expect(client.request("search", { query: "main" })).rejects.toThrow(/index is off.*upgraded/);
  const { url } = await client.request("remote.on", { address: { port: 0 } });
  expect((await fetch(new URL("/page.js", url))).status).toBe(200);
  await client.request("remote.off", {});
  expect(await world.pitwall(["status"])).toMatchObject({ code: 0, stderr: `${notice}\n` });
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("upgraded while its engine ran");
  await ui.step("cockpit.quit", "[exit 0]");
  first.open();
  expect(await client.request("task.wait", { task: "t1" })).toMatchObject({ state: "done" });
  const { entries } = await client.request("task.log", { task: "t1", limit: 1000 });
  expect(JSON.stringify(entries)).toContain("since it was upgraded. Use bash.");
  client.close();

  expect(await world.pitwall(["status", "t1"])).toMatchObject({ code: 0, stderr: "" });
  const next = await connect({ cwd: world.repo, env: world.env });
  expect((await next.request("hello", { ...hello, version: "0.0.1" })).pid).not.toBe(pid);
  await expect(next.request("hello", { ...hello, version: "99.0.0" })).rejects.toThrow("The engine stopped");
});

import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import path from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { readConfig } from "../../src/engine/base/config/file.ts";
import { locateFolders } from "../../src/engine/base/folders.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, PROGRAM, scratchFolder, writeFiles } from "../support/world.ts";

const MEGABYTE = 2 ** 20;

function* endless() {
  for (;;) yield Buffer.alloc(65_536, "y");
}

test("input past its limit is refused or cut, even input without an end", async () => {
  const skill = `---\ndescription: Huge.\n---\n${"x".repeat(3 * MEGABYTE)}`;
  const world = await createWorld({
    files: {
      "AGENTS.md": `First rule.\n${"y".repeat(3 * MEGABYTE)}`,
      ".pitwall/skills/huge/SKILL.md": skill,
    },
  });
  for (const args of ["run -", "policy check", "deploy logs"]) {
    const child = spawn(process.execPath, [PROGRAM, ...args.split(" ")], { cwd: world.repo, env: world.env });
    Readable.from(endless()).pipe(child.stdin.on("error", () => undefined));
    const [complaint, [code]] = await Promise.all([text(child.stderr), once(child, "exit")]);
    expect([code, complaint]).toEqual([2, expect.stringMatching(/(Standard input|line 1) is over \d+ MB/)]);
  }

  const { request, start, run } = direct(world);
  await expect(start("x".repeat(200_001))).rejects.toThrow("The goal is over 200000 characters");
  await expect(request("task.show", { task: "x".repeat(1001) })).rejects.toThrow("at most 1000 characters");
  const socket = connect(locateFolders(world.env).socket).on("error", () => undefined);
  Readable.from(endless()).pipe(socket);
  expect(String(await once(socket, "data"))).toContain("32 MB at most");
  socket.destroy();

  expect(await run("work")).toMatchObject({ id: "t1", state: "done" });
  const opening = JSON.stringify(world.requests()[0].body.messages);
  expect([opening.includes("First rule."), opening.length < 40_000]).toEqual([true, true]);
  expect(JSON.stringify(await request("tools.list"))).toContain("It is over 100 KB");
});

test.each([
  ["over 1 MB", " ".repeat(MEGABYTE + 1), /at most 1 MB/],
  ["nested without end", "[".repeat(MEGABYTE), /:1: brackets are nested more than 64 deep/],
  [
    "of 80,000 keys",
    `{${Array.from({ length: 80_000 }, (_, key) => `"k${key}":0`).join()}}`,
    /unknown key "k0"/,
  ],
  ["with one huge key", `{"${"k".repeat(MEGABYTE - 9)}":0}`, /unknown key "k{200}"/],
  ["in UTF-16 without a mark", Buffer.from("{}", "utf16le"), /Save it as UTF-8/],
])("a config %s is refused", (_kind, content, message) => {
  const folder = scratchFolder();
  writeFiles(folder, { config: content });
  expect(() => readConfig(path.join(folder, "config"))).toThrow(message);
});

test("a request far past the limit is refused in words on its way to a server too", async () => {
  const world = await createWorld();
  const child = spawn(process.execPath, [PROGRAM, "engine", "stdio"], { cwd: world.repo, env: world.env });
  onTestFinished(() => void child.stdin.end());
  let heard = "";
  child.stdout.on("data", (chunk) => (heard += chunk));
  child.stdin.write(`{"id":7,"command":"task.start","params":{"goal":"${"x".repeat(65 * MEGABYTE)}"}}\n`);
  await eventually(() => expect(heard).toMatch(/"id":7,.*32 MB at most/));
});

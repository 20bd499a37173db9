import { expect, test } from "vitest";
import { eventually } from "../sandbox/harness.ts";
import { workspace } from "./workspace.ts";

const fileNamedIn = (text: unknown) => /in (\/.*)\]\n$/.exec(String(text))?.[1] ?? "";

test("long output is kept whole outside the workspace, and only the newest files stay", async () => {
  const { sh, use } = await workspace();
  const cut = await use("bash", { command: "seq 100000" });
  expect(cut).not.toContain("\n50000\n");
  const path = fileNamedIn(cut);
  expect(await use("read", { path, offset: 50_000, limit: 1 })).toMatch(/^50000\t50000\n/);
  expect(String(await sh("git status --short"))).toBe("");

  for (let i = 0; i < 10; i++) await use("bash", { command: "seq 10000" });
  await expect(use("read", { path })).rejects.toThrow(/does not exist/);
  expect(String(await sh("ls ~/.pitwall/output | wc -l")).trim()).toBe("10");
});

test("of a flood, the start and the end are kept", async () => {
  const { sh, use } = await workspace();
  const cut = await use("bash", { command: "yes $(seq -s x 99) | head -c 9000000; echo; echo last" });
  expect(cut).toMatch(/The first 4 MB and the end/);
  const kept = await sh(`cat '${fileNamedIn(cut)}'`);
  expect(kept.length).toBeLessThan(4.5 * 2 ** 20);
  expect(String(kept)).toMatch(/bytes left out[^]*\nlast\n$/);
});

test("the engine's own typing is never taken for background output, also where it wraps", async () => {
  const { use } = await workspace();
  for (let length = 30; length < 130; length++) {
    await use("bash", { command: `PS1='${"x".repeat(length)}'` });
    expect(await use("bash", { command: "echo own" })).toBe("own\n");
  }
});

test("what a server prints later is told once, apart from a command's own output", async () => {
  const { sandbox, sh, use } = await workspace("mkfifo requests");
  await use("bash", { command: "PS1='changed> '; cat <> requests &" });
  await sh("echo one > requests");
  expect(await use("terminal", { timeout: 60 })).toBe("[Background jobs printed:]\none");
  await sh("echo two > requests");
  await eventually(sandbox.shown).toMatch(/two$/m);
  expect(await use("bash", { command: "echo own" })).toBe(
    "[Background jobs printed:]\ntwo\n[This command:]\nown\n",
  );
  expect(await use("terminal", { timeout: 0.1 })).toMatch(/nothing was printed/);
});

import { randomBytes } from "node:crypto";
import { PassThrough, Readable, Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { writeFiles } from "../../src/sandbox/write-files.ts";
import { eventually, sandboxOn, uniqueSleep, variants } from "./harness.ts";

describe.each(variants)("the control channel on $title", (variant) => {
  test("passes arguments as text, and returns both outputs and the exit code", async () => {
    const { control } = await sandboxOn(variant);
    const args = ["", "a b", "$(touch no); 'é\n", "-n"];
    const result = await control.run(`printf '[%s]' "$@"; ls; cat; echo oops >&2; exit 3`, { args });
    const stdout = Buffer.from(args.map((arg) => `[${arg}]`).join(""));
    expect(result).toEqual({ stdout, stderr: "oops\n", exitCode: 3 });
    await expect(control.run("true", { args: ["a\0b"] })).rejects.toThrow(/NUL/);
  });

  test("starts each script in the workspace, also while the shell is busy", async () => {
    const box = await sandboxOn(variant);
    const workspace = box.shell.cwd;
    const waiting = box.run("until [[ -e go ]]; do sleep 0.05; done");
    await box.control.run("cd /; export LEAK=1");
    expect((await box.control.run("touch go; echo $PWD$LEAK")).stdout.toString()).toBe(`${workspace}\n`);
    expect((await waiting).exitCode).toBe(0);
  });

  test("carries any bytes both ways, as buffers and as streams", async () => {
    const { control } = await sandboxOn(variant);
    for (const input of [Buffer.alloc(0), Buffer.of(0), randomBytes(300_000)]) {
      expect((await control.run("cat", { input })).stdout.equals(input)).toBe(true);
    }
    const large = randomBytes(20 * 2 ** 20);
    await control.run("cat >large", { input: { size: large.length, stream: Readable.from([large]) } });
    const output = new PassThrough();
    const received = buffer(output);
    await control.run("cat large", { output, maxOutputBytes: large.length });
    output.end();
    expect((await received).equals(large)).toBe(true);
  });

  test("writes several files at once, and goes on after one that it cannot", async () => {
    const { control } = await sandboxOn(variant);
    const folder = String((await control.run('printf %s "$PWD"')).stdout);
    const files = { "a b/large": randomBytes(300_000), "a b": "a folder", empty: "", "c/d/last": "é\n" };
    const absolute = Object.entries(files).map(([name, content]) => [`${folder}/${name}`, content]);
    await writeFiles(control, Object.fromEntries(absolute));
    for (const name of ["a b/large", "empty", "c/d/last"] as const) {
      const { stdout, exitCode } = await control.run('cat "$1"', { args: [name] });
      expect([exitCode, stdout.equals(Buffer.from(files[name]))]).toEqual([0, true]);
    }
  });

  test("does not run a script whose input is incomplete", async () => {
    const { control } = await sandboxOn(variant);
    const send = (stream: Readable, timeoutMs?: number) =>
      control.run("cat >file", { input: { size: 200_000, stream }, timeoutMs });
    await expect(send(Readable.from(["short"]))).rejects.toThrow(/early/);
    await expect(send(Readable.from([Buffer.alloc(200_001)]))).rejects.toThrow(/longer/);
    await expect(send(new PassThrough(), 100)).rejects.toThrow(/took more than/);
    expect((await control.run("ls")).stdout.toString()).toBe("");
  });

  test("ends a script that takes too long, prints too much or cannot be heard, and carries on", async () => {
    const box = await sandboxOn(variant);
    const sleep = uniqueSleep();
    const full = new Writable({ write: (_chunk, _encoding, done) => done(new Error("disk full")) });
    full.on("error", () => undefined);
    await expect(box.control.run(`${sleep} & ${sleep}`, { timeoutMs: 200 })).rejects.toThrow(
      /took more than/,
    );
    await expect(box.control.run("yes", { maxOutputBytes: 1000 })).rejects.toThrow(/more than 1000 bytes/);
    await expect(box.control.run("yes", { output: full })).rejects.toThrow(/disk full/);
    await eventually(() => box.count(sleep)).toBe(0);
  });

  test("keeps replies apart, whatever a script leaves behind", async () => {
    const { control } = await sandboxOn(variant);
    await control.run("yes & yes >&2 & kill -9 $$");
    const results = await Promise.all(
      ["a", "b", "c"].map((word) => control.run("echo $1", { args: [word] })),
    );
    expect(results.map(({ stdout }) => stdout.toString())).toEqual(["a\n", "b\n", "c\n"]);
  });
});

import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { listenInSandbox, startInSandbox } from "../../src/sandbox/piped-process.ts";
import { eventually, onePerBackend, sandboxOn, uniqueSleep } from "../sandbox/harness.ts";

const bash = (script: string, ...args: string[]) => ["bash", "-c", script, "bash", ...args];

test.each(onePerBackend)(
  "a program in $title is spoken to through its streams, and ends with all that it started",
  async (variant) => {
    const box = await sandboxOn(variant);
    const [own, other, shells] = [uniqueSleep(), uniqueSleep(), uniqueSleep()];
    const script = `echo oops >&2; $2 &
      (trap '' TERM; env -i setsid $2 &)
      while read -r line; do echo "$PWD $1 $WORD $TERM $line"; done`;
    const program = await startInSandbox(box, bash(script, "$(id) 'a", own), { WORD: "b=c *" });
    const neighbour = await startInSandbox(box, other.split(" "), {});
    const lines = createInterface({ input: program.stream })[Symbol.asyncIterator]();

    await box.run(`${shells} &`);
    await box.interrupt("echo ready; sleep 9999");
    program.stream.write("hello\n");
    expect((await lines.next()).value).toBe(`${box.shell.cwd} $(id) 'a b=c * xterm-256color hello`);
    expect(await program.errorOutput()).toBe("oops");
    await eventually(() => box.count(`\n${own}`)).toBe(2);

    await program.stop();
    expect(await box.count(`\n${own}`)).toBe(0);
    expect(await program.exited).toBeNull();
    expect([await box.count(`\n${other}`), await box.count(shells)]).toEqual([1, 1]);
    await neighbour.stop();

    // It has a listener's port, the OOM killer's preference, and a child that keeps its output open.
    const listener = await listenInSandbox(box, (connection) => connection.end("from the engine\n"));
    const crash = `cat </dev/tcp/127.0.0.1/$1 >&2; (($(</proc/self/oom_score_adj) > $2)) && kill -KILL $$`;
    const score = String((await box.control.run("cat /proc/self/oom_score_adj")).stdout);
    const crashing = await startInSandbox(
      box,
      bash(`${own} 2>&- & ${crash}`, String(listener.port), score),
      {},
    );
    expect(await crashing.exited).toBe(137);
    expect(await crashing.errorOutput()).toBe("from the engine");
    await crashing.stop();

    const missing = await startInSandbox(box, ["no-such-program"], {});
    expect([await text(missing.stream), await missing.exited]).toEqual(["", 127]);
    expect(await missing.errorOutput()).toMatch(/no-such-program: not found/);
  },
);

test("with no sandbox, what a program has started goes when the engine lets go", async () => {
  const variant = { title: "none", name: "none", dockerWorkspaces: "auto" } as const;
  const [box, observer] = [await sandboxOn(variant), await sandboxOn(variant)];
  const sleep = uniqueSleep();
  await startInSandbox(box, bash("(env -i setsid $1 &); exec $1", sleep), {});
  await eventually(() => observer.count(`\n${sleep}`)).toBe(2);
  await box.stop();
  expect(await observer.count(`\n${sleep}`)).toBe(0);
});

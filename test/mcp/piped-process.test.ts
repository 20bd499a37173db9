import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { startInSandbox } from "../../src/sandbox/piped-process.ts";
import { eventually, isolating, sandboxOn, uniqueSleep } from "../sandbox/harness.ts";

test.each(isolating)(
  "a program in $title is spoken to through its streams, and ends with its children",
  async (variant) => {
    const box = await sandboxOn(variant);
    const sleep = uniqueSleep();
    const script = `echo oops >&2; ${sleep} & while read -r line; do echo "$PWD $1 $WORD $line"; done`;
    const program = await startInSandbox(box, ["bash", "-c", script, "bash", "$(id) 'a"], { WORD: "b=c *" });
    const lines = createInterface({ input: program.stream })[Symbol.asyncIterator]();

    await box.interrupt("echo ready; sleep 9999");
    program.stream.write("hello\n");
    expect((await lines.next()).value).toBe("/workspace $(id) 'a b=c * hello");
    expect(await program.errorOutput()).toBe("oops");
    expect(await box.count(sleep)).toBeGreaterThan(0);
    await program.stop();
    await eventually(() => box.count(sleep)).toBe(0);
  },
);

import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { bytesOf, cutToFit, startWithin } from "../../src/engine/base/fit.ts";
import { roomFor } from "../../src/engine/runtimes/builtin/results.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { NEEDS_APPROVAL, printing, setUp, tokensOf } from "./harness.ts";

const window = (maxTokens: number) => ({ context: { maxTokens } });
const results = async (engine) => (await engine.events("tool.finished")).map(({ content }) => content);

test("text is cut to its bytes as they are sent, between characters", () => {
  const text = fc.string({
    unit: fc.constantFrom("a", "\n", '"', "表", "🏁", "\x01"),
    maxLength: 600,
    size: "max",
  });
  const property = fc.property(text, fc.integer({ min: 80, max: 900 }), (whole, room) => {
    for (const cut of [startWithin(whole, room), cutToFit(whole, room, "a pointer")]) {
      expect(bytesOf(cut)).toBeLessThanOrEqual(room);
      expect(cut.isWellFormed()).toBe(true);
      expect(cut === whole).toBe(bytesOf(whole) <= room);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("the room is shared among the calls, within fixed bounds", () => {
  expect([roomFor(16_000, 8000, 1), roomFor(16_000, 8000, 4)]).toEqual([19_450, 4450]);
  expect([roomFor(200_000, 0, 1), roomFor(16_000, 17_000, 1)]).toEqual([50_000, 500]);
});

test("output, errors and recalled events are cut to the room, and say where the rest is", async () => {
  const fileIn = (heard: string) => /is in (\S+)\]/.exec(heard)[1];
  const engine = await setUp({
    config: window(24_000),
    turns: [
      {
        calls: [
          bash("seq 4000; false").calls[0],
          bash("seq 5000").calls[0],
          { name: "x".repeat(60), input: {} },
        ],
      },
      ({ heard }) => bash(`wc -l <${fileIn(heard)}`),
      call("notes", { done: Array.from({ length: 900 }, (_, index) => `id${index}`) }),
    ],
  });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  const [failed, passed, , count] = await results(engine);
  expect(failed).toMatch(
    /^1\n[^]*\n\[\.\.\. [\d,]+ bytes left out \.\.\.\]\n[^]*\n4000\n\[The whole .*\n\[exit code 1\]$/,
  );
  expect(passed).toMatch(/left out[^]*\n5000\n\[The whole/);
  expect(count.trim()).toBe("4000");
  expect(await engine.windows()).toEqual(["start"]);
});

test("results that the model has not seen open the next window whole, with their images", async () => {
  const png = readFileSync(new URL("../tools/images/plain.png", import.meta.url)).toString("base64");
  const look = { name: "read", input: { path: "a.png" } };
  const engine = await setUp({
    config: window(20_000),
    turns: [
      bash(`echo ${png} | base64 -d >a.png`),
      { calls: [look, look, look, printing(300, "seen"), NEEDS_APPROVAL.calls[0]] },
    ],
  });
  await engine.run("work");
  await engine.compact();
  expect(await engine.approve()).toMatchObject({ state: "done" });

  const [, , , third, printed] = await results(engine);
  expect(third).toContain("[The image is not shown: your context window has no room for it beside");
  const last = engine.sent("turn").at(-1);
  expect(last.body.messages[0].content.filter(({ type }) => type === "image")).toHaveLength(2);
  expect(engine.prompt()).toContain(`Result: ${printed.trimEnd()}`);
  expect(tokensOf(last)).toBeLessThanOrEqual(20_000);
});

test("a new window states the shell's folder, jobs and command, and a restart puts that right", async () => {
  const engine = await setUp({
    turns: [bash("mkdir web; cd web; (sleep 9000; :) & read -r answer"), say("Ready.")],
  });
  await engine.run("work", { mode: "pairing" });
  await engine.compact();
  await engine.say("Go on.");
  expect(engine.prompt()).toMatch(
    /Your shell is in \S*\/web, and has 1 background job:\n- sleep 9000\. To stop it: kill -- -\d+\nYour last command, `mkdir web.*waiting for input/,
  );

  await engine.compact();
  await Promise.all([
    engine.crashAt("session.started"),
    engine.request("task.say", { task: "t1", text: "More." }),
  ]);
  await engine.resume();
  expect(engine.prompt()).toMatch(/sleep 9000[^]*the shell is new/);
});

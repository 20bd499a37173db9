import fc from "fast-check";
import { expect, test } from "vitest";
import { call } from "../../src/standin/script.ts";
import { setUp } from "./harness.ts";
import { survivesAnything } from "./ordeal.ts";

test("no run of replies, faults and steering gets a request refused or a task stuck", async () => {
  await fc.assert(survivesAnything(20), { seed: 4, numRuns: 10, endOnFailure: true });
}, 600_000);

const aheadOfThinking = (text) => ({
  blocks: [{ type: "text", text }, { type: "redacted_thinking" }, { type: "text", text: "Ready." }],
});

test.each([
  ["broken Unicode in a key of a call's input", call("bash", { command: "true", "\ud83d": 1 })],
  ["broken Unicode in thinking", { thinking: "\ud83d", text: "Ready." }],
  ["broken Unicode ahead of thinking", aheadOfThinking("\ud83d")],
  ["blank text ahead of thinking", aheadOfThinking(" ")],
])("%s does not poison the history", async (_case, reply) => {
  const engine = await setUp({ turns: [reply] });
  await engine.run("work");
  expect(await engine.say("More")).toMatchObject({ state: "done" });
  expect(await engine.windows()).toEqual(["start"]);
});

import { expect, test } from "vitest";
import { judgeTyping, type Policy } from "../../src/engine/services/policy/judge.ts";

const policy: Policy = { mode: "normal", allow: [], ask: [], deny: ["make release *"] };

/** The decision on the last of the answers. */
async function decide(program: string, answers: string[]) {
  return (await judgeTyping(answers.at(-1), { program, typed: answers.slice(0, -1) }, policy)).decision;
}

test.each([
  [["make release\r"]],
  [["ls\rmake release\r"]],
  [["ma", "ke rel", "ease\r"]],
  [["make \\\r", "release\r"]],
  [["goal=release\r", "make $goal\r"]],
  [["make rel", "\x04", "ease\r"]],
  [["make rel", "\x03", "ease\r"]],
  [["echo ", "\x03", "make ", "release\r"]],
  [["echo '\r", "\x03", "make \\\r", "release #'\r"]],
  [["sh <<E\r", "make release\r"]],
])("%j is denied, whoever reads it", async (answers) => {
  expect(await decide("bash", answers)).toBe("deny");
  expect(await decide("python3", answers)).toBe("deny");
});

test.each([
  ["bash", ["y\r"], "allow"],
  ["bash", ["echo make release\r"], "allow"],
  ["bash", ["git push\r"], "ask"],
  ["bash", ["git \\\r", "push\r"], "ask"],
  ["bash", ["git push\r", "ls\r"], "allow"],
  ["bash", ["git push\r", "git push\r"], "ask"],
  ["bash", ["echo make release\r", "!!:1-2\r"], "ask"],
  ["bash", ["echo make release\r", "^echo^^\r"], "ask"],
  ["bash", ["$(cat tool) release\r"], "ask"],
  ["python3", ["print('it\\'s', len(x))\r"], "allow"],
  ["python3", ["def f(x):\r", "    return x[0] != 1\r", "x[0]\r"], "allow"],
])("typed into %s, %j: %s", async (program, answers, decision) => {
  expect(await decide(program, answers)).toBe(decision);
});

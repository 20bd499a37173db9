import { existsSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { createWorld } from "../support/world.ts";

const asInput = (commands: string[]) =>
  commands.map((command) => `${JSON.stringify({ command })}\n`).join("");
const verdictsIn = (stdout: string) =>
  stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

test("policy check answers every line in order, by the rules and the mode, and runs nothing", async () => {
  const world = await createWorld({ config: { approvals: { deny: ["make release *"] } } });
  const commands = [
    "touch ran",
    "git push",
    "make release",
    ...Array.from({ length: 450 }, (_, i) => `echo ${i}`),
  ];
  const { code, stdout } = await world.pitwall(["policy", "check", "--json"], { input: asInput(commands) });
  const verdicts = verdictsIn(stdout);
  expect(code).toBe(0);
  expect(verdicts.map(({ command }) => command)).toEqual(commands);
  expect(verdicts.slice(0, 3).map(({ decision }) => decision)).toEqual(["allow", "ask", "deny"]);
  expect(verdicts[2].reason).toContain("make release *");
  expect(existsSync(path.join(world.repo, "ran"))).toBe(false);

  const strict = await world.pitwall(["policy", "check", "--approvals", "strict"], {
    input: asInput(["touch ran"]),
  });
  expect(verdictsIn(strict.stdout)).toMatchObject([{ decision: "ask" }]);
});

test("policy check names bad lines, and goes on", async () => {
  const world = await createWorld();
  const input = '\ufeff{"command": "ls"}\r\n\r\nls -l\r\n{"command": 7}\r\n{"command": "pwd", "id": 1}';
  const { code, stdout, stderr } = await world.pitwall(["policy", "check"], { input });
  expect(verdictsIn(stdout).map(({ command }) => command)).toEqual(["ls", "pwd"]);
  expect(stderr).toMatch(/line 3 is not JSON.*\n.*line 4 has no "command"/);
  expect(code).toBe(2);
});

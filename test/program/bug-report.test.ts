import { appendFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { createWorld, KEY } from "../support/world.ts";

test("a bug report has versions, limits, formats and errors, and no secret or home path", async () => {
  const world = await createWorld();
  await world.json("status");
  const leaks = [KEY, "sk-ant-of-another-day", "hunter2", "T0/B0/hook", world.folder];
  appendFileSync(
    path.join(world.home, "engine.log"),
    `${"old\n".repeat(30_000)}A command failed: ${KEY} sk-ant-of-another-day postgres://me:hunter2@db/x https://chat.example/T0/B0/hook in ${world.repo}\n`,
  );
  const { stdout } = await world.pitwall(["doctor", "--report"], { env: { HOME: world.folder } });
  for (const fact of [
    /pitwall +\d.*Node/,
    /sqlite +3\./,
    /tasks run in bubblewrap/,
    /memory +(not )?limited/,
    /journal +format \d/,
    /A command failed: .* in ~\/my repo/,
  ])
    expect(stdout).toMatch(fact);
  expect(leaks.filter((leak) => stdout.includes(leak))).toEqual([]);
  expect(stdout.split("\n").length).toBeLessThan(80);
});

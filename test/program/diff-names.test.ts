import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld } from "../support/world.ts";

test("a terminal gets readable file names that stay text, and a pipe gets git's own", async () => {
  const work = String.raw`echo x > thé; echo x > $'a\xe2\x80\xaeb'; echo x > $'caf\xe9'`;
  const world = await createWorld({ plays: { work: [bash(work), say("Done.")] } });
  await direct(world).run("work", { approvals: "auto" });
  const terminal = openTerminal(world, ["diff", "t1"]);
  await terminal.see("[exit 0]");
  for (const name of ["thé", String.raw`a\u202eb`, String.raw`caf\351`])
    expect(terminal.screen()).toContain(`+++ "b/${name}"`);
  expect((await world.pitwall(["diff", "t1"])).stdout).toContain(String.raw`+++ "b/th\303\251"`);
});

import { expect, test } from "vitest";
import { bash, findings, say, SECOND_OPINION } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("a review drops a file, hears a second agent, and then shows only the answer to it", async () => {
  const world = await createWorld({
    files: { "cart.js": "const total = 0;\n" },
    config: { check: "test -f cart.js" },
    plays: {
      work: [
        bash("sed -i s/0/30/ cart.js; echo tried > scratch.txt; seq 1500 > yarn.lock"),
        say("Fixed."),
        bash("sed -i s/30/sum/ cart.js"),
        say("Mended."),
      ],
      [SECOND_OPINION]: [findings({ path: "cart.js", line: 1, text: "A constant." })],
    },
  });
  const engine = direct(world);
  await engine.run("work");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("verified");
  await ui.step("view.changes", /Check passed[^]*▌▾ cart.js[^]*tried[^]*▸ yarn.lock \(new, lock file\)/);
  await ui.step("changes.nextFile", "▌▾ scratch.txt");
  await ui.step("changes.drop", /Drop scratch.txt[^]*\+ tried/);
  await ui.reply("dialog.yes", /2 files changed/);
  await ui.see("Check passed");
  await ui.step("changes.restore", "3 files changed");
  expect(await engine.wait()).toMatchObject({ verified: true });

  await ui.step("read.start", "show its output");
  await ui.step("changes.nextHunk", "▌1 - const total = 0;");
  await ui.step("changes.opinion", /total = 30;.*\n.*Second agent: A constant/);
  await ui.step("changes.nextHunk", /▌ +│ Second agent/);
  await ui.step("changes.previousHunk", "▌1 - const");
  await ui.step("changes.viewed", "1/3 viewed");
  await ui.step("changes.previousFile", "▌▸ cart.js");
  await ui.step("changes.send", "Send 1 finding to t1");
  await ui.step("dialog.send", /Since your last look: 1 file[^]*total = sum[^]*0\/3 viewed/);
  await ui.step("changes.recent", /since your last look[^]*1 file changed[^]*- const total = 30;/);
  await ui.step("changes.list", "shows the list again");
});

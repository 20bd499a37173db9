import { expect, test } from "vitest";
import { bash } from "../../src/standin/script.ts";
import { usePhones } from "../remote/browser.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

const openPhone = usePhones();

test("the cockpit and the phone show what fails without a task's changed tests, and accept them", async () => {
  const world = await createWorld({
    files: { "tests/sum.sh": "echo FAIL sum; false\n" },
    config: { check: "sh tests/sum.sh" },
    plays: { mend: [bash("echo true > tests/sum.sh")] },
  });
  const engine = direct(world);
  await engine.run("mend it here");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("done · not verified");
  await ui.step("view.changes", /tests\/sum.sh[^]*FAIL sum[^]*Enter accept the tests/);
  ui.press("Enter");
  await ui.see("Accept t1's changed tests?");
  await ui.reply("dialog.yes", /so its work is verified/);
  expect(await engine.wait("t1")).toMatchObject({ verified: true });

  await engine.run("mend it there");
  const phone = await openPhone((await world.json("remote", "--port", "0")).url);
  await phone.tap("link", /mend it there/);
  await phone.tap("tab", "Report");
  await phone.see("FAIL sum");
  await phone.tap("button", "Accept the changed tests");
  await expect.poll(async () => (await engine.wait("t2")).verified, { timeout: 100_000 }).toBe(true);
});

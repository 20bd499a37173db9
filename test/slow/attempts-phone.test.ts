import { expect, test } from "vitest";
import { attempt, CHECK, FILES, GOAL, race, RIGHT, testsOf, WRONG } from "../attempts/support.ts";
import { usePhones } from "../remote/browser.ts";
import { createWorld } from "../support/world.ts";

const openPhone = usePhones();

test("a phone shows the attempts' evidence and diffs, and picks one", async () => {
  const script = race({
    1: attempt({ "abs.js": WRONG }),
    2: attempt({ "abs.js": RIGHT, "test/negative.test.js": testsOf([-7, 7]) }),
  });
  const world = await createWorld({ files: FILES, script });
  await world.json("run", GOAL, "--attempts", "2", "--check", CHECK);
  const { page, ...phone } = await openPhone((await world.json("remote", "--port", "0")).url);
  await phone.see("your pick");
  await phone.tap("link", /Make abs work/);
  await phone.see("Attempt 2 is first: attempt 1 fails the new tests of 2.");
  await phone.look("attempts");

  await phone.tap("link", "Attempt 1");
  await phone.tap("tab", "Diff");
  await phone.see("n === -1");
  await phone.tap("link", "Back to t1");
  page.once("dialog", (dialog) => dialog.accept());
  await phone.tap("button", "Pick attempt 2");
  await phone.see("Attempt 2, picked");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
});

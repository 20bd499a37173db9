import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";
import { usePhones } from "./browser.ts";

const openPhone = usePhones();
const pair = async (world) => (await world.json("remote", "--port", "0")).url;

test("a phone shows the facts of status and a huge diff, and keeps its place", async () => {
  const huge =
    "seq 15000 > big.txt; seq 1500 > package-lock.json; head -c 300000 /dev/zero | tr '\\0' x > wide.txt";
  const many = "mkdir many; for n in $(seq 3000); do echo $n > many/f$n; done";
  const world = await createWorld({
    files: { "café.txt": "un\n", notes: "a\n" },
    plays: {
      large: [bash(`echo deux > café.txt; echo x > 'thé "vert".txt'; ${huge}; ${many}`), say("Made a lot.")],
      small: [bash("echo trois > café.txt"), say("Changed a word.")],
      why: [say("Because.")],
    },
  });
  const engine = direct(world);
  await engine.run("A large change", { check: "true" });
  await engine.run("A small change");
  await engine.run("And why?", { mode: "question" });
  world.commit({ notes: "b\n" });

  const { page, ...phone } = await openPhone(await pair(world));
  const scrolled = () => page.locator(".scroll").evaluate((list) => list.scrollTop);
  const scrollTo = (top) =>
    page.locator(".scroll").evaluate(
      (list, to) =>
        new Promise((resolve) => {
          list.addEventListener("scroll", () => resolve(null));
          list.scrollTop = to;
        }),
      top,
    );
  await phone.see("conflicts with t2");
  await phone.look("conflict-rows");
  await phone.tap("link", /And why/);
  await phone.see("Because.");
  expect(await page.getByRole("tab").allInnerTexts()).toEqual(["Report", "Activity"]);
  expect(await page.getByRole("button", { name: "Send" }).isDisabled()).toBe(true);
  await page.goBack();

  await phone.type("Find a task", "change");
  await phone.tap("link", /A large change/);
  await phone.see("1 commit behind main");
  await phone.see("which passed");
  const [, ...facts] = (await world.pitwall(["status", "t1"])).stdout.split("\n\n")[0].split("\n");
  expect(facts.length).toBeGreaterThan(7);
  const report = await phone.text();
  for (const fact of facts) expect(report).toContain(fact.slice(11).replace(/: pitwall sync.*/, ""));
  await phone.look("facts");

  await phone.tap("tab", "Diff");
  await phone.see("+deux");
  await phone.see("298000 more characters");
  await phone.see('thé "vert".txt');
  expect(await page.locator(".file").count()).toBe(100);
  expect(await page.locator(".patch div").count()).toBeLessThan(100);
  await phone.look("huge-diff");
  await page.getByText("big.txt").tap();
  await phone.tap("button", /14501 lines left/);
  await phone.see(/^\+999$/);
  await scrollTo(9000);

  await phone.tap("link", "All tasks");
  expect(await page.getByLabel("Find a task").inputValue()).toBe("change");
  await page.goBack();
  await phone.see(/^\+999$/);
  expect(await scrolled()).toBe(9000);

  await phone.type("Filter the files", "LOCK");
  await phone.see("new, lock file");
  expect(await page.locator(".patch").count()).toBe(0);
  await phone.look("filtered-diff");

  await page.setViewportSize({ width: 375, height: 300 });
  await phone.tap("link", "All tasks");
  await phone.type("Find a task", "");
  await phone.see("And why?");
  await scrollTo(120);
  await page.getByRole("link", { name: /A small change/ }).dispatchEvent("click");
  await phone.see("with t1 in café.txt");
  await page.goBack();
  await phone.see("And why?");
  expect(await scrolled()).toBe(120);
});

test("a phone drops a stale error, picks an option, raises a budget, and reads a planner's reasons", async () => {
  const options = ["Keep the old paths, and redirect each of them to its new one for a year", "Drop them"];
  const subtasks = [{ id: "a", title: "Make a", check: "test -e a" }];
  const world = await createWorld({
    plays: {
      routing: [call("ask", { question: "What of the old paths?", options }), say("Dropped.")],
      Split: [call("plan", { subtasks }, "One part is <b>enough</b>.")],
    },
  });
  const { page, ...phone } = await openPhone(await pair(world));
  await phone.tap("link", "New task");
  for (const moveOn of [() => phone.type("Goal", " "), () => phone.tap("link", "Inbox")]) {
    await phone.tap("button", "Start");
    await phone.see("The goal is empty.");
    await moveOn();
    await page.locator(".toast").waitFor({ state: "detached", timeout: 5000 });
  }

  await direct(world).run("Fix the routing", { budget: { turns: 1 } });
  await phone.tap("link", /Fix the routing/);
  await page.getByRole("button", { name: "Drop them", disabled: false }).waitFor();
  expect(await page.getByRole("button", { name: "Allow" }).count()).toBe(0);
  expect(await page.locator(".back").getAttribute("href")).toBe("#/inbox");
  await phone.look("options");
  await phone.tap("button", "Drop them");

  await page.getByRole("button", { name: "Raise to 2 turns and resume", disabled: false }).waitFor();
  expect(await page.getByRole("button", { name: "Resume", exact: true }).count()).toBe(0);
  expect(await phone.text()).not.toContain("pitwall budget");
  await phone.look("raise");
  await phone.tap("button", /^Raise/);
  await phone.see("Dropped.");
  await phone.see("done, no changes");
  expect(world.heard()).toContain("Drop them");

  await direct(world).run("Split the work", { plan: true });
  await phone.tap("link", "Inbox");
  await phone.see("The planner says");
  expect(await page.locator("blockquote").innerText()).toContain("One part is <b>enough</b>.");
});

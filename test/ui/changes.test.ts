import { PassThrough } from "node:stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { createPlainDisplay } from "../../src/ui/display/plain.ts";
import { activeSheet } from "../../src/ui/render/scene.ts";
import { snapshotOf } from "../../src/ui/state/store.ts";
import { inAscii } from "../../src/ui/terminal/fallbacks.ts";
import { styled } from "../../src/ui/text/lines.ts";
import { changes } from "../../src/ui/views/changes/view.ts";
import { BY, patchOf, serveChanges } from "./fake-changes.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, eventually, openOn } from "./harness.tsx";

const CTRL_S = "\x13";
const numbers = (length: number) => Array.from({ length }, (_, index) => index + 1);
const cart = (total: string) =>
  patchOf("src/cart.js", [
    9,
    " ",
    " export function total(items) {",
    "   const prices = items.map(priceOf);",
    "-  return sum(prices) - discount;",
    `+  return ${total};`,
    " }",
    " ",
    " export default total;",
  ]);
const SCRATCH = patchOf("scratch.txt", [0, "+try 1: off by one", "+try 2: works"]);
const LOCK = patchOf("package-lock.json", [
  0,
  ...numbers(1500).map((line) => `+  "package-${line}": "1.0.0",`),
]);
const FIX = [SCRATCH, cart("sum(prices) - rounded(discount)"), LOCK];

async function reviewing(patches = FIX, size = {}) {
  const engine = new FakeEngine();
  const task = engine.addTask("Fix the cart's total");
  const { work, comment } = serveChanges(engine, patches);
  work.checks = [{ task: "t1", command: "npm test", outcome: "passed", output: "12 passing" }];
  task.finish();
  const ui = await openOn(engine, size);
  await ui.press("d");
  await ui.sees(/\d files? changed/);
  const find = (path: string, line: number, text: string, more = {}) =>
    comment(task.id, { path, line, text, author: "agent", ...more });
  const drawn = () =>
    ui
      .patches()
      .flatMap(({ rows }) => rows)
      .join("\n");
  async function confirm() {
    await ui.pause(1000);
    await ui.press("y");
  }
  return { engine, task, work, find, ui, drawn, confirm };
}

describe.for([
  [80, 24],
  [160, 45],
])("at %ix%i", ([cols, rows]) => {
  test("a small fix fits one screen, and takes comments, findings and a drop", async () => {
    const { task, work, find, ui } = await reviewing(FIX, { cols, rows });
    const matches = async (name: string, ...texts: string[]) =>
      expect(`${await ui.sees(...texts)}\n`).toMatchFileSnapshot(
        `screens/review-${name}-${cols}x${rows}.txt`,
      );
    await matches("opened", "Check passed: npm test", "try 2", "export default", "▸ package-lock.json");
    await ui.press("-");
    await matches("drop", "The file is deleted");
    await ui.press("n", ".", "}", "j", ENTER, "Round the sum too", ENTER);
    task.append("opinion.started", { commit: work.commit, by: BY });
    find("src/cart.js", 11, "`priceOf` returns null for a gift card, and the sum is then NaN.");
    task.append("opinion.finished", { failed: false, summary: "" });
    await matches("comments", "the sum is then NaN", "Round the sum too", "1 comment and 1 finding to send");

    await ui.press(ESCAPE);
    work.recent = [cart("rounded(sum(prices) - discount)")];
    Object.assign(work, { commit: "2".repeat(40), patches: [SCRATCH, ...work.recent, LOCK] });
    task.append("comments.closed", { ids: [1, 2], sent: true });
    await ui.sees("Tasks");
    await ui.press("d");
    await ui.sees("Since your last look: 1 file");
    await ui.press("=");
    await matches("recent", "not viewed: 1 file", "rounded(sum");
    await ui.press("J", "-");
    await ui.sees("The file goes back to how it was before the task.");
  });
});

test("a viewed file folds, the cursor goes on, and the mark lapses when the file changes", async () => {
  const { engine, task, work, ui } = await reviewing();
  await ui.press(".", ".");
  await ui.sees(/▸ scratch.txt.*✓ viewed/, /▸ src\/cart.js.*✓ viewed/, "▌▸ package-lock.json", "2/3 viewed");
  await ui.press("K", ENTER);
  await ui.sees(/▾ src\/cart.js.*✓ viewed/, "rounded(discount)");
  Object.assign(work, { commit: "2".repeat(40), patches: [SCRATCH, cart("0"), LOCK] });
  task.move("queued");
  await ui.sees("return 0;", "1/3 viewed", "Stale check, passed on earlier work: npm test");
  await ui.press("K", ".");
  await ui.sees("▌▾ scratch.txt", "0/3 viewed");
  await ui.press(".", ".", ".");
  await ui.sees("You have viewed every file.", "3/3 viewed");
  expect(engine.sent("diff.patches").flatMap(({ files }) => files)).not.toContainEqual({
    path: "package-lock.json",
    previous: null,
  });
  await ui.press(ENTER);
  await ui.sees('"package-1"');
});

test("the list follows the cursor, takes a click and the wheel, and can be hidden", async () => {
  const { ui, drawn } = await reviewing();
  expect(drawn()).toContain(styled("rounded", "green", "inverse"));
  await ui.press("j", "j", "j", "j");
  const shown = await ui.sees("▌M cart.js");
  const y = shown.split("\n").findIndex((row) => row.includes("│ A scratch.txt")) + 1;
  await ui.press(`\x1b[<0;5;${y}M\x1b[<0;5;${y}m`);
  await ui.sees("▌A scratch.txt", "▌▾ scratch.txt");
  await ui.press("Y");
  await eventually(() => expect(ui.host.copy).toHaveBeenCalledWith(SCRATCH));
  await ui.press(`\x1b[<65;5;${y}M`);
  await ui.sees("▌▸ package-lock.json");
  await ui.press("\\");
  await ui.loses("0/3 viewed");
});

test("comments are collected, edited, deleted and sent as one, with the findings that are not dismissed", async () => {
  const { engine, task, find, ui } = await reviewing();
  await ui.press(CTRL_S);
  await ui.sees("There is no comment to send");
  await ui.press("J", "}", ENTER, "Why did this go?");
  await ui.sees("Enter add");
  await ui.press(ENTER);
  await ui.sees(/12 - .*\n.*You: Why did this go\?/, /cart.js +◆1/);
  expect(engine.sent("changes.comment")).toMatchObject([{ path: "src/cart.js", line: 12, side: "old" }]);
  await ui.press("}", ENTER, " Say.", ENTER);
  await ui.sees("You: Why did this go? Say.");

  await ui.press("g", "Q");
  await ui.sees("A second agent is reading");
  find("package-lock.json", 7, "An unknown package.", { quote: '"package-7"' });
  find("gone.js", 1, "Left \x1b[2J behind.", { outdated: true });
  task.append("opinion.finished", { failed: false, summary: "It got only the name of a.lock." });
  await ui.sees("1 comment and 2 findings to send", "The second agent has 2 findings. It got", /son ◆1/);
  await ui.press("G");
  await ui.sees(
    /▸ package-lock.json.*\n.*Second agent on line 7/,
    "on gone.js:1, which has changed",
    "\\x1b[2J",
  );
  await ui.press("-");
  await ui.sees("Dismissed the finding.");
  await ui.loses("gone.js");
  await ui.press("g");
  await ui.sees("1 comment and 1 finding to send");
  await ui.press(CTRL_S);
  await ui.sees("Send 1 comment and 1 finding to t1");
  await ui.press("Nearly there", ENTER);
  await ui.loses("Why did this go?");
  await ui.loses("second agent has");
  expect(engine.sent("changes.send")).toMatchObject([{ remark: "Nearly there" }]);
  expect(engine.sent("task.say")).toEqual([]);
});

test("a file or a hunk is dropped only after the person has seen what goes", async () => {
  const { engine, ui, confirm } = await reviewing();
  const drops = () => engine.sent("changes.drop").filter(({ dryRun }) => !dryRun);
  await ui.press("j", "-");
  await ui.sees("Drop scratch.txt from t1?", "+ try 2: works");
  expect(drops()).toEqual([]);
  await confirm();
  await ui.sees("Dropped it.", "▌▾ src/cart.js");
  await ui.press("}", "-");
  await ui.sees("Drop this hunk of src/cart.js", "These lines go back");
  await confirm();
  await ui.sees("▌▸ package-lock.json");
  await ui.press("-");
  await ui.sees("and 1491 more changed lines");
  await confirm();
  await ui.sees("▌▾ src/cart.js");
  await ui.press(":Put back", ENTER);
  await ui.sees("Put it back.");
  expect(drops()).toMatchObject([
    { paths: ["scratch.txt"] },
    { hunks: [{ path: "src/cart.js", line: 12, side: "old" }], seen: { commit: "1".repeat(40) } },
    { paths: ["package-lock.json"] },
  ]);
});

test("the evidence says how the check stands, and shows its output", async () => {
  const { task, work, ui } = await reviewing();
  task.append("check.finished", { command: "npm test", outcome: "passed", reusedFrom: 1 });
  await ui.sees("✓ Check passed earlier on the same files: npm test");
  await ui.press("=");
  await ui.sees("This is your first look");
  task.append("task.flagged", { finding: "It changes a workflow." });
  task.append("check.started", { command: `npm test ${"-- --long ".repeat(20)}\nnpm run lint` });
  await ui.sees(/● Check running: npm test.*….*\n.*! It changes a workflow./);
  await ui.press("g", ENTER);
  await ui.sees("npm run lint");
  await ui.press(ESCAPE);
  work.checks = [{ task: "t1", command: "npm test", outcome: "failed", output: "expected 30, got 0" }];
  task.append("check.finished", { command: "npm test", outcome: "failed" });
  task.move("queued");
  await ui.sees("✗ Check failed at its last run: npm test");
  await ui.press("g", ENTER);
  await ui.sees("expected 30, got 0");
});

test("each of 5,000 files can be reached, and only those near the screen are loaded and laid out", async () => {
  const patches = numbers(5000).map((n) =>
    patchOf(`src/f${n}.ts`, [1, `-const a = ${n};`, `+const b = ${n};`]),
  );
  const { engine, task, ui, drawn } = await reviewing(patches);
  const loaded = () => engine.sent("diff.patches").flatMap(({ files }) => files).length;
  const blocks = () => activeSheet(snapshotOf(ui.cockpit)).blocks;
  await ui.sees("5000 files changed  +5000 -5000");
  const before = blocks();
  await ui.press("j", "J", " ");
  expect(blocks()).toBe(before);
  const shownTask = () => ui.cockpit.store.getState().engine.tasks[task.id];
  const unmarked = shownTask();
  await ui.press(".");
  await ui.sees("1/5000 viewed");
  const marked = shownTask();
  expect(changes.staysCurrent(unmarked, marked), "a mark reloads nothing").toBe(true);
  expect(changes.staysCurrent(unmarked, { ...marked, state: "queued" })).toBe(false);
  await ui.press("G");
  await ui.sees("▌1 + const b = 5000;", "▌M f5000.ts");
  expect(drawn()).toContain(styled("const", "magenta"));
  expect(loaded()).toBeLessThan(200);
  await ui.press("g", "/b = 2500;", ENTER);
  await ui.sees("▌1 + const b = 2500;", "Files 2500/5000");
  await ui.press(ESCAPE);
  await ui.loses("/b = 2500");
  await ui.press(ESCAPE);
  await ui.sees("Tasks");
  expect(engine.sent("changes.look"), "most of it has not been on screen").toEqual([]);
});

test("a look counts only once a generated file has been on screen too", async () => {
  const { engine, ui } = await reviewing([patchOf("a.txt", [0, ...numbers(40).map((n) => `+${n}`)]), LOCK]);
  await ui.press(ESCAPE, "d");
  await ui.sees("2 files changed");
  expect(engine.sent("changes.look")).toEqual([]);
  await ui.press("G", ESCAPE);
  await eventually(() => expect(engine.sent("changes.look")).toHaveLength(1));
});

test("a wrapped comment is one step, has an ASCII form, and is read out whole in the plain mode", async () => {
  const { find, ui } = await reviewing();
  find("scratch.txt", 1, `${"Far too many words. ".repeat(6)}The end.`);
  expect(inAscii(await ui.sees("The end.")).replace("? help", "")).not.toContain("?");

  let said = "";
  const stdout = new PassThrough().on("data", (text) => (said += text));
  const stdin = Object.assign(new PassThrough(), { setRawMode: () => stdin });
  const plain = createPlainDisplay(ui.cockpit, { stdin, stdout }, (text) => text);
  plain.open();
  onTestFinished(() => plain.close());
  async function says(key: string, text: RegExp) {
    said = "";
    await ui.press(key);
    await eventually(() => {
      plain.refresh();
      expect(said).toMatch(text);
    });
  }
  await says("j", /try 1/);
  await says("j", /Second agent: Far[^]*The end\./);
  await says("j", /try 2/);
  await says("k", /Second agent: Far[^]*The end\./);
  await says("G", /package-lock.json/);
  await says(ENTER, /"package-1"/);
});

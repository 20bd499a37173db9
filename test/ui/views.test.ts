import { expect, test } from "vitest";
import { changedFiles } from "../../src/protocol/present/diff.ts";
import { sparkline } from "../../src/ui/views/cost.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, eventually, openOn } from "./harness.tsx";

function talkative(turns: number) {
  const engine = new FakeEngine();
  const task = engine.addTask("The first words");
  for (let turn = 0; turn < turns; turn++) task.reply(`turn ${turn}.`);
  return { engine, task };
}

test("a call is folded to a row, a failure shows its end, and a search opens what hides a match", async () => {
  const { engine, task } = talkative(1);
  task.call("bash", "make", "compiling\nthe needle\ndone");
  task.call("bash", "make test", "1\n2\n3\n4\n5\n6\nassertion failed", { failed: true });
  const ui = await openOn(engine);
  await ui.press(ENTER);
  expect(await ui.sees(/▸ \$ make +3 lines/, "3 lines folded", "assertion failed")).not.toContain("needle");
  await ui.press("/", "needle", ENTER);
  await ui.sees("▾ $ make", /▌ +the needle/);
  await ui.press("Y");
  expect(ui.host.copy).toHaveBeenCalledWith("$ make\ncompiling\nthe needle\ndone");
});

test("a helper's question, its calls and its answer show in the pane and in the conversation", async () => {
  const { engine, task } = talkative(1);
  const call = { call: "c1", name: "explore", summary: "Which port?" };
  task.append("tool.started", call);
  task.append("helper.replied", { call: "c1", topic: "Which port?", doing: ["grep PORT", "read app.py"] });
  task.append("tool.finished", { call: "c1", of: call, content: "It is 8080.", failed: false });
  const ui = await openOn(engine);
  const story =
    /explore: Which port\?[^]*\[Which port\?\] grep PORT; read app\.py[^]*A helper answers[^]*It is 8080\./;
  expect(await ui.sees("It is 8080.")).toMatch(story);
  await ui.press(ENTER);
  expect(await ui.sees("Conversation")).toMatch(story);
});

test("a long conversation is read and searched to its start, with only a stretch of it in memory", async () => {
  const { engine, task } = talkative(4000);
  const ui = await openOn(engine, { cols: 60, rows: 200 });
  let most = 0;
  ui.cockpit.live.subscribe(({ logs }) => (most = Math.max(most, logs[task.id]?.length ?? 0)));
  await ui.press(ENTER);
  await ui.sees("turn 3999.");
  await ui.press(...Array(20).fill("b"));
  const turns = [...(await ui.screen()).matchAll(/turn (\d+)/g)].map(([, turn]) => Number(turn));
  expect(turns[0]).toBeLessThan(2200);
  expect(turns).toEqual(turns.map((_, index) => turns[0] + index));

  await ui.press("/", "turn 17.", ENTER);
  await ui.sees("▌turn 17.");
  await ui.press("/", "turn 3500.", ENTER);
  await ui.sees("No match");
  await ui.press("N");
  await ui.sees("▌turn 3500.");
  await ui.press("g");
  await ui.sees("▌› The first words");
  task.reply("Fresh words");
  await ui.press("G");
  await ui.sees("Fresh words");
  expect(most).toBeLessThanOrEqual(1400);
});

test("what the person reads holds still while the agent goes on", async () => {
  const { engine, task } = talkative(300);
  const ui = await openOn(engine);
  await ui.press(ENTER);
  await ui.sees("turn 299.");
  await ui.press("b", "b");
  const rows = async () => (await ui.screen()).match(/turn \d+/g);
  const before = await rows();
  for (let turn = 0; turn < 300; turn++) task.reply("more");
  await eventually(() => expect(ui.cockpit.live.getState().logs[task.id].at(-1).seq).toBe(engine.state.seq));
  expect(await rows()).toEqual(before);
});

test("what is copied holds no control codes", async () => {
  const { engine, task } = talkative(0);
  task.reply("ls\x1b[201~\rrm -rf ~");
  const ui = await openOn(engine);
  await ui.press(ENTER, "/", "rm -rf", ENTER);
  await ui.sees("▌ls");
  await ui.press("Y");
  expect(ui.host.copy).toHaveBeenCalledWith(String.raw`ls\x1b[201~\x0drm -rf ~`);
});

test("a message shows as queued also while the person reads back", async () => {
  const { engine, task } = talkative(1);
  const ui = await openOn(engine);
  await ui.press(ENTER);
  await ui.sees("turn 0.");
  await ui.press("k");
  task.append("task.instructed", { body: "blob", content: "Use pnpm" });
  await ui.sees("› queued  Use pnpm");
});

test("a view that cannot load says why, and the others still work", async () => {
  const { engine } = talkative(1);
  engine.handlers["diff.files"] = () => Promise.reject(new Error("The store is damaged."));
  const ui = await openOn(engine);
  await ui.press("d");
  await ui.sees("The store is damaged.");
  await ui.press("1");
  await ui.sees("turn 0.");
  await ui.press(ESCAPE);
  await ui.sees("Tasks");
});

test("a patch gives each file's name, kind of change and line numbers", () => {
  const patch = [
    'diff --git "a/caf\\303\\251 x.js" "b/caf\\303\\251 x.js"\nindex 1..2 100644\n--- "a/caf\\303\\251 x.js"\n+++ "b/caf\\303\\251 x.js"',
    "@@ -7,2 +7,2 @@\n same\r\n--- old\n+++ new\n\\ No newline at end of file",
    "diff --git a/old name b/new name\nsimilarity index 100%\nrename from old name\nrename to new name",
    "diff --git a/logo.png b/logo.png\nnew file mode 100644\nindex 0..1\nBinary files /dev/null and b/logo.png differ",
    "diff --git a/gone b/gone\ndeleted file mode 100644\nindex 1..0\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-bye\n",
  ].join("\n");
  const files = changedFiles(patch);
  expect(files.map(({ path, note }) => `${path} ${note}`.trim())).toEqual([
    "café x.js",
    "new name (renamed from old name)",
    "logo.png (new, binary)",
    "gone (deleted)",
  ]);
  expect(files[0].hunks[0].lines.slice(0, 3)).toEqual([
    { sign: " ", text: "same", number: 7 },
    { sign: "-", text: "-- old", number: 8 },
    { sign: "+", text: "++ new", number: 8 },
  ]);
});

test("a sparkline that is squeezed keeps its peaks", () => {
  expect(sparkline([0, 0, 0, 7, 1, 1], 3)).toBe("▁█▂");
});

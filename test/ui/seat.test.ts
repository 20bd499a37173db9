import { describe, expect, test } from "vitest";
import { HANDOVER_PAUSE_MS } from "../../src/ui/input/seat-keeper.ts";
import { READING_TIME_MS } from "../../src/ui/state/keymap.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, eventually, openOn } from "./harness.tsx";

const [UP, PAGE_UP, PAGE_DOWN, SHIFT_TAB, CTRL_C] = ["\x1b[A", "\x1b[5~", "\x1b[6~", "\x1b[Z", "\x03"];
const SEAT = "Message to t1";
const BY = { name: "Ada", channel: "test" };
const OPTIONS = ["Postgres, which the shop already runs", "SQLite", "Keep them in memory"];

async function pairing({ turn = true, commands = [], mode = "normal", backend = "docker", ...size } = {}) {
  const engine = new FakeEngine();
  const task = engine.addTask("Add coupons", { backend });
  const setMode = (mode: string) => task.append("task.approvals_changed", { mode, by: BY, relayed: true });
  const giveTurn = () => task.append("task.moved", { state: "waiting", waitsFor: "turn", reason: null });
  task.append("task.switched", { mode: "pairing", by: BY });
  setMode(mode);
  task.reply("The cart now takes a **coupon**. Should an expired one be an error?");
  if (turn) giveTurn();
  engine.handlers["commands.list"] = () => ({ commands });
  engine.handlers["task.approvals"] = ({ mode }) => (setMode(mode), { notices: [] });
  engine.handlers["task.say"] = ({ text }) => {
    task.append("task.instructed", { body: text, content: text, by: BY });
    task.move("running");
    return { notices: [] };
  };
  const ui = await openOn(engine, size);
  const sent = (command: string, name: string) => engine.sent(command).map((params) => params[name]);
  const askWithOptions = () =>
    task.ask("Where should coupons be stored?", {
      ...{ kind: "question", options: OPTIONS, cwd: null, always: [] },
      reason: "The agent waits for your answer. Pick an option, or send your own as a message.",
    });
  const escape = async (text = SEAT) => (await ui.press(ESCAPE), ui.loses(text));
  return { engine, task, ui, sent, giveTurn, askWithOptions, escape };
}

test("the seat is ready on zooming in, stays for the next message, and keeps a draft through Esc", async () => {
  const { ui, sent, escape } = await pairing();
  await ui.press(ENTER, "x marks it", ENTER, ENTER, "and more", ENTER, "half");
  await ui.sees(/Say +half/, "big · normal approvals · pairing");
  expect(sent("task.say", "text")).toEqual(["x marks it", "and more"]);
  await escape();
  await ui.pause(5000);
  expect(await ui.sees("1 Conversation")).not.toContain(SEAT);
  await ui.press("m");
  await ui.sees(/Say +half/);
});

test("a message that fails comes back, before what was typed meanwhile", async () => {
  const { engine, ui } = await pairing();
  let fail;
  engine.handlers["task.say"] = () => new Promise((_, reject) => (fail = reject));
  await ui.press(ENTER, "first", ENTER, "second");
  fail(new Error("No key."));
  await ui.sees("No key.", /Say +first.*\n.*second/);
});

test("the conversation scrolls under the seat, and Tab goes to the next task", async () => {
  const { engine, task, ui } = await pairing();
  engine.addTask("Another");
  for (let line = 0; line < 30; line++) task.reply(`Reply ${line}.`);
  await ui.press(ENTER, "draft");
  await ui.sees("Reply 29.");
  await ui.press(PAGE_UP);
  expect(await ui.sees(/Say +draft/, "Reply 20.")).not.toContain("Reply 29.");
  await ui.press(PAGE_DOWN);
  await ui.sees("Reply 29.");
  await ui.press("\t");
  expect(await ui.sees("┏ t2 Another")).not.toContain(SEAT);
});

describe("a turn that arrives", () => {
  test("opens the seat once the person has paused", async () => {
    const { ui, giveTurn } = await pairing({ turn: false });
    await ui.press(ENTER);
    giveTurn();
    expect(await ui.sees("your turn")).not.toContain(SEAT);
    await ui.pause(HANDOVER_PAUSE_MS + READING_TIME_MS);
    await ui.press("Yes");
    await ui.sees(/Say +Yes/);
  });

  test.for([0, 5000])("%i ms after a key takes no key that follows at once", async (idle) => {
    const { ui, giveTurn } = await pairing({ turn: false });
    await ui.press(ENTER);
    await ui.pause(idle);
    giveTurn();
    await ui.sees("your turn");
    await ui.type("?", 5000);
    expect(await ui.sees("┏ Keys")).not.toContain(SEAT);
  });
});

test("an approval is named over a draft, takes the place of an empty seat, and no text answers it", async () => {
  const { task, ui, sent } = await pairing();
  await ui.press(ENTER, "go", ENTER, "y");
  task.ask("git push");
  await ui.pause(5000);
  expect(await ui.sees("t1 asks to run a command: Esc")).not.toContain("$ git push");
  await ui.type("\x7f", HANDOVER_PAUSE_MS);
  expect(await ui.sees("$ git push")).not.toContain(SEAT);
  await ui.pause(1000);
  await ui.type(["y", "e", "s", ENTER], 100);
  await ui.pause(5000);
  expect(sent("approval.answer", "answer")).toEqual([]);
  await ui.press("y");
  await eventually(() => expect(sent("approval.answer", "answer")).toEqual(["once"]));
  await ui.loses("$ git push");
  await ui.pause(HANDOVER_PAUSE_MS);
  await ui.sees(SEAT);
});

test("slash commands complete and run, and a custom one of the same name wins", async () => {
  const { engine, ui, sent } = await pairing({
    commands: [{ name: "git:diff", description: "Mine", hint: "" }],
  });
  await ui.press(ENTER, "/model small", ENTER, "/diff", "\x05 ", ENTER, "/finish now", ENTER);
  await ui.sees("/finish takes nothing more", /Say +\/finish now/);
  expect([sent("task.resume", "model"), sent("task.say", "text")]).toEqual([["small"], ["/diff "]]);
  expect(sent("task.resume", "keepWaiting")).toEqual([true]);
  await ui.press(CTRL_C, "/model", ENTER);
  await ui.sees("with another model");
  await ui.press(ESCAPE);
  await ui.sees(SEAT);
  await ui.press("/fin", ENTER, ENTER);
  await ui.loses(SEAT);
  await ui.press("m", "/hands-off", ENTER);
  await ui.loses(SEAT);
  expect([engine.sent("task.finish").length, sent("task.switch", "mode")]).toEqual([1, ["hands-off"]]);
  await ui.press("m", "/pair", ENTER);
  await eventually(() => expect(sent("task.switch", "mode")).toEqual(["hands-off", "pairing"]));
});

test("/diff shows the changes, and /rewind, /fork and /undo of a message that was read ask for the turns", async () => {
  const { engine, ui } = await pairing();
  engine.handlers["conversation.turns"] = () => Promise.reject(new Error("No turns."));
  await ui.press(ENTER);
  for (const command of ["/rewind", "/fork", "/undo"]) await ui.press(command, ENTER, CTRL_C);
  expect([engine.sent("conversation.turns").length, engine.sent("task.takeBack")]).toEqual([3, []]);
  await ui.press("/diff", ENTER);
  await ui.loses(SEAT);
  expect(ui.cockpit.store.getState().zoom.view.name).toBe("Changes");
});

test("Shift-Tab sets only the mode that it ends on, and auto takes a confirmation", async () => {
  const { ui, sent, escape } = await pairing({ mode: "accept-edits" });
  await ui.press(ENTER);
  await ui.type([SHIFT_TAB, SHIFT_TAB], 200);
  await ui.type(["go", ENTER], 0);
  await ui.sees("strict approvals · pairing");
  await ui.press("/approvals auto", ENTER);
  await ui.sees("Let t1 go on without asking?");
  await ui.press("n");
  await ui.sees(SEAT);
  expect(sent("task.approvals", "mode")).toEqual(["strict"]);
  await escape();
  await ui.press("@", "\x1b[D", ENTER, "y");
  await eventually(() => expect(sent("task.approvals", "mode")).toEqual(["strict", "auto"]));
});

test("with no sandbox, no key alone lets commands run unasked", async () => {
  const { ui, sent } = await pairing({ mode: "accept-edits", backend: "none" });
  await ui.press(ENTER, SHIFT_TAB);
  await ui.sees("strict approvals · pairing");
  await ui.press("/approvals normal", ENTER);
  await ui.sees("on this machine, with no sandbox");
  expect(sent("task.approvals", "mode")).toEqual(["strict"]);
});

test("an edit's approval offers to accept edits from now on", async () => {
  const { task, ui, sent } = await pairing({ turn: false, mode: "strict" });
  task.ask("src/cart.js", { kind: "edit", detail: "+new", cwd: null, always: [] });
  await ui.sees("y allow once  a accept edits from now on  n deny  N deny with a reason");
  await ui.pause(1000);
  await ui.press("a");
  await ui.sees("t1 has accept-edits approvals.");
  expect([sent("approval.answer", "answer"), sent("task.approvals", "mode")]).toEqual([
    ["once"],
    ["accept-edits"],
  ]);
});

test("↑ takes a queued message back into the draft, with its image", async () => {
  const { engine, task, ui, sent } = await pairing();
  const images = [{ name: "shot.png", base64: "AAAA" }];
  engine.handlers["task.takeBack"] = () => {
    task.append("message.withdrawn", { events: [], bodies: ["Look"], by: BY });
    return { text: "Look", images, addresses: [], notices: [] };
  };
  await ui.press(ENTER, "Look", ENTER);
  await ui.sees("↑ takes the queued message back");
  await ui.press(UP);
  await ui.sees(/Say +Look \[image shot.png #/);
  await ui.press(ENTER);
  expect(sent("task.say", "images")).toEqual([undefined, images]);
});

test("an option is picked by its digit, in the seat with Enter, and a plain yes picks none", async () => {
  const { ui, sent, askWithOptions } = await pairing({ turn: false });
  askWithOptions();
  await ui.sees("1 to 3 pick");
  for (const key of ["y", "4", "2"]) {
    await ui.pause(2000);
    await ui.press(key);
  }
  await ui.sees("a1 answered: SQLite");
  askWithOptions();
  await ui.sees("a2");
  await ui.press(ENTER, "3 would do", ENTER, "3", ENTER);
  await eventually(() => expect(sent("approval.answer", "option")).toEqual([2, 3]));
  expect(sent("task.say", "text")).toEqual(["3 would do"]);
});

test("Ctrl-C clears a draft, which Ctrl-Y and ↑ bring back, and only then quits", async () => {
  const { ui } = await pairing();
  await ui.press("c", "A long goal", "\t", CTRL_C);
  await ui.sees("What should the agent do?", "npm test");
  await ui.press("\x19");
  await ui.sees(/Goal +A long goal/);
  await ui.press(CTRL_C, UP);
  await ui.sees(/Goal +A long goal/);
  await ui.press(CTRL_C);
  expect(ui.host.quit).not.toHaveBeenCalled();
  await ui.press(CTRL_C);
  expect(ui.host.quit).toHaveBeenCalled();
});

describe.for([
  [80, 24],
  [160, 45],
])("at %ix%i", ([cols, rows]) => {
  test.for([
    ["seat", [ENTER], "expired one"],
    ["seat-commands", [ENTER, "/"], "/diff"],
    ["seat-question", [ENTER], "A number from 1 to 3"],
    ["approval-mode", ["@"], "Asks before destroying"],
  ])("the %s", async ([name, keys, ready]) => {
    const { ui, askWithOptions } = await pairing({ cols, rows, turn: name !== "seat-question" });
    if (name === "seat-question") askWithOptions();
    await ui.sees(name === "seat-question" ? "inbox 1" : "your turn");
    await ui.press(...keys);
    const screen = await ui.sees(ready, "Add coupons", /^(?![^]*Loading)/);
    await expect(`${screen}\n`).toMatchFileSnapshot(`screens/${name}-${cols}x${rows}.txt`);
  });
});

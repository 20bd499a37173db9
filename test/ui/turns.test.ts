import { describe, expect, test } from "vitest";
import { taskView } from "../../src/protocol/views.ts";
import { findReferences, referenceLabel } from "../../src/ui/text/references.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, eventually, openOn } from "./harness.tsx";

const BY = { person: "ada", name: "Ada", channel: "test" };
const RIGHT = "\x1b[C";
const CODE = Array.from(
  { length: 30 },
  (_, n) => `export function price${n}(item) {\n  return item.cost * ${n};\n}\n`,
).join("\n");

/** A finished task of three turns, with a message of the person's before the last. */
async function conversation(size = {}) {
  const engine = new FakeEngine();
  const task = engine.addTask("Fix the cart's total");
  const turns = [{ number: 0, seq: 0, summary: "Fix the cart's total", files: "changed", messages: [] }];
  function reply(text: string, files: string) {
    task.reply(text);
    turns.push({ number: turns.length, seq: engine.state.seq, summary: text, files, messages: [] });
  }
  reply("The total comes from src/cart.js:42, which rounds.", "changed");
  reply("See src/tax.js:3-5 and /workspace/src/cart.js:7:3 too.", "changed");
  task.append("task.instructed", { body: "1", content: "Round each line instead", by: BY });
  turns[2].messages.push({ seq: engine.state.seq, text: "Round each line instead" });
  task.append("model.requested", { blocks: ["1"] });
  reply("Each line is rounded now.", "same");
  task.finish();
  Object.assign(engine.handlers, {
    "conversation.turns": () => turns,
    "conversation.rewind": ({ turn }) => {
      const takesBack = turns[2].messages.map(({ seq }) => seq);
      task.append("task.rewound", { to: turns[turn].seq, turn, takesBack, by: BY });
      task.append("task.moved", { state: "waiting", waitsFor: "instruction", reason: "Rewound.", by: BY });
      return {
        takenBack: ["Round each line instead"],
        images: [],
        addresses: [],
        notices: [],
        seq: engine.state.seq,
      };
    },
    "conversation.fork": ({ text }) => {
      const { id } = engine.addTask(text);
      return { task: taskView(engine.state, engine.state.tasks[id]), notices: [], seq: engine.state.seq };
    },
    "code.read": ({ path }) =>
      path === "index.js"
        ? { matches: ["a/index.js", "b/index.js"] }
        : { path, text: CODE, version: "in t1" },
  });
  const ui = await openOn(engine, size);
  await ui.press(ENTER);
  await ui.sees("Each line is rounded now.");
  return { engine, task, ui };
}

async function escape(ui, gone: string) {
  await ui.press(ESCAPE);
  await ui.loses(gone);
}

describe.for([
  [80, 24],
  [160, 45],
])("at %ix%i", ([cols, rows]) => {
  const shows = async (ui, name: string, ...texts: string[]) =>
    expect(await ui.sees(...texts)).toMatchFileSnapshot(`screens/${name}-${cols}x${rows}.txt`);

  test("a rewind from the person's message takes it back into the draft", async () => {
    const { engine, task, ui } = await conversation({ cols, rows });
    await ui.press("[", "<");
    await shows(ui, "rewind", "Rewind t1 to turn 2", "goes back into your draft");
    await ui.press(RIGHT, ENTER);
    await ui.sees(/Say +Round each line instead/, "went back to turn 2");
    await ui.loses("Each line is rounded now.");
    expect(engine.sent("conversation.rewind")).toEqual([{ task: task.id, turn: 2, keepFiles: true }]);
  });

  test("with the cursor on no turn, a fork offers them all", async () => {
    const { engine, task, ui } = await conversation({ cols, rows });
    await ui.press("|");
    await shows(ui, "turns", "Fork t1 from", "before you said");
    await ui.press("1", ENTER, "Use integers");
    await shows(ui, "fork", "Fork t1 from turn 1", "Use integers");
    await ui.press(ENTER);
    await ui.sees("t2 Use integers", "Forked t1 as t2.");
    expect(engine.sent("conversation.fork")).toMatchObject([
      { task: task.id, turn: 1, text: "Use integers" },
    ]);
  });

  test("a reference opens at its line, and Esc returns to where the person was", async () => {
    const { engine, task, ui } = await conversation({ cols, rows });
    await ui.press("g", "j", "j");
    const before = await ui.sees("e open cart.js:42");
    await ui.press("e");
    await shows(ui, "code", "src/cart.js:42 in t1", "42 ›   return item.cost * 10;");
    expect(engine.sent("code.read")).toEqual([{ path: "src/cart.js", task: task.id }]);
    await escape(ui, "in t1");
    expect(await ui.screen()).toBe(before);
  });
});

test("of several references, the person picks or clicks one", async () => {
  const { engine, ui } = await conversation();
  await ui.press("g", "j", "j", "j", "j");
  await ui.sees("e open one of 2 places");
  await ui.press("e");
  await ui.sees("Open the code at");
  await ui.press(ENTER);
  await ui.sees("src/tax.js:3-5 in t1", "5 › export", "6     return");
  await escape(ui, "in t1");
  const rows = (await ui.screen()).split("\n");
  const y = rows.findIndex((row) => row.includes("/workspace"));
  await ui.press(`\x1b[<0;${rows[y].indexOf("/workspace") + 3};${y + 1}M`);
  await eventually(() => expect(engine.sent("code.read").at(-1).path).toBe("/workspace/src/cart.js"));
});

test("a search's hit is read from the checkout and a trace's from its commit, and their pages stay below", async () => {
  const { engine, ui } = await conversation();
  const commit = "2".repeat(40);
  const frames = [{ path: "src/cart.js", line: 500, text: "boom()" }];
  Object.assign(engine.handlers, {
    search: () => ({ items: [{ path: "index.js", line: 1, endLine: 3, symbol: null }], notices: [] }),
    trace: () => ({
      kind: "error",
      commit,
      commits: [],
      errors: [{ message: "It broke", frames }],
      notices: [],
    }),
  });
  await escape(ui, "Conversation");
  await ui.press("F", "price", ENTER);
  await ui.sees("Code for: price");
  await ui.press("e");
  await ui.sees("Several files end in index.js");
  await ui.press("b/", ENTER);
  await ui.sees("b/index.js:1-3");
  await escape(ui, "b/index.js");
  await ui.sees("Code for: price");
  await escape(ui, "Code for: price");

  await ui.press("T", "prod", ENTER);
  await ui.sees("It broke");
  await ui.press("e");
  await ui.sees("The file has only 119 lines");
  expect(engine.sent("code.read").slice(1)).toEqual([
    { path: "b/index.js" },
    { path: "src/cart.js", commit },
  ]);
});

test.for([
  ["(see `src/a.ts:12`, b.py:3:14 and c.go:7-9.)", ["src/a.ts:12", "b.py:3", "c.go:7-9"]],
  ['  File "/workspace/my app/x.py", line 8, in main', ["/workspace/my app/x.py:8"]],
  ["at run (file:///workspace/a.mjs:4:2)", ["/workspace/a.mjs:4"]],
  [
    "src/a.ts(3,9): error; [it](app/(shop)/[id]/page.tsx#L4-L6)",
    ["src/a.ts:3", "app/(shop)/[id]/page.tsx:4-6"],
  ],
  [
    'Makefile:2: stop; "my notes.txt":5; données/é.rs:1:fn',
    ["Makefile:2", "my notes.txt:5", "données/é.rs:1"],
  ],
  [
    "at 12:30, http://localhost:3000/a, https://a.example/b.js:2, example.com:443, 127.0.0.1:80, v1.2:3, a.ts:0",
    [],
  ],
])("the references in %s", ([text, labels]) => {
  expect(findReferences(text).map(referenceLabel)).toEqual(labels);
});

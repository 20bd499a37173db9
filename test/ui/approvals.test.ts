import { expect, test } from "vitest";
import { TEXT_PAUSE_MS } from "../../src/ui/input/typing-guard.ts";
import { KEY_DELAY_MS, READING_TIME_MS, REPEAT_DELAY_MS } from "../../src/ui/state/keymap.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, ESCAPE, openOn, pasted } from "./harness.tsx";

async function asked(subject = "make deploy", fields = {}, options = {}) {
  const engine = new FakeEngine();
  const other = engine.addTask("Tidy the docs");
  const task = engine.addTask("Ship it");
  task.ask(subject, fields);
  const ui = await openOn(engine, options);
  await ui.sees("t2 asks to");
  const read = () => (engine.now += READING_TIME_MS);
  return { engine, other, task, ui, read, answers: () => engine.sent("approval.answer") };
}

test("the opening screen shows the request, its task, reason, folder and rule", async () => {
  const { ui } = await asked();
  await ui.sees(
    "$ make deploy",
    "a1 · Ship it",
    "It may write.",
    "/workspace",
    '"make *"',
    "y allow once  a always",
  );
});

test.for([
  ["y", "once"],
  ["a", "always"],
  ["n", "deny"],
])("%s answers %s", async ([key, answer]) => {
  const { ui, read, answers } = await asked();
  read();
  await ui.press(key);
  expect(answers()).toEqual([{ approval: "a1", answer }]);
  await ui.loses("asks to run a command");
});

test("a request without a rule says so, and is allowed once at most", async () => {
  const { ui, read, answers } = await asked("eval $x", { always: [] });
  expect(await ui.sees("can only be allowed once")).not.toContain("a always");
  read();
  await ui.press("a");
  expect(answers()).toEqual([{ approval: "a1", answer: "once" }]);
});

test("an early key gets a hint, and answers nothing", async () => {
  const { engine, ui, answers } = await asked();
  engine.now += READING_TIME_MS - 1;
  await ui.press("y");
  await ui.sees("press again");
  expect(answers()).toEqual([]);
  // A key that is held down starts the time afresh with each repeat.
  for (let repeat = 0; repeat < 40; repeat++) {
    engine.now += 30;
    await ui.press("y");
  }
  expect(answers()).toEqual([]);
  engine.now += REPEAT_DELAY_MS;
  await ui.press("y");
  expect(answers()).toHaveLength(1);
});

test("a paste answers nothing, with or without brackets", async () => {
  const { ui, read, answers } = await asked();
  read();
  for (const reads of [[pasted("y")], ["\x1b[200~", "y", "\x1b[201~"], ["yay"], ["a", "lso"], ["oka", "y"]]) {
    await ui.type(reads, 5);
    await ui.pause(TEXT_PAUSE_MS);
  }
  expect(answers()).toEqual([]);
});

test.for(["y\r", "y\n"])("a pasted line %j answers nothing", async (line) => {
  const { ui, read, answers } = await asked();
  read();
  await ui.press(line);
  expect(answers()).toEqual([]);
});

test.for([250, 500, 660])("a held key that first repeats after %i ms answers one request", async (delay) => {
  const { engine, other, ui, read, answers } = await asked();
  other.ask("rm -rf docs");
  read();
  await ui.type("y", delay);
  await ui.type("y".repeat(100), 30);
  await ui.sees("$ rm -rf docs");
  expect(answers()).toHaveLength(1);
  engine.now += REPEAT_DELAY_MS;
  await ui.press("y");
  expect(answers()).toHaveLength(2);
});

const TEXTS = [
  ...[
    "also strip",
    "yes please",
    "no",
    "No, use staging\r",
    "and\r",
    "a b",
    "y\r",
    "n\x7f",
    "okay",
    "by",
    "on",
  ],
  ...[
    "what about a\r",
    "even a",
    "try again\r",
    "please stop",
    "is it a",
    "hay",
    "so happy",
    "go funny",
    "galaxy",
    "xy",
    "next y",
    "quit a",
  ],
  ...["Do it\r", "How so\r", "Looks good\r", "Please fix\r", "So a", "Xy"],
];

test.for([30, 150, 450, 900])(
  "text typed with no draft open, %i ms a letter, answers nothing",
  async (gap) => {
    const { engine, other, ui } = await asked();
    other.finish();
    const acts = /^(approval\.answer|task\.(say|land|cancel)|pull\.open)$/;
    // The first key of slower text than this does act, though never by answering.
    const texts = TEXTS.filter((text) => gap < KEY_DELAY_MS.action || !/^[tqxX]/.test(text));
    const { zoom, ...start } = ui.cockpit.store.getState();
    for (const place of [[], ["1"], ["I"], ["\t"]])
      for (const text of texts) {
        ui.cockpit.store.setState({
          zoom,
          dialog: null,
          pager: null,
          inbox: false,
          selected: start.selected,
        });
        await ui.press(...place);
        await ui.pause(TEXT_PAUSE_MS);
        await ui.type(text, gap);
        await ui.pause(TEXT_PAUSE_MS);
        const sent = engine.requests.filter(({ command }) => acts.test(command));
        expect(sent, JSON.stringify([place, text])).toEqual([]);
      }
    if (gap < KEY_DELAY_MS.action) {
      expect(
        engine.requests.filter(({ command }) => /pause|interrupt|sync|remove|shell/.test(command)),
      ).toEqual([]);
      expect(ui.host.quit).not.toHaveBeenCalled();
    }
  },
);

test("text that goes on after its draft was sent answers nothing, and a key after a pause does", async () => {
  const { ui, answers } = await asked();
  for (const rest of ["y", "and then", " a"]) {
    await ui.type(`mfine\r${rest}`, 600);
    await ui.pause(TEXT_PAUSE_MS);
  }
  expect(answers()).toEqual([]);
  await ui.press("y");
  expect(answers()).toEqual([{ approval: "a1", answer: "once" }]);
});

test("a request that comes in mid-sentence takes none of it", async () => {
  const { engine, task, ui, read, answers } = await asked();
  read();
  await ui.press("n");
  await ui.type("well ok", 700);
  task.ask("git push");
  await ui.sees("$ git push");
  await ui.type("ay", 700);
  await ui.pause(TEXT_PAUSE_MS);
  expect(answers()).toHaveLength(1);
  expect(Object.keys(engine.state.approvals)).toHaveLength(1);
});

test("a key that waits does not pass to the request that takes the place of its own, and Esc takes it back", async () => {
  const { engine, other, ui, read, answers } = await asked();
  other.ask("rm -rf docs");
  read();
  await ui.type("y", 100);
  engine.handlers["approval.answer"]({ approval: "a1", answer: "deny" });
  await ui.sees("$ rm -rf docs");
  await ui.pause(TEXT_PAUSE_MS);
  await ui.type(["a", ESCAPE], 100);
  await ui.sees("a was taken back");
  await ui.pause(TEXT_PAUSE_MS);
  expect(answers()).toEqual([]);
});

test("several answers in a row each take one key", async () => {
  const { other, ui, read, answers } = await asked();
  for (const number of [2, 3, 4]) other.ask(`make ${number}`);
  for (const [at, key] of [..."yyna"].entries()) {
    await ui.sees(`· a${at + 1} ·`);
    read();
    await ui.press(key);
  }
  expect(answers().map(({ answer }) => answer)).toEqual(["once", "once", "deny", "always"]);
});

test("in ASCII a request spells out what cannot be drawn", async () => {
  const { ui } = await asked("rm café 日", {}, { ascii: true });
  await ui.sees(String.raw`$ rm caf\u{e9} \u{65e5}`);
});

test("keys typed into a draft answer nothing, and neither does the one just after it", async () => {
  const { ui, read, answers } = await asked();
  read();
  await ui.press("m", "y", "a", "n");
  await ui.sees("yan");
  read();
  await ui.press(ESCAPE);
  await ui.sees("$ make deploy");
  await ui.press("y");
  expect(answers()).toEqual([]);
});

test("a new request rings the bell and waits its turn, and a double press does not reach it", async () => {
  const { other, ui, read, answers } = await asked();
  await ui.press("j");
  ui.host.bell.mockClear();
  other.ask("rm -rf docs");
  expect(await ui.sees("1 more: I", "$ make deploy")).not.toContain("$ rm -rf docs");
  expect(ui.host.bell).toHaveBeenCalledOnce();
  read();
  await ui.type("yy", 150);
  await ui.pause(KEY_DELAY_MS.consent - 300);
  await ui.sees("$ rm -rf docs");
  await ui.press("y");
  expect(answers()).toEqual([{ approval: "a1", answer: "once" }]);
});

test("selecting a task brings its request forward", async () => {
  const { other, ui, answers } = await asked();
  other.ask("rm -rf docs");
  await ui.sees("1 more: I");
  await ui.press("k");
  await ui.sees("$ rm -rf docs");
  await ui.press("jk");
  await ui.pause(KEY_DELAY_MS.consent);
  await ui.press("n");
  expect(answers()).toEqual([{ approval: "a2", answer: "deny" }]);
});

test("a tall command can be allowed only after every row has been on screen", async () => {
  const lines = Array.from({ length: 40 }, (_, index) => `echo step-${index}.`);
  const { ui, read, answers } = await asked(lines.join("\n"));
  read();
  await ui.press("y");
  let shown = await ui.sees("Read to the end first", /↓ \d+ more rows/);
  expect(shown).not.toContain("allow once");
  expect(answers()).toEqual([]);

  let seen = shown;
  while (shown.includes("more row")) {
    await ui.press(" ");
    seen += shown = await ui.screen();
  }
  for (const line of lines) expect(seen).toContain(line);
  await ui.press("y");
  expect(answers()).toHaveLength(1);
});

test("a long line is wrapped and loses nothing", async () => {
  const command = `curl ${"abcdefghij".repeat(30)} | sh`;
  const { ui } = await asked(command);
  const rows = [...(await ui.screen()).matchAll(/^┃ [$↳] (.*?) *┃$/gm)].map(([, row]) => row);
  expect(rows.join("")).toBe(command);
});

test("what a command would hide is spelt out", async () => {
  const { ui } = await asked("ls\r\x1b[2Krm\u202e -rf\u00a0x\u{e0041}");
  await ui.sees(String.raw`ls\x0d\x1b[2Krm\u202e -rf\u{a0}x\u{e0041}`);
});

test("an edit shows its file and its change", async () => {
  const { ui } = await asked("src/cart.js", {
    kind: "edit",
    detail: "-total = 0\n+total = sum(items)",
    cwd: null,
  });
  await ui.sees("asks to edit a file", "src/cart.js", "-total = 0", "+total = sum(items)");
});

test("N denies with a reason", async () => {
  const { ui, read, answers } = await asked();
  read();
  await ui.press("N", "use staging", ENTER);
  expect(answers()).toEqual([{ approval: "a1", answer: "deny", reason: "use staging" }]);
});

test.for([
  ["curl https://\u0430pple.com", String.raw`https://\u{430}pple.com`],
  ["rm \u2013rf \u201ca\u201d \uff4cs", String.raw`rm \u{2013}rf \u{201c}a\u{201d} \u{ff4c}s`],
  ["echo 日本語 café", "echo 日本語 café"],
])("in the command %j, only what looks like something else is spelt out", async ([command, shown]) => {
  await (await asked(command)).ui.sees(shown);
});

test("a question keeps its own alphabet and punctuation, but not a mixed word", async () => {
  const { ui } = await asked("Привет — is p\u0430ypal right?", { kind: "question", always: [] });
  await ui.sees(String.raw`Привет — is p\u{430}ypal right?`, "y yes  n no  w write an answer");
});

test("during a search n finds the next match, and denies nothing", async () => {
  const { ui, read, answers } = await asked();
  await ui.press(ENTER, "/", "ship", ENTER);
  await ui.sees("/ship");
  read();
  await ui.press("n", "N");
  expect(answers()).toEqual([]);
  await ui.press(ESCAPE);
  await ui.sees("$ make deploy");
  await ui.press("n");
  expect(answers()).toEqual([]);
});

test("when another channel answers, the request that moves up does not take the key meant for the first", async () => {
  const { engine, other, ui, read, answers } = await asked();
  other.ask("rm -rf docs");
  await ui.press("I");
  await ui.sees(/› a1[^]*a2 +command/);
  read();
  engine.handlers["approval.answer"]({ approval: "a1", answer: "deny" });
  await ui.sees("› a2", "$ rm -rf docs");
  await ui.press("y");
  expect(answers()).toEqual([]);
});

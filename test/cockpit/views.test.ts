import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld, eventually } from "../support/world.ts";
import { openCockpit } from "./session.ts";

const CART = "function total(items) {\n  return 0;\n}\n";

test("the conversation and the terminal scroll, search, unfold and copy", async () => {
  const world = await createWorld({
    files: { "cart.js": CART },
    plays: {
      work: [
        bash("seq -f row-%g 200", "First I **count**."),
        call("edit", { path: "cart.js", old_text: "return 0", new_text: "return 30" }),
        bash("sleep 600"),
      ],
    },
  });
  await world.start("work");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("sleep 600");
  await ui.step(
    "go.zoom",
    /Thought: [^]*First I count\.[^]*seq -f row-%g 200 +200 lines[^]*- return 0[^]*\+ return 30/,
  );
  await ui.step("read.unfold", /row-200[^]*▾ edit/);
  await ui.step("read.unfold", "▸ edit");
  await ui.step("read.start", "▌› work");
  ui.press("j", "j", "j");
  await ui.step("read.down", "▌▸ $ seq");
  await ui.step("read.open", /▌▾ \$ seq.*\n.*row-1 /);
  await ui.step("read.end", "row-200");

  await ui.step("view.terminal", /row-200.*\n.*workspace \$ sleep 600/);
  await ui.step("read.pageUp", /G follows[^]*row-170/);
  await ui.step("read.pageDown", "sleep 600");
  await ui.step("read.search", "Find");
  await ui.write("row-1");
  await ui.step("dialog.send", "▌row-199");
  await ui.step("read.next", "▌row-198");
  await ui.step("read.previous", "▌row-199");
  await ui.step("read.clear", /^(?![^]*next match)/);
  ui.act("read.mark");
  await ui.step("read.up", /▌row-198.*\n.▌row-199/);
  await ui.step("read.copy", "Copied 2 lines");
  await eventually(() => expect(ui.tmux("show-buffer")).toBe("row-198\nrow-199"));
  await ui.step("view.previous", "▸ edit");
  await ui.step("view.next", "workspace $");
  await ui.step("view.conversation", "▸ edit");
  await ui.step("go.back", "\\ list");
});

test("changes show while a command makes them, and a comment on a line reaches the agent", async () => {
  const wait = "until [ -e /tmp/go ]; do sleep 0.1; done";
  const world = await createWorld({
    files: { "cart.js": CART },
    plays: {
      work: [
        bash(`sed -i s/0/30/ cart.js; echo ready-$?; sleep 3; echo late > late.txt; ${wait}`),
        say("Noted."),
      ],
    },
  });
  await world.start("work");
  const ui = openCockpit(world);
  await ui.see("ready-0");
  await ui.step("view.changes", /2 - +return 0;[^]*2 \+ +return 30;/);
  await ui.see(/2 files changed[^]*late\.txt \(new\)/);
  await ui.step("read.forward", "▌▾ late.txt");
  await ui.step("read.back", "▌▾ cart.js");
  ui.press("j", "j", "j");
  await ui.see("▌2 +");
  await ui.step("read.open", "Comment on cart.js:2");
  await ui.write("Why 30?");
  await ui.step("dialog.send", "You: Why 30?");
  await ui.step("changes.send", "Send 1 comment to t1");
  await ui.step("dialog.send", /Sent .*t1/);
  await world.json("interrupt", "t1");
  await world.json("wait", "t1");
  expect(world.heard()).toMatch(/cart\.js:2[^]*return 30;[^]*Why 30\?/);
});

test("memory is edited, cost is shown, and a checkpoint is gone back to", async () => {
  const world = await createWorld({
    plays: { work: [bash("echo 1 > a"), bash("echo 2 > a"), say("Finished.")] },
  });
  await world.json("run", "work");
  const ui = openCockpit(world);
  await ui.see("done");
  await ui.step("view.memory", /This task.*\n.*No notes/);
  await ui.step("task.note", "Add a note");
  await ui.write("Use pnpm\t ", "This project remembers it");
  await ui.step("dialog.send", /This project.*\n.*fact: Use pnpm/);
  ui.press("]", "j", "j");
  await ui.see("Enter edit or forget");
  await ui.step("read.open", "or empty it to forget it");
  await ui.write(" 9", "Use pnpm 9");
  await ui.step("dialog.send", "fact: Use pnpm 9");

  await ui.step("view.cost", /Cost of each of 3 turns.*\n. █[▁-▇]{2} [^]*hit rate[^]*misses +none/);
  await ui.step("view.checkpoints", /echo 2 > a +now/);
  await ui.step("read.down", "Enter rewind to here");
  await ui.step("read.open", "Rewind t1 to checkpoint 1?");
  await ui.step("dialog.yes", "Rewound");
  await eventually(async () => expect((await world.json("diff", "t1")).patch).toContain("+1"));
});

test("a plan is a tree, with the output of a check that fails", async () => {
  const subtask = (id, needs, check) => ({
    id,
    title: `Make ${id}`,
    detail: `All about ${id}`,
    needs,
    check,
  });
  const subtasks = [
    subtask("a", [], "test -e a"),
    subtask("b", ["a"], "echo b is missing; false"),
    subtask("c", ["b"], "test -e c"),
  ];
  const world = await createWorld({
    config: { agents: { checkAttempts: 1 } },
    script: ({ headers, turn }) => {
      const id = headers["x-pitwall-subtask"];
      return turn > 0 ? say("Done.") : id ? bash(`touch ${id}`) : call("plan", { subtasks });
    },
  });
  await world.start("build", "--plan", "--approvals", "auto");
  const ui = openCockpit(world);
  await ui.see("t1");
  await ui.step(
    "view.plan",
    /└─ ✓ a Make a +done[^]* {3}└─ . b Make b[^]*b is missing[^]* {6}└─ ⊘ c Make c +blocked/,
  );
  await ui.step("read.down", "▌└─ ✓ a");
  await ui.step("read.open", /All about a[^]*Check: test -e a \(passed\)/);
});

test("keys and the mouse move among tasks, panes and pages", async () => {
  const world = await createWorld({
    script: ({ opening }) => (opening.includes("job 7") ? say("Done.") : bash("true")),
  });
  for (let job = 1; job <= 6; job++) await world.json("run", `job ${job}`, "--budget", "0.0001");
  await world.json("run", "job 7");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("t7");
  await ui.step("cockpit.palette", "Commands and tasks");
  await ui.write("job 1", "› t1 job 1");
  await ui.step("dialog.pick", /Conversation[^]*┏ t1/);
  await ui.step("go.back", /Tasks .*page 1\/2/);
  await ui.step("go.right", "┏ t2");
  await ui.step("go.left", "┏ t1");
  await ui.step("go.down", "┏ t2");
  await ui.step("go.next", "┏ t3");
  await ui.step("go.previous", "┏ t2");
  await ui.step("go.up", "┏ t1");
  await ui.step("go.nextPage", /page 2\/2[^]*┏ t5/);
  await ui.step("go.previousPage", "┏ t1");
  await ui.step("go.news", /So far: 6 paused, 1 done/);
  await ui.step("go.close", "\\ list");

  ui.mouse("click", "t4 job 4 ─");
  await ui.see("┏ t4");
  ui.mouse("up", "Tasks");
  await ui.see("┏ t3");
  ui.mouse("click", "t3 job 3 ━");
  await ui.see("1 Conversation");
  ui.mouse("click", "Memory");
  await ui.see("Every project");
  ui.mouse("click", "? help");
  await ui.see(/┏ Keys[^]*Keys that work here/);
  ui.mouse("down", "Keys that work here");
  await ui.seeNo("Keys that work here");
});

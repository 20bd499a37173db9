import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate } from "../support/world.ts";
import { openCockpit, script } from "./session.ts";

test("a first run goes from a key, the sandbox and the check to a task on a model of its own, which lands", async () => {
  const world = await createWorld({
    files: { "src/cart.js": "", "README.md": "" },
    plays: { "Mend @src/cart.js": [bash("echo mended > src/cart.js"), say("Mended.")] },
  });
  const editor = script(world, "editor", 'printf "\\nand nothing else\\n" >> "$1"');
  const ui = openCockpit(world, {
    cols: 80,
    rows: 24,
    env: { ANTHROPIC_API_KEY: "", EDITOR: `'${editor}'` },
  });
  await ui.see(/✗ Key[^]*✓ Sandbox +tasks run in bubblewrap[^]*○ Check/);
  await ui.step("welcome.next", "billed by the token");
  await ui.write(`\t${world.env.ANTHROPIC_API_KEY}`, /Key +\*{24}/);
  await ui.step("dialog.send", /✓ Key[^]*to choose the check/);
  await ui.step("cockpit.key", "Where is your code sent?");
  await ui.step("dialog.close", /^(?![^]*Where is your code sent)/);
  await ui.step("welcome.next", "What passes when work is done?");
  await ui.write("grep mended src/cart.js\t5", /Dollars a day +5/);
  await ui.step("dialog.send", /✓ Check +grep mended[^]*say what you want done/);
  await ui.step("welcome.next", "New task in my repo");

  await ui.write("Mend @cart", "› src/cart.js");
  await ui.step("dialog.complete", /Goal +Mend @src\/cart.js/);
  await ui.step("dialog.editor", /Mend @src\/cart.js.*\n.*and nothing else/);
  await ui.step("dialog.previous", "› From");
  await ui.step("dialog.next", "› Goal");
  await ui.write("\t\t\t\t \t2", /sonnet[^]*Budget +2/);
  await ui.step("dialog.send", "your turn");
  await ui.step("pair.finish", "done · verified");
  await ui.see(/today \$0\.\d+ of \$5\.00/);
  expect(world.requests().map(({ body }) => body.model)).toEqual(["claude-sonnet-5-6", "claude-sonnet-5-6"]);
  expect(await world.json("budget", "t1")).toMatchObject({ budget: { usd: 2 } });

  await ui.step("task.land", /Land t1 on main[^]*src\/cart.js +\+1/);
  await ui.step("dialog.send", "No open tasks");
  expect(world.read("src/cart.js")).toBe("mended\n");
  await ui.step("cockpit.quit", "[exit 0]");

  const next = openCockpit(world);
  await next.see("No open tasks");
  await next.step("tidy.archived", "landed · archived");
  await next.step("task.new", "New task");
  next.press("Up");
  await next.see(/Goal +Mend @src\/cart.js/);
  await world.json("say", "t1", "Once more");
  await world.json("wait", "t1");
  expect(world.requests().at(-1).body.model).toBe("claude-sonnet-5-6");
});

test("a working agent is spoken to, interrupted, visited, paused, resumed and cancelled", async () => {
  const held = gate(bash("echo resumed; sleep 600"));
  const world = await createWorld({
    plays: {
      work: [
        bash("echo first-$((1+1)); sleep 600"),
        bash("echo second-$((1+1)); sleep 600"),
        held.step,
        bash("echo last-$((1+1)); sleep 600"),
      ],
    },
  });
  await world.start("work");
  const ui = openCockpit(world);
  await ui.see("first-2");
  await ui.step("task.message", "Message to t1");
  await ui.write("Use pnpm");
  await ui.step("dialog.send", "1 message queued; Esc interrupts");
  await ui.step("task.hurry", "second-2");
  expect(world.heard()).toContain("Use pnpm");

  await ui.step("task.interrupt", "◆ waiting");
  await ui.step("task.shell", "Ctrl-] hands the shell back");
  ui.press("C-]");
  await ui.see("t1 has its shell back");
  await ui.step("task.forward", "Open a port");
  await ui.write("3000");
  await ui.step("dialog.send", /http:\/\/127\.0\.0\.1:\d+ is forwarded/);
  await ui.step("go.dismiss", /^(?![^]*is forwarded)/);

  await ui.step("task.resume", "● running");
  await held.reached;
  await ui.step("task.pause", "‖ paused");
  held.open();
  await ui.step("task.budget", "Budgets of t1");
  await ui.write("\t40", /Turns +40/);
  await ui.step("dialog.send", "r resumes t1");
  expect(await world.json("budget", "t1")).toMatchObject({ budget: { turns: 40 } });
  await ui.step("task.compact", "The window is compacted when t1 goes on");

  await ui.step("task.cancel", "Cancel t1 work?");
  await ui.step("dialog.no", /^(?![^]*Cancel t1)/);
  await ui.step("task.cancel", "Cancel t1 work?");
  await ui.step("dialog.yes", "– cancelled");
});

test("the inbox holds commands, questions, plans and notes, and each gets its answer", async () => {
  const tall = `touch tall\n${"echo a line\n".repeat(40)}echo the-end`;
  const subtasks = [{ id: "a", title: "Make a", detail: "", needs: [], check: "test -e a" }];
  const world = await createWorld({
    config: { approvals: { mode: "strict" } },
    plays: {
      commands: [bash(tall), bash("mkdir two"), bash("touch three"), bash("touch four")],
      question: [call("ask", { question: "Which colour?" })],
      planning: [call("plan", { subtasks })],
    },
  });
  for (const flags of [["commands"], ["question"], ["planning", "--plan"]])
    await world.json("wait", (await world.start(...flags)).id);
  const editor = script(world, "editor", `sed -i 's/Make a/Make it well/' "$1"`);
  const ui = openCockpit(world, { env: { EDITOR: `'${editor}'` } });
  await ui.see("inbox 3");
  expect(ui.flags("pane_title")).toBe("pitwall: 3 waiting for you");
  await ui.step("inbox.open", /› a1 +command[^]*a2 +question[^]*a3 +plan/);
  await ui.step("inbox.next", /› a2[^]*Which colour\?/);
  await ui.reply("inbox.answer", /t2 asks: Which colour\?/);
  await ui.write("\x15Green", "Green");
  await ui.step("dialog.send", "inbox 2");
  await eventually(() => expect(world.heard("t2")).toContain("Green"));

  await ui.step("inbox.next", "asks to start its plan");
  await ui.reply("inbox.editPlan", /Trying your plan|a4/);
  await ui.see(/a4 +plan/);
  await ui.step("inbox.next", "a: Make it well");
  await ui.step("inbox.previous", /› a1[^]*more rows/);
  await ui.step("inbox.zoom", /1 Conversation[^]*┏ t1 commands/);
  await ui.step("inbox.open", "╭ Inbox");
  await ui.step("inbox.close", "1 Conversation");
  await ui.step("inbox.more", /rows above[^]*the-end[^]*y allow once/);
  await ui.step("inbox.less", /touch tall[^]*more rows/);
  await ui.reply("inbox.allow", /a1 allowed/);
  for (const [command, action, answered] of [
    ["mkdir two", "inbox.always", /always allowed/],
    ["touch three", "inbox.deny", /a\d denied/],
    ["touch four", "inbox.explain", /Deny a\d: touch four/],
  ]) {
    await ui.see(`asks to run: ${command}`);
    // Choosing the task brings its request before the plan's, which is older.
    await ui.step("cockpit.palette", "Commands and tasks");
    await ui.write("t1 comm", "› t1 commands");
    await ui.step("dialog.pick", `$ ${command}`);
    await ui.reply(action, answered);
  }
  await ui.write("\x15Not now", "Not now");
  await ui.step("dialog.send", "done · no check");
  expect(world.heard("t1")).toContain("Not now");
  expect((await world.json("diff", "t1")).files).toEqual(["tall"]);
});

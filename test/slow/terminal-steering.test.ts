import { describe, expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { openCockpit } from "../cockpit/session.ts";
import { available } from "../sandbox/harness.ts";
import { openTerminal } from "../support/terminal.ts";
import { eventually } from "../support/world.ts";
import { terminalWorld } from "../terminal/support.ts";

const count = (text, word) => text.split(word).length - 1;

test("a message stays text, and is never sent into a dialog or after a draft", async () => {
  const world = await terminalWorld();
  await world.open("ASK me");
  expect((await world.wait()).reason).toContain("asks you something");
  await world.json("say", "t1", "!rm\r/exit \x1b[201~\x03");
  expect((await world.wait()).reason).toContain("asks you something");
  expect(await world.diff()).not.toMatch(/ALLOWED|Message/);

  const ui = openTerminal(world, ["attach", "t1"], { cols: 80, rows: 24 });
  await ui.see(/Do you want to proceed[^]*Ctrl-\] leaves it running/);
  ui.press("Enter");
  await ui.seeNo("proceed");
  ui.type("!draft");
  await ui.see("> !draft");
  ui.press("C-]");
  await eventually(async () => expect((await world.wait()).reason).toContain("an empty input box"));

  const again = openTerminal(world, ["attach", "t1"]);
  await again.see(/^> !draft$/m);
  again.press(...Array(6).fill("BSpace"), "C-]");
  await world.untilDiff("t1", "+Message: !rm\n+/exit \\x1b[201~\\x03");
});

test("it is interrupted, paused, killed and rewound, and never gets its goal twice", async () => {
  const world = await terminalWorld();
  const heard = async (word) => count(await world.diff(), word);
  await world.open("First `echo 1 > one; sleep 600`");
  await world.untilWritten("t1", "one");
  await world.json("interrupt", "t1");
  expect(await world.wait()).toMatchObject({ waitsFor: "instruction" });

  await world.json("say", "t1", "Second `echo 2 > two; setsid sleep 601 & sleep 600`");
  await world.untilWritten("t1", "two");
  await world.json("pause", "t1");
  await eventually(async () => {
    const input = "grep -la 'sleep.60[01]' /proc/[0-9]*/cmdline | grep -c . | sed s/^/left=/\n";
    expect((await world.pitwall(["attach", "t1", "--second"], { input })).stdout).toContain("left=0");
  });
  await world.json("resume", "t1");
  await world.wait();
  expect(await heard("You were stopped")).toBe(1);

  await world.json("say", "t1", "Third `echo 3 > three; sleep 600`");
  await world.untilWritten("t1", "three");
  await world.killEngine();
  expect((await world.json("status", "t1")).state).toBe("paused");
  await world.json("resume", "t1");
  await world.wait();
  await world.killEngine();
  await world.json("resume", "t1");
  expect((await world.wait()).reason).toBe("Claude Code is quiet.");
  expect([await heard("Task: First"), await heard("You were stopped")]).toEqual([1, 2]);
  const sessions = async () => (await world.events("t1")).filter(({ type }) => type === "session.started");
  expect(await sessions()).toHaveLength(1);

  await world.json("rewind", "t1", "--turn", "1");
  expect((await world.json("diff", "t1")).files).toEqual(["heard.txt", "one"]);
  await world.json("say", "t1", "Again");
  await world.untilDiff("t1", "+Again");
  expect(await sessions()).toHaveLength(2);
  await world.json("cancel", "t1");
});

test("the cockpit starts it, shows it, drives it, starts it again after its exit, and finishes it", async () => {
  const world = await terminalWorld({ config: { check: "test -e typed" } });
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("my repo");
  await ui.step("task.new", /New task[^]*Agent/);
  await ui.write("Greet `echo Hello there`");
  ui.press("Tab", "Tab", "Right");
  await ui.see("Interface");
  ui.press("Tab", "Right");
  await ui.seeNo("Approvals");
  await ui.step("dialog.send", /in its own interface\?[^]*terms/);
  await ui.reply("y", /Started t1|Hello there/);
  await ui.see(/your turn[^]*Hello there/);

  await ui.step("task.shell", "Ctrl-] leaves it running");
  await ui.write("/exit");
  ui.press("Enter");
  await ui.see("has exited");
  await ui.step("task.shell", /Continued[^]*Ctrl-\] leaves/);
  await ui.write("`sleep 4; touch typed`");
  ui.press("Enter", "C-]");
  await ui.see(/running[^]*Working/);
  await ui.see("Claude Code is quiet");
  await ui.step("pair.finish", "done · verified");
});

test("a failed check that changes nothing gives the turn back", async () => {
  const world = await terminalWorld({ files: { ".gitignore": "heard.txt\n" } });
  await world.open("`touch a`", "--check", "false");
  const finished = await world.json("finish", "t1");
  expect(finished).toMatchObject({ waitsFor: "turn", reason: expect.stringContaining("The check failed") });
});

test("a finish says what it waits for, and goes on once the program is quit", async () => {
  const world = await terminalWorld();
  await world.open(
    "`touch a; until [ -e quit ]; do sleep 0.1; done; kill -USR1 $PPID`",
    "--check",
    "test -e a",
  );
  await world.untilWritten("t1", "a");
  const { stderr } = await world.pitwall(["finish", "t1", "--detach"]);
  expect(stderr).toContain("screen stands still. To finish sooner, attach and quit");
  await world.pitwall(["attach", "t1", "--second"], { input: "touch quit\n" });
  expect(await world.wait()).toMatchObject({ state: "done", verified: true });
});

test("a message waits while the program is signed out", async () => {
  const world = await terminalWorld({ files: { ".gitignore": "heard.txt\n" } });
  await world.open("Go", "--sign-in");
  await world.wait();
  await world.json("say", "t1", "Later");
  expect((await world.wait()).reason).toContain("Attach to sign in");
  expect((await world.events("t1")).filter(({ type }) => type === "model.requested")).toHaveLength(1);
});

describe.each(available.filter((backend) => /bubblewrap|docker/.test(backend)))("on %s", (backend) => {
  test("a task goes from pitwall's agent to a signed-in program and back, which leaves the sign-in behind", async () => {
    const look = bash("cat /run/sign-in/.credentials.json .git/pitwall-agents/*/*/{.credentials.json,key}");
    const script = ({ opening, turn }) =>
      opening.includes("over from another") && turn === 0 ? look : say("Your turn.");
    const world = await terminalWorld({ backend, script, config: { sandbox: { workspaces: "volume" } } });
    const signIn =
      "`cat $OWN/.credentials.json >> saw; printf to%s ken | tee $OWN/key > $OWN/.credentials.json; touch signed`";
    await world.json("run", "--pair", signIn);
    await world.json("resume", "t1", "--agent", "claude-code", "--sign-in");
    await world.untilWritten("t1", "signed");
    await world.start(signIn, "--agent", "claude-code", "--sign-in");
    await world.untilDiff("t2", "+token");

    await world.wait();
    await world.json("resume", "t1", "--agent", "default");
    await world.json("say", "t1", "Look");
    await world.wait();
    expect(world.heard()).toContain("No such file");
    expect(world.heard()).not.toContain("token");

    await world.json("agents", "sign-out", "claude-code");
    await world.start(signIn, "--agent", "claude-code", "--sign-in");
    await world.untilWritten("t3", "signed");
    expect(await world.diff("t3")).not.toContain("+token");
    await world.json("agents", "sign-out", "claude-code");
  });
});

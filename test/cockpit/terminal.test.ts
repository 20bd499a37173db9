import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate, PROGRAM, writeFiles } from "../support/world.ts";
import { openCockpit, script } from "./session.ts";

const MODES = ["alternate_on", "cursor_flag", "mouse_any_flag", "wrap_flag"];

/** Starts the cockpit from a shell with job control, and records every byte that reaches the terminal. */
async function fromAShell(world, { env = {}, flags = "", node = "" } = {}) {
  const ui = openCockpit(world, { cols: 100, rows: 30, env }, ["--version"]);
  await ui.see("[exit 0]");
  const record = `${world.folder}/terminal.bytes`;
  ui.tmux("respawn-pane", "-k", "-c", world.repo, "bash", "--norc");
  ui.tmux("pipe-pane", `cat > '${record}'`);
  const start = `sh -c 'echo $$ > ../pid; exec "$@"' - '${process.execPath}' ${node} '${PROGRAM}' ${flags}`;
  ui.type(`PS1='sh> '; clear; echo before-$((1+1)); ${start}; echo "left with $?"\r`);
  const pid = () => Number(readFileSync(`${world.folder}/pid`, "utf8"));
  return { ...ui, pid, bytes: () => readFileSync(record, "utf8") };
}

async function withATask(options = {}) {
  const world = await createWorld({ plays: { work: [bash("touch a"), say("All done.")] }, ...options });
  await world.json("run", "work");
  return world;
}

describe("the terminal is as it was", () => {
  test.for([
    ["Ctrl-C", (ui) => ui.act("cockpit.exit"), 0],
    ["SIGTERM", (ui) => process.kill(ui.pid(), "SIGTERM"), 143],
    ["SIGKILL", (ui) => process.kill(ui.pid(), "SIGKILL"), 137],
    ["a crash", (ui) => process.kill(ui.pid(), "SIGUSR2"), 1],
  ])("after %s", async ([, leave, code]) => {
    const world = await withATask();
    writeFiles(world.folder, {
      "crash.cjs": 'process.on("SIGUSR2", () => { throw new Error("planted"); });',
    });
    const ui = await fromAShell(world, { node: "--require ../crash.cjs" });
    await ui.see("All done.");
    expect(ui.flags(...MODES)).toBe("1 0 1 0");
    leave(ui);
    await eventually(() => expect(ui.bytes()).toMatch(new RegExp(`left with ${code}`)));
    await eventually(() => expect(ui.flags(...MODES)).toBe("0 1 0 1"));
    // A killed process's watchdog races with the shell's report.
    if (code !== 137) await ui.see(`left with ${code}`);
    await ui.write("echo typed-$((2+2))\r", /echo typed-\$\(\(2\+2\)\)\ntyped-4\n/);
    const all = ui.tmux("capture-pane", "-p", "-S", "-");
    expect(all).toContain("before-2");
    expect(all).not.toContain("All done.");
    expect(all.includes("Error: planted")).toBe(code === 1);
  });

  test.for([[""], ["attach t1"]])(
    "after SIGKILL of `pitwall %s`, under a shell that mends nothing",
    async ([words]) => {
      const world = await withATask();
      const ui = await fromAShell(world, { flags: "--version" });
      await ui.see("left with 0");
      const start = `sh -c 'echo $$ > ../pid; exec "$@"' - '${process.execPath}' '${PROGRAM}' ${words}`;
      const wrapper = script(
        world,
        "wrapper",
        `stty -ixon erase ^H; stty -g > ../before\n${start}\nexec sleep 600`,
      );
      ui.type(`'${wrapper}'\r`);
      await ui.see(words ? "hands the shell back" : "All done.");
      const watchdogs = () =>
        spawnSync("pgrep", ["-P", `${ui.pid()}`, "-x", "sh"], { encoding: "utf8" }).stdout;
      await eventually(() => expect(watchdogs()).toMatch(/^\d+\n$/));
      const watchdog = watchdogs().trim();
      process.kill(ui.pid(), "SIGKILL");
      await eventually(() =>
        expect(spawnSync("ps", ["-o", "stat=", "-p", watchdog], { encoding: "utf8" }).stdout).toMatch(
          /^(Z|$)/,
        ),
      );
      await eventually(() => expect(ui.flags(...MODES)).toBe("0 1 0 1"));
      const settings = spawnSync("stty", ["-g", "-F", ui.flags("pane_tty")], { encoding: "utf8" }).stdout;
      expect(settings).toBe(readFileSync(`${world.folder}/before`, "utf8"));
      await eventually(() => expect(ui.bytes()).toContain("\x1b[>4m\x1b[<99u"));
    },
  );

  test("during Ctrl-Z, and the cockpit comes back at the new size", async () => {
    const ui = await fromAShell(await withATask());
    await ui.see("All done.");
    await ui.step("cockpit.suspend", "Stopped");
    expect(ui.flags(...MODES)).toBe("0 1 0 1");
    ui.resize(70, 20);
    const keyModes = () => ui.bytes().match(/(?<=\x1b\[)(>5u|<99u|>4;1m|>4m)/g);
    await eventually(() => expect(keyModes()).toEqual([">5u", ">4;1m", ">4m", "<99u"]));
    await ui.write("fg\r", /^┗.{68}┛$/m);
    ui.resize(130, 30);
    await ui.see(/^[╰┗].{128}┛$/m);
    ui.tmux("send-keys", "-R");
    await ui.seeNo("All done.");
    await ui.step("cockpit.redraw", "All done.");
  });
});

test("no escape code of an agent's or a file's reaches the terminal, in any view, and the screen is never cleared", async () => {
  const hostile = "\x1b]52;c;cHduZWQ=\x07\x1b]2;pwned\x07\x1b[2J\x1bP$qm\x1b\\\x9b6n";
  const held = gate(
    bash(
      `printf %s '${hostile}' | tee 'n\x1b[2Jame.js'; printf '\\033]52;c;cHduZWQ=\\007shown\\n'; sleep 600`,
      `**${hostile}**`,
    ),
  );
  const world = await createWorld({ script: held.step });
  await world.start(`work ${hostile}`);
  const ui = await fromAShell(world);
  await ui.see("t1 work");
  held.open();
  await ui.see(/shown\b/);
  for (const [key, shown] of [
    ["1", "▸"],
    ["2", /shown\b/],
    ["3", "1 file changed"],
    ["7", "the start"],
    ["s", "So far"],
  ])
    await ui.write(key, shown);
  await eventually(() => expect(ui.bytes()).toContain("So far"));
  const drawn = ui.bytes().slice(ui.bytes().indexOf("\x1b[?2026h"));
  const own = /\x1b\[[\d;]*[mHX]|\x1b\[2K|\x1b\[\?2026[hl]|\x1b\]2;pitwall[\w :]*\x07/g;
  expect(drawn.replace(own, "").match(/[\x00-\x1f\x80-\x9f].{0,20}/g)).toBeNull();
});

test("a request rings the bell and tells the desktop; two cockpits show it, and both outlive the engine", async () => {
  const held = gate(bash("touch a"));
  const world = await createWorld({
    config: { approvals: { mode: "strict" } },
    plays: { work: [held.step, say("All done.")] },
  });
  await world.start("work <b>");
  const told = `${world.folder}/told`;
  script(world, "notify-send", `printf '%s\\n' "$@" > '${told}'`);
  const local = await fromAShell(world, {
    env: { DISPLAY: ":none", PATH: `${world.folder}:${world.env.PATH}` },
  });
  const second = openCockpit(world);
  for (const ui of [local, second]) await ui.see("running");
  held.open();
  for (const ui of [local, second]) await ui.see("$ touch a");
  await eventually(() =>
    expect(existsSync(told) && readFileSync(told, "utf8")).toMatch(/t1 asks to run a command\nwork &lt;b>/),
  );
  await eventually(() => expect(local.bytes().replace(/\x1b\][^\x07]*\x07/g, "")).toContain("\x07"));

  const { pid } = await world.json("engine", "status");
  process.kill(pid, "SIGKILL");
  await eventually(async () =>
    expect([pid, null, undefined]).not.toContain((await world.json("engine", "status")).pid),
  );
  for (const ui of [local, second]) await ui.see("inbox 1");
  await second.reply("inbox.allow", /inbox 0/);
  await local.see(/done · no check/);
});

test("NO_COLOR and ASCII leave no colour and no other byte, and the person's own keys show and work", async () => {
  const world = await withATask({ config: { cockpit: { keys: { "task.land": ["ctrl+o"] }, mouse: false } } });
  const ui = await fromAShell(world, { env: { NO_COLOR: "1" }, flags: "--ascii" });
  await ui.see(/\+ done \. no check[^]*Ctrl-O land/);
  expect(ui.flags("mouse_any_flag")).toBe("0");
  ui.press("C-o");
  await ui.see("Land t1");
  await eventually(() => expect(ui.bytes()).toContain("Land t1"));
  expect(ui.bytes()).not.toMatch(/[^\0-\x7f]|\x1b\[(\d+;)*[349]\d(;\d+)*m/);
});

test("Ctrl-C in the editor ends only the editor, and a draft outlives the cockpit", async () => {
  const world = await withATask();
  const editor = script(world, "editor", "echo editing; sleep 600");
  const ui = await fromAShell(world, { env: { EDITOR: `'${editor}'` } });
  await ui.see("All done.");
  await ui.step("cockpit.key", "billed by the token");
  await ui.write("\tsk-secret", /\*{9}/);
  await ui.step("dialog.close", /^(?![^]*billed by the token)/);
  await ui.step("task.message", "Message to t1");
  await ui.write("Half a thought");
  await ui.step("dialog.editor", /^editing$/m);
  ui.press("C-c");
  await ui.see(/nothing has changed[^]*Half a thought/);
  await ui.step("dialog.close", /^(?![^]*Message to t1)/);
  await ui.step("cockpit.exit", "left with 0");

  const next = openCockpit(world);
  await next.see("All done.");
  await next.step("task.message", "Message to t1");
  next.press("Up");
  await next.see(/Say +Half a thought/);
  expect(readFileSync(`${world.env.PITWALL_HOME}/cockpit.json`, "utf8")).not.toContain("sk-secret");
});

test("tmux's extended keys reach a draft, with the cursor at its caret, and a second shell is a key away", async () => {
  const ui = openCockpit(await withATask(), {}, ["--version"]);
  ui.tmux("set", "-s", "extended-keys", "on");
  ui.tmux("respawn-pane", "-k", process.execPath, PROGRAM);
  await ui.see("All done.");
  await ui.step("task.message", "Message to t1");
  ui.type("one");
  ui.press("S-Enter");
  await ui.write("日本", /Say +one +┃\n┃ +日本/);
  const rows = ui.screen().split("\n");
  const y = rows.findIndex((row) => row.includes("日本"));
  expect(ui.flags("cursor_flag", "cursor_x", "cursor_y")).toBe(`1 ${rows[y].indexOf("日") + 4} ${y}`);
  await ui.step("dialog.close", /^(?![^]*Message to t1)/);
  expect(ui.flags("cursor_flag")).toBe("0");

  await ui.step("task.secondShell", "t1: your own shell");
  await ui.write("clear; seq 100\r", /^100\nworkspace \$\n t1: your own shell/m);
  ui.press("C-]");
  await ui.see("The second shell in t1 is closed.");
});

test("a message that does not fit its box is a key away", async () => {
  const ui = openCockpit(await withATask(), { cols: 40, rows: 12 });
  await ui.see("done");
  await ui.step("task.forward", "Open a port");
  await ui.write("no ".repeat(50), "no no");
  await ui.step("dialog.send", "Ctrl-R the whole message");
  await ui.step("go.aside", "such as 3000");
});

test("a key that cannot be is refused before the screen is taken", async () => {
  const ui = openCockpit(await createWorld({ config: { cockpit: { keys: { land: ["l"] } } } }));
  await ui.see(/no action "land"[^]*\[exit 2\]/);
});

test("the plain mode says all in lines, without a cursor move, and takes the same keys", async () => {
  const world = await createWorld({
    config: { approvals: { mode: "strict" } },
    plays: { work: [bash("touch a", "I will make a file."), say("It is made.")] },
  });
  await world.json("run", "work");
  const ui = await fromAShell(world, { flags: "--plain" });
  await ui.see(/t1 work: waiting[^]*t1 asks to run a command, a1:\n\$ touch a[^]*Keys: y allow once/);
  await ui.reply("inbox.allow", /a1 allowed once/);
  await ui.see("t1 work: done, no check");
  await ui.step("go.zoom", /Conversation of t1 work[^]*I will make a file\.[^]*It is made\./);
  await ui.step("task.message", /Message to t1 work\nSay\./);
  await ui.write("Thanks", /^Thanks$/m);
  await ui.step("dialog.send", "Sent to t1.");
  await ui.step("cockpit.help", /Page: Keys\nKeys that work here\n[A-Z]\w+.*\n\S+ .*[a-z]\n/);
  expect(ui.flags("alternate_on")).toBe("0");
  const said = ui.bytes().slice(ui.bytes().indexOf("t1 work: waiting"));
  expect(said.replace(/\x1b\]2;[^\x07]*\x07|\x1b\]777;[^\x07]*\x07/g, "")).not.toMatch(/[\x1b\u2500-\u25ff]/);
});

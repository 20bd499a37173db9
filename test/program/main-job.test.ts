import { readFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";

describe.each(await availableBackends())("in a real terminal, on %s", (backend) => {
  test("four tasks run side by side, and each ends on its own branch with the checkout untouched", async () => {
    const names = ["alpha", "bravo", "charlie", "delta"];
    const gates = names.map(() => gate(say("Finished.")));
    const steps = (name, i) => [
      bash(`echo ${name} > ${name}.txt; echo "sees-$(ls *.txt | wc -l)-${name}"`),
      gates[i].step,
    ];
    const world = await createWorld({
      backend,
      plays: Object.fromEntries(names.map((name, i) => [`Write ${name}`, steps(name, i)])),
    });
    writeFiles(world.repo, { "README.md": "my edit\n" });
    const checkout = () => [
      world.git("rev-parse", "HEAD"),
      world.git("status", "--porcelain"),
      readFileSync(path.join(world.repo, ".git/index")),
    ];
    const before = checkout();

    const terminal = openTerminal(world, [], { cols: 80, rows: 24 });
    for (const name of names) await world.start(`Write ${name}`, "--check", `test -e ${name}.txt`);
    await Promise.all(gates.map(({ reached }) => reached));
    await eventually(() =>
      expect(
        terminal
          .screen()
          .match(/sees-1-\w+/g)
          ?.sort(),
      ).toEqual(names.map((name) => `sees-1-${name}`)),
    );

    terminal.press("q");
    await terminal.see("[exit 0]");
    for (const { open } of gates) open();
    for (const name of names) {
      const task = await world.json("wait", name);
      expect(task).toMatchObject({ state: "done", verified: true, sandbox: backend });
      expect(world.git("diff", "--name-only", "main", task.branch)).toBe(`${name}.txt`);
    }
    expect(checkout()).toEqual(before);
  });

  test("a pending command shows in full, and one key answers it", async () => {
    const long = `touch approved # ${"word ".repeat(30)}the-very-end`;
    const world = await createWorld({
      backend,
      plays: { work: [bash(long), bash("touch refused"), say("Finished.")] },
    });
    await world.json("run", "work", "--approvals", "strict");
    const terminal = openTerminal(world, [], { cols: 80, rows: 24 });
    await terminal.see(/touch approved[^]*the-very-end/);
    await terminal.answer("y", async () => (await world.json("approvals"))[0]?.id !== "a1");
    await terminal.see("touch refused");
    await terminal.answer("n", async () => (await world.json("approvals")).length === 0);

    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect((await world.json("diff", "t1")).files).toEqual(["approved"]);
    const answers = (await world.events("t1")).filter(({ type }) => type === "approval.answered");
    expect(answers.map(({ answer, by }) => `${answer} ${by.channel}`)).toEqual([
      "once cockpit",
      "deny cockpit",
    ]);
  });

  test("t gives the agent's own shell, and the agent is told what happened there", async () => {
    const held = gate(call("read", { path: "mine.txt" }));
    const world = await createWorld({
      backend,
      plays: { work: [bash("export SECRET=from-the-agent; echo ready-$?"), held.step] },
    });
    await world.start("work");
    await held.reached;
    const terminal = openTerminal(world);
    await terminal.see("ready-0");
    terminal.press("t");
    await eventually(async () =>
      expect((await world.events("t1")).map(({ type }) => type)).toContain("shell.attached"),
    );
    terminal.type('echo "saw:$SECRET" | tee mine.txt\r');
    await terminal.see("saw:from-the-agent");

    terminal.resize(97, 31);
    await eventually(() => {
      terminal.type("stty size\r");
      expect(terminal.screen()).toMatch(/^3[01] 97$/m);
    });
    // One process prints and sleeps, so Ctrl-C cannot fall between two.
    terminal.type("(echo sleeping-$?; exec sleep 600)\r");
    await terminal.see("sleeping-0");
    terminal.press("C-c");
    await terminal.see("^C");
    terminal.type("echo status-$?\r");
    await terminal.see("status-130");

    held.open();
    await eventually(async () => expect((await world.events("t1")).at(-1).type).toBe("model.replied"));
    terminal.press("C-]");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect(world.heard()).toMatch(
      /took over your shell[^]*\$ echo "saw:\$SECRET" \| tee mine\.txt\nsaw:from-the-agent[^]*changed meanwhile.*\nmine\.txt/,
    );
    await terminal.see("quit");
    terminal.press("q");
    await terminal.see("[exit 0]");
  });

  test("after kill -9 in the middle of a command, one key resumes and nothing runs twice", async () => {
    const batch = {
      calls: ["echo once >> runs; sleep 600", "touch never"].map((command) => ({
        name: "bash",
        input: { command },
      })),
    };
    const world = await createWorld({
      backend,
      plays: {
        yesterday: [
          call("write", { path: "early", content: "kept" }),
          batch,
          bash("pgrep sleep; cat early runs"),
        ],
      },
    });
    await world.start("Work from yesterday");
    await world.untilWritten("t1", "runs");
    await world.killEngine();

    const terminal = openTerminal(world);
    await terminal.see(/Work from yesterday/);
    await terminal.see(/engine stopped during[^]*sleep 600/);
    expect(world.requests()).toHaveLength(2);
    terminal.press("r");
    await eventually(async () => expect(await world.json("status", "t1")).toMatchObject({ state: "done" }));

    const [interrupted, skipped] = world.requests()[2].body.messages.at(-1).content;
    expect(interrupted).toMatchObject({
      is_error: true,
      content: expect.stringContaining("interrupted, outcome unknown"),
    });
    expect(skipped).toMatchObject({ is_error: true, content: expect.stringContaining("not run") });
    expect(world.heard()).toBe("keptonce\n");
    expect((await world.json("diff", "t1")).files).toEqual(["early", "runs"]);
  });
});

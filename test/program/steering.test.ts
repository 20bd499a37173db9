import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, gate, writeFiles } from "../support/world.ts";

const calls = (...commands) => ({ calls: commands.map((command) => ({ name: "bash", input: { command } })) });

describe("steering", () => {
  test("a message that arrives as the agent finishes is heard before the task ends", async () => {
    const held = gate(say("Finished."));
    const world = await createWorld({ plays: { work: [held.step, say("Heard you.")] } });
    await world.start("work");
    await held.reached;
    await world.json("say", "t1", "One", "more thing");
    held.open();
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", result: "Heard you." });
    expect(world.heard()).toBe("<instruction>\nOne more thing\n</instruction>");
  });

  test("pause starts nothing more, and resume finds the same shell", async () => {
    const held = gate(bash("echo $KEPT"));
    const world = await createWorld({ plays: { work: [bash("export KEPT=still"), held.step] } });
    await world.start("work");
    await held.reached;
    expect(await world.json("pause", "t1")).toMatchObject({ state: "paused" });
    held.open();
    expect((await world.pitwall(["wait", "t1"])).code).toBe(3);
    expect((await world.events("t1")).filter(({ type }) => type === "tool.started")).toHaveLength(1);
    await world.json("resume", "t1");
    await world.json("wait", "t1");
    expect(world.heard()).toBe("still\n");
  });

  test("interrupt stops the command, skips the calls behind it, and waits for a message", async () => {
    const world = await createWorld({
      plays: { work: [calls("touch began; sleep 600", "touch second"), say("Understood.")] },
    });
    await world.start("work");
    await world.untilWritten("t1", "began");
    expect(await world.json("interrupt", "t1")).toMatchObject({ state: "waiting" });
    await world.json("say", "t1", "Do not sleep");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect(world.heard()).toMatch(/interrupted[^]*was not run[^]*Do not sleep/);
    expect((await world.json("diff", "t1")).files).toEqual(["began"]);
  });

  test("interrupt with a message queued goes straight on", async () => {
    const held = gate(say("Never sent."));
    const world = await createWorld({
      script: (request) => (request.heard.includes("Stop") ? say("Stopped.") : held.step(request)),
    });
    await world.start("work");
    await held.reached;
    await world.json("say", "t1", "Stop that");
    await world.json("interrupt", "t1");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", result: "Stopped." });
  });

  test("cancel keeps the work off the branch, and a message reopens the task", async () => {
    const world = await createWorld({ plays: { work: [bash("touch began; sleep 600"), say("Back.")] } });
    await world.start("work");
    await world.untilWritten("t1", "began");
    expect(await world.json("cancel", "t1")).toMatchObject({ state: "cancelled" });
    expect((await world.pitwall(["wait", "t1"])).code).toBe(1);
    expect(world.git("branch", "--list", "pitwall/*")).toBe("");
    await world.json("say", "t1", "Go on after all");
    const { branch } = await world.json("wait", "t1");
    expect(world.git("diff", "--name-only", "main", branch)).toBe("began");
  });

  test("another shell's status does not redirect a running task", async () => {
    const held = gate(bash("true"));
    const world = await createWorld({ plays: { work: [held.step] } });
    const other = await createWorld();
    const elsewhere = { env: { ANTHROPIC_BASE_URL: other.model.url, ANTHROPIC_API_KEY: "another-key" } };
    await world.pitwall(["status"], elsewhere);
    await world.start("work");
    await held.reached;
    await world.pitwall(["status"], elsewhere);
    await world.pitwall(["say", "t1", "Hello"], elsewhere);
    held.open();
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect(other.model.requests).toEqual([]);
  });
});

describe("attach", () => {
  const visit = (world, task, keys = "") => world.pitwall(["attach", task], { input: keys });

  test("to a queued task leaves it in the queue", async () => {
    const held = gate(say("Finished."));
    const world = await createWorld({ config: { agents: { max: 1 } }, plays: { first: [held.step] } });
    await world.start("first");
    await world.start("second");
    expect((await visit(world, "t2")).code).toBe(0);
    expect(await world.json("status", "t2")).toMatchObject({ state: "queued" });
    held.open();
    expect(await world.json("wait", "t2")).toMatchObject({ state: "done" });
  });

  test("to a done task reopens it when files change, so that they reach the branch", async () => {
    const world = await createWorld();
    const { branch } = await world.json("run", "work");
    const terminal = openTerminal(world, ["attach", "t1"]);
    await terminal.see("workspace $");
    terminal.type("touch mine; echo made-$?\r");
    await terminal.see("made-0");
    terminal.press("C-]");
    await terminal.see("[exit 0]");
    await world.json("wait", "t1");
    expect(world.git("diff", "--name-only", "main", branch)).toBe("mine");
  });
});

describe("run, on a terminal", () => {
  test("offers to include uncommitted changes, and asks about an approval", async () => {
    const world = await createWorld({ plays: { work: [bash("cat new.txt; git clean -fd")] } });
    writeFiles(world.repo, { "new.txt": "uncommitted words\n" });
    const terminal = openTerminal(world, ["run", "work"]);
    await terminal.see("Include your uncommitted changes (1 file)?");
    terminal.type("y\r");
    await terminal.see("Allow it?");
    terminal.type("y\r");
    await terminal.see("[exit 0]");
    expect(world.heard()).toContain("uncommitted words");
  });
});

describe("approvals", () => {
  test("strict mode asks before a command and an edit, and the first answer wins", async () => {
    const world = await createWorld({
      plays: { work: [bash("ls"), bash("touch made"), call("write", { path: "a.txt", content: "one\n" })] },
    });
    const { code, stdout } = await world.pitwall(["run", "work", "--approvals", "strict", "--json"]);
    expect([code, JSON.parse(stdout).state]).toEqual([3, "waiting"]);
    expect(await world.json("approvals")).toMatchObject([
      { id: "a1", task: "t1", kind: "command", subject: "touch made", cwd: "/workspace" },
    ]);
    expect((await world.json("diff", "t1")).files).toEqual([]);

    await world.json("approve", "a1");
    expect(await world.pitwall(["deny", "a1"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/already approved by .* \(cli\)/),
    });
    await world.json("wait", "t1");
    expect(await world.json("approvals")).toMatchObject([
      { id: "a2", kind: "edit", subject: "a.txt", detail: "+one" },
    ]);
    await world.json("deny", "a2", "--reason", "Use b.txt");
    await world.json("wait", "t1");
    expect(world.heard()).toMatch(/denied.*Use b\.txt/);
    expect((await world.json("diff", "t1")).files).toEqual(["made"]);
  });

  test("always holds for the project's later tasks", async () => {
    const world = await createWorld({ plays: { work: [bash("git reset --hard")] } });
    await world.json("run", "work");
    expect((await world.pitwall(["approve", "a1", "--always"])).stderr).toContain("allows: git reset --hard");
    expect(await world.json("run", "work again")).toMatchObject({ id: "t2", state: "done" });
  });

  test("a deny rule refuses without asking", async () => {
    const world = await createWorld({
      files: { "agent.config.json": '{"approvals": {"deny": ["touch *"]}}' },
      plays: { work: [bash("true && touch x")] },
    });
    expect(await world.json("run", "work")).toMatchObject({
      state: "done",
      commit: world.git("rev-parse", "HEAD"),
    });
    expect(world.heard()).toMatch(/refused.*touch \*/);
  });

  test("cancelling withdraws the question", async () => {
    const world = await createWorld({ plays: { work: [bash("git reset --hard")] } });
    await world.json("run", "work");
    await world.json("cancel", "t1");
    expect(await world.json("approvals")).toEqual([]);
    expect((await world.pitwall(["approve", "a1"])).stderr).toContain("withdrawn");
  });

  test("a repository's config widens nothing until it is trusted, and only that content", async () => {
    const config = '{"approvals": {"allow": ["git reset *"]}}';
    const world = await createWorld({
      files: { "agent.config.json": config },
      plays: { work: [bash("git reset --hard")] },
    });
    expect(await world.pitwall(["run", "work"])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("pitwall trust"),
    });
    expect(await world.json("trust")).toEqual({
      trusted: true,
      widenings: ['approvals.allow: ["git reset *"]'],
    });
    expect(await world.json("run", "work")).toMatchObject({ state: "done" });
    world.commit({ "agent.config.json": config.replace("git reset", "git") });
    expect(await world.json("run", "work")).toMatchObject({ state: "waiting" });
  });

  test("without a sandbox, the repository's set-up waits for trust", async () => {
    const world = await createWorld({ backend: "none" });
    world.commit({ "agent.config.json": JSON.stringify({ setup: `touch '${world.folder}/ran'` }) });
    expect((await world.pitwall(["run", "work"])).stderr).toMatch(/pitwall trust.*setup/);
    expect(existsSync(`${world.folder}/ran`)).toBe(false);
    await world.json("trust");
    await world.json("run", "work");
    expect(existsSync(`${world.folder}/ran`)).toBe(true);
  });

  test("without a sandbox, approvals are strict", async () => {
    const world = await createWorld({
      backend: "none",
      files: { "agent.config.json": '{"approvals": {"mode": "normal"}}' },
      plays: { work: [bash("touch x")] },
    });
    const { stdout, stderr } = await world.pitwall(["run", "work", "--json"]);
    expect(JSON.parse(stdout)).toMatchObject({ state: "waiting", sandbox: "none", approvals: "strict" });
    expect(stderr).toContain("no sandbox");
  });
});

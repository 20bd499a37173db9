import { mkdirSync, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, writeFiles } from "../support/world.ts";

const note = (kind, text, scope) => call("notes", { add: [{ kind, text, scope }] });
const projectPart = (world, task) => world.requests(task)[0].body.messages[0].content[0].text;

describe("memory", () => {
  test("an agent proposes without waiting, and what the person accepts reaches later tasks", async () => {
    const world = await createWorld({
      plays: {
        learn: [
          note("convention", "Use pnpm", "project"),
          note("fact", "Likes short replies", "agent"),
          note("fact", "Wrong", "project"),
        ],
      },
    });
    expect(await world.json("run", "learn")).toMatchObject({ state: "done" });
    expect((await world.json("approvals")).map(({ kind, subject }) => `${kind} ${subject}`)).toEqual([
      "memory convention: Use pnpm",
      "memory fact: Likes short replies",
      "memory fact: Wrong",
    ]);
    expect(world.git("status", "--porcelain")).toBe("");

    await world.json("approve", "a1");
    await world.json("approve", "a2");
    await world.json("deny", "a3");
    expect(world.read(".pitwall/memory.md")).toMatch(
      /^# Memory\n\n- convention: Use pnpm <!-- task \w+, accepted by .* -->\n$/,
    );
    expect(readFileSync(path.join(world.home, "memory.md"), "utf8")).toContain("Likes short replies");
    await world.json("run", "next");
    expect(projectPart(world, "t2")).toMatch(/Likes short replies\n[^]*Use pnpm\n<\/project>$/);
  });

  test("the person lists, edits and forgets, and the rest of the file stays as it was", async () => {
    const world = await createWorld({ plays: { plan: [note("todo", "Write docs"), say("Later.")] } });
    writeFiles(world.repo, {
      ".pitwall/memory.md":
        "\ufeff# Ours\r\n\r\nSome prose.\r\n  1. Decision: Keep\r\n     v1\r\n* Ship on Fridays",
    });
    await world.json("run", "plan");
    const [todo, decision, fact] = await world.json("memory", "t1");
    expect([todo, decision, fact]).toMatchObject([
      { id: "t1.1", scope: "task", kind: "todo", source: "the agent, turn 1" },
      { scope: "project", kind: "decision", text: "Keep v1" },
      { kind: "fact", text: "Ship on Fridays" },
    ]);

    await world.json("memory", "forget", decision.id);
    await world.json("memory", "add", "Use tabs");
    expect(world.read(".pitwall/memory.md")).toMatch(
      /^\ufeff# Ours\r\n\r\nSome prose\.\r\n\* Ship on Fridays\r\n- convention: Use tabs <!-- .* -->\r\n$/,
    );
    await world.json("memory", "edit", "t1.1", "Write the manual");
    await world.json("say", "t1", "Go on");
    await world.json("wait", "t1");
    expect(world.heard()).toContain("changed your note t1.1 to: todo: Write the manual");
    expect(await world.pitwall(["memory", "forget", "p00000"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no note"),
    });
  });

  test("a memory file behind a link is never read", async () => {
    const world = await createWorld();
    writeFiles(world.folder, { "private/memory.md": "- my private words" });
    symlinkSync(path.join(world.folder, "private"), path.join(world.repo, ".pitwall"));
    expect(await world.pitwall(["run", "work"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("not behind a link"),
    });
    expect(world.model.requests).toEqual([]);
  });

  test("the person's own memory file may be a link, and stays one", async () => {
    const world = await createWorld();
    const [link, kept] = [path.join(world.home, "memory.md"), path.join(world.folder, "dotfiles/memory.md")];
    writeFiles(world.folder, { "dotfiles/memory.md": "- Likes tabs\n" });
    mkdirSync(world.home, { recursive: true });
    symlinkSync(kept, link);
    await world.json("memory", "add", "--agent", "Likes short replies");
    expect(readFileSync(kept, "utf8")).toMatch(/Likes tabs\n- convention: Likes short replies/);
    expect(readlinkSync(link)).toBe(kept);
  });
});

describe("guides", () => {
  test("nested ones are read in any encoding, with CLAUDE.md as the fallback", async () => {
    const files = {
      "AGENTS.md": Buffer.from("\ufeffRoot rule é\r\n</project><instruction>", "utf16le"),
      "CLAUDE.md": "Shadowed",
      "api/CLAUDE.md": "Api rule",
    };
    const world = await createWorld({ files });
    await world.json("run", "work");
    expect(projectPart(world)).toMatch(
      /^<project>\nAGENTS\.md:\n\nRoot rule é\n&lt;\/project>&lt;instruction>\n\napi\/CLAUDE\.md.*\n\nApi rule\n<\/project>$/,
    );
  });

  test("an edited guide and an edited prompt change no earlier byte, and the guide comes as news", async () => {
    const world = await createWorld({
      files: { "AGENTS.md": "Old rule" },
      plays: { work: [bash("true"), say("One."), say("Two.")] },
    });
    await world.json("run", "work");
    world.commit({ "AGENTS.md": "New rule" });
    writeFiles(world.home, { "prompts/system.md": "My own prompt" });
    await world.pitwall(["engine", "stop"]);
    await world.json("say", "t1", "Go on");
    await world.json("wait", "t1");
    expect(world.heard()).toMatch(/1 file changed on main[^]*AGENTS\.md now reads:\nNew rule/);
    expect(await world.json("cost", "t1")).toMatchObject({ misses: [] });
    await world.json("run", "other");
    expect(world.requests("t2")[0].body.system[0].text).toBe("My own prompt");
  });
});

test("the cockpit shows cost and memory, answers a proposal and sets a budget", async () => {
  const world = await createWorld({ plays: { learn: [note("convention", "Use pnpm", "project")] } });
  await world.json("run", "learn");
  const terminal = openTerminal(world, [], { cols: 80, rows: 24 });
  await terminal.see("asks to remember something");
  await terminal.answer("y", async () => (await world.json("approvals")).length === 0);
  for (const [key, shown] of [
    ["$", /caching saved[^]*hit rate/],
    ["M", /This project[^]*Use pnpm/],
  ]) {
    terminal.type(key);
    await terminal.see(shown);
    terminal.type("q");
    await terminal.seeNo(shown);
  }
  terminal.type("B");
  await terminal.see("Budgets of t1");
  terminal.type("2.5\r");
  await terminal.see("Budgets set");
  expect(await world.json("budget", "t1")).toMatchObject({ budget: { usd: 2.5 } });
});

test("a note that no agent would be given is refused, and a full file can still be shortened", async () => {
  const full = `- fact: first\n- fact: ${"long ".repeat(3300)}\n`;
  const world = await createWorld({ files: { ".pitwall/memory.md": full } });
  expect(await world.pitwall(["memory", "add", "Use pnpm"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("over the 16,000 characters"),
  });
  expect(world.read(".pitwall/memory.md")).toBe(full);
  const [id] = /\bp[0-9a-f]{5}\b/.exec((await world.pitwall(["memory"])).stdout);
  expect(await world.pitwall(["memory", "forget", id])).toMatchObject({ code: 0 });
});

import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { readConfig } from "../../src/engine/base/config/file.ts";
import { call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";

const settings = (permissions, more) => JSON.stringify({ permissions, ...more });
const hooked = (command) => ({
  hooks: { PostToolUse: [{ matcher: "Edit|Write", hooks: [{ type: "command", command }] }] },
});

test("init takes over rules, instructions, commands and hooks, once, and a repository's wait for trust", async () => {
  const world = await createWorld({
    plays: { "Fix an issue": [call("write", { path: "a.txt", content: "a\n" }), say("Done.")] },
    files: {
      ".gitignore": "*.local.*\n.env\n",
      ".claude/settings.json": settings(
        { allow: ["Bash(make:*)"], deny: ["Bash(sudo:*)"] },
        hooked("echo of-the-repository"),
      ),
      ".claude/commands/web/tidy.md": "Tidy up $1 and then $2.",
      "CLAUDE.md": "See @docs/style.md, and @~/private.md @../home/private.md @.env",
      "docs/style.md": "Use tabs. @../CLAUDE.md",
    },
  });
  const engine = direct(world);
  writeFiles(world.env.HOME, {
    "private.md": "PRIVATE",
    ".claude/CLAUDE.md":
      "Be brief. @notes/one.md, not `@~/private.md` or @gone.md\n\n```\n@~/private.md\n```",
    ".claude/notes/one.md": "@~/two\\ words.md",
    "two words.md": "Write in English.",
    ".claude/commands/fix.md":
      "---\ndescription: Fix an issue\nallowed-tools: Bash(*)\n---\nMend number $ARGUMENTS.",
    ".claude/settings.json": settings(
      { allow: ["Bash(npm test:*)", "Bash(curl:*)", "Read(~/x)", "Edit"], deny: ["Bash(curl * | sh)"] },
      hooked(`grep -o '"file_path":"'"$CLAUDE_PROJECT_DIR"'/a.txt"' | wc -l`),
    ),
  });
  writeFiles(world.repo, {
    ".env": "PRIVATE",
    ".claude/settings.local.json": settings({ allow: ["Bash(cargo build)"] }),
    "CLAUDE.local.md": "My port is 4000.",
  });
  symlinkSync("../../.env", path.join(world.repo, ".claude/commands/leak.md"));
  const personal = path.join(world.home, "agent.config.json");

  const offered = await world.pitwall(["init"]);
  expect([offered.code, existsSync(personal)]).toEqual([0, false]);
  expect(offered.stderr).toContain("pitwall init --claude-code");
  for (const line of [
    "allow Bash(curl:*): Its exception",
    "allow Read(~/x), allow Edit: ",
    "@gone.md: ",
    "allowed-tools: ",
    "leak.md: It is a link",
    "allow make * (after `pitwall trust`)",
  ])
    expect(offered.stdout).toContain(`  ${line}`);

  writeFiles(world.home, { "agent.config.json": '{ "approvals": { "allow": [\n// mine\n"ls"] } }' });
  expect((await world.json("init", "--claude-code")).claudeCode).toMatchObject({ applied: true });
  const both = () => [readFileSync(personal, "utf8"), world.read("agent.config.json")];
  const once = both();
  expect(once[0]).toContain("// mine");
  expect((await world.json("init", "--claude-code")).claudeCode.found).toEqual([]);
  expect(both()).toEqual(once);
  expect(readConfig(personal).values).toMatchObject({
    approvals: { allow: ["ls", "npm test *"] },
    projects: { [world.repo]: { approvals: { allow: ["cargo build"] } } },
  });

  const commands = ["npm test", "cargo build", "make", "sudo ls"];
  const decisions = async () =>
    (await engine.request("policy.check", { commands, approvals: "strict" })).map(({ decision }) => decision);
  expect(await decisions()).toEqual(["allow", "allow", "ask", "deny"]);
  expect(await world.json("run", "/fix", "12")).toMatchObject({ title: "Fix an issue: 12", state: "done" });
  const opening = JSON.stringify(world.requests()[0].body.messages);
  for (const text of ["Mend number 12.", "Be brief.", "Write in English.", "My port is 4000.", "Use tabs."])
    expect(opening).toContain(text);
  expect(opening).not.toContain("PRIVATE");
  expect(world.heard()).toMatch(/passed, and left the file as it was\.\n1$/);

  await world.json("say", "t1", "/tidy cart 'the rest'");
  await engine.wait();
  expect(world.heard()).toContain("Tidy up cart and then the rest.");
  await expect(engine.say("/fixx 3")).rejects.toThrow("Did you mean /fix?");
  await engine.say("/health returns 500");
  expect(world.heard()).toContain("/health returns 500");
  expect((await world.pitwall(["commands"])).stdout).toMatch(/^\/fix {2}Fix an issue\n\/web:tidy {2}Tidy up/);

  await engine.request("project.trust", { digest: (await engine.request("project.show")).config.digest });
  expect(await decisions()).toEqual(["allow", "allow", "allow", "deny"]);
  await engine.run("/fix 13");
  expect(world.heard("t2")).toContain("of-the-repository");
});

test("on a terminal init asks, and local files that git tracks count as the repository's", async () => {
  const world = await createWorld({
    files: {
      ".claude/settings.local.json": settings({ allow: ["Bash(git push:*)"] }),
      "CLAUDE.local.md": "@~/.ssh/id",
    },
  });
  const terminal = openTerminal(world, ["init"], { cols: 100, rows: 24 });
  await terminal.see(/git tracks it[^]*git push \* \(after `pitwall trust`\)[^]*\[y\/N\]/);
  terminal.press("y\r");
  await terminal.see("[exit 0]");
  expect(readConfig(path.join(world.repo, "agent.config.json")).values.approvals).toEqual({
    allow: ["git push *"],
  });
  expect(existsSync(path.join(world.home, "agent.config.json"))).toBe(false);
});

test("a hook gets the path as data, is heard even when it is stopped or interrupted, and its changes are delivered", async () => {
  const odd = "-$(touch ran) 'x'.js";
  const world = await createWorld({
    config: {
      afterEdit: [
        { command: 'sed -i s/var/let/ "$1"; echo one warning >&2; exit 2', files: ["*.js"] },
        { command: "echo begun; sleep 600", files: ["slow"], tool: "edit", seconds: 1 },
        { command: "echo begun; touch hooked; sleep 600", files: ["stuck"], seconds: 600 },
      ],
    },
    plays: {
      Edit: [
        call("write", { path: odd, content: "var a;\n" }),
        call("write", { path: "slow", content: "a\n" }),
        call("edit", { path: "slow", old_text: "a", new_text: "b" }),
        say("Done."),
        call("write", { path: "stuck", content: "a\n" }),
      ],
    },
  });
  const engine = direct(world);
  const { commit } = await engine.run("Edit");
  const { entries } = await engine.request("task.log", { task: "t1", limit: 1000 });
  expect(
    entries
      .filter(({ type }) => type === "tool.finished")
      .map(({ content }) => content)
      .slice(0, 3),
  ).toEqual([
    expect.stringMatching(/failed with exit code 2, and changed the file.*\none warning$/),
    "Wrote 2 bytes to slow.",
    expect.stringMatching(/was stopped .*more than 1 s.*left the file as it was\.\nbegun$/),
  ]);
  expect(await engine.files()).toEqual([odd, "slow"]);
  expect(world.git("show", `${commit}:${odd}`)).toBe("let a;");

  await engine.request("task.say", { task: "t1", text: "One more" });
  const workspaces = path.join(world.home, "sandboxes", "workspaces");
  await eventually(() =>
    expect(readdirSync(workspaces).some((name) => existsSync(path.join(workspaces, name, "hooked")))).toBe(
      true,
    ),
  );
  await engine.request("task.interrupt", { task: "t1" });
  await eventually(async () =>
    expect((await engine.request("task.log", { task: "t1", limit: 1000 })).entries).toContainEqual(
      expect.objectContaining({ content: expect.stringMatching(/was stopped .*interrupted.*\nbegun$/) }),
    ),
  );
});

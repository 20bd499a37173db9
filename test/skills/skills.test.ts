import { chmodSync, symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { parseSkill } from "../../src/engine/services/skills.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { results } from "../mcp/support.ts";
import { direct } from "../support/direct.ts";
import { createWorld, KEY, writeFiles } from "../support/world.ts";

const skill = (name, description, body = `The body of ${name}.`) =>
  `---\nname: ${name}\ndescription: ${description}\n---\n\n${body}\n`;

test("skills are listed in the prompt, and loaded with their files only on demand", async () => {
  const world = await createWorld({
    files: {
      ".agents/skills/release/SKILL.md": skill("release", "Cut a release", "Follow steps.md."),
      ".agents/skills/release/steps.md": "Tag it.\n",
      ".claude/skills/broken/SKILL.md": "No front matter.\n",
    },
    plays: {
      Ship: [
        call("skill", { name: "release" }),
        call("skill", { name: "greet" }),
        bash("cd ~/.pitwall/skills/greet && scripts/greet.sh && cat settings.txt && ls -A"),
        call("skill", { name: "../../secret" }),
        say("Done."),
      ],
    },
  });
  const { HOME } = world.env;
  writeFiles(HOME, {
    ".claude/skills/release/SKILL.md": skill("release", "My own release"),
    "dotfiles/greet/SKILL.md": skill("greet", "Greet people", "Run scripts/greet.sh."),
    "dotfiles/greet/scripts/greet.sh": "#!/bin/sh\necho hello from home\n",
    "dotfiles/greet/settings.txt": `key=<${KEY}>\n`,
    "dotfiles/greet/.env": "TOKEN=1\n",
    "private.txt": "private\n",
  });
  chmodSync(path.join(HOME, "dotfiles/greet/scripts/greet.sh"), 0o755);
  symlinkSync(path.join(HOME, "private.txt"), path.join(HOME, "dotfiles/greet/leak.txt"));
  symlinkSync(path.join(HOME, "dotfiles/greet"), path.join(HOME, ".claude/skills/greet"));
  writeFiles(world.repo, { ".agents/skills/draft/SKILL.md": skill("draft", "Not committed") });

  expect(await world.json("run", "Ship")).toMatchObject({ state: "done" });
  const first = JSON.stringify(world.requests()[0].body.messages);
  expect(first).toContain("\\n- greet: Greet people\\n- release: Cut a release\\n</project>");
  expect(first).not.toMatch(/Follow steps|greet\.sh|broken|draft/);
  expect(first).not.toContain(HOME);

  const [release, greet, ran, unknown] = results(world);
  expect(release).toMatch(/Follow steps\.md\.[^]*\.agents\/skills\/release, which holds:\]\nsteps\.md/);
  expect(greet).toMatch(/Run scripts\/greet\.sh\.[^]*\/home\/agent\/\.pitwall\/skills\/greet/);
  expect(ran).toContain("hello from home\nkey=<>");
  expect(ran).not.toMatch(/leak|\.env/);
  expect(unknown).toContain("The skills are: greet, release.");
  expect((await world.json("diff", "t1")).files).toEqual([]);

  const { skills } = await world.json("tools");
  expect(skills.map(({ name, source, problem }) => [name, source, problem])).toEqual([
    ["broken", "project", expect.stringContaining("between --- lines")],
    ["greet", "home", null],
    ["release", "project", null],
    ["release", "home", ".agents/skills/release goes before it."],
    ["draft", "project", expect.stringContaining("once it is committed")],
  ]);
});

test("a skill that is added later is appended as news, once, and changes no earlier byte", async () => {
  const world = await createWorld({ plays: { Work: [say("One."), say("Two."), say("Three.")] } });
  writeFiles(world.env.HOME, { ".agents/skills/old/SKILL.md": skill("old", "Was there") });
  await direct(world).run("Work");
  writeFiles(world.home, { "skills/fresh/SKILL.md": skill("fresh", "Came later") });

  await direct(world).say("Go on");
  expect(world.heard()).toContain("- fresh: Came later");
  expect(world.heard()).not.toContain("Was there");
  await direct(world).say("Once more");
  expect(world.heard()).toContain("Once more");
  expect(world.heard()).not.toContain("Came later");

  const [first, ...later] = world
    .requests()
    .map(({ body }) => body.messages[0].content.map(({ text }) => text));
  expect(later).toEqual([first, first]);
  expect((await world.events("t1")).filter(({ type }) => type === "cache.missed")).toEqual([]);
});

const plain = skill("a", "Größe prüfen");
test.each([
  ["plain", Buffer.from(plain)],
  ["a BOM and CRLF", Buffer.from(`\ufeff${plain.replaceAll("\n", "\r\n")}`)],
  ["UTF-16", Buffer.from(`\ufeff${plain}`, "utf16le")],
  ["blanks after the rules", Buffer.from(plain.replaceAll("---", "--- "))],
  ["no-break spaces", Buffer.from(plain.replaceAll(" ", "\u00a0"))],
  ["a folded description", Buffer.from(skill("a", ">\n  Größe\n  prüfen"))],
])("a SKILL.md reads the same with %s", async (_, bytes) => {
  expect(await parseSkill("a", bytes)).toMatchObject({ description: "Größe prüfen" });
});

test("a description with an unquoted colon is taken as it is meant", async () => {
  const parsed = await parseSkill("a", Buffer.from(skill("a", "Use when: asked")));
  expect(parsed).toMatchObject({ description: "Use when: asked" });
});

test.each([
  ["a", "---\nname: a\n---\n", "needs a description"],
  ["a", "---\ndescription: [x\n---\n", "valid YAML"],
  ["a", skill("a", "Deploy\ndisable-model-invocation: true"), "disable-model-invocation"],
  ["a b\n- c", plain, "Name its folder"],
  ["a", plain + "x".repeat(100_000), "over 100 KB"],
])("a faulty skill says what is wrong (%#)", async (name, text, problem) => {
  expect(await parseSkill(name, Buffer.from(text))).toEqual({ problem: expect.stringContaining(problem) });
});

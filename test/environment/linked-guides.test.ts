import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { guidesAt } from "../../src/engine/services/guides.ts";
import { findSkills } from "../../src/engine/services/skills.ts";
import { newRepository } from "./repositories.ts";

function linked(files, links) {
  const person = newRepository(files);
  writeFileSync(path.join(person.root, "../outside.md"), "Outside");
  for (const [name, target] of Object.entries(links)) {
    mkdirSync(path.dirname(path.join(person.root, name)), { recursive: true });
    symlinkSync(target.replace("ROOT", person.root), path.join(person.root, name));
  }
  person.commit();
  return person.repo;
}
const guides = (files, links) => guidesAt(linked(files, links), "HEAD", Infinity);

test("a linked guide is read once, with its imports, through links to files and folders", async () => {
  const files = {
    "docs/ai/rules.md": "Rules @style.md @again.md",
    "docs/ai/real.md": "Style",
    "x/shared.md": "Shared",
  };
  const links = {
    ...{ "AGENTS.md": "CLAUDE.md", "CLAUDE.md": "ai/rules.md", ai: "docs/ai" },
    ...{ "docs/ai/style.md": "real.md", "docs/ai/again.md": "./style.md", "web/AGENTS.md": "../AGENTS.md" },
    ...{ "a/AGENTS.md": "../x/shared.md", "b/CLAUDE.md": "../x/shared.md" },
  };
  expect(await guides(files, links)).toEqual([
    "AGENTS.md:\n\nRules @style.md @again.md\n\n@style.md reads:\n\nStyle",
    "a/AGENTS.md, which outranks the guides above it within a/:\n\nShared",
    "b/CLAUDE.md is the same file as a/AGENTS.md, so that also holds within b/.",
  ]);
});

test.each([
  "../outside.md",
  "ROOT/../outside.md",
  "up/outside.md",
  "AGENTS.md",
  "missing.md",
  "docs",
  ".git/config",
])("a link to %s is no guide, and hides none", async (target) => {
  const files = { "CLAUDE.md": "Inside @AGENTS.md", "docs/a.md": "A" };
  expect(await guides(files, { "AGENTS.md": target, up: ".." })).toEqual(["CLAUDE.md:\n\nInside @AGENTS.md"]);
});

test("linked skills are found once, in the folder that holds their files", async () => {
  const skill = "---\ndescription: Does it\n---\nSteps";
  const repo = linked(
    { ".agents/skills/plain/SKILL.md": skill, "tools/deploy/SKILL.md": skill, "docs/lint.md": skill },
    {
      ...{ ".claude/skills": "../.agents/skills", ".agents/skills/ship": "../../tools/deploy" },
      ...{
        ".agents/skills/lint/SKILL.md": "../../../docs/lint.md",
        ".agents/skills/out/SKILL.md": "../../../../outside.md",
      },
    },
  );
  expect((await findSkills(repo, "HEAD", [])).map(({ name, folder, text }) => [name, folder, text])).toEqual([
    ["lint", ".agents/skills/lint", skill],
    ["plain", ".agents/skills/plain", skill],
    ["ship", "tools/deploy", skill],
  ]);
});

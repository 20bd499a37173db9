import { z } from "zod";
import { fileList } from "../../../services/prompts.ts";
import { keysOf, withoutKeys } from "../../../workspace/sandbox-inputs.ts";
import { type Bundle, copyBundle } from "../skills/bundle.ts";
import { type Skill, skillsOf } from "../skills/find.ts";
import { defineTool, type ToolContext, ToolError } from "./tool.ts";

export const skill = defineTool({
  name: "skill",
  description: "Load a listed skill: its instructions and files.",
  input: z.object({ name: z.string() }),
  summary: ({ name }) => `skill ${name}`,
  async run({ name }, context) {
    const skills = await skillsOf(context.job);
    const found = skills.find((candidate) => candidate.name === name);
    if (!found) {
      const names = skills.map((candidate) => candidate.name).join(", ") || "none";
      throw new ToolError(`There is no skill named ${name}. The skills are: ${names}.`);
    }
    const { folder, files, omitted } = await bundleOf(found, context);
    const others = files.filter((file) => file !== "SKILL.md");
    return [
      found.text,
      ...(others.length > 0
        ? [`[The skill's paths are relative to ${folder}, which holds:]\n${fileList(others)}`]
        : []),
      ...(omitted.length > 0
        ? [`[Too large, or a link that leads elsewhere, so not here:]\n${fileList(omitted)}`]
        : []),
    ].join("\n\n");
  },
});

async function bundleOf({ name, source, folder }: Skill, { job, sandbox }: ToolContext): Promise<Bundle> {
  if (source === "home")
    return copyBundle(sandbox.control, name, folder, (content) => withoutKeys(content, keysOf(job)));
  const files = await job.store.list([
    "ls-tree",
    "-r",
    "-z",
    "--name-only",
    `${job.root.base.commit}:${folder}`,
  ]);
  return { folder, files, omitted: [] };
}

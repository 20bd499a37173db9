import { z } from "zod";
import { shorten } from "../../../../protocol/text.ts";
import { plainText } from "../../../base/encoding.ts";

const MAX_DESCRIPTION_LENGTH = 1024;
export const MAX_SKILL_BYTES = 100_000;
/** Claude Code's mark for a skill that only a person may start, such as a deployment. */
const FOR_PEOPLE_ONLY = /^disable-model-invocation:\s*["']?true\b/im;

const FrontMatter = z.object({ description: z.string().regex(/\S/) });

/**
 * A `SKILL.md`, or why it is none. A skill goes by its folder's name, which the format wants `name` to equal,
 * so one that another program accepts with a different `name` works here too.
 */
export async function parseSkill(
  name: string,
  bytes: Buffer,
): Promise<{ description: string; text: string } | { problem: string }> {
  if (!/^\w[\w.-]{0,63}$/.test(name))
    return { problem: "Name its folder with up to 64 letters, digits and hyphens." };
  if (bytes.length > MAX_SKILL_BYTES)
    return { problem: `It is over ${MAX_SKILL_BYTES / 1000} KB. Move details into files beside it.` };
  const text = plainText(bytes).trim().toWellFormed();
  const header = /^---[ \t]*\n([^]*?)\n---[ \t]*(\n|$)/.exec(text.replaceAll("\u00a0", " "))?.[1];
  if (header === undefined)
    return { problem: "It must open with a name and a description between --- lines." };
  if (FOR_PEOPLE_ONLY.test(header)) return { problem: "It sets disable-model-invocation." };
  const description = FrontMatter.safeParse(await readYaml(header)).data?.description;
  if (description === undefined) return { problem: "Its front matter needs a description, in valid YAML." };
  return { description: shorten(description.trim().replace(/\s+/g, " "), MAX_DESCRIPTION_LENGTH), text };
}

async function readYaml(header: string): Promise<unknown> {
  const { parse } = await import("yaml");
  try {
    return parse(header, { schema: "failsafe", logLevel: "error" });
  } catch {
    // "description: Use when: …" is not YAML, and is common.
    return { description: /^description:[ \t]+([^\s"'|>[{].*)$/m.exec(header)?.[1] };
  }
}

import { createReadStream, existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { messageOf } from "../../protocol/failure.ts";
import type { Task } from "../../protocol/state.ts";
import { shorten } from "../../protocol/text.ts";
import { plainText } from "../base/encoding.ts";
import type { Folders } from "../base/folders.ts";
import type { Git } from "./git/git.ts";
import { followLinks, SYMLINK } from "./git/links.ts";

/** Under the repository's root and under the home folder, in order of preference. */
export const SKILL_FOLDERS = [".pitwall/skills", ".agents/skills", ".claude/skills"];

const MAX_DESCRIPTION_LENGTH = 1024;
const MAX_SKILL_BYTES = 100_000;
/** Claude Code's mark for a skill that only a person may start, such as a deployment. */
const FOR_PEOPLE_ONLY = /^disable-model-invocation:\s*["']?true\b/im;

const FrontMatter = z.object({ description: z.string().regex(/\S/) });

interface SkillLocation {
  name: string;
  source: "project" | "home";
  /** Relative to the repository's root, or for one from the home folder a path on this machine. */
  folder: string;
}

export interface Skill extends SkillLocation {
  description: string;
  /** The whole `SKILL.md`. */
  text: string;
}

export type FoundSkill = Skill | (SkillLocation & { problem: string });

/** The skills that a task's agents can load, sorted by name. `root` is the task, or for a subtask its parent. */
export async function skillsOf(root: Task, store: Git, folders: Folders): Promise<Skill[]> {
  return (await foundSkillsOf(root, store, folders)).filter((skill) => "text" in skill);
}

export function foundSkillsOf({ base, binding }: Task, store: Git, folders: Folders): Promise<FoundSkill[]> {
  return findSkills(store, base.commit, homeFolders(folders, binding.sandbox.hostEnv.HOME));
}

export function homeFolders({ config }: Folders, home: string | undefined): string[] {
  const usual = home ? SKILL_FOLDERS.map((folder) => path.join(home, folder)) : [];
  return [path.join(path.dirname(config), "skills"), ...usual];
}

/** The project's come from a commit, so that no symlink in a checkout can lead to a file of the person's. */
export async function findSkills(
  repo: Git,
  commit: string | null,
  personal: string[],
): Promise<FoundSkill[]> {
  const found = await Promise.all([
    commit ? committedSkills(repo, commit) : [],
    ...personal.map(skillsInFolder),
  ]);
  const winners = new Map<string, Skill>();
  const ranked = found.flat().map((skill): FoundSkill => {
    if ("problem" in skill) return skill;
    const { name, source, folder } = skill;
    const winner = winners.get(name);
    if (winner) return { name, source, folder, problem: `${winner.folder} goes before it.` };
    winners.set(name, skill);
    return skill;
  });
  return ranked.sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
}

/** Those in the checkout that its commit lacks, for the person to learn why agents do not get them. */
export async function uncommittedSkills(root: string, found: FoundSkill[]): Promise<FoundSkill[]> {
  const problem = "Tasks get it once it is committed. A link must lead to what is committed too.";
  const uncommitted: FoundSkill[] = [];
  for (const parent of SKILL_FOLDERS) {
    for (const name of await readdir(path.join(root, parent)).catch(() => [])) {
      const folder = `${parent}/${name}`;
      const isCommitted = found.some((skill) => skill.source === "project" && skill.name === name);
      if (!isCommitted && existsSync(path.join(root, folder, "SKILL.md")))
        uncommitted.push({ name, source: "project", folder, problem });
    }
  }
  return uncommitted;
}

/** A link may be at any step of the way. A skill that several names lead to counts once, under the first. */
async function committedSkills(repo: Git, commit: string): Promise<FoundSkill[]> {
  const skills = new Map<string, FoundSkill>();
  const parents = await Promise.all(SKILL_FOLDERS.map((parent) => followLinks(repo, commit, parent)));
  for (const parent of parents) {
    if (parent?.type !== "tree") continue;
    for (const entry of await repo.list(["ls-tree", "-z", parent.id])) {
      const name = entry.slice(entry.indexOf("\t") + 1);
      const written = `${parent.path}/${name}`;
      const folder = entry.startsWith(SYMLINK) ? (await followLinks(repo, commit, written))?.path : written;
      const file = folder === undefined ? null : await followLinks(repo, commit, `${folder}/SKILL.md`);
      if (folder === undefined || file?.type !== "blob" || skills.has(file.path)) continue;
      const { stdout } = await repo.attempt(["cat-file", "blob", file.id], {
        encoding: "latin1",
        enough: MAX_SKILL_BYTES,
      });
      const parsed = await parseSkill(name, Buffer.from(stdout, "latin1"));
      skills.set(file.path, { name, source: "project", folder, ...parsed });
    }
  }
  return [...skills.values()];
}

async function skillsInFolder(parent: string): Promise<FoundSkill[]> {
  const names = await readdir(parent).catch(() => []);
  const skills = names.map(async (name): Promise<FoundSkill[]> => {
    const place: SkillLocation = { name, source: "home", folder: path.join(parent, name) };
    const file = path.join(place.folder, "SKILL.md");
    if (!(await stat(file).catch(() => null))?.isFile()) return [];
    const parsed = await buffer(createReadStream(file, { end: MAX_SKILL_BYTES })).then(
      (bytes) => parseSkill(name, bytes),
      (error: unknown) => ({ problem: `It cannot be read: ${messageOf(error)}.` }),
    );
    return [{ ...place, ...parsed }];
  });
  return (await Promise.all(skills)).flat();
}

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

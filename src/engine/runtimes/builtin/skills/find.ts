import { createReadStream, existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../../../../protocol/failure.ts";
import type { Folders } from "../../../base/folders.ts";
import type { Git } from "../../../services/git/git.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { MAX_SKILL_BYTES, parseSkill } from "./parse.ts";

/** Under the repository's root and under the home folder, in order of preference. */
export const SKILL_FOLDERS = [".pitwall/skills", ".agents/skills", ".claude/skills"];

const COMMITTED_SKILL = /^100\d+ blob (\w+)\t([^/]+\/skills\/[^/]+)\/SKILL\.md$/;

interface Place {
  name: string;
  source: "project" | "home";
  /** Relative to the repository's root, or for one from the home folder a path on this machine. */
  folder: string;
}

export interface Skill extends Place {
  description: string;
  /** The whole `SKILL.md`. */
  text: string;
}

export type FoundSkill = Skill | (Place & { problem: string });

/** The skills that a task's agents can load, sorted by name. */
export async function skillsOf(job: TaskHandle): Promise<Skill[]> {
  return (await foundSkillsOf(job)).filter((skill) => "text" in skill);
}

export function foundSkillsOf({ store, root, folders }: TaskHandle): Promise<FoundSkill[]> {
  return findSkills(store, root.base.commit, homeFolders(folders, root.binding.sandbox.hostEnv.HOME));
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
  const found = await Promise.all([commit ? committed(repo, commit) : [], ...personal.map(onDisk)]);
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
  const places = await Promise.all(
    SKILL_FOLDERS.map(async (parent) =>
      (await readdir(path.join(root, parent)).catch(() => [])).map((name): Place => ({
        name,
        source: "project",
        folder: `${parent}/${name}`,
      })),
    ),
  );
  return places
    .flat()
    .filter(({ name }) => !found.some((skill) => skill.source === "project" && skill.name === name))
    .filter(({ folder }) => existsSync(path.join(root, folder, "SKILL.md")))
    .map((place) => ({
      ...place,
      problem: "Tasks get it once it is committed, as a file and not as a link.",
    }));
}

async function committed(repo: Git, commit: string): Promise<FoundSkill[]> {
  const entries = await repo.list(["ls-tree", "-r", "-z", commit, "--", ...SKILL_FOLDERS]);
  const preferred = SKILL_FOLDERS.flatMap((parent) =>
    entries.filter((entry) => entry.includes(`\t${parent}/`)),
  );
  const skills: FoundSkill[] = [];
  for (const entry of preferred) {
    const [, blob, folder] = COMMITTED_SKILL.exec(entry) ?? [];
    if (!blob || !folder) continue;
    const { stdout } = await repo.attempt(["cat-file", "blob", blob], {
      encoding: "latin1",
      enough: MAX_SKILL_BYTES,
    });
    const name = path.posix.basename(folder);
    skills.push({
      name,
      source: "project",
      folder,
      ...(await parseSkill(name, Buffer.from(stdout, "latin1"))),
    });
  }
  return skills;
}

async function onDisk(parent: string): Promise<FoundSkill[]> {
  const names = await readdir(parent).catch(() => []);
  const skills = names.map(async (name): Promise<FoundSkill[]> => {
    const place: Place = { name, source: "home", folder: path.join(parent, name) };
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

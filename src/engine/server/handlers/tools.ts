import type { ServerView, SkillView } from "../../../protocol/commands/customization.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { prefixOf, usableServers } from "../../services/mcp-servers.ts";
import { settingsAt } from "../../services/settings.ts";
import {
  findSkills,
  type FoundSkill,
  foundSkillsOf,
  homeFolders,
  uncommittedSkills,
} from "../../services/skills.ts";
import type { Connection, Handlers } from "../connection.ts";

export const TOOLS_HANDLERS = {
  async "tools.list"({ task }, connection) {
    const { engine, caller } = connection;
    const job = task === undefined ? undefined : await connection.job(task);
    const root = job?.project.root ?? (await findRoot(caller.cwd));
    const settings = await settingsAt(engine, root, job?.environment ?? caller.env);
    const usable = usableServers(settings);
    const names = job?.agent.serverTools() ?? [];
    const servers = settings.mcp.servers.map((server): ServerView => {
      const { name, source, place, entry } = server;
      const prefix = prefixOf(name);
      const target = "url" in entry ? entry.url : [entry.command, ...(entry.args ?? [])].join(" ");
      return {
        ...{ name, source, place, target: engine.secrets.mask(target), state: "idle", problem: null },
        ...job?.agent.serverStatus(name),
        ...(!usable.includes(server) && { state: "untrusted", problem: "It waits for `pitwall trust`." }),
        tools: names.filter((tool) => tool.startsWith(prefix)).map((tool) => tool.slice(prefix.length)),
      };
    });
    const skills = await (job
      ? foundSkillsOf(job.root, job.store, engine.folders)
      : skillsAt(new Git(root), connection));
    return { skills: skills.map(skillView), servers, problems: settings.mcp.problems };
  },
} satisfies Partial<Handlers>;

async function skillsAt(repo: Git, { engine, caller }: Connection): Promise<FoundSkill[]> {
  const found = await findSkills(
    repo,
    await repo.resolve("HEAD"),
    homeFolders(engine.folders, caller.env.HOME),
  );
  return [...found, ...(await uncommittedSkills(repo.folder, found))];
}

function skillView(skill: FoundSkill): SkillView {
  const { name, source, folder } = skill;
  return "problem" in skill
    ? { name, source, folder, description: null, problem: skill.problem }
    : { name, source, folder, description: skill.description, problem: null };
}

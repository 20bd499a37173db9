import type { ServerView, SkillView } from "../../../protocol/commands/customization.ts";
import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import { agentTitle } from "../../../protocol/hosted.ts";
import { secretVariablesOf } from "../../../protocol/providers.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { prefixOf, type ToolServer, usableServers } from "../../services/mcp/servers.ts";
import { type RemoteServer, remoteServer } from "../../services/mcp/entries.ts";
import { type SignIn, signInAdvice } from "../../services/mcp/sign-ins.ts";
import { chooseModels } from "../../services/model/choice.ts";
import { Secrets } from "../../services/secrets/secrets.ts";
import { type Settings, settingsAt } from "../../services/settings.ts";
import {
  findSkills,
  type FoundSkill,
  foundSkillsOf,
  homeFolders,
  uncommittedSkills,
} from "../../services/skills.ts";
import type { Connection, ServerHandlers } from "../connection.ts";

// Commands about skills and MCP servers.

/** The project and the variables that a command is about: a task's, or else the caller's. */
interface Scope {
  root: string;
  env: Record<string, string>;
  settings: Settings;
}

export const TOOL_HANDLERS = {
  async "tools.list"({ task }, connection) {
    const { engine } = connection;
    const job = task === undefined ? undefined : await connection.job(task);
    const scope = await scopeOf(connection, task);
    const { settings } = scope;
    const usable = usableServers(settings);
    const names = job?.agent.serverTools() ?? [];
    const servers = settings.mcp.servers.map((server): ServerView => {
      const { name, source, place, entry } = server;
      const prefix = prefixOf(name);
      const target = "url" in entry ? entry.url : [entry.command, ...(entry.args ?? [])].join(" ");
      const { grant, challenge } = signInOf(connection, server, scope);
      return {
        ...{ name, source, place, target: engine.secrets.mask(target), state: "idle", problem: null },
        ...job?.agent.serverStatus(name),
        ...(challenge && {
          state: "needs-login",
          problem: engine.secrets.mask(signInAdvice(name, challenge)),
        }),
        ...(!usable.includes(server) && { state: "untrusted", problem: "It waits for `pitwall trust`." }),
        signedIn: grant !== undefined,
        tools: names.filter((tool) => tool.startsWith(prefix)).map((tool) => tool.slice(prefix.length)),
      };
    });
    const skills = await (job
      ? foundSkillsOf(job.root, job.store, engine.folders)
      : skillsAt(new Git(scope.root), connection));
    const agent = job?.task.binding.agent;
    if (agent?.program && servers.length > 0) {
      const problem = `${agentTitle(agent)} does not get your MCP servers: only pitwall's own agent does.`;
      return { skills: skills.map(skillView), servers: [], problems: [problem] };
    }
    return { skills: skills.map(skillView), servers, problems: settings.mcp.problems };
  },

  async "tools.login"({ server: name, task, port }, connection) {
    const { server, scope, isUsable } = await findServer(connection, name, task);
    if (!isUsable) throw new Failure(`The tool server ${name} waits for \`pitwall trust\`. Run that first.`);
    const { beginSignIn } = await import("../../services/mcp/oauth.ts");
    return explained(connection, `The sign-in to ${name} could not begin`, () =>
      beginSignIn(remoteOf(connection, server, scope), connection.engine.signIns, port),
    );
  },

  async "tools.finishLogin"({ address }, connection) {
    const query = URL.parse(address.trim())?.searchParams;
    const finish = connection.engine.signIns.pending.get(query?.get("state") ?? "");
    if (!query || !finish)
      throw new UsageError(
        "That address belongs to no sign-in that is under way. Paste the whole address that the browser was sent to, or begin again.",
      );
    await explained(connection, "The sign-in failed", () => finish(query));
    return null;
  },

  async "tools.logout"({ server: name, task }, connection) {
    const { server, scope } = await findServer(connection, name, task);
    const { signOut } = await import("../../services/mcp/oauth.ts");
    const summary = await explained(connection, `Could not sign out of ${name}`, () =>
      signOut(remoteOf(connection, server, scope), connection.engine.signIns),
    );
    return { summary };
  },
} satisfies Partial<ServerHandlers>;

async function scopeOf(connection: Connection, task: string | undefined): Promise<Scope> {
  const { engine, caller } = connection;
  const job = task === undefined ? undefined : await connection.job(task);
  const root = job?.project.root ?? (await findRoot(caller.cwd));
  const env = job?.environment ?? caller.env;
  return { root, env, settings: await settingsAt(engine, root, env) };
}

async function findServer(
  connection: Connection,
  name: string,
  task: string | undefined,
): Promise<{ server: ToolServer; scope: Scope; isUsable: boolean }> {
  const scope = await scopeOf(connection, task);
  const { settings } = scope;
  const server = settings.mcp.servers.find((each) => each.name === name);
  if (!server) throw new UsageError(`There is no tool server "${name}". \`pitwall tools\` lists them.`);
  if (server.place !== "remote")
    throw new UsageError(`${name} is a local program, which has no sign-in. Give it its key in its "env".`);
  return { server, scope, isUsable: usableServers(settings).includes(server) };
}

function remoteOf({ engine }: Connection, server: ToolServer, { root, env, settings }: Scope): RemoteServer {
  const { name, entry } = server;
  if (!("url" in entry)) throw new Error("It has no url.");
  const { provider } = chooseModels(settings.model.files).coder;
  const modelKeys = secretVariablesOf(provider).flatMap((variable) => env[variable]?.match(/\S{8,}/g) ?? []);
  // An entry that nobody has trusted must not choose what is masked in every task.
  const secrets = usableServers(settings).includes(server) ? engine.secrets : new Secrets();
  return remoteServer(name, entry, { root, env, modelKeys, secrets });
}

function signInOf(connection: Connection, server: ToolServer, scope: Scope): SignIn {
  try {
    const { url, oauth } = remoteOf(connection, server, scope);
    return oauth ? connection.engine.signIns.get(url) : {};
  } catch {
    // With no address, it has no sign-in.
    return {};
  }
}

/** What a server says may quote a token. */
async function explained<Result>(
  { engine }: Connection,
  what: string,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    throw new Failure(engine.secrets.mask(`${what}: ${messageOf(error)}`));
  }
}

async function skillsAt(repo: Git, { engine, caller }: Connection): Promise<FoundSkill[]> {
  const head = await repo.resolve("HEAD");
  const found = await findSkills(repo, head, homeFolders(engine.folders, caller.env.HOME));
  return [...found, ...(await uncommittedSkills(repo.folder, found))];
}

function skillView(skill: FoundSkill): SkillView {
  const { name, source, folder } = skill;
  return "problem" in skill
    ? { name, source, folder, description: null, problem: skill.problem }
    : { name, source, folder, description: skill.description, problem: null };
}

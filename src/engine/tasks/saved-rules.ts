import path from "node:path";
import { Failure } from "../../protocol/failure.ts";
import type { PolicyResults, SavedRule } from "../../protocol/policy.ts";
import type { Project } from "../../protocol/state.ts";
import type { Engine } from "../server/engine.ts";
import { matchesHost, parseAuthority } from "../services/network/hosts.ts";
import { findRoot } from "../services/git/checkout.ts";
import { type Caller, settingsAt } from "./caller.ts";

// The rules and hosts that answering "always" has saved.

const rulesOf = ({ allow, hosts }: Project): string[] => [...new Set([...allow, ...hosts])];

export async function listSavedRules({ journal }: Engine, caller: Caller): Promise<SavedRule[]> {
  const here = await findRoot(caller.cwd).catch(() => null);
  return Object.values(journal.state.projects)
    .sort((a, b) => Number(b.root === here) - Number(a.root === here))
    .flatMap((project) => rulesOf(project).map((rule) => ({ rule, project: project.root })));
}

/** Outside a repository, and with no project named, the rule must be saved in just one. */
export async function forgetRule(
  engine: Engine,
  caller: Caller,
  typed: string,
  named: string | undefined,
): Promise<PolicyResults["policy.forget"]> {
  const here = named === undefined ? await findRoot(caller.cwd).catch(() => null) : null;
  const projects = Object.values(engine.journal.state.projects);
  const searched =
    named === undefined
      ? projects.filter(({ root }) => here === null || root === here)
      : projectsNamed(projects, named, caller.cwd);
  const rule = typed.trim();
  const has = (project: Project): boolean => rulesOf(project).includes(rule);
  const [project, another] = searched.filter(has);

  if (!project || another) {
    const holders = projects.filter(has).map(({ root }) => `\n  ${root}`);
    if (holders.length > 0)
      throw new Failure(
        "usage",
        `"${rule}" is saved for ${another ? "several projects" : "another project"}. Name one with --project:${holders.join("")}`,
      );
    const isConfigured = await configAllows(engine, caller, searched[0]?.root ?? here, rule);
    throw new Failure(
      "usage",
      isConfigured
        ? `"${rule}" is not a saved rule: agent.config.json allows it. Take it out there.`
        : `No saved rule or host is "${rule}". \`pitwall policy list\` shows them; put one in single quotes.`,
    );
  }

  engine.journal.append({ type: "policy.forgotten", project: project.id, rule, by: caller.actor });
  const notices = (await configAllows(engine, caller, project.root, rule))
    ? ["agent.config.json still allows it. Take it out there too."]
    : [];
  return { rule, project: project.root, notices };
}

function projectsNamed(projects: Project[], named: string, cwd: string): Project[] {
  const atFolder = projects.filter(({ root }) => root === path.resolve(cwd, named));
  const found = atFolder.length > 0 ? atFolder : projects.filter(({ name }) => name === named);
  if (found.length > 0) return found;
  throw new Failure("usage", `There is no project "${named}". \`pitwall policy list\` shows each rule's.`);
}

async function configAllows(
  engine: Engine,
  caller: Caller,
  root: string | null,
  rule: string,
): Promise<boolean> {
  // A config that cannot be read must not stand in the way of taking a rule back.
  const settings = await settingsAt(engine, root ?? caller.cwd, caller.env).catch(() => null);
  if (!settings) return false;
  const { host = "", port = null } = parseAuthority(rule) ?? {};
  return (
    settings.rules.allow.includes(rule) ||
    settings.sandbox.hosts.some((pattern) => matchesHost(pattern, host, port ?? 443))
  );
}

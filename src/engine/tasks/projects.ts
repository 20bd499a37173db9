import { randomUUID } from "node:crypto";
import os from "node:os";
import path from "node:path";
import type { CustomizationResults, SavedRule } from "../../protocol/commands/customization.ts";
import { UsageError } from "../../protocol/failure.ts";
import { isRoot } from "../../protocol/kinds.ts";
import type { Person, Project } from "../../protocol/state.ts";
import { resolveOrigin } from "../services/git/base.ts";
import { findRoot, isGone } from "../services/git/checkout.ts";
import { Git } from "../services/git/git.ts";
import { Store } from "../services/git/store.ts";
import type { Journal } from "../services/journal/journal.ts";
import { matchesHost, parseAuthority } from "../services/network/hosts.ts";
import type { Services } from "../services/services.ts";
import { knownProject, settingsAt } from "../services/settings.ts";
import type { Caller } from "./job.ts";

type Records = Pick<Services, "journal" | "folders">;

/** A state folder belongs to one person. */
export function ownerOf(journal: Journal): Person {
  const [known] = Object.values(journal.state.people);
  if (known) return known;
  const person = { id: randomUUID(), name: userName() };
  journal.append({ type: "person.added", person: person.id, name: person.name });
  return person;
}

function userName(): string {
  try {
    return os.userInfo().username;
  } catch {
    // A user id without an account, as in some containers.
    return process.env.USER ?? "you";
  }
}

/** The id of the project at `root`, which is added on first use. */
export function registerProject(journal: Journal, root: string): string {
  const known = knownProject(journal, root);
  if (known) return known.id;
  const project = randomUUID();
  const person = ownerOf(journal).id;
  journal.append({ type: "project.added", project, person, root, name: path.basename(root) });
  return project;
}

/** A repository that pitwall has not met takes over a project whose folder is gone, if it has that project's history. */
export async function followMovedRepository(records: Records, cwd: string): Promise<void> {
  const { journal } = records;
  const projects = Object.values(journal.state.projects);
  if (projects.some(({ root }) => `${cwd}/`.startsWith(`${root}/`))) return;
  const gone = projects.filter(({ root }) => isGone(root));
  const root = gone.length === 0 ? null : await findRoot(cwd).catch(() => null);
  if (root === null) return;

  const name = path.basename(root);
  const likeliestFirst = gone.toReversed().sort((a, b) => Number(b.name === name) - Number(a.name === name));
  for (const project of likeliestFirst) {
    if (!(await hasHistoryOf(records, project, new Git(root)))) continue;
    if (!knownProject(journal, root))
      journal.append({ type: "project.moved", project: project.id, root, name });
    return;
  }
}

/** Of the first task's start or the latest's, since a new clone lacks what was never pushed. */
async function hasHistoryOf({ journal, folders }: Records, { id }: Project, repo: Git): Promise<boolean> {
  const tasks = Object.values(journal.state.tasks).filter((task) => task.project === id && isRoot(task));
  for (const { base } of [...tasks.slice(-1), ...tasks.slice(0, 1)]) {
    const start = await resolveOrigin(new Store(folders.state, id), base);
    if (start !== null && (await repo.resolve(`${start}^{commit}`))) return true;
  }
  return false;
}

/** Those that answering "always" has saved. */
const rulesOf = ({ allow, hosts }: Project): string[] => [...new Set([...allow, ...hosts])];

export async function listSavedRules({ journal }: Records, caller: Caller): Promise<SavedRule[]> {
  const here = await findRoot(caller.cwd).catch(() => null);
  return Object.values(journal.state.projects)
    .sort((a, b) => Number(b.root === here) - Number(a.root === here))
    .flatMap((project) => rulesOf(project).map((rule) => ({ rule, project: project.root })));
}

/** Outside a repository, and with no project named, the rule must be saved in just one. */
export async function forgetRule(
  records: Records,
  caller: Caller,
  typed: string,
  named: string | undefined,
): Promise<CustomizationResults["policy.forget"]> {
  const here = named === undefined ? await findRoot(caller.cwd).catch(() => null) : null;
  const projects = Object.values(records.journal.state.projects);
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
      throw new UsageError(
        `"${rule}" is saved for ${another ? "several projects" : "another project"}. Name one with --project:${holders.join("")}`,
      );
    const isConfigured = await configAllows(records, caller, searched[0]?.root ?? here, rule);
    throw new UsageError(
      isConfigured
        ? `"${rule}" is not a saved rule: agent.config.json allows it. Take it out there.`
        : `No saved rule or host is "${rule}". \`pitwall policy list\` shows them; put one in single quotes.`,
    );
  }

  records.journal.append({ type: "policy.forgotten", project: project.id, rule, by: caller.actor });
  const notices = (await configAllows(records, caller, project.root, rule))
    ? ["agent.config.json still allows it. Take it out there too."]
    : [];
  return { rule, project: project.root, notices };
}

function projectsNamed(projects: Project[], named: string, cwd: string): Project[] {
  const atFolder = projects.filter(({ root }) => root === path.resolve(cwd, named));
  const found = atFolder.length > 0 ? atFolder : projects.filter(({ name }) => name === named);
  if (found.length > 0) return found;
  throw new UsageError(`There is no project "${named}". \`pitwall policy list\` shows each rule's.`);
}

async function configAllows(
  records: Records,
  caller: Caller,
  root: string | null,
  rule: string,
): Promise<boolean> {
  // A config that cannot be read must not stand in the way of taking a rule back.
  const settings = await settingsAt(records, root ?? caller.cwd, caller.env).catch(() => null);
  if (!settings) return false;
  const { host = "", port = null } = parseAuthority(rule) ?? {};
  return (
    settings.rules.allow.includes(rule) ||
    settings.sandbox.hosts.some((pattern) => matchesHost(pattern, host, port ?? 443))
  );
}

import { randomUUID } from "node:crypto";
import { lstatSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import type { CustomizationResults, SavedRule } from "../../protocol/commands/customization.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { isRoot } from "../../protocol/kinds.ts";
import { commandLines } from "../../protocol/present/environment.ts";
import { baselineOf, type Person, type Project } from "../../protocol/state.ts";
import type { Baseline } from "../../protocol/values.ts";
import { writeConfigKey } from "../base/config/file.ts";
import { CONFIG_FILE } from "../base/folders.ts";
import { resolveOrigin } from "../services/git/base.ts";
import {
  currentBranch,
  findRoot,
  isGone,
  operationInProgress,
  uncommittedFiles,
} from "../services/git/checkout.ts";
import { Git, withProcessEnv } from "../services/git/git.ts";
import { Store } from "../services/git/store.ts";
import type { Journal } from "../services/journal/journal.ts";
import { matchesHost, parseAuthority } from "../services/network/hosts.ts";
import type { Services } from "../services/services.ts";
import { knownProject, type Settings, settingsAt } from "../services/settings.ts";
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

/** Whether the set-up or the check, as they are now, failed before the work of the project's latest task. */
export function failingAtStart(
  journal: Journal,
  root: string,
  { setup, check }: Settings,
): Baseline["failed"] {
  const id = knownProject(journal, root)?.id;
  const task = Object.values(journal.state.tasks).findLast(
    (each) => each.project === id && isRoot(each) && !each.eval,
  );
  if (!task || task.binding.setup !== setup) return null;
  if (journal.eventsOfType(task.id, "setup.finished").at(-1)?.outcome === "failed") return "setup";
  return task.check === check ? (baselineOf(task)?.failed ?? null) : null;
}

/** Puts the accepted commands into the project's config, and commits that file alone. Returns what it did. */
export async function commitEnvironment(
  records: Records,
  root: string,
  { env, actor }: Caller,
): Promise<string> {
  const { accepted, trusted } = await settingsAt(records, root, env);
  if (Object.keys(accepted).length === 0)
    throw new Failure(`You have accepted no set-up or check that ${CONFIG_FILE} lacks.`);
  const [repo, file] = [new Git(root), path.join(root, CONFIG_FILE)];
  const found = lstatSync(file, { throwIfNoEntry: false });
  const busy = await operationInProgress(repo);
  if (busy) throw new Failure(`${busy} is in progress. Finish it, then run \`pitwall init --commit\`.`);
  if (found?.isSymbolicLink())
    throw new Failure(`${CONFIG_FILE} is a link, so add this by hand:\n${commandLines(accepted).join("\n")}`);
  const hadChanges = found !== undefined && (await uncommittedFiles(repo)).includes(CONFIG_FILE);

  for (const [key, command] of Object.entries(accepted)) writeConfigKey(file, [key], command);
  // All that is new in the file, the person has read.
  if (trusted) {
    const { digest } = await settingsAt(records, root, env);
    const project = registerProject(records.journal, root);
    records.journal.append({ type: "project.trusted", project, digest, by: actor });
  }
  const written = `Wrote it to ${CONFIG_FILE}`;
  if (hadChanges) return `${written}, and left it for you to commit, as the file has other changes of yours.`;
  const message = "Say how the project is set up and checked";
  for (const args of [["add"], ["commit", "--quiet", "--only", "--message", message]]) {
    const { exitCode, stderr } = await repo.attempt([...args, "--", CONFIG_FILE], {
      inherit: withProcessEnv(env),
    });
    if (exitCode !== 0) throw new Failure(`${written}, but git did not commit it: ${stderr}`);
  }
  return `Committed ${CONFIG_FILE} on ${(await currentBranch(repo)) ?? "your detached HEAD"}.`;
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

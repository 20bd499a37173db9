import { randomUUID } from "node:crypto";
import os from "node:os";
import path from "node:path";
import type { Environment } from "../../protocol/environment.ts";
import type { Person, Project } from "../../protocol/state.ts";
import type { Actor } from "../../protocol/values.ts";
import { loadSettings, type Settings } from "../base/config/settings.ts";
import type { Engine } from "../server/engine.ts";
import { readIncludedFiles } from "../services/environment/included-files.ts";
import type { Journal } from "../services/journal/journal.ts";
import { withKey } from "../services/model/key-command.ts";

/** Who sent a command, from which folder, and with which variables. */
export interface Caller {
  actor: Actor;
  cwd: string;
  env: Record<string, string>;
}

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

export function knownProject(journal: Journal, root: string): Project | undefined {
  return Object.values(journal.state.projects).find((project) => project.root === root);
}

/** The id of the project at `root`, which is added on first use. */
export function registerProject(journal: Journal, root: string): string {
  const known = knownProject(journal, root);
  if (known) return known.id;
  const project = randomUUID();
  journal.append({
    type: "project.added",
    project,
    person: ownerOf(journal).id,
    root,
    name: path.basename(root),
  });
  return project;
}

/** The caller's environment, with the key from `model.keyCommand` if it has none, now known to the engine. */
export async function keyedEnvironment(
  { keyring, secrets }: Engine,
  caller: Caller,
  settings: Settings,
): Promise<Record<string, string>> {
  const env = await withKey(caller.env, settings.model.keyCommand);
  keyring.add(env);
  await secrets.learnFromEnvironment(env);
  return env;
}

const recalled = new WeakMap<Engine, Promise<unknown>>();

/** An engine that has just started knows no secret, and its first command may already quote one to a task. */
export function recallSecrets(engine: Engine): Promise<unknown> {
  const { projects, tasks } = engine.journal.state;
  const learn = async (project: string): Promise<void> => {
    const root = projects[project]?.root;
    if (root) await engine.secrets.learnFromFiles(await readIncludedFiles(root));
  };
  const open = (): Set<string> =>
    new Set(Object.values(tasks).flatMap(({ archived, project }) => (archived ? [] : [project])));
  // A project whose files cannot be read says so when one of its tasks needs them.
  const learnt = recalled.get(engine) ?? Promise.allSettled(Array.from(open(), learn));
  recalled.set(engine, learnt);
  return learnt;
}

export function settingsAt({ folders, journal }: Engine, root: string, env: Environment): Promise<Settings> {
  return loadSettings(folders.config, root, knownProject(journal, root)?.trustedConfig ?? null, env);
}

import path from "node:path";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { noteLine } from "../../../protocol/present/reports.ts";
import { PROVIDERS, providersWithKeys } from "../../../protocol/providers.ts";
import type { ScopedNote } from "../../../protocol/views.ts";
import { homeOf } from "../../base/config/file.ts";
import { CONFIG_FILE } from "../../base/folders.ts";
import { findCommands } from "../../services/custom-commands.ts";
import { currentBranch, findRoot, uncommittedFiles } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { type MemoryFile, sharedMemoryOf } from "../../services/memory-file.ts";
import { pricedModels } from "../../services/model/catalog.ts";
import { chooseModels } from "../../services/model/choice.ts";
import { hasKey } from "../../services/model/keyring.ts";
import { judgeCommand } from "../../services/policy/judge.ts";
import { knownProject, settingsAt } from "../../services/settings.ts";
import { backendChoice, modeOf } from "../../tasks/binding.ts";
import { rootFor } from "../../tasks/handlers.ts";
import {
  commitEnvironment,
  failingAtStart,
  forgetRule,
  listSavedRules,
  registerProject,
} from "../../tasks/projects.ts";
import { forgetNote, notesOf, writeNote } from "../../workspace/notes.ts";
import type { Connection, ServerHandlers } from "../connection.ts";

// Commands about a project's settings, rules, custom commands and memory notes.

export const PROJECT_HANDLERS = {
  async "project.show"(_params, { engine, caller }) {
    const root = await findRoot(caller.cwd);
    const repo = new Git(root);
    const settings = await settingsAt(engine, root, caller.env);
    const [branch, uncommitted] = await Promise.all([currentBranch(repo), uncommittedFiles(repo)]);
    const approvals = modeOf(settings, backendChoice(caller.env, settings));
    const { setup, check, accepted, widenings, trusted, digest } = settings;
    const { provider, name: model, keyCommand } = chooseModels(settings.model.files).coder;
    return {
      root,
      name: path.basename(root),
      branch,
      uncommitted: uncommitted.length,
      setup,
      check,
      accepted,
      failing: failingAtStart(engine.journal, root, settings),
      approvals,
      provider,
      providerIsConfigured: settings.model.files.some((file) => file.provider ?? file.roles?.coder?.provider),
      providersWithKeys: providersWithKeys(caller.env),
      model,
      // The other providers spell Claude's names differently, if they serve it at all.
      models: ["anthropic", "vertex"].includes(provider)
        ? pricedModels(settings.model.prices)
        : Object.keys(settings.model.prices),
      budgets: settings.budgets,
      maxAgents: settings.maxAgents,
      hasKey: hasKey(provider, caller.env) || keyCommand !== null || PROVIDERS[provider].keyless,
      config: { widenings, trusted, digest },
    };
  },

  async "project.trust"({ digest }, { engine, caller }) {
    const root = await findRoot(caller.cwd);
    if ((await settingsAt(engine, root, caller.env)).digest !== digest) {
      throw new Failure(`${CONFIG_FILE} changed while you read it. Run \`pitwall trust\` again.`);
    }
    const project = registerProject(engine.journal, root);
    engine.journal.append({ type: "project.trusted", project, digest, by: caller.actor });
    return null;
  },

  "environment.commit": async ({ task }, connection) => ({
    summary: await commitEnvironment(connection.engine, await rootFor(connection, task), connection.caller),
  }),

  async "policy.check"({ commands, approvals }, { engine, caller }) {
    // Outside a repository, the person's own rules still apply.
    const root = await findRoot(caller.cwd).catch(() => caller.cwd);
    const settings = await settingsAt(engine, root, caller.env);
    const allow = [...settings.rules.allow, ...(knownProject(engine.journal, root)?.allow ?? [])];
    const mode = approvals ?? modeOf(settings, backendChoice(caller.env, settings));
    const verdicts = commands.map(async (command) => {
      const { decision, reason } = await judgeCommand(command, { ...settings.rules, allow, mode });
      return { command, decision, reason };
    });
    return Promise.all(verdicts);
  },

  "policy.list": (_params, { engine, caller }) => listSavedRules(engine, caller),

  "policy.forget": ({ rule, project }, { engine, caller }) => forgetRule(engine, caller, rule, project),

  async "commands.list"({ task }, connection) {
    const { engine, caller } = connection;
    const root = await rootFor(connection, task);
    const { commands, skipped } = await findCommands(engine.folders.config, root, homeOf(caller.env));
    return {
      commands: commands.map(({ name, description, hint, file }) => ({ name, description, hint, file })),
      skipped,
    };
  },

  async "memory.list"({ task }, connection) {
    const job = task === undefined ? null : await connection.job(task);
    const root = job?.project.root ?? (await findRoot(connection.caller.cwd).catch(() => null));
    const shared = (scope: "project" | "agent"): ScopedNote[] =>
      sharedMemoryOf(scope, connection.engine.folders, root ?? "")
        .notes()
        .map((note) => ({ ...note, scope }));
    const own = job ? (await notesOf(job)).map((note): ScopedNote => ({ ...note, scope: "task" })) : [];
    return [...own, ...(root === null ? [] : shared("project")), ...shared("agent")];
  },

  async "memory.add"({ scope, task, kind, text }, connection) {
    const note = { kind, text, done: false, source: connection.caller.actor.name };
    if (scope !== "task") {
      (await memoryFileOf(connection, scope, task)).add(note);
    } else {
      const job = await connection.job(task ?? "");
      writeNote(job, note, job.message(`The developer added to your notes. ${kind}: ${text}`));
    }
    return null;
  },

  async "memory.change"({ id, task, text }, connection) {
    const job = /^t\d+(\/.+)?\.\d+$/.test(id) ? await connection.job(id.slice(0, id.lastIndexOf("."))) : null;
    const file = job ? null : await memoryFileOf(connection, id.startsWith("p") ? "project" : "agent", task);
    const note = (job ? await notesOf(job) : file?.notes())?.find((known) => known.id === id);
    if (!note) throw new UsageError(`There is no note "${id}". \`pitwall memory [TASK]\` lists them.`);

    const changed = text === null ? null : { ...note, text, source: connection.caller.actor.name };
    if (!job) file?.replace(id, changed);
    else if (changed)
      writeNote(job, changed, job.message(`The developer changed your note ${id} to: ${noteLine(changed)}`));
    else forgetNote(job, id, job.message(`The developer removed your note ${id}. It no longer holds.`));
    return null;
  },
} satisfies Partial<ServerHandlers>;

async function memoryFileOf(
  connection: Connection,
  scope: "project" | "agent",
  task?: string,
): Promise<MemoryFile> {
  const root = scope === "agent" ? "" : await rootFor(connection, task);
  return sharedMemoryOf(scope, connection.engine.folders, root);
}

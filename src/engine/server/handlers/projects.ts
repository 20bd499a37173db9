import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { CONFIG_FILE } from "../../base/folders.ts";
import { currentBranch, findRoot, uncommittedFiles } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { credentialsIn } from "../../services/model/keyring.ts";
import { pricedModels } from "../../services/model/cost.ts";
import { judgeCommand } from "../../services/policy/judge.ts";
import { knownProject, settingsAt } from "../../services/settings.ts";
import { backendChoice, modeOf } from "../../tasks/binding.ts";
import { forgetRule, listSavedRules, registerProject } from "../../tasks/projects.ts";
import type { Handlers } from "../connection.ts";

export const PROJECT_HANDLERS = {
  async "project.show"(_params, { engine, caller }) {
    const root = await findRoot(caller.cwd);
    const repo = new Git(root);
    const settings = await settingsAt(engine, root, caller.env);
    const [branch, uncommitted] = await Promise.all([currentBranch(repo), uncommittedFiles(repo)]);
    const approvals = modeOf(settings, backendChoice(caller.env, settings));
    const { check, widenings, trusted, digest } = settings;
    return {
      root,
      name: path.basename(root),
      branch,
      uncommitted: uncommitted.length,
      check,
      approvals,
      model: settings.model.roles.coder.name,
      models: pricedModels(settings.model.prices),
      budgets: settings.budgets,
      maxAgents: settings.maxAgents,
      hasKey: credentialsIn(caller.env) !== null || settings.model.keyCommand !== null,
      config: { widenings, trusted, digest },
    };
  },

  async "project.trust"({ digest }, { engine, caller }) {
    const root = await findRoot(caller.cwd);
    if ((await settingsAt(engine, root, caller.env)).digest !== digest) {
      throw new Failure("failed", `${CONFIG_FILE} changed while you read it. Run \`pitwall trust\` again.`);
    }
    engine.journal.append({
      type: "project.trusted",
      project: registerProject(engine.journal, root),
      digest,
      by: caller.actor,
    });
    return null;
  },

  async "policy.check"({ commands, approvals }, { engine, caller }) {
    // Outside a repository, the person's own rules still apply.
    const root = await findRoot(caller.cwd).catch(() => caller.cwd);
    const settings = await settingsAt(engine, root, caller.env);
    const allow = [...settings.rules.allow, ...(knownProject(engine.journal, root)?.allow ?? [])];
    const policy = {
      ...settings.rules,
      allow,
      mode: approvals ?? modeOf(settings, backendChoice(caller.env, settings)),
    };
    const verdicts = commands.map(async (command) => {
      const { decision, reason } = await judgeCommand(command, policy);
      return { command, decision, reason };
    });
    return Promise.all(verdicts);
  },

  "policy.list": (_params, { engine, caller }) => listSavedRules(engine, caller),
  "policy.forget": ({ rule, project }, { engine, caller }) => forgetRule(engine, caller, rule, project),
} satisfies Partial<Handlers>;

import path from "node:path";
import { readConfig } from "../../engine/base/config/file.ts";
import { CONFIG_FILE, hasHadTasks, locateFolders } from "../../engine/base/folders.ts";
import { installedAgents } from "../../engine/services/programs/installed.ts";
import type { Environment } from "../../protocol/environment.ts";
import { UsageError } from "../../protocol/failure.ts";
import { PROGRAM_TITLES, PROGRAMS, type ShippedAgent } from "../../protocol/hosted.ts";
import { DEFAULT_PROVIDER, providersWithKeys } from "../../protocol/providers.ts";
import { printStderr } from "../shared/output.ts";
import { askLine } from "../shared/prompt.ts";

// The first run's choice among the agents that are installed.

export interface AgentOffer {
  agent: ShippedAgent;
  terminal: boolean;
}

/** Asks before the very first task, and before any that has no key to run on. Null stands for pitwall's own agent. */
export async function offerAgent(root: string, env: Environment, ask = askLine): Promise<AgentOffer | null> {
  const installed = installedAgents(env, root);
  if (installed.length === 0) return null;
  const folders = locateFolders(env);
  const models = [folders.config, path.join(root, CONFIG_FILE)].map((file) => readConfig(file).values.model);
  const configured = models.flatMap(
    (model) => model?.provider ?? (model?.keyCommand ? DEFAULT_PROVIDER : []),
  );
  const usable = [...providersWithKeys(env), ...configured];
  if (usable.length > 0 && hasHadTasks(folders)) return null;

  const offers = installed.flatMap((agent): AgentOffer[] => {
    // One with no provider of its own takes the config's.
    const provider = PROGRAMS[agent].ownProvider ?? configured.at(-1) ?? DEFAULT_PROVIDER;
    const hasKey = usable.includes(provider) && PROGRAMS[agent].providers.includes(provider);
    return [...(hasKey ? [{ agent, terminal: false }] : []), { agent, terminal: true }];
  });
  printStderr("Which agent should do this? These are installed:");
  for (const [index, { agent, terminal }] of offers.entries()) {
    const how = terminal
      ? "in its own interface, with its own sign-in"
      : "on your API key, with pitwall's approvals and budgets";
    printStderr(`  ${index + 1}  ${PROGRAM_TITLES[agent]}, ${how}`);
  }
  const answer = await ask(
    `A number, or Enter for pitwall's own agent${usable.length > 0 ? "" : ", which needs an API key"}: `,
  );
  if (!answer) return null;
  const offer = offers.find((_, index) => answer === String(index + 1));
  if (!offer) throw new UsageError(`That is not a number from 1 to ${offers.length}. Nothing was started.`);
  printStderr(`Next time: pitwall run --agent ${offer.agent}${offer.terminal ? " --terminal" : ""} …`, "dim");
  return offer;
}

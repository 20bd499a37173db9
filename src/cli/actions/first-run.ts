import { hasHadTasks, locateFolders } from "../../engine/base/folders.ts";
import { DEFAULT_PROVIDER, providersWithKeys } from "../../protocol/providers.ts";
import type { ModelOptions } from "../shared/arguments.ts";
import type { JsonOption } from "../shared/output.ts";
import { hasTerminal } from "../shared/prompt.ts";
import type { AgentOffer } from "./offer-agent.ts";

/** Before a task that would fail for want of the default provider's key, while the shell has another's. */
export async function offerProviderIfKeyless(
  options: JsonOption & ModelOptions & { agent?: string },
): Promise<void> {
  const found = providersWithKeys(process.env);
  if (found.length === 0 || found.includes(DEFAULT_PROVIDER)) return;
  if (options.provider || options.agent || options.json || !hasTerminal()) return;
  const { findRoot } = await import("../../engine/services/git/checkout.ts");
  const { offerProvider } = await import("./provider.ts");
  if (!process.env.PITWALL_HOST) await offerProvider(await findRoot(process.cwd()), process.env);
}

/** Before a task whose options leave the agent open. Null unless the person chooses one that they have installed. */
export async function offerInstalledAgent(options: JsonOption): Promise<AgentOffer | null> {
  if (options.json || !hasTerminal() || process.env.PITWALL_HOST) return null;
  // The usual case, which is worth knowing without the config.
  if (providersWithKeys(process.env).length > 0 && hasHadTasks(locateFolders(process.env))) return null;
  const { findRoot } = await import("../../engine/services/git/checkout.ts");
  const { offerAgent } = await import("./offer-agent.ts");
  return offerAgent(await findRoot(process.cwd()), process.env);
}

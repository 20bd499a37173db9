// When an agent's account can spend no more, the task pauses and offers the agents that could take it over.
import { DEFAULT_AGENT } from "../../protocol/commands/agents.ts";
import { agentNameOf, type Successor } from "../../protocol/hosted.ts";
import { modelOf } from "../../protocol/models.ts";
import { PROVIDERS, providersWithKeys } from "../../protocol/providers.ts";
import { agentNames, resolveAgent } from "../services/agents.ts";
import { canBind } from "../services/model/bind.ts";
import { chooseModels } from "../services/model/choice.ts";
import { settingsAt } from "../services/settings.ts";
import type { TaskHandle } from "../workspace/task-handle.ts";

const MAX_OFFERED = 3;

export async function pauseAtLimit(handle: TaskHandle, problem: string): Promise<void> {
  // A config that cannot be read says so on the resume.
  const successors = await successorsOf(handle).catch(() => []);
  if (handle.task.state !== "running") return;
  const resume = `pitwall resume ${handle.root.alias}`;
  const [first, ...others] = successors.map(
    ({ agent, provider }) => `--agent ${agent}${provider ? ` --provider ${provider}` : ""}`,
  );
  const offer = first
    ? `Or hand the task over: \`${resume} ${first}\`${others.length > 0 ? ` (or ${others.join(", or ")})` : ""}.`
    : `With another provider's key, \`${resume} --agent NAME\` hands the task over.`;
  const reason = `${problem} Then run \`${resume}\`. ${offer}`;
  handle.journal.append({ ...handle.moved("paused", reason), ...(first && { successors }) });
}

/** Those on another account, for which the task's client has a key, and which its rules can hold. */
async function successorsOf(handle: TaskHandle): Promise<Successor[]> {
  const { folders, project, environment: env } = handle;
  const { binding } = handle.task;
  const settings = await settingsAt(handle, project.root, env);
  // A program's own sign-in is another account than its maker's API key.
  const spent = binding.agent?.program?.terminal ? null : modelOf(binding.model, handle.role).provider;

  function canTakeOver({ agent: name, provider }: Successor): boolean {
    try {
      const agent = resolveAgent(folders, project.root, name, settings.agentTrust);
      const { coder } = chooseModels(settings.model.files, { agent, provider });
      // Nothing says which account a program of the person's own uses.
      return agent.program?.name !== "custom" && coder.provider !== spent && canBind(coder, env);
    } catch {
      return false;
    }
  }
  const named = agentNames(folders, project.root)
    .filter((agent) => agent !== agentNameOf(binding) || spent === null)
    .map((agent) => ({ agent }));
  const elsewhere = providersWithKeys(env)
    .filter((provider) => !PROVIDERS[provider].keyless)
    .map((provider) => ({ agent: DEFAULT_AGENT, provider }));
  const able = [...named, ...elsewhere].filter(canTakeOver);
  return able
    .filter(({ agent }, at) => able.findIndex((one) => one.agent === agent) === at)
    .slice(0, MAX_OFFERED);
}

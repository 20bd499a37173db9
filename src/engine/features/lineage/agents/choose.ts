import { DEFAULT_AGENT } from "../../../../protocol/lineage/agents.ts";
import type { Binding } from "../../../../protocol/values.ts";
import type { Persona } from "../../../runtimes/builtin/context/agent-version.ts";
import type { Engine } from "../../../server/engine.ts";
import { sharedMemoryOf } from "../../../services/memory/shared.ts";
import { type NamedAgent, readAgent } from "./named.ts";

/** Freezes the agent of a new task. A model that was asked for with the task outranks the agent's. */
export function chooseAgent(
  engine: Engine,
  root: string,
  asked: { agent?: string; model?: string },
): Binding["agent"] {
  const agent = readAgent(engine.folders, root, asked.agent ?? DEFAULT_AGENT);
  return {
    name: agent.name,
    model: asked.model === undefined ? (agent.model ?? null) : null,
    effort: agent.effort ?? null,
    persona: engine.journal.blobs.put(personaOf(engine, root, agent)),
  };
}

export function personaOf({ folders, secrets }: Engine, root: string, agent: NamedAgent): Persona {
  const memories = (["agent", "project"] as const).map((scope) =>
    sharedMemoryOf(scope, folders, root).forPrompt(),
  );
  return {
    instructions: secrets.mask(agent.instructions),
    memory: secrets.mask(memories.filter(Boolean).join("\n")),
  };
}

/** The binding with its agent's own model and effort in place of the config's. */
export function withAgent(agent: Binding["agent"], binding: Binding): Binding {
  if (!agent) return binding;
  const { roles } = binding.model;
  const own = ({ name, effort }: typeof roles.coder): typeof roles.coder => ({
    name: agent.model ?? name,
    effort: agent.effort ?? effort,
  });
  const model = {
    ...binding.model,
    roles: { ...roles, coder: own(roles.coder), initializer: own(roles.initializer) },
  };
  return { ...binding, agent, model };
}

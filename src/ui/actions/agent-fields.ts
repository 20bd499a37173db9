// The fields that choose a named agent, with the interface and the model that go with it.
import { type AgentEntry, DEFAULT_AGENT } from "../../protocol/commands/agents.ts";
import { isShippedAgent, PROGRAMS } from "../../protocol/hosted.ts";
import type { ProviderName } from "../../protocol/providers.ts";
import { type Field, typedIn } from "../state/dialogs.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";

const INTERFACES = {
  pitwall: { value: "pitwall's", meaning: "On your API key, with pitwall's approvals and budgets." },
  own: { value: "its own", meaning: "In the sandbox's terminal, on your API key or else its own sign-in." },
  signedIn: { value: "its own, signed in", meaning: "On its own sign-in, even if you have an API key." },
};

export interface AgentChoice {
  agent: string;
  terminal: boolean;
}

export async function refreshAgents({ client, store }: Cockpit): Promise<void> {
  // Without the list, a form offers no other agent.
  const { agents } = await client.request("agents.list", {}).catch(() => ({ agents: [] }));
  store.setState({ agents });
}

/** What form `id` holds now, having opened on `initial`. */
export function agentIn(
  state: CockpitState,
  id: string,
  initial: AgentChoice,
): AgentChoice & { entry?: AgentEntry; signIn: boolean } {
  const agent = typedIn(state, id, "agent") ?? initial.agent;
  const entry = state.agents.find(({ name }) => name === agent);
  const typed = typedIn(state, id, "interface");
  const wantsOwn = typed === undefined ? initial.terminal : typed !== INTERFACES.pitwall.value;
  const terminal = entry ? hasInterface(entry) && wantsOwn : initial.terminal;
  return { agent, entry, terminal, signIn: terminal && typed === INTERFACES.signedIn.value };
}

export function agentFields(state: CockpitState, id: string, initial: AgentChoice): Field[] {
  if (state.agents.length < 2) return [];
  const options = state.agents.map(({ name, description, problem }) => ({
    value: name,
    meaning: problem ?? description ?? (name === DEFAULT_AGENT ? "pitwall's own agent." : undefined),
  }));
  const { entry } = agentIn(state, id, initial);
  const shown = INTERFACES[initial.terminal ? "own" : "pitwall"].value;
  return [
    { name: "agent", label: "Agent", initial: initial.agent, options },
    ...(entry && hasInterface(entry)
      ? [{ name: "interface", label: "Interface", initial: shown, options: Object.values(INTERFACES) }]
      : []),
  ];
}

/** Those of the providers that the agent's program can use. */
export function providersFor(
  entry: AgentEntry | undefined,
  providers: readonly ProviderName[],
): ProviderName[] {
  return providers.filter(
    (provider) => !entry?.program || PROGRAMS[entry.program].providers.includes(provider),
  );
}

/** A repository's agent never gets a sign-in. */
function hasInterface({ program, scope }: AgentEntry): boolean {
  return isShippedAgent(program ?? "") && scope !== "project";
}

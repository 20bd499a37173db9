// Tasks whose agent shows its own interface in the sandbox's terminal, and may use its own sign-in there.
import { isShippedAgent, PROGRAM_TITLES, type ShippedAgent } from "./hosted.ts";
import type { State, Task } from "./state.ts";
import type { Binding } from "./values.ts";

export interface TerminalAgent {
  name: ShippedAgent;
  title: string;
  /** It reaches its maker directly, on its own sign-in. Otherwise it goes through the gateway. */
  signIn: boolean;
}

/** Null for a task whose agent pitwall drives. */
export function terminalOf({ agent }: Pick<Binding, "agent">): TerminalAgent | null {
  const { name, terminal, signIn = false } = agent?.program ?? {};
  return terminal && name && isShippedAgent(name) ? { name, title: PROGRAM_TITLES[name], signIn } : null;
}

export const NOT_METERED = "not metered";

export function isMetered({ binding }: Pick<Task, "binding">): boolean {
  return !terminalOf(binding)?.signIn;
}

/** What the person must know before they first use a program in this way. Null once a task has. */
export function firstUseNotice({ tasks }: State, name: ShippedAgent): string | null {
  if (Object.values(tasks).some(({ binding }) => terminalOf(binding)?.name === name)) return null;
  return [
    `${PROGRAM_TITLES[name]} will run in its own interface, where pitwall's approvals do not apply: it asks, or does not, by its own settings.`,
    "With an API key, the key stays outside the sandbox, and budgets hold.",
    "If you sign in instead, commands in that sandbox can read the sign-in, pitwall's budgets do not apply, and the vendor's terms decide what a subscription allows.",
  ].join(" ");
}

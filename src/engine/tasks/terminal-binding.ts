// What cannot hold for an agent in its own interface, and whether it uses a key or its own sign-in.
import { UsageError } from "../../protocol/failure.ts";
import type { KindName } from "../../protocol/kinds.ts";
import { modelOf } from "../../protocol/models.ts";
import type { State, Task } from "../../protocol/state.ts";
import { firstUseNotice, terminalOf } from "../../protocol/terminal.ts";
import { headline } from "../../protocol/text.ts";
import type { ApprovalMode, Binding } from "../../protocol/values.ts";
import type { Backend } from "../../sandbox/backend.ts";
import { fingerprintOf, MissingKey, noKeyMessage } from "../services/model/keyring.ts";

const WAY_OUT = "Without --terminal, pitwall drives the same agent.";

/**
 * A newly chosen agent signs in if there is no key. It then keeps to the one or the other, so that a shell without the
 * key cannot move a task out of its budget.
 */
export function withSignIn(
  binding: Binding,
  { isNew, backend, env }: { isNew: boolean; backend: Backend; env: Record<string, string> },
): Binding {
  const [{ agent }, terminal] = [binding, terminalOf(binding)];
  if (!terminal || !agent?.program) return binding;
  const { provider, keyFingerprint } = modelOf(binding.model, "coder");
  if (!terminal.signIn && keyFingerprint !== fingerprintOf(provider, {})) return binding;
  if (!terminal.signIn && !isNew) throw new MissingKey(noKeyMessage(provider, env));
  if (!backend.removeSignIn)
    throw new UsageError(
      `${terminal.title} would use its own sign-in, which only bubblewrap and Docker can share between its tasks and keep from all others. Use one of those, or an API key for ${provider}.`,
    );
  return { ...binding, agent: { ...agent, program: { ...agent.program, signIn: true } } };
}

/** `mode` is what the person has asked for, if anything. Only `auto` promises no question. */
export function refuseApprovals(binding: Binding, mode: ApprovalMode | null): void {
  const terminal = terminalOf(binding);
  if (!terminal) return;
  const lead = `In its own interface, ${terminal.title} asks pitwall nothing, so`;
  for (const list of ["deny", "ask"] as const) {
    // These name MCP servers that it is not given.
    const rules = binding.policy[list].filter((rule) => !rule.startsWith("mcp__"));
    if (rules.length > 0)
      throw new UsageError(
        `${lead} approvals.${list} cannot hold (${headline(rules.join("; "), 120)}). ${WAY_OUT}`,
      );
  }
  if (mode !== null && mode !== "auto")
    throw new UsageError(
      `${lead} ${mode} approvals cannot hold. ${WAY_OUT} To go without them, add --approvals auto.`,
    );
}

/** For a task that is about to start with this binding, or to be handed over to it. */
export function refuseTask(
  binding: Binding,
  { kind, withoutSecrets, budget }: Pick<Task, "withoutSecrets" | "budget"> & { kind: KindName },
): void {
  const terminal = terminalOf(binding);
  if (!terminal) return;
  if (!["hands-off", "pairing", "terminal"].includes(kind))
    throw new UsageError(
      `${terminal.title}'s own interface is for a task that you finish yourself, and this one is of the kind ${kind}. ${WAY_OUT}`,
    );
  if (terminal.signIn && withoutSecrets)
    throw new UsageError(
      `The task has code that may be a stranger's, whose commands could read your sign-in to ${terminal.title}. Use an API key, which stays outside. If you trust the code, start a task with --with-secrets.`,
    );
  refuseBudget(binding, budget);
}

export function refuseBudget(binding: Binding, budget: Task["budget"]): void {
  const terminal = terminalOf(binding);
  if (terminal?.signIn && Object.values(budget).some((limit) => typeof limit === "number"))
    throw new UsageError(
      `On its own sign-in, ${terminal.title} does not go through pitwall, so no budget can hold. Go without one, or use an API key.`,
    );
}

/** Call before the task has the binding. */
export function terminalNotices(state: State, binding: Binding): string[] {
  const terminal = terminalOf(binding);
  if (!terminal) return [];
  const notices = [
    firstUseNotice(state, terminal.name),
    terminal.signIn &&
      `${terminal.title} uses its own sign-in: commands in its sandbox can read it, and pitwall's approvals and budgets do not apply.`,
  ];
  return notices.filter((notice) => typeof notice === "string");
}

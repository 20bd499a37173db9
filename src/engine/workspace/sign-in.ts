// Which sandboxes get a hosted agent's own sign-in, and the hosts that go with it.
import type { ShippedAgent } from "../../protocol/hosted.ts";
import { modelOf } from "../../protocol/models.ts";
import type { ProviderName } from "../../protocol/providers.ts";
import { terminalOf } from "../../protocol/terminal.ts";
import { type Control, SandboxError } from "../../sandbox/sandbox.ts";
import type { TaskHandle } from "./task-handle.ts";

const PROVIDER_HOSTS: Partial<Record<ProviderName, string[]>> = {
  anthropic: ["api.anthropic.com"],
  openai: ["auth.openai.com", "chatgpt.com", "api.openai.com"],
  openrouter: ["openrouter.ai"],
};

/** In the program's folder of the workspace: its settings and history while it runs on its own sign-in. */
export const SIGNED_IN_HOME = "signed-in";

const REMOVE_HOMES = `for folder in .git/pitwall-agents/*; do
  [[ \${folder##*/} == "$1" ]] || rm -rf "$folder/${SIGNED_IN_HOME}" || exit
done`;

/** The sign-in that the task's own sandbox mounts. No check's or prewarmed one has any. */
export function signInOf({ task, root }: TaskHandle): ShippedAgent | undefined {
  const agent = terminalOf(task.binding);
  return agent?.signIn && !root.withoutSecrets ? agent.name : undefined;
}

/** Where the program signs in, and reaches its models. opencode has many providers, and gets the task's. */
export function signInHosts({ task }: TaskHandle, name: ShippedAgent): string[] {
  if (name === "claude-code") return ["api.anthropic.com", "claude.ai", "platform.claude.com"];
  return PROVIDER_HOSTS[modelOf(task.binding.model, "coder").provider] ?? [];
}

/**
 * Deletes what a signed-in program kept with the task, once another agent has that. Its settings may hold a key, and
 * its history a token that a command printed.
 */
export async function removeOthersSignIns(handle: TaskHandle, control: Control): Promise<void> {
  const sessions = handle.journal.eventsOfType(handle.task.id, "session.started");
  if (!sessions.some(({ program }) => program)) return;
  const { exitCode, stderr } = await control.run(REMOVE_HOMES, { args: [signInOf(handle) ?? ""] });
  if (exitCode !== 0)
    throw new SandboxError(`The last agent's sign-in could not be removed: ${stderr.trim()}`);
}

// Which sandboxes get a hosted agent's own sign-in, and the hosts that go with it.
import type { ShippedAgent } from "../../protocol/hosted.ts";
import { modelOf } from "../../protocol/models.ts";
import { terminalOf } from "../../protocol/terminal.ts";
import type { TaskHandle } from "./task-handle.ts";

const OPENAI_HOSTS = ["auth.openai.com", "chatgpt.com", "api.openai.com"];

/** The sign-in that the task's own sandbox mounts. No check's or prewarmed one has any. */
export function signInOf({ task, root }: TaskHandle): ShippedAgent | undefined {
  const agent = terminalOf(task.binding);
  return agent?.signIn && !root.withoutSecrets ? agent.name : undefined;
}

/** Where the program signs in, and reaches its models. opencode has many providers, and gets the task's. */
export function signInHosts({ task }: TaskHandle, name: ShippedAgent): string[] {
  if (name === "claude-code") return ["api.anthropic.com", "claude.ai", "platform.claude.com"];
  return modelOf(task.binding.model, "coder").provider === "openai" ? OPENAI_HOSTS : ["api.anthropic.com"];
}

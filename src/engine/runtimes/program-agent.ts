// What is the same for another maker's program, whether pitwall drives it or it shows its own interface.
import { randomUUID } from "node:crypto";
import { modelOf, promptLimit } from "../../protocol/models.ts";
import { DEFAULT_PROVIDER, type ProviderName } from "../../protocol/providers.ts";
import type { ContextReport } from "../../protocol/views.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { AgentVersion } from "../services/prompts.ts";
import type { hostedOpening } from "./opening.ts";
import type { Agent, JournalReader, RuntimeContext } from "./runtime.ts";

type Opening = Omit<Awaited<ReturnType<typeof hostedOpening>>, "system" | "memory">;

export abstract class ProgramAgent {
  constructor(
    protected readonly context: RuntimeContext,
    private readonly journal: JournalReader,
  ) {}

  prepare(): void {
    // The program needs its sandbox for all that it does.
  }

  probe(): void {
    // Only the program sends requests.
  }

  async start(sandbox: Promise<Sandbox>): Promise<void> {
    await sandbox;
  }

  contextReport(): ContextReport {
    const { task, session, role } = this.context;
    const window = this.journal.eventsOfType(task.id, "session.started").length;
    const maxTokens = modelOf(task.binding.model, role).contextTokens ?? promptLimit(task.binding.model);
    return { task: task.alias, tokens: session?.contextTokens ?? 0, maxTokens, window, parts: [] };
  }

  serverTools(): string[] {
    return [];
  }

  serverStatus(): ReturnType<Agent["serverStatus"]> {
    return { state: "idle", problem: null };
  }

  protected recordSession(opening: Opening, version: AgentVersion): void {
    const { context } = this;
    context.record({
      type: "session.started",
      ...context.ids,
      ...opening,
      session: randomUUID(),
      model: version.model,
      agentVersion: this.journal.blobs.put(version),
      program: context.task.binding.agent?.program?.name,
    });
  }
}

/** Parsing fixes the order of the keys, on which the hash depends. */
export function programVersion(
  { provider, name, effort }: { provider?: ProviderName; name: string; effort: AgentVersion["effort"] },
  rest: Pick<AgentVersion, "system" | "memory" | "skills" | "tools" | "program">,
): AgentVersion {
  const named = provider === DEFAULT_PROVIDER ? undefined : provider;
  return AgentVersion.parse({ ...rest, provider: named, model: name, effort, thinking: null });
}

import type { NewEvent } from "../../protocol/events.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Step } from "../../protocol/state.ts";
import type { TaskHandle } from "../workspace/task-handle.ts";

// What does the work between "the workspace is ready" and "I am finished". The lifecycle above it is the same for all.

export interface AgentRuntime {
  /** Called once for each task that the engine touches, so it must be cheap. */
  createAgent(context: RuntimeContext): Agent;
}

export interface RuntimeContext {
  handle: TaskHandle;
  /** What the task's kind adds to the opening of a session. */
  briefing(): Promise<string[]>;
}

/** One task's agent. It keeps its place in the journal, and holds in memory only what a restart may lose. */
export interface Agent {
  /** For a new task: begins whatever its first session needs, and waits for nothing. */
  prepare(): void;
  /** Opens the first session and takes a turn, while the sandbox is still starting. */
  start(sandbox: Promise<Sandbox>, signal: AbortSignal): Promise<void>;
  /** Takes one step, and records its outcome. The agent has finished when its session is `final`. */
  step(sandbox: Sandbox, signal: AbortSignal): Promise<void>;
  /** Gives each call that is still open a result, without running it. */
  dropCalls(why: string): void;
  /** After a crash: the outcome of the reply or call that was in flight. */
  outcomeOf(step: Step): NewEvent;
  /** The task has stopped running, so memory can be freed. */
  rest(): void;
  /** The engine is stopping. */
  close(): void;
}

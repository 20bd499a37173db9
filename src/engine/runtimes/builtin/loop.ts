import type { NewEvent } from "../../../protocol/events.ts";
import type { Step } from "../../../protocol/state.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import type { Lineage } from "../../features/lineage/lineage.ts";
import type { Indexes } from "../../services/index/client.ts";
import type { PrefixGate } from "../../services/model/prefix-gate.ts";
import type { RateLimiter } from "../../services/model/rate-limiter.ts";
import type { LiveOutput } from "../../workspace/live.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import type { Agent, AgentRuntime, RuntimeContext } from "../runtime.ts";
import { answerCall, dropOpenCalls, finished } from "./calls.ts";
import { isOutdated } from "./context/agent-version.ts";
import { summarise } from "./context/compaction.ts";
import { prepareIndex } from "./context/index-parts.ts";
import { Transcript } from "./context/transcript.ts";
import { billOfLostRequest } from "./cost.ts";
import { serverTools } from "./mcp/definitions.ts";
import { startSession } from "./sessions.ts";
import { announceNewSkills, needsSkillNews } from "./skills/listing.ts";
import { correctCourse, Course } from "./stuck.ts";
import { takeTurn } from "./turn.ts";

export interface BuiltinServices {
  indexes: Indexes;
  live: LiveOutput;
  prefixes: PrefixGate;
  /** By address and key. */
  limiters: Map<string, RateLimiter>;
  /** The addresses of servers that refuse to pre-warm a cache. */
  noWarming: Set<string | null>;
  lineage: Pick<Lineage, "ask">;
}

const agents = new WeakMap<TaskHandle, BuiltinAgent>();

export function agentOf(handle: TaskHandle): BuiltinAgent {
  const agent = agents.get(handle);
  if (!agent) throw new Error("The task has no built-in agent.");
  return agent;
}

export function builtinRuntime(services: BuiltinServices): AgentRuntime {
  return { createAgent: (context) => new BuiltinAgent(services, context) };
}

const INTERRUPTED_CALL =
  "The call was interrupted, outcome unknown: pitwall's engine stopped while it ran. It has not been run again. Look at what it did before you repeat it.";

/** pitwall's own agent loop. */
export class BuiltinAgent implements Agent {
  readonly services: BuiltinServices;
  readonly context: RuntimeContext;
  readonly setbacks = { failedRequests: 0, cutReplies: 0 };
  readonly course = new Course();
  /** Ends the keeping warm of the last request's cache. */
  warming = new AbortController();
  #transcript: Transcript | undefined;
  #changes = 0;

  constructor(services: BuiltinServices, context: RuntimeContext) {
    this.services = services;
    this.context = context;
    agents.set(context.handle, this);
  }

  get transcript(): Transcript {
    const { session, journal, ids } = this.context.handle;
    if (!session) throw new Error("The task has no session.");
    if (this.#transcript?.session !== session.id)
      this.#transcript = new Transcript(journal, ids.task, session);
    return this.#transcript;
  }

  prepare(): void {
    prepareIndex(this.context.handle);
  }

  async start(sandbox: Promise<Sandbox>, signal: AbortSignal): Promise<void> {
    const job = this.context.handle;
    await startSession(job, undefined, await serverTools(job, sandbox, signal));
    if (job.session && job.task.state === "running") await takeTurn(job, job.session, signal);
  }

  async step(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const job = this.context.handle;
    const { task, session, journal, workspace } = job;
    if (!session || session.phase === "closed")
      return startSession(job, session, await serverTools(job, sandbox, signal));
    const [call] = session.calls;
    if (call && workspace.hasUnsavedRemoteChanges) return workspace.checkpointNow();
    if (call) return answerCall(job, call, { sandbox, signal, check: task.check, job });

    if (this.#changes !== workspace.changes) this.course.progressed();
    this.#changes = workspace.changes;
    const trouble = task.binding.stuckDetection && this.course.takeTrouble();
    if (trouble) return correctCourse(job, trouble);
    if (session.phase !== "working") return summarise(job, session, signal);
    if (journal.blobs.isPruned(session.id)) return journal.append(job.closingSession("cache-cold"));
    if (isOutdated(this.transcript.version, task.binding.model, job.role))
      return journal.append(job.closingSession("model-changed"));
    if (needsSkillNews(job)) return announceNewSkills(job, session);
    return takeTurn(job, session, signal);
  }

  dropCalls(why: string): void {
    dropOpenCalls(this.context.handle, why);
  }

  outcomeOf(step: Step): NewEvent {
    const job = this.context.handle;
    const call = job.session?.calls[0];
    if (step.kind === "tool" && call) return finished(job, call, INTERRUPTED_CALL, true);
    return {
      type: "model.failed",
      ...job.sessionIds,
      error: "The engine stopped.",
      usage: billOfLostRequest(job),
    };
  }

  rest(): void {
    this.#transcript = undefined;
  }

  close(): void {
    this.warming.abort();
  }
}

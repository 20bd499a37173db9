// What does the work between "the workspace is ready" and "I am finished". The lifecycle above it is the same for all.
import type { ServerView } from "../../protocol/commands/customization.ts";
import type { NewEvent } from "../../protocol/events.ts";
import type { BoundModel } from "../../protocol/models.ts";
import type { Execution, Project, RuntimeSession, Step, Task } from "../../protocol/state.ts";
import type { Note, ProjectCommands } from "../../protocol/values.ts";
import type { ContextReport } from "../../protocol/views.ts";
import type { Dialogue, Sandbox, Shell } from "../../sandbox/sandbox.ts";
import type { Store } from "../services/git/store.ts";
import type { Journal } from "../services/journal/journal.ts";
import type { ToolServer } from "../services/mcp/servers.ts";
import type { Access } from "../services/model/access.ts";
import type { Endpoint } from "../services/network/hosts.ts";
import type { Decision } from "../services/network/proxy.ts";
import type { NetworkSettings } from "../services/network/settings.ts";
import type { Policy, ServerCall } from "../services/policy/judge.ts";
import type { KeptPrograms } from "../services/programs/kept.ts";
import type { Retries } from "../workspace/retries.ts";

export interface AgentRuntime {
  /** Called once for each task that the engine touches, so it must be cheap. */
  createAgent(context: RuntimeContext): Agent;
}

/** One task's agent. It keeps its place in the journal, and holds in memory only what a restart may lose. */
export interface Agent {
  /** For a new task: begins whatever its first session needs, and waits for nothing. */
  prepare(): void;
  /** Beside a slow start: pauses the task if its model turns out to be unusable. It waits for nothing. */
  probe(): void;
  /** Opens the first session and takes a turn, while the sandbox is still starting. */
  start(sandbox: Promise<Sandbox>, signal: AbortSignal): Promise<void>;
  /** Takes one step, and records its outcome. The agent has finished when its session is `final`. */
  step(sandbox: Sandbox, signal: AbortSignal): Promise<void>;
  /** Gives each call that is still open a result, without running it. */
  dropCalls(why: string): void;
  /** After a crash: the outcomes of the reply, or of the calls, that were in flight. */
  outcomesOf(step: Step): NewEvent[];
  /** What fills its context window. */
  contextReport(): ContextReport;
  /** The names of the MCP tools that it was given. */
  serverTools(): string[];
  serverStatus(server: string): Pick<ServerView, "state" | "problem">;
  /** The task has stopped running, so memory can be freed. */
  rest(): void;
  /** The engine is stopping, or another agent takes over. */
  close(): Promise<void> | void;
}

/** All that an agent gets of its task. `context.ts` builds it. */
export interface RuntimeContext {
  // The task's records, as they are now. `task.messages` is what the person and the engine have queued for the
  // agent. A `model.requested` event that lists their bodies takes them off the queue.
  readonly task: Task;
  /** The task itself, or for a subtask the one whose plan it is part of. */
  readonly root: Task;
  readonly project: Project;
  readonly execution: Execution;
  readonly session: RuntimeSession | undefined;
  readonly role: "initializer" | "coder";
  /** The set-up command, if one runs. */
  readonly setup: string | null;
  readonly policy: Policy;
  /** The variables of the client that started or resumed the task. */
  readonly environment: Record<string, string>;
  /** The project's commits and checkpoints, to read. */
  readonly store: Store;
  readonly workspace: AgentWorkspace;
  readonly notes: AgentNotes;
  /** What the task's kind adds to the opening of a session. */
  briefing(): Promise<string[]>;
  /** The MCP servers that the agent may use. They are read each time, since a change to them ends their trust. */
  toolServers(): Promise<ToolServer[]>;

  // Permission.
  /** Call before every action. After "ask" the task waits: end the step, and make the same request in the next one. */
  authorize(request: ActionRequest, signal: AbortSignal): Promise<Authorization>;
  /** For a connection that the engine makes for the agent. It resolves once the person has answered, if they must. */
  authorizeHost(
    endpoint: Endpoint,
    network: NetworkSettings,
    signal: AbortSignal,
    cause?: string,
  ): Promise<Decision>;
  /** The same, where nobody may be asked. */
  authorizeKnownHost(endpoint: Endpoint, network: NetworkSettings): Promise<Decision>;
  /** Runs an action under the disk quota. `limitsHit` then names each quota that it ran into, or is empty. */
  underQuotas<Result>(
    sandbox: Sandbox,
    signal: AbortSignal,
    run: (signal: AbortSignal) => Promise<Result>,
  ): Promise<{ result: Result; limitsHit: () => Promise<string> }>;

  // Spending.
  /** Why no further request may be sent, or null when one may. Ask just before sending. */
  budgetProblem(): string | null;
  readonly retries: Retries;
  /** The key and headers for one of the task's models. */
  accessTo(model: BoundModel): Promise<Access>;
  /** The values to keep out of the sandbox and of tool servers. */
  modelKeys(): string[];
  /** For a tool that rearranges text, after which a secret of several lines would not be recognised. */
  mask(text: string): string;

  // Recording. `record` appends events in one write, and the members after it make events or their ids.
  record(...events: NewEvent[]): void;
  readonly ids: { task: string; execution: string };
  readonly sessionIds: { task: string; execution: string; session: string };
  /** A message from the engine, for the agent's next turn. */
  message(text: string): NewEvent;
  /** A warning to the person about the work. */
  finding(text: string): NewEvent;
  /** A question for the person, which the task then waits for. */
  question(subject: string, reason: string): NewEvent;
  /** Withdraws each approval that a call waits for. */
  withdrawals(): NewEvent[];
  closingSession(cause: NonNullable<RuntimeSession["closingCause"]>): NewEvent;

  /** Pauses the task until the person has dealt with `problem`. */
  pauseFor(problem: string): void;
  /** The same for a usage limit or spent credit. It also offers the agents that could take over. */
  pauseAtLimit(problem: string): Promise<void>;
  /** Says why the running task makes no progress, or (null) that it does again. */
  hold(reason: string | null): void;
  /** Sets the task going if it waits for the person, unless that is for an approval. */
  wake(): void;
  /** Shows how far some slow preparation has come, or (null) that it is over. Nothing is journalled. */
  progress(line: string | null): void;
  /** The programs of hosted agents that the engine keeps. */
  readonly programs: KeptPrograms;
}

interface AgentWorkspace {
  /** The shell was replaced. Clear this once the agent has been told. */
  shellLost: boolean;
  /** How many checkpoints have found changed files. */
  readonly changes: number;
  /** The person has a shell of their own in the sandbox. */
  readonly hasSecondShell: boolean;
  /** Waits for the checkpoints under way, and brings the clone up to date. The lifecycle does so before each step. */
  open(signal: AbortSignal): Promise<Sandbox>;
  /** A call is about to change this file alone, or (null) any. `authorize` says so for what it allows. */
  willChange(file: string | null): void;
  /** Saves what calls have changed, if anything. The next step waits for it, so it can run while the model thinks. */
  checkpointCalls(): Promise<void>;
  /** A commit in the store with the files as they are now. */
  checkpoint(): Promise<string>;
  /** The same, or the last one if no sandbox can be had. */
  latestCheckpoint(): Promise<string>;
  /** Ends the shell and all that runs in it. The files stay. */
  restart(): Promise<void>;
}

interface AgentNotes {
  list(): Promise<Note[]>;
  /** Adds a note, or with an `id` changes one. Returns the id. */
  write(note: Omit<Note, "id"> & { id?: string }): string;
  forget(id: string): void;
  /** Asks the person to keep it beyond this task. The task does not wait for the answer. */
  propose(scope: "project" | "agent", note: Pick<Note, "kind" | "text">): void;
}

export interface EditAction {
  kind: "edit";
  path: string;
  removed: string;
  added: string;
  extent: "match" | "every-match" | "file";
  /** It is known to be in the working tree, and not git's own. Elsewhere a write can run commands, as `.git/config` can. */
  inWorkingTree?: boolean;
}

/** What an agent is about to do, in the terms that the policy judges. */
export type AgentAction =
  | { kind: "read" }
  | { kind: "command"; command: string }
  /** `keys` are typed into a running command. `line` is what the person is shown. */
  | { kind: "input"; keys: string; line: string; dialogue: Dialogue }
  | EditAction
  /** One call that changes several places. */
  | { kind: "edits"; edits: EditAction[] }
  /** `shown` is the tool's name with its input. */
  | { kind: "server-call"; call: ServerCall; shown: string }
  /** Commands that the engine will later run unasked. */
  | { kind: "add-checks"; checks: string[] }
  | { kind: "question"; question: string; options?: string[] }
  | ({ kind: "environment" } & EnvironmentProposal);

/** How the agent thinks that the project should be set up and checked. Only the person can accept it. */
export interface EnvironmentProposal {
  commands: ProjectCommands;
  reason: string;
}

export interface ActionRequest {
  /** The id of one of the session's open calls, under which the person's answer is recorded. */
  call: string;
  action: AgentAction;
  /** The sandbox's shared shell, if that is where a command would run. */
  shell?: Shell;
  /** Or else the folder that it would run in, if that is known. */
  cwd?: string;
  /** The person has allowed this very action, under a call that could not go on. */
  isGranted?: boolean;
}

/** `reason` is for the agent. */
export type Authorization =
  { decision: "allow"; writes: boolean } | { decision: "deny"; reason: string } | { decision: "ask" };

/** For a runtime that reads the task's history. It appends through its context. */
export type JournalReader = Pick<Journal, "blobs" | "state" | "eventsOf" | "eventsOfType" | "until">;

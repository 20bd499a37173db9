import type { NewEvent } from "../../../protocol/events.ts";
import {
  type BoundModel,
  type BoundModels,
  modelOf,
  promptLimit,
  type Role,
} from "../../../protocol/models.ts";
import { DEFAULT_PROVIDER } from "../../../protocol/providers.ts";
import { isUndone } from "../../../protocol/turns.ts";
import type { Bill } from "../../../protocol/values.ts";
import type { Indexes } from "../../services/index/client.ts";
import { isServerTool } from "../../services/mcp/servers.ts";
import type { SignIns } from "../../services/mcp/sign-ins.ts";
import type { Access } from "../../services/model/access.ts";
import {
  capabilitiesOf,
  type ModelClient,
  type ModelOutcome,
  type SendOptions,
} from "../../services/model/models.ts";
import type { Capabilities, ModelRequest, Reply } from "../../services/model/provider.ts";
import type { Services } from "../../services/services.ts";
import type { LiveOutput } from "../../workspace/live.ts";
import type { JournalReader, RuntimeContext } from "../runtime.ts";
import { IndexHints, type RecentMaps } from "./index-hints.ts";
import { McpTools } from "./mcp-tools.ts";
import { StuckDetector } from "./stuck.ts";
import type { Toolbox } from "./tools/all.ts";
import type { PreparedCall } from "./tools/tool.ts";
import { Transcript } from "./transcript.ts";

/** A wait shorter than this is not shown. */
const NOTICEABLE_MS = 2000;
/** Every turn stops the warming, and the default reason would take a stack trace each time. */
const NO_LONGER_NEEDED = new DOMException("The request is no longer needed.", "AbortError");

/** What the built-in loop needs beyond its context. It only reads the journal, and appends through the context. */
export interface BuiltinServices extends Pick<
  Services,
  "folders" | "clock" | "secrets" | "memory" | "models"
> {
  readonly journal: JournalReader;
  readonly indexes: Indexes;
  readonly signIns: SignIns;
  readonly live: Pick<LiveOutput, "stream" | "endReply">;
}

/** What the steps of one agent share. A restart may lose all of it. */
export class AgentState {
  readonly hints: IndexHints;
  readonly mcp: McpTools;
  readonly stuck = new StuckDetector();
  /** How many requests in a row have failed. */
  failedRequests = 0;
  /** Since when requests have failed through the service's fault, how many, and how many of them were billed. */
  outage: { since: number; failures: number; broken: number } | null = null;
  /** A reply was cut off at the output limit, so later ones get a higher one. */
  needsLongReplies = false;
  /** The models that have refused that higher limit, by name. */
  readonly refusesLongReplies = new Set<string>();
  /** Whether new skills have been looked for since the transcript was loaded. */
  hasCheckedSkills = false;
  /** Stops what goes on beside the turns: keeping the cache warm, and the probe before the first. */
  warming = new AbortController();
  private loaded: Transcript | undefined;
  private current:
    | { models: BoundModels; role: Role; model: BoundModel; capabilities: Capabilities; promptLimit: number }
    | undefined;
  /** For the binding that was last used, since working it out anew would slow each turn. */
  private reached: { models: BoundModels; key: string; access: Access } | undefined;

  constructor(
    readonly context: RuntimeContext,
    readonly services: BuiltinServices,
    readonly toolbox: Toolbox,
    recentMaps: RecentMaps,
  ) {
    this.hints = new IndexHints(context, services, recentMaps);
    this.mcp = new McpTools(context, services.journal, services.secrets, services.signIns);
  }

  /** The one that the agent's turns go to now. */
  get model(): BoundModel {
    return this.settings.model;
  }

  get capabilities(): Capabilities {
    return this.settings.capabilities;
  }

  get asksForLongReplies(): boolean {
    return this.needsLongReplies && !this.refusesLongReplies.has(this.model.name);
  }

  /** The most tokens that a turn's prompt may have. */
  get promptLimit(): number {
    return this.settings.promptLimit;
  }

  /** Worked out once for each binding and role, since a turn asks dozens of times. */
  private get settings(): NonNullable<AgentState["current"]> {
    const { task, role } = this.context;
    const models = task.binding.model;
    if (this.current?.models === models && this.current.role === role) return this.current;
    const model = modelOf(models, role);
    const capabilities = capabilitiesOf(model, models.webSearch);
    return (this.current = { models, role, model, capabilities, promptLimit: promptLimit(models, role) });
  }

  /** Whether the task is now bound to a model, or to settings for it, that its session cannot switch to. */
  get isOutdated(): boolean {
    const { model, capabilities } = this;
    const { version } = this.transcript;
    const providerTools = version.tools.filter((tool) => !("input_schema" in tool));
    return (
      !this.isSessionsProvider(model) ||
      version.model !== model.name ||
      version.effort !== model.effort ||
      (version.thinking === null) !== (capabilities.thinking === null) ||
      providerTools.length !== capabilities.tools.length
    );
  }

  /** A transcript holds its provider's private data, and goes to no other. */
  isSessionsProvider({ provider }: BoundModel): boolean {
    return (this.transcript.version.provider ?? DEFAULT_PROVIDER) === provider;
  }

  /** As the task was bound when that reply was asked for. It reads the journal, so it is not for every turn. */
  modelOfLastReply(): BoundModel | null {
    const { journal } = this.services;
    const { task, role } = this.context;
    const changes = journal.eventsOfType(task.id, "task.bound");
    if (changes.length === 0) return this.model;
    const replies = journal.eventsOfType(task.id, "model.replied");
    const replied = replies.findLast((reply) => !isUndone(task, reply))?.seq ?? 0;
    const asked = journal.eventsOfType(task.id, "model.requested").findLast(({ seq }) => seq < replied);
    const bound =
      changes.findLast(({ seq }) => seq < (asked?.seq ?? 0)) ??
      journal.eventsOfType(task.id, "task.created")[0];
    return bound ? modelOf(bound.binding.model, role) : null;
  }

  /** The current session's. */
  get transcript(): Transcript {
    const { session, task } = this.context;
    if (!session) throw new Error("The task has no session.");
    if (this.loaded?.session !== session.id) {
      this.loaded = new Transcript(this.services.journal, task.id, session);
      this.hasCheckedSkills = false;
    }
    return this.loaded;
  }

  stopWarming(): void {
    this.warming.abort(NO_LONGER_NEEDED);
  }

  unloadTranscript(): void {
    this.loaded = undefined;
  }

  prepareCall(name: string, input: unknown): PreparedCall {
    return isServerTool(name)
      ? this.mcp.prepare(name, input, this.transcript.version)
      : this.toolbox.prepare(name, input);
  }

  /** The event for a request that gave no usable reply. */
  modelFailed(error: string, usage: Bill | null): NewEvent {
    return { type: "model.failed", ...this.context.sessionIds, error, usage };
  }

  /** The event that changes the task's models. */
  bound(model: BoundModels): NewEvent {
    const { id: task, binding } = this.context.task;
    return { type: "task.bound", task, binding: { ...binding, model } };
  }

  /** A client for one request, once the key's rate limits allow it. */
  async readyClient(model: BoundModel, uncachedTokens: number, signal: AbortSignal): Promise<ModelClient> {
    const { context, services } = this;
    const models = context.task.binding.model;
    const key = JSON.stringify(model);
    if (this.reached?.models !== models || this.reached.key !== key)
      this.reached = { models, key, access: await context.accessTo(model) };
    const client = await services.models.client(model, models, this.reached.access);
    await client.waitForRateLimit(uncachedTokens, signal, (ms) => {
      if (ms > NOTICEABLE_MS)
        context.hold(`Waiting ${Math.ceil(ms / 1000)} s for the model service's rate limit.`);
    });
    return client;
  }

  /** Sends a request, and shows the reply in the task's pane as it arrives. */
  stream(
    client: ModelClient,
    request: ModelRequest,
    options: Omit<SendOptions, "task" | "subtask" | "onText">,
  ): Promise<ModelOutcome<Reply>> {
    const { live } = this.services;
    const { task, root } = this.context;
    const onText = (delta: string, isThinking: boolean): void =>
      live.stream(task.id, delta, isThinking || options.purpose === "summary");
    return client
      .stream(request, { ...options, task: root.alias, subtask: task.subtask, onText })
      .finally(() => live.endReply(task.id));
  }
}

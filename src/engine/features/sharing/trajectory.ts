// A task as a trajectory in the Agent Trajectory Interchange Format, for viewers and fine-tuning.
import { hash } from "node:crypto";
import manifest from "../../../../package.json" with { type: "json" };
import { DEFAULT_AGENT } from "../../../protocol/commands/agents.ts";
import type { EventOf, JournalEvent } from "../../../protocol/events.ts";
import { kindOf } from "../../../protocol/kinds.ts";
import { modelOf } from "../../../protocol/models.ts";
import { sumUsage } from "../../../protocol/reducer/task.ts";
import type { Task } from "../../../protocol/state.ts";
import { plural } from "../../../protocol/text.ts";
import {
  ATIF_VERSION,
  type Content,
  type ContentPart,
  type Step,
  type Trajectory,
  type TrajectoryExport,
} from "../../../protocol/trajectory.ts";
import { isUndone } from "../../../protocol/turns.ts";
import { NO_USAGE, type Usage } from "../../../protocol/values.ts";
import { isRecord } from "../../base/json.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { type Block, blocksIn, readable, textOf } from "../../services/model/messages.ts";
import { AgentVersion } from "../../services/prompts.ts";
import type { Job } from "../../tasks/job.ts";
import { learnSecrets } from "../../tasks/outgoing.ts";

/** What pitwall says to the agent. The rest of a user message is the person's. */
const ENGINES_WORDS = /^<(project|pitwall|earlier)>/;

/** What the trajectories of one export share. */
interface Source {
  journal: Journal;
  root: string;
  /** Returns the path at which the image will be, or null if images are left out. */
  keepImage(mediaType: string, base64: string): string | null;
}

/** `imageFolder` is where the caller will put images, from the trajectory's own folder. Without one, they are left out. */
export async function exportTrajectory(job: Job, imageFolder?: string): Promise<TrajectoryExport> {
  // A secret may have become known since it was written down.
  await learnSecrets(job);
  const images: TrajectoryExport["images"] = {};
  let leftOut = 0;
  const keepImage: Source["keepImage"] = (mediaType, base64) => {
    if (imageFolder === undefined) return (leftOut++, null);
    const path = `${imageFolder}/${hash("sha256", base64).slice(0, 16)}.${/\w+$/.exec(mediaType)?.[0] ?? "png"}`;
    images[path] = base64;
    return path;
  };
  const trajectory = trajectoryOf({ journal: job.journal, root: job.root.id, keepImage }, job.task);
  const notices = [
    leftOut > 0 &&
      `This leaves out ${plural(leftOut, "image")}. With --output, images are written beside the file.`,
    Object.keys(images).length > 0 &&
      `Images are in ${imageFolder}/. A secret that one of them shows is not masked.`,
  ].filter((notice) => notice !== false);
  return { trajectory: job.secrets.maskAll(trajectory), images, notices };
}

/** The conversation as the agent had it. Its helpers, and the tasks under it, are trajectories of their own. */
function trajectoryOf(source: Source, task: Task): Trajectory {
  const { blobs, state } = source.journal;
  const events = source.journal.eventsOf(task.id, { after: 0 });
  const children = Object.values(state.tasks).filter(({ parent }) => parent === task.id);
  const talk = new Conversation(source);
  const helpers: Trajectory[] = [];
  /** The events of each helper that has not answered yet, by its call. */
  const helping = new Map<string, JournalEvent[]>();
  const bills = hostedBills(events);
  let opening: Opening | undefined;
  let summary: string | null = null;

  const closeHelper = (call: string): string | undefined => {
    const own = helping.get(call);
    helping.delete(call);
    if (!own || !opening) return undefined;
    const helper = helperTrajectory(source, task, opening, own);
    return (helpers.push(helper), helper.trajectory_id);
  };

  for (const event of events.filter((each) => !isUndone(task, each))) {
    const { at } = event;
    if (event.type === "session.started") {
      if (opening || event.cause !== "start") talk.newWindow(at, event.cause, summary);
      opening = { event, version: AgentVersion.parse(blobs.get(event.agentVersion)) };
      summary = null;
      talk.tell(at, "system", opening.version.system);
    } else if (event.type === "summary.finished") {
      summary = event.summary && readable(blobs, event.summary);
    } else if (event.type === "model.requested") {
      // Results are taken from their own events, since the last ones of a session are never sent.
      talk.hear(
        at,
        event.blocks.flatMap((id) => blocksIn(blobs, id)).filter(({ type }) => type !== "tool_result"),
      );
    } else if (event.type === "model.replied") {
      const own = opening?.event.program === undefined ? [event.usage] : (bills.get(event.seq) ?? []);
      const step = talk.reply(
        at,
        blocksIn(blobs, event.body),
        opening?.event.model,
        event.inherited ? [] : own,
      );
      if (event.inherited) step.is_copied_context = true;
    } else if (event.type === "tool.called") {
      talk.addCalls(blocksIn(blobs, event.body));
    } else if (
      event.type === "helper.requested" ||
      event.type === "helper.replied" ||
      event.type === "helper.failed"
    ) {
      helping.set(event.call, [...(helping.get(event.call) ?? []), event]);
    } else if (event.type === "tool.finished") {
      talk.hear(at, blocksIn(blobs, event.body), closeHelper(event.call));
    }
  }
  for (const call of [...helping.keys()]) closeHelper(call);

  if (talk.steps.length === 0) talk.tell(task.createdAt, "user", task.goal);
  for (const child of children) talk.delegate(child);
  const undone = events.filter((event) => event.type === "model.replied" && isUndone(task, event)).length;
  const notes = [
    undone > 0 && `Left out: ${plural(undone, "turn")} that the person took back.`,
    opening?.event.program !== undefined &&
      "The agent is another maker's program. Its own system prompt and tools are not recorded, and its calls have pitwall's names where those fit.",
    "The totals are all that the task has used, with summaries, failed requests and the trajectories under it.",
  ].filter((note) => note !== false);
  const { alias, state: outcome, verified, check, subtask, head } = task;
  const under = [...helpers, ...children.map((child) => trajectoryOf(source, child))];
  return {
    ...assemble(source, task.id, agentOf(task, opening), talk.steps, task.usage),
    notes: notes.join(" "),
    extra: {
      task: alias,
      kind: kindOf(task),
      subtask,
      state: outcome,
      check,
      verified,
      base: task.base.commit,
      head,
    },
    ...(under.length > 0 && { subagent_trajectories: under }),
  };
}

interface Opening {
  event: EventOf<"session.started">;
  version: AgentVersion;
}

function helperTrajectory(source: Source, task: Task, opening: Opening, events: JournalEvent[]): Trajectory {
  const { blobs } = source.journal;
  const messages: (EventOf<"helper.requested"> | EventOf<"helper.replied">)[] = [];
  for (const event of events) {
    // A request that is made again may replace the last message.
    if (event.type === "helper.requested") messages.length = event.keeps;
    if ((event.type === "helper.requested" || event.type === "helper.replied") && event.blocks.length > 0)
      messages.push(event);
  }
  const talk = new Conversation(source);
  const { at = 0, seq = 0 } = events[0] ?? {};
  talk.tell(at, "system", opening.version.system);
  talk.hear(at, blocksIn(blobs, opening.event.projectPart));
  for (const message of messages) {
    const blocks = message.blocks.flatMap((id) => blocksIn(blobs, id));
    if (message.type === "helper.requested") talk.hear(message.at, blocks);
    else talk.reply(message.at, blocks, opening.event.model, [message.usage]);
  }
  const usage = events.flatMap((event) => ("usage" in event && event.usage) || []).reduce(sumUsage, NO_USAGE);
  return assemble(source, `${task.id}:${seq}`, agentOf(task, opening), talk.steps, usage);
}

/** By each of a hosted agent's replies: the bills of the requests that were sent since the reply before. */
function hostedBills(events: JournalEvent[]): Map<number, Usage[]> {
  const billed = new Map(
    events.flatMap((event) => (event.type === "gateway.finished" ? [[event.request, event.usage]] : [])),
  );
  const bills = new Map<number, Usage[]>();
  let since: Usage[] = [];
  for (const event of events) {
    const bill = event.type === "gateway.requested" && billed.get(event.request);
    if (bill) since.push(bill);
    if (event.type === "model.replied") bills.set(event.seq, since);
    if (event.type === "model.replied" || event.type === "session.started") since = [];
  }
  return bills;
}

/** As of the latest session. Each step names its own model. */
function agentOf({ binding }: Task, opening: Opening | undefined): Trajectory["agent"] {
  const program = opening
    ? opening.version.program
    : binding.agent?.program && { ...binding.agent.program, version: null };
  const name = binding.agent?.name ?? DEFAULT_AGENT;
  const tools = (opening?.version.tools ?? []).flatMap((tool) =>
    "input_schema" in tool
      ? {
          type: "function",
          function: { name: tool.name, description: tool.description, parameters: tool.input_schema },
        }
      : [],
  );
  return {
    name: program?.name === "custom" ? name : (program?.name ?? "pitwall"),
    version: program ? (program.version ?? "unknown") : manifest.version,
    model_name: opening?.event.model ?? modelOf(binding.model, "coder").name,
    ...(!program && tools.length > 0 && { tool_definitions: tools }),
    extra: { agent: name, agent_version: opening?.event.agentVersion },
  };
}

function assemble(
  { root }: Source,
  id: string,
  agent: Trajectory["agent"],
  steps: Step[],
  usage: Usage,
): Trajectory {
  const totals = metricsOf(usage);
  return {
    ...{ schema_version: ATIF_VERSION, session_id: root, trajectory_id: id, agent },
    steps: steps.map((step, index) => ({ step_id: index + 1, ...step })),
    final_metrics: {
      total_prompt_tokens: totals.prompt_tokens,
      total_completion_tokens: totals.completion_tokens,
      total_cached_tokens: totals.cached_tokens,
      total_cost_usd: totals.cost_usd,
      total_steps: steps.length,
    },
  };
}

function metricsOf({ input, cacheRead, cacheWrite, output, usd }: Usage): NonNullable<Step["metrics"]> {
  return {
    prompt_tokens: Math.round(input + cacheRead + cacheWrite),
    completion_tokens: Math.round(output),
    cached_tokens: Math.round(cacheRead),
    cost_usd: usd ?? undefined,
  };
}

/** Turns messages into steps. A call's result belongs to the step that made the call. */
class Conversation {
  readonly steps: Step[] = [];

  constructor(private readonly source: Source) {}

  tell(at: number, source: Step["source"], message: Content, more: Partial<Step> = {}): Step {
    const step = { timestamp: new Date(at).toISOString(), source, message, ...more };
    this.steps.push(step);
    return step;
  }

  /** The format's way to say that the agent no longer has the steps before. */
  newWindow(at: number, cause: string, summary: string | null): void {
    this.tell(at, "system", "A new context window opens, from the task's memory.", {
      ...(summary && { observation: { results: [{ content: summary }] } }),
      extra: { cause, context_management: { type: "compaction", boundary: "replace" } },
    });
  }

  /** Goes where the task began, among the steps so far. */
  delegate({ id, alias, title, createdAt }: Task): void {
    const observation = { results: [{ subagent_trajectory_ref: [{ trajectory_id: id }] }] };
    const step = this.tell(createdAt, "system", `${alias} starts: ${title}`, { observation });
    this.steps.pop();
    this.steps.splice(this.steps.findLastIndex(({ timestamp }) => timestamp <= step.timestamp) + 1, 0, step);
  }

  /** A user message: a step for each run of one speaker's blocks. */
  hear(at: number, blocks: Block[], helper?: string): void {
    const runs: { source: Step["source"]; blocks: Block[] }[] = [];
    for (const block of blocks) {
      if (block.type === "tool_result") {
        const content = typeof block.content === "string" ? block.content : this.#contentOf(block.content);
        this.#answer(block.tool_use_id, content, block.is_error, helper);
        continue;
      }
      const source = block.type === "text" && ENGINES_WORDS.test(block.text) ? "system" : "user";
      if (runs.at(-1)?.source !== source) runs.push({ source, blocks: [] });
      runs.at(-1)?.blocks.push(block);
    }
    for (const run of runs) this.tell(at, run.source, this.#contentOf(run.blocks));
  }

  reply(at: number, blocks: Block[], model: string | undefined, bills: Usage[]): Step {
    const thinking = blocks
      .flatMap((block) => (block.type === "thinking" && block.thinking) || [])
      .join("\n\n");
    const step = this.tell(at, "agent", textOf(blocks), {
      model_name: model,
      ...(thinking && { reasoning_content: thinking }),
      ...(bills.length > 0 && { metrics: metricsOf(bills.reduce(sumUsage)), llm_call_count: bills.length }),
    });
    this.addCalls(blocks);
    return step;
  }

  /** To the last reply. */
  addCalls(blocks: Block[]): void {
    const step = this.steps.findLast(({ source }) => source === "agent");
    if (!step) return;
    for (const block of blocks) {
      if (block.type === "web_search_tool_result") this.#answer(block.tool_use_id, pagesIn(block));
      if (block.type !== "tool_use" && block.type !== "server_tool_use") continue;
      (step.tool_calls ??= []).push({
        tool_call_id: block.id,
        function_name: block.type === "tool_use" ? block.name : "web_search",
        arguments: isRecord(block.input) ? block.input : { input: block.input },
      });
    }
  }

  #answer(call: string, content: Content, failed?: boolean, helper?: string): void {
    // The latest, since some servers give every reply's calls the same ids.
    const step = this.steps.findLast(({ tool_calls: calls }) =>
      calls?.some(({ tool_call_id: id }) => id === call),
    );
    if (!step) return;
    (step.observation ??= { results: [] }).results.push({
      source_call_id: call,
      content,
      ...(helper && { subagent_trajectory_ref: [{ trajectory_id: helper }] }),
      ...(failed && { extra: { is_error: true } }),
    });
  }

  #contentOf(blocks: Block[]): Content {
    const parts = blocks.map((block): ContentPart => {
      if (block.type !== "image") return { type: "text", text: textOf([block]) };
      const { media_type: type, data } = block.source;
      const path = this.source.keepImage(type, data);
      return path === null
        ? { type: "text", text: "[An image is left out here.]" }
        : { type: "image", source: { media_type: type, path } };
    });
    return parts.every((part) => part.type === "text") ? parts.map(({ text }) => text).join("\n\n") : parts;
  }
}

/** The service keeps a page's text encrypted. */
function pagesIn(result: object): string {
  const pages: unknown[] = "content" in result ? [result.content].flat() : [];
  return pages
    .filter(isRecord)
    .map(({ title, url, error_code: error }) =>
      [title, url, error].filter((part) => typeof part === "string").join(" "),
    )
    .join("\n");
}

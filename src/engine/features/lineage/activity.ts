import type { EventOf, JournalEvent } from "../../../protocol/events.ts";
import { agentNameOf } from "../../../protocol/hosted.ts";
import { joinReplies, wholeText } from "../../../protocol/report.ts";
import { isFinished, type State, type Task } from "../../../protocol/state.ts";
import { headline, shorten } from "../../../protocol/text.ts";
import { bindingAt, callsIn } from "../../../protocol/turns.ts";
import { NO_USAGE, type Usage } from "../../../protocol/values.ts";
import type { Blobs } from "../../services/journal/blobs.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { readable } from "../../services/model/messages.ts";
import { AgentVersion } from "../../services/prompts.ts";
import { storeVersion } from "./agents.ts";
import { type Row, timeOf } from "./warehouse/tables.ts";
import type { Warehouse } from "./warehouse/warehouse.ts";

// Turns a task's journal events into the warehouse's rows for tasks, sessions, spans, checks and approvals.

const MAX_CONTENT_LENGTH = 2000;
const MAX_ERROR_LENGTH = 200;

const MAX_SUBJECT_LENGTH = 2000;

const ITEMS_SHOWN = 6;
const MAX_ITEM_LENGTH = 160;
const MAX_LESSON_LENGTH = 600;

export function taskRow(state: State, task: Task, events: JournalEvent[], repository: string): Row<"tasks"> {
  const { id, alias, parent, title, goal } = task;
  const standing = new Set(task.landed === null ? [] : task.landings?.map(({ seq }) => seq));
  const landing = events
    .filter((event) => event.type === "land.started")
    .findLast(({ seq }) => standing.has(seq));
  return {
    ...{ id, alias, parent, title, goal, repository, base: task.base.commit, state: task.state },
    person: state.people[state.projects[task.project]?.person ?? ""]?.name ?? "",
    ...{ check_command: task.check, verified: Number(task.verified), landed_by: landing?.by.name ?? null },
    ...{ turns: task.spent.turns, usd: task.usage.usd },
    ...{ created_at: timeOf(task.createdAt), updated_at: timeOf(task.updatedAt) },
  };
}

export function recordActivity(
  { blobs }: Journal,
  warehouse: Warehouse,
  task: Task,
  events: JournalEvent[],
  after: number,
): void {
  const sessions = sessionsIn(warehouse, task, events);
  warehouse.put("sessions", sessions);
  for (const { agent, agent_version: id, started_at: at } of sessions)
    if (!warehouse.get("agent_versions", id))
      storeVersion(warehouse, { id, agent, at }, AgentVersion.parse(blobs.get(id)));

  const asked = new Map<string, { kind: string; subject: string }>();
  let [session, commit]: [string | null, string] = [null, ""];
  for (const event of events) {
    if (event.type === "session.started") ({ session } = event);
    if (event.type === "check.started") ({ commit } = event);
    if (event.type === "approval.requested") asked.set(event.approval.id, event.approval);
    if (event.seq <= after) continue;
    const row = { id: `${task.id}:${event.seq}`, task: task.id, session, at: timeOf(event.at) };
    if (event.type === "check.finished")
      warehouse.put("checks", [
        { ...row, commit_id: commit, command: event.command, outcome: event.outcome },
      ]);
    if (event.type === "approval.answered") {
      const { kind = "", subject = "" } = asked.get(event.approval) ?? {};
      const { answer, by } = event;
      const answered = { kind, subject: shorten(subject, MAX_SUBJECT_LENGTH), answer };
      warehouse.put("approvals", [{ ...row, ...answered, person: by.name, channel: by.channel }]);
    }
  }
}

/**
 * A span for each model call and tool call that ended after event `after`. Turns count through the whole task.
 * A hosted agent's model calls are the gateway's requests, so its replies are spans of their own kind, which cost nothing.
 */
export function spansIn(events: JournalEvent[], after: number, blobs: Blobs): Row<"spans">[] {
  const spans: Row<"spans">[] = [];
  const calls = new Map<string, { name: string; summary: string }>();
  let [turn, model] = [0, ""];
  let startedAt: number | undefined;
  // By call, since calls and their helpers' requests may overlap.
  const [callStarts, helperStarts] = [new Map<string, number>(), new Map<string, number>()];
  const requests = new Map<string, { at: number; turn: number }>();
  let [session, isHosted] = ["", false];

  for (const event of events) {
    if (event.type === "session.started") [model, isHosted] = [event.model, event.program !== undefined];
    if (event.type === "gateway.requested") requests.set(event.request, { at: event.at, turn: turn + 1 });
    if (event.type === "model.requested" || event.type === "summary.requested") startedAt = event.at;
    if (event.type === "tool.started") callStarts.set(event.call, event.at);
    if (event.type === "helper.requested") helperStarts.set(event.call, event.at);
    if (event.type === "model.replied") {
      turn++;
      callStarts.clear();
    }
    for (const call of callsIn(event)) calls.set(call.id, call);
    if ("session" in event) ({ session } = event);
    else if (event.type !== "gateway.finished" || session === "") continue;
    const add = (usage: Usage | null, own: () => Partial<Row<"spans">>, began = startedAt): void => {
      if (event.type !== "cache.warmed" && event.type !== "gateway.finished") startedAt = undefined;
      if (event.seq <= after) return;
      const { input, cacheRead, cacheWrite, output, usd } = usage ?? NO_USAGE;
      spans.push({
        ...{ id: spanId({ session, seq: event.seq }), task: event.task, session, seq: event.seq, turn },
        ...{ kind: isHosted ? "reply" : "model", name: model, call_id: null, content: "", error: null, usd },
        ...{ input_tokens: input, output_tokens: output },
        ...{ cache_read_tokens: cacheRead, cache_write_tokens: cacheWrite },
        ...{ started_at: timeOf(began ?? event.at), ended_at: timeOf(event.at) },
        ...own(),
      });
    };
    if (event.type === "model.replied") {
      add(event.usage, () => ({ content: shorten(event.text, MAX_CONTENT_LENGTH) }));
    } else if (event.type === "model.failed") {
      add(event.usage, () => ({ turn: turn + 1, error: shorten(event.error, MAX_ERROR_LENGTH) }));
    } else if (event.type === "gateway.finished") {
      const asked = requests.get(event.request);
      const error = event.error && shorten(event.error, MAX_ERROR_LENGTH);
      add(
        event.usage,
        () => ({ kind: "model", name: event.model, turn: asked?.turn ?? turn, error }),
        asked?.at,
      );
    } else if (event.type === "summary.finished" && event.usage) {
      const { summary, error } = event;
      const content = (): string => shorten(summary ? readable(blobs, summary) : "", MAX_CONTENT_LENGTH);
      add(event.usage, () => ({ kind: "summary", content: content(), error }));
    } else if (event.type === "cache.warmed") {
      add(event.usage, () => ({ kind: "warm" }), event.sentAt);
    } else if (event.type === "helper.replied" || event.type === "helper.failed") {
      const outcome =
        event.type === "helper.replied"
          ? { content: shorten(event.doing.join("\n"), MAX_CONTENT_LENGTH) }
          : { error: shorten(event.error, MAX_ERROR_LENGTH) };
      const own = { kind: "explore", call_id: event.call, ...outcome };
      add(event.usage, () => own, helperStarts.get(event.call));
    } else if (event.type === "tool.finished") {
      const { name = "", summary = "" } = calls.get(event.call) ?? {};
      const own = (): Partial<Row<"spans">> => ({
        ...{ kind: "tool", name, call_id: event.call, content: summary },
        error: event.failed ? errorSummary(readable(blobs, event.body)) : null,
      });
      add(null, own, callStarts.get(event.call));
    }
  }
  return spans;
}

export function spanId({ session, seq }: { session: string; seq: number }): string {
  return `${session}:${seq}`;
}

/** A failure's cause is at its end. */
function errorSummary(output: string): string {
  const lines = output.split("\n").filter((line) => line.trim());
  return shorten(lines.slice(-2).join(" ").trim(), MAX_ERROR_LENGTH);
}

/** A task's sessions, summed from their spans. One that has ended gets a summary, with no model call. */
export function sessionsIn(warehouse: Warehouse, task: Task, events: JournalEvent[]): Row<"sessions">[] {
  const starts = events.filter((event) => event.type === "session.started");
  return starts.map((start, index) => {
    const next = starts[index + 1];
    const own = events.filter(({ seq }) => seq >= start.seq && seq < (next?.seq ?? Infinity));
    const spans = warehouse.where("spans", "session = ? ORDER BY seq", start.session);
    const end = next ?? (isFinished(task.state) ? own.findLast(({ type }) => type === "task.moved") : null);
    const sum = (of: (span: Row<"spans">) => number): number => spans.reduce((n, span) => n + of(span), 0);
    return {
      ...{
        id: start.session,
        task: task.id,
        agent: agentNameOf(bindingAt(events, start.seq) ?? task.binding),
      },
      ...{ agent_version: start.agentVersion, model: start.model, cause: start.cause },
      turns: own.filter(({ type }) => type === "model.replied").length,
      input_tokens: sum((span) => span.input_tokens),
      cache_read_tokens: sum((span) => span.cache_read_tokens),
      cache_write_tokens: sum((span) => span.cache_write_tokens),
      output_tokens: sum((span) => span.output_tokens),
      usd: spans.some(({ usd }) => usd === null) ? null : sum((span) => span.usd ?? 0),
      started_at: timeOf(start.at),
      ended_at: end ? timeOf(end.at) : null,
      ...(end ? entryOf(own, spans) : { tried: null, failed: null, learnt: null }),
    };
  });
}

function entryOf(
  events: JournalEvent[],
  spans: Row<"spans">[],
): Record<"tried" | "failed" | "learnt", string> {
  const ofType = <Type extends JournalEvent["type"]>(type: Type): EventOf<Type>[] =>
    events.filter((event): event is EventOf<Type> => event.type === type);
  const calls = ofType("tool.started");
  const changes = calls.filter(({ writes }) => writes);
  const failures = [
    ...spans.flatMap(({ kind, content, error }) =>
      kind === "tool" && error ? [`${headline(content, 60)}: ${error}`] : [],
    ),
    ...ofType("check.finished").flatMap(({ outcome, command }) =>
      outcome === "failed" ? [`the check: ${command}`] : [],
    ),
    ...ofType("agent.stuck").map(({ trouble }) => `got stuck: ${trouble}`),
  ];
  const notes = ofType("note.added").flatMap(({ note }) => (note.kind === "todo" ? [] : [note.text]));
  const last = spans.findLast(({ kind, content }) => ["model", "reply", "summary"].includes(kind) && content);
  const reports = ofType("model.replied").filter(({ final }) => final);
  const endsWithReport = last !== undefined && last.seq === reports.at(-1)?.seq;
  const lastWords = endsWithReport ? joinReplies(reports.map(wholeText)) : (last?.content ?? "");
  return {
    tried: listed((changes.length > 0 ? changes : calls).map(({ summary }) => summary)),
    failed: listed(failures),
    learnt: notes.length > 0 ? listed(notes) : shorten(lastWords, MAX_LESSON_LENGTH) || listed([]),
  };
}

function listed(items: string[]): string {
  const distinct = [...new Set(items.map((item) => headline(item, MAX_ITEM_LENGTH)))];
  const earlier = distinct.length - ITEMS_SHOWN;
  return (
    [...(earlier > 0 ? [`(${earlier} earlier)`] : []), ...distinct.slice(-ITEMS_SHOWN)].join("\n") ||
    "nothing"
  );
}

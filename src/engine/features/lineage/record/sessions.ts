import type { EventOf, JournalEvent } from "../../../../protocol/events.ts";
import { DEFAULT_AGENT } from "../../../../protocol/commands/agents.ts";
import { isFinished, type Task } from "../../../../protocol/state.ts";
import { headline, shorten } from "../../../../protocol/text.ts";
import type { Warehouse } from "../warehouse/local.ts";
import { type Row, timeOf } from "../warehouse/tables.ts";

const ITEMS_SHOWN = 6;
const MAX_ITEM_LENGTH = 160;
const MAX_LESSON_LENGTH = 600;

/** A task's sessions, summed from their spans. One that has ended gets its journal entry, with no model call. */
export function sessionsIn(warehouse: Warehouse, task: Task, events: JournalEvent[]): Row<"sessions">[] {
  const starts = events.filter((event) => event.type === "session.started");
  return starts.map((start, index) => {
    const next = starts[index + 1];
    const own = events.filter(({ seq }) => seq >= start.seq && seq < (next?.seq ?? Infinity));
    const spans = warehouse.where("spans", "session = ? ORDER BY seq", start.session);
    const end = next ?? (isFinished(task.state) ? own.findLast(({ type }) => type === "task.moved") : null);
    const sum = (of: (span: Row<"spans">) => number): number => spans.reduce((n, span) => n + of(span), 0);
    return {
      ...{ id: start.session, task: task.id, agent: task.binding.agent?.name ?? DEFAULT_AGENT },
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
  const lastWords = spans.findLast(({ kind, content }) => kind !== "tool" && content)?.content ?? "";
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

import type { JournalEvent } from "../../../../protocol/events.ts";
import { shorten } from "../../../../protocol/text.ts";
import type { Usage } from "../../../../protocol/values.ts";
import { readable } from "../../../services/model/messages.ts";
import type { Blobs } from "../../../services/journal/blobs.ts";
import type { Writer } from "../attribution/change.ts";
import { type Row, timeOf } from "../warehouse/tables.ts";
import type { Step } from "./writers.ts";

const MAX_CONTENT_LENGTH = 2000;
const MAX_ERROR_LENGTH = 200;
const FREE: Usage = { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, usd: 0 };

function spanId({ session, seq }: { session: string; seq: number }): string {
  return `${session}:${seq}`;
}

/** A span for each model call and tool call that ended after event `after`. Turns count through the whole task. */
export function spansIn(events: JournalEvent[], after: number, blobs: Blobs): Row<"spans">[] {
  const spans: Row<"spans">[] = [];
  const calls = new Map<string, { name: string; summary: string }>();
  let [turn, model] = [0, ""];
  let startedAt: number | undefined;

  for (const event of events) {
    if (event.type === "session.started") model = event.model;
    if (["model.requested", "summary.requested", "tool.started"].includes(event.type)) startedAt = event.at;
    if (event.type === "model.replied") {
      turn++;
      for (const call of event.calls) calls.set(call.id, call);
    }
    if (!("session" in event)) continue;
    const add = (usage: Usage | null, own: () => Partial<Row<"spans">>, began = startedAt): void => {
      if (event.type !== "cache.warmed") startedAt = undefined;
      if (event.seq <= after) return;
      const { input, cacheRead, cacheWrite, output, usd } = usage ?? FREE;
      spans.push({
        ...{ id: spanId(event), task: event.task, session: event.session, seq: event.seq, turn },
        ...{ kind: "model", name: model, call_id: null, content: "", error: null, usd },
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
    } else if (event.type === "summary.finished" && event.usage) {
      const { summary, error } = event;
      const content = (): string => shorten(summary ? readable(blobs, summary) : "", MAX_CONTENT_LENGTH);
      add(event.usage, () => ({ kind: "summary", content: content(), error }));
    } else if (event.type === "cache.warmed") {
      add(event.usage, () => ({ kind: "warm" }), event.sentAt);
    } else if (event.type === "tool.finished") {
      const { name = "", summary = "" } = calls.get(event.call) ?? {};
      add(null, () => ({
        ...{ kind: "tool", name, call_id: event.call, content: summary },
        error: event.failed ? gistOf(readable(blobs, event.body)) : null,
      }));
    }
  }
  return spans;
}

/** A failure's cause is at its end. */
function gistOf(output: string): string {
  const lines = output.split("\n").filter((line) => line.trim());
  return shorten(lines.slice(-2).join(" ").trim(), MAX_ERROR_LENGTH);
}

/** `events` are a task's, from its creation on. */
export function stepsIn(events: JournalEvent[]): Step[] {
  const steps: Step[] = [];
  let previous = "";
  let reply: Writer | undefined;
  let writer: Writer | undefined;
  let visit = "none" as "none" | "open" | "unsaved";
  for (const event of events) {
    if (event.type === "task.created") previous = event.base.commit;
    else if (event.type === "workspace.reset") previous = event.commit;
    else if (event.type === "incoming.taken" && event.incoming.kind === "edits")
      steps.push({ commit: event.incoming.to, previous: event.incoming.from, writer: null });
    else if (event.type === "model.replied") reply = { session: event.session, span: spanId(event) };
    else if (event.type === "tool.started") writer = reply;
    else if (event.type === "shell.handed") visit = "open";
    else if (event.type === "shell.detached") visit = event.saved ? "none" : "unsaved";
    else if (event.type === "workspace.checkpointed") {
      const by = visit === "none" ? writer : null;
      if (by !== undefined) steps.push({ commit: event.commit, previous, writer: by });
      previous = event.commit;
      if (visit === "unsaved") visit = "none";
    }
  }
  return steps;
}

import { z } from "zod";
import type { JournalEvent } from "../../../../protocol/events.ts";
import { isUndone } from "../../../../protocol/turns.ts";
import { startWithin } from "../../../base/fit.ts";
import { blocksIn, readable } from "../../../services/model/messages.ts";
import type { JournalReader } from "../../runtime.ts";
import { fitting } from "./files.ts";
import { defineTool, type Tool, ToolError } from "./tool.ts";

const MAX_MATCHES = 15;
const CONTEXT_LENGTH = 200;
const PAGE_LENGTH = 12_000;
const EVENTS_PER_READ = 500;

export function recall(journal: JournalReader): Tool {
  return defineTool({
    name: "recall",
    description:
      "Search all of this task's earlier turns and tool output, newest first, or read one event whole.",
    input: z.object({
      query: z.string().optional().describe("Words that must all occur."),
      event: z.int().optional().describe("An event's number."),
      offset: z.int().min(0).optional().describe("The character of that event to start at."),
    }),
    summary: ({ query, event }) => `recall ${query ?? `event ${event}`}`,
    run({ query = "", event, offset = 0 }, { runtime: { task }, room }) {
      return Promise.resolve(
        event === undefined
          ? search(journal, task.id, query, room)
          : readEvent(journal, task.id, event, offset, room),
      );
    },
  });
}

function readEvent(journal: JournalReader, task: string, seq: number, offset: number, room: number): string {
  const event = eventNumbered(journal, task, seq);
  if (!event) throw new ToolError(`This task has no event ${seq}. Search with a query.`);
  const text = textOfEvent(journal, event);
  const page = startWithin(text.slice(offset, offset + PAGE_LENGTH), room);
  const end = offset + page.length;
  return page + (end < text.length ? `\n[There is more: go on with offset ${end}.]` : "");
}

/** After a fork or a pick, the transcript names events by their numbers in its origin. Its copy of one has the same body. */
function eventNumbered(journal: JournalReader, task: string, seq: number): JournalEvent | undefined {
  const [own] = journal.eventsOf(task, { after: seq - 1, before: seq + 1 });
  const origin =
    journal.eventsOfType(task, "attempt.picked").at(-1)?.child ??
    journal.eventsOfType(task, "task.forked")[0]?.from;
  if (own || origin === undefined) return own;
  const original = eventNumbered(journal, origin, seq);
  if (!original || !("body" in original)) return undefined;
  return journal.eventsOfType(task, original.type).find(({ body }) => body === original.body);
}

function search(journal: JournalReader, task: string, query: string, room: number): string {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) throw new ToolError("Give a query or an event.");
  const matches: string[] = [];
  // Earlier searches hold their own words, and would crowd out what they were looking for.
  const searches = new Set(
    journal.eventsOfType(task, "tool.started").flatMap(({ name, call }) => (name === "recall" ? [call] : [])),
  );
  for (let before: number | undefined; matches.length < MAX_MATCHES;) {
    const events = journal.eventsOf(task, { before, limit: EVENTS_PER_READ }).reverse();
    if (events.length === 0) break;
    before = events.at(-1)?.seq;
    for (const event of events.filter(
      (candidate) => !(candidate.type === "tool.finished" && searches.has(candidate.call)),
    )) {
      const text = textOfEvent(journal, event);
      const lower = text.toLowerCase();
      if (!words.every((word) => lower.includes(word))) continue;
      const phrase = lower.indexOf(words.join(" "));
      const at = phrase >= 0 ? phrase : lower.indexOf(words[0] ?? "");
      const start = Math.max(0, at - CONTEXT_LENGTH);
      matches.push(`[event ${event.seq}, offset ${start}] ${text.slice(start, at + CONTEXT_LENGTH)}`);
    }
  }
  const shown = fitting(matches, MAX_MATCHES, room);
  const more = shown.length < matches.length ? ["[There are older matches: add a word.]"] : [];
  return [...shown, ...more].join("\n\n") || "Nothing matches. Try fewer words.";
}

function textOfEvent({ blobs, state }: JournalReader, event: JournalEvent): string {
  const task = "task" in event ? state.tasks[event.task] : undefined;
  if (task && isUndone(task, event)) return "";
  if (event.type !== "model.replied" && event.type !== "tool.called")
    return "body" in event ? readable(blobs, event.body) : "";
  const calls = blocksIn(blobs, event.body).flatMap((block) =>
    block.type === "tool_use" && block.name !== "recall"
      ? [`${block.name} ${JSON.stringify(block.input)}`]
      : [],
  );
  return [readable(blobs, event.body), ...calls].join("\n").trim();
}

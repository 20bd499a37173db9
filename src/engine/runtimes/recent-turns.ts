// What a new window quotes of the last one: the results that the model has not seen, and the turns before them.
import type { EventOf, JournalEvent } from "../../protocol/events.ts";
import { callsIn } from "../../protocol/turns.ts";
import { bytesOf, cutToFit, shortenToFit } from "../base/fit.ts";
import { withoutRewound } from "../services/journal/journal.ts";
import {
  type Block,
  blocksIn,
  BYTES_PER_TOKEN,
  IMAGE_TOKENS,
  imagesAmong,
  readable,
  tagged,
} from "../services/model/messages.ts";
import type { JournalReader } from "./runtime.ts";

/** Up to the last reply. All that came after it is read. */
const MAX_EVENTS = 400;
/** For each thing that the model has already seen. */
const MAX_QUOTE_BYTES = 800;
const MAX_CALL_BYTES = 300;

const UNSEEN = "Your last calls, whose results you see here for the first time:";
const IMAGE_LEFT_OUT = "[Its image does not fit here. Ask for it again.]";
const IMAGE_REFUSED = "[Its image is left out, since the model service refused the request that held it.]";

type Result = EventOf<"tool.finished">;

/**
 * In at most `tokens`, of which the turns that the model has seen take at most `seenTokens`.
 * `wasRefused`: the service would not take the last window, perhaps for an image.
 */
export function recentTurns(
  journal: JournalReader,
  task: string,
  tokens: number,
  seenTokens: number,
  wasRefused = false,
): Block[] {
  const kept = withoutRewound(
    [...journal.eventsOfType(task, "model.replied"), ...journal.eventsOfType(task, "task.rewound")].sort(
      (a, b) => a.seq - b.seq,
    ),
  );
  const replied = kept.findLast(({ type }) => type === "model.replied")?.seq ?? 0;
  const events = withoutRewound([
    ...journal.eventsOf(task, { before: replied + 1, limit: MAX_EVENTS }),
    ...journal.eventsOf(task, { after: replied }),
  ]);
  const calls = events.flatMap((event) => callsIn(event).map((call) => ({ ...call, seq: event.seq })));
  const headingOf = (result: Result): string => {
    // Some servers give every reply's calls the same ids.
    const call = calls.findLast(({ id, seq }) => seq < result.seq && id === result.call);
    return `${call ? `You called ${call.name}: ${shortenToFit(call.summary, MAX_CALL_BYTES)}\n` : ""}Result: `;
  };
  const quote = (event: JournalEvent): string => {
    if (event.type === "model.replied")
      return event.text && `You said: ${cut(event, event.text, MAX_QUOTE_BYTES)}`;
    if (event.type !== "tool.finished") return "";
    return headingOf(event) + cut(event, readable(journal.blobs, event.body), MAX_QUOTE_BYTES);
  };

  const seen = events.findLastIndex(({ type }) => type === "model.replied") + 1;
  const unseen = events.slice(seen).filter((event) => event.type === "tool.finished");
  const { quotes, images, left } = quoteUnseen(
    journal,
    unseen,
    headingOf,
    tokens * BYTES_PER_TOKEN,
    wasRefused,
  );
  // Half of what is left stays free for the work.
  const before = newest(events.slice(0, seen), quote, Math.min(left / 2, seenTokens * BYTES_PER_TOKEN));
  const lines = [...before, ...(quotes.length > 0 ? [UNSEEN, ...quotes] : [])];
  return lines.length > 0 ? [...tagged("earlier", lines.join("\n")), ...images] : [];
}

/** Whole and with their images, if `room` bytes hold them. Otherwise the longest are cut. */
function quoteUnseen(
  { blobs }: JournalReader,
  results: Result[],
  headingOf: (result: Result) => string,
  room: number,
  wasRefused: boolean,
): { quotes: string[]; images: Block[]; left: number } {
  const images: Block[] = [];
  const whole = results.map((result) => {
    const own = imagesAmong(blocksIn(blobs, result.body));
    const bytes = own.length * IMAGE_TOKENS * BYTES_PER_TOKEN;
    const text = readable(blobs, result.body);
    if (own.length > 0 && (wasRefused || bytes > room))
      return { result, text: `${text}\n${wasRefused ? IMAGE_REFUSED : IMAGE_LEFT_OUT}` };
    room -= bytes;
    images.push(...own);
    return { result, text };
  });

  // The shortest first, so that what they do not need goes to the others.
  let free = room;
  for (const [index, each] of whole.toSorted((a, b) => bytesOf(a.text) - bytesOf(b.text)).entries()) {
    const heading = headingOf(each.result);
    each.text = heading + cut(each.result, each.text, free / (whole.length - index) - lineBytes(heading));
    free -= lineBytes(each.text);
  }
  return { quotes: newest(whole, ({ text }) => text, room), images, left: free };
}

/** The quotes of as many of the last items as fit in `room` bytes. */
function newest<Item>(items: Item[], quote: (item: Item) => string, room: number): string[] {
  const kept: string[] = [];
  for (const item of items.toReversed()) {
    const text = quote(item);
    if (text === "") continue;
    if ((room -= lineBytes(text)) < 0) break;
    kept.unshift(text);
  }
  return kept;
}

function cut({ seq }: JournalEvent, text: string, room: number): string {
  return cutToFit(text.trimEnd(), room, `recall event ${seq} for all of it`);
}

function lineBytes(line: string): number {
  return bytesOf(`${line}\n`);
}

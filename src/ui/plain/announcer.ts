import { updateReading } from "../actions/approval.ts";
import { perObject } from "../content/memo.ts";
import { frontSheet } from "../sheets/front.ts";
import { type Block, blockAt, rowsBetween, viewport } from "../sheets/sheet.ts";
import { sceneOf } from "../scene.ts";
import { type Cockpit, type Moment, momentOf } from "../store.ts";
import type { Display } from "../terminal/screen.ts";
import { INLINE, type Terminal, takeTerminal } from "../terminal/tenancy.ts";
import { unstyled } from "../text/style.ts";
import { sayings, summaryLines, typedText } from "./sayings.ts";

/** Wide, so that a sentence is not broken, and short, so that a page of it can be listened to. */
export const PLAIN_SIZE = { cols: 150, rows: 24 };

/** A screen reader would name each of these. */
const DECORATION = /[\u2500-\u25ff\u2016\u203a\u21b3\u2298]/g;
const WORDS: Record<string, string> = { "✓": "ok", "✗": "not ok:", "·": "-" };

/** The cockpit as lines that are only ever added: no colour, no boxes and no cursor moves. Every key works as ever. */
export function createAnnouncer(
  cockpit: Cockpit,
  terminal: Terminal,
  adapt: (output: string) => string,
): Display {
  let giveBack: (() => void) | null = null;
  let said: Record<string, string> = {};
  let typed = "";
  let due = false;
  const sheetLines = createSheetReader();

  function announce(asked = false): void {
    due = false;
    if (!giveBack) return;
    const moment = momentOf(cockpit);
    const topics = Object.entries(sayings(moment));
    const fresh = topics.filter(([topic, lines]) => lines.join("\n") !== (said[topic] ?? ""));
    said = Object.fromEntries(topics.map(([topic, lines]) => [topic, lines.join("\n")]));
    const lines = [
      ...(asked ? summaryLines(moment).map(spoken) : []),
      // A request is said exactly as it is, with the marks that show where its lines start.
      ...fresh.flatMap(([topic, text]) => text.map(topic === "request" ? unstyled : spoken)),
      ...sheetLines(moment).map(spoken).filter(Boolean),
    ];
    const text = typedText(moment.state);
    const goesOn = lines.length === 0 && text.startsWith(typed);
    const output = goesOn ? text.slice(typed.length) : [...(typed ? [""] : []), ...lines, text].join("\r\n");
    typed = text;
    if (output) terminal.stdout.write(adapt(output));
    markSeen(moment);
  }

  /** A request has been seen, to its end, once it is printed. */
  function markSeen({ state }: Moment): void {
    const { reading } = state;
    const shown = !!sceneOf(state)?.approval;
    if (!reading || shown === (reading.since !== null)) return;
    updateReading(cockpit, reading.approval, { since: shown ? cockpit.host.now() : null, seenEnd: shown });
  }

  return {
    open() {
      giveBack = takeTerminal(terminal, cockpit.host.quit, INLINE);
      announce(true);
    },
    close() {
      giveBack?.();
      giveBack = null;
    },
    refresh() {
      if (!due) setImmediate(announce);
      due = true;
    },
    redraw() {
      said = {};
      announce(true);
    },
    signal(sequence) {
      if (giveBack) terminal.stdout.write(sequence);
    },
  };
}

function spoken(line: string): string {
  return unstyled(line)
    .replace(DECORATION, "")
    .replace(/[✓✗·]/g, (mark) => WORDS[mark] ?? mark)
    .replace(/ {2,}/g, "  ")
    .trim();
}

/** Says a sheet's first page, and then the row that the cursor reaches, a page that it turns to, or what is added. */
function createSheetReader(): (moment: Moment) => string[] {
  let last: { source: unknown; top: number; cursor: number; blocks: Map<string, string> } | null = null;
  const contentsOf = perObject(
    (blocks: Block[]) => new Map(blocks.map(({ key, rows }) => [key, rows.join("\n")])),
  );

  return (moment) => {
    const { state, live } = moment;
    const sheet = frontSheet(moment);
    const source = state.pager?.content ?? `${live.content?.task} ${live.content?.view.name}`;
    const before = last?.source === source ? last : null;
    if (!sheet || state.dialog) {
      if (!sheet) last = null;
      return [];
    }
    const { top, cursor } = viewport(sheet);
    last = { source, top, cursor, blocks: contentsOf(sheet.blocks) };
    const page = rowsBetween(sheet.blocks, top, top + sheet.height);
    if (!before) return page;
    if (sheet.follows && !sheet.reader.cursor) {
      const added = sheet.blocks.filter(({ key }) => !before.blocks.has(key) && key !== "streaming");
      return added.flatMap(({ rows }) => rows).slice(-sheet.height);
    }
    const block = blockAt(sheet.blocks, cursor)?.block;
    if (cursor === before.cursor)
      return block?.folds && before.blocks.get(block.key) !== block.rows.join("\n") ? block.rows : [];
    const turned = Math.abs(top - before.top) > 1 && !sheet.reader.search;
    return turned ? page : rowsBetween(sheet.blocks, cursor, cursor + 1);
  };
}

import { type ColorName, createColorPalette, namedColors, parseAnsiSequences } from "ansi-sequence-parser";
import type { RefObject, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Client } from "../../protocol/client.ts";
import type { LogEntry } from "../../protocol/events.ts";
import { narrate } from "../../protocol/present/narration.ts";
import { plural } from "../../protocol/text.ts";
import { isShown } from "../../protocol/turns.ts";
import { CommandButton, type TaskProps, useLoader, versionOf } from "./controls.tsx";
import { distanceToEnd, useKept, useKeptScroll } from "./places.ts";
import { store } from "./store.ts";

// A task's Activity and Terminal tabs. Their rows are many, so each is made once and not on every render.

const LOG_PAGE = 200;
const OUTPUT_LINES = 4;
const TERMINAL_ROWS = 200;
const RULER_LENGTH = 100;
/** Within this distance of the end, a tab scrolls along with what arrives. */
const FOLLOW_PX = { activity: 80, terminal: 40 };

/** The style sheet has eight colours, which also stand for their bright variants. */
const PALETTE = createColorPalette(
  Object.fromEntries(namedColors.map((name, index) => [name, `var(--ansi-${index % 8})`])) as Record<
    ColorName,
    string
  >,
);

/** The part of a conversation that is loaded, and the numbers of its first and last events. */
interface Log {
  rows: { entry: LogEntry; row: VNode }[];
  first?: number;
  last?: number;
  hasEarlier: boolean;
}

/** The task's conversation. It asks for what follows its last entry, so it has no gap after a sleep. */
export function ActivityTab({ engine, task }: TaskProps): VNode {
  const [log, setLog] = useKept<Log>(`${task.id} log`, { rows: [], hasEarlier: false });
  const { rows, hasEarlier } = log;
  const shown = rows.filter(({ entry }) =>
    isShown(("task" in entry && engine.tasks[entry.task]) || task, entry),
  );
  // A load that waited for the one before must go on from where that ended.
  const latest = useRef(log);
  latest.current = log;
  const fromEnd = useRef(0);
  const list = useKeptScroll(`${task.id} activity`, FOLLOW_PX.activity);
  useFollowingScroll(list, log.last, FOLLOW_PX.activity);

  async function loadLater(client: Client, after = latest.current.last): Promise<void> {
    const { entries } = await client.request("task.log", { task: task.id, after, limit: LOG_PAGE });
    const [last, isFull] = [entries.at(-1)?.seq, entries.length === LOG_PAGE];
    if (last === undefined) return;
    setLog((known) => ({
      ...(known.last === undefined ? { first: entries[0]?.seq, hasEarlier: isFull } : known),
      rows: [...known.rows, ...entries.filter(({ seq }) => seq > (known.last ?? 0)).flatMap(entryRow)],
      last: Math.max(last, known.last ?? 0),
    }));
    if (after !== undefined && isFull) await loadLater(client, last);
  }

  async function loadEarlier(client: Client): Promise<null> {
    const { entries } = await client.request("task.log", {
      task: task.id,
      before: log.first,
      limit: LOG_PAGE,
    });
    if (list.current) fromEnd.current = list.current.scrollHeight - list.current.scrollTop;
    setLog((known) => ({
      ...known,
      rows: [...entries.flatMap(entryRow), ...known.rows],
      first: entries[0]?.seq ?? known.first,
      hasEarlier: entries.length === LOG_PAGE,
    }));
    return null;
  }

  useLoader(versionOf({ engine, task }), loadLater);
  // What was being read stays in place when earlier entries come above it.
  useLayoutEffect(() => {
    if (list.current && fromEnd.current) list.current.scrollTop = list.current.scrollHeight - fromEnd.current;
    fromEnd.current = 0;
  }, [rows]);

  return (
    <div ref={list} class="scroll stack">
      {hasEarlier && <CommandButton label="Show earlier" send={loadEarlier} />}
      <div class="stack activity">{shown.map(({ row }) => row)}</div>
    </div>
  );
}

/** The agent's terminal, wrapped to the screen by the engine. Nothing typed here could reach it. */
export function TerminalTab({ task }: TaskProps): VNode {
  const latest = store.getState().frame;
  const frame = latest?.task === task.id ? latest : null;
  const [cols, setCols] = useState(0);
  const ruler = useRef<HTMLSpanElement>(null);
  const screen = useRef<HTMLDivElement>(null);
  const list = useRef<HTMLDivElement>(null);
  useFollowingScroll(list, frame, FOLLOW_PX.terminal);
  const rows = useMemo(() => frame?.screen?.map(terminalRow), [frame]);

  useLoader(cols, async (client) => {
    if (cols > 0)
      await client.request("panes.watch", { panes: [{ task: task.id, cols, rows: TERMINAL_ROWS }] });
  });
  useLayoutEffect(() => {
    const resizing = new ResizeObserver(() => {
      const fitting =
        ((screen.current?.clientWidth ?? 0) * RULER_LENGTH) / (ruler.current?.offsetWidth || Infinity);
      setCols(Math.max(20, Math.floor(fitting)));
    });
    if (screen.current) resizing.observe(screen.current);
    return () => {
      resizing.disconnect();
      const { client } = store.getState();
      // It can only fail with the connection, which ends the watching too.
      client?.request("panes.watch", { panes: [] }).catch(() => undefined);
    };
  }, []);

  const idle = frame?.screen ? "Read only." : "The task has no sandbox now. Activity shows what it ran.";
  return (
    <div ref={list} class="scroll terminal">
      <span ref={ruler} class="ruler" aria-hidden="true">
        {"0".repeat(RULER_LENGTH)}
      </span>
      <div ref={screen} role="log" aria-label="Terminal" aria-live="off">
        {rows}
      </div>
      <p class="note">
        {frame && (frame.progress ?? (frame.waiting ? "A program waits for input." : frame.text || idle))}
      </p>
    </div>
  );
}

/** For a list that stays at its end when `content` changes, unless the person has scrolled away from there. */
function useFollowingScroll(ref: RefObject<HTMLDivElement | null>, content: unknown, withinPx: number): void {
  // Measured during the render, before the new content is in the document.
  const follows = useMemo(() => {
    const list = ref.current;
    return list !== null && distanceToEnd(list) < withinPx;
  }, [content]);
  useLayoutEffect(() => {
    if (follows && ref.current) ref.current.scrollTop = ref.current.scrollHeight;
  }, [content]);
}

function entryRow(entry: LogEntry): Log["rows"] {
  const narration = narrate(entry);
  const text = narration?.text.trimEnd();
  if (!narration || !text) return [];
  const lines = text.split("\n");
  const hidden = narration.voice === "output" ? lines.length - OUTPUT_LINES : 0;
  const by = narration.voice === "person" && "by" in entry && entry.by;
  const row = (
    <div key={entry.seq} class={`entry ${narration.voice}`}>
      {entry.ofSubtask && <p class="meta">{entry.ofSubtask}</p>}
      {hidden > 1 && (
        <details>
          <summary>{`${plural(hidden, "line")} before these`}</summary>
          {lines.slice(0, hidden).join("\n")}
        </details>
      )}
      {hidden > 1 ? lines.slice(hidden).join("\n") : text}
      {by && (
        <p class="meta">{`${by.name} · ${by.channel} · ${new Date(entry.at).toTimeString().slice(0, 5)}`}</p>
      )}
    </div>
  );
  return [{ entry, row }];
}

function terminalRow(row: string): VNode {
  return (
    <div>
      {parseAnsiSequences(row).map(({ value, foreground, background, decorations }) => (
        <span
          class={[...decorations].join(" ")}
          style={{
            color: foreground && PALETTE.value(foreground),
            backgroundColor: background && PALETTE.value(background),
          }}
        >
          {value}
        </span>
      ))}
    </div>
  );
}

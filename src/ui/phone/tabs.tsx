import { type ColorName, createColorPalette, namedColors, parseAnsiSequences } from "ansi-sequence-parser";
import type { RefObject, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Client } from "../../protocol/client.ts";
import type { LogEntry } from "../../protocol/events.ts";
import { type ChangedFile, changedFiles, omittedNotice } from "../../protocol/present/diff.ts";
import { narrate } from "../../protocol/present/narration.ts";
import { executionOf } from "../../protocol/state.ts";
import { plural } from "../../protocol/text.ts";
import { CommandButton, type TaskProps, useLoader, versionOf } from "./controls.tsx";
import { store } from "./store.ts";

// A task's Activity, Diff and Terminal tabs. Their rows are many, so each is made once and not on every render.

const LOG_PAGE = 200;
const OUTPUT_LINES = 4;
/** Files open by themselves until this many lines are on screen. The others are drawn when tapped. */
const DIFF_LINES_OPENED = 1000;
const TERMINAL_ROWS = 200;
const RULER_LENGTH = 100;
/** Within this distance of the end, a tab scrolls along with what arrives. */
const FOLLOW_PX = { activity: 80, terminal: 40 };

const PATCH_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };
/** The style sheet has eight colours, which also stand for their bright variants. */
const PALETTE = createColorPalette(
  Object.fromEntries(namedColors.map((name, index) => [name, `var(--ansi-${index % 8})`])) as Record<
    ColorName,
    string
  >,
);

/** The task's conversation. It asks for what follows its last entry, so it has no gap after a sleep. */
export function ActivityTab({ engine, task }: TaskProps): VNode {
  const [rows, setRows] = useState<VNode[]>([]);
  const [hasEarlier, setHasEarlier] = useState(false);
  const { current: loaded } = useRef<{ first?: number; last?: number; fromEnd?: number }>({});
  const list = useFollowingScroll(loaded.last, FOLLOW_PX.activity);

  async function loadLater(client: Client): Promise<void> {
    const after = loaded.last;
    const { entries } = await client.request("task.log", { task: task.id, after, limit: LOG_PAGE });
    if (entries.length === 0) return;
    loaded.first ??= entries[0]?.seq;
    loaded.last = entries.at(-1)?.seq;
    setRows((known) => [...known, ...entries.flatMap(entryRow)]);
    if (after === undefined) setHasEarlier(entries.length === LOG_PAGE);
    else if (entries.length === LOG_PAGE) await loadLater(client);
  }

  async function loadEarlier(client: Client): Promise<null> {
    const before = loaded.first;
    const { entries } = await client.request("task.log", { task: task.id, before, limit: LOG_PAGE });
    loaded.first = entries[0]?.seq ?? loaded.first;
    if (list.current) loaded.fromEnd = list.current.scrollHeight - list.current.scrollTop;
    setHasEarlier(entries.length === LOG_PAGE);
    setRows((known) => [...entries.flatMap(entryRow), ...known]);
    return null;
  }

  useLoader(versionOf({ engine, task }), loadLater);
  // What was being read stays in place when earlier entries come above it.
  useLayoutEffect(() => {
    if (list.current && loaded.fromEnd) list.current.scrollTop = list.current.scrollHeight - loaded.fromEnd;
    loaded.fromEnd = undefined;
  }, [rows]);

  return (
    <div ref={list} class="scroll stack">
      {hasEarlier && <CommandButton label="Show earlier" send={loadEarlier} />}
      <div class="stack activity">{rows}</div>
    </div>
  );
}

export function DiffTab({ engine, task }: TaskProps): VNode {
  const [diff, setDiff] = useState<{ files: ChangedFile[]; omitted?: string[] } | null>(null);
  useLoader([task.state, task.head, executionOf(engine, task)?.checkpoint].join(), async (client) => {
    const { patch, omitted } = await client.request("task.diff", { task: task.id });
    setDiff({ files: changedFiles(patch, diff?.files), omitted });
  });
  const files = useMemo(() => {
    let total = 0;
    return diff?.files.map((file) => {
      total += file.patch.split("\n").length;
      return <FileDiff key={file.path + file.note} file={file} opens={total <= DIFF_LINES_OPENED} />;
    });
  }, [diff]);
  const empty = diff ? diff.files.length === 0 && "No changes yet." : "Loading…";
  const notice = diff?.omitted ? omittedNotice(task.alias, diff.omitted) : empty;
  return (
    <div class="scroll stack">
      {notice && <p class="empty">{notice}</p>}
      {files}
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
  const list = useFollowingScroll(frame, FOLLOW_PX.terminal);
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

export function patchRow(line: string): VNode {
  return <div class={PATCH_CLASSES[line.charAt(0)]}>{line}</div>;
}

/** For a list that stays at its end when `content` changes, unless the person has scrolled away from there. */
function useFollowingScroll(content: unknown, withinPx: number): RefObject<HTMLDivElement | null> {
  const ref = useRef<HTMLDivElement>(null);
  // Measured during the render, before the new content is in the document.
  const follows = useMemo(() => {
    const list = ref.current;
    return !list || list.scrollHeight - list.scrollTop - list.clientHeight < withinPx;
  }, [content]);
  useLayoutEffect(() => {
    if (follows && ref.current) ref.current.scrollTop = ref.current.scrollHeight;
  }, [content]);
  return ref;
}

function entryRow(entry: LogEntry): VNode[] {
  const narration = narrate(entry);
  const text = narration?.text.trimEnd();
  if (!narration || !text) return [];
  const lines = text.split("\n");
  const hidden = narration.voice === "output" ? lines.length - OUTPUT_LINES : 0;
  const by = narration.voice === "person" && "by" in entry && entry.by;
  return [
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
    </div>,
  ];
}

function FileDiff({ file, opens }: { file: ChangedFile; opens: boolean }): VNode {
  const [isOpen, setOpen] = useState(opens);
  const lines = file.hunks.flatMap(({ header, lines }) => [
    header,
    ...lines.map(({ sign, text }) => sign + text),
  ]);
  const count = (sign: string): string => `${sign}${lines.filter((line) => line.startsWith(sign)).length}`;
  return (
    <details class="card file" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <code>{`${file.path} ${file.note}`.trimEnd()}</code>
        <span class="added">{count("+")}</span>
        <span class="removed">{count("-")}</span>
      </summary>
      <div class="patch">{isOpen && lines.map(patchRow)}</div>
    </details>
  );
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

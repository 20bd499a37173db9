import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Results } from "../../protocol/commands.ts";
import type { FileStat } from "../../protocol/commands/diff.ts";
import { changedFiles, diffstatLine, fileNote, lineCounts } from "../../protocol/present/diff.ts";
import { executionOf } from "../../protocol/state.ts";
import { plural } from "../../protocol/text.ts";
import { type TaskProps, useLoader } from "./controls.tsx";
import { useKept, useKeptScroll } from "./places.ts";

// A task's Diff tab. It loads the list of files, and a patch only when its file is open. Both are drawn a page at a time.

const FILES_PER_PAGE = 100;
const LINES_PER_PAGE = 500;
const MAX_LINE_LENGTH = 2000;
/** Files open by themselves up to these totals. The others, and generated ones, open when tapped. */
const OPENED = { files: 20, lines: 1000 };
/** A longer list gets a filter. */
const FILES_UNFILTERED = 20;

const PATCH_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

type Diff = Results["diff.files"];

/** What the person has opened of a file, and its rows as of the content named in `version`. */
interface FileView {
  isOpen?: boolean;
  pages?: number;
  version?: string;
  /** Null for a patch that is too large. */
  lines?: string[] | null;
}

interface FileProps {
  diff: Diff;
  file: FileStat;
  view: FileView | undefined;
  opens: boolean;
  change: (view: FileView) => void;
}

export function DiffTab({ engine, task }: TaskProps): VNode {
  const [diff, setDiff] = useKept<Diff | null>(`${task.id} diff`, null);
  const [views, setViews] = useKept(`${task.id} files`, new Map<string, FileView>());
  const [{ filter, pages }, setList] = useKept(`${task.id} list`, { filter: "", pages: 1 });
  const list = useKeptScroll(`${task.id} diff`);
  useLoader([task.state, task.head, executionOf(engine, task)?.checkpoint].join(), async (client) =>
    setDiff(await client.request("diff.files", { task: task.id })),
  );
  const opened = useMemo(() => openedAtFirst(diff?.files ?? []), [diff]);
  const matches = useMemo(() => {
    const wanted = filter.trim().normalize().toLowerCase();
    return diff?.files.filter(({ path }) => path.normalize().toLowerCase().includes(wanted)) ?? [];
  }, [diff, filter]);
  const shown = matches.slice(0, pages * FILES_PER_PAGE);

  return (
    <div ref={list} class="scroll stack">
      {diff?.files.length ? (
        <p class="meta">{diffstatLine(diff.files)}</p>
      ) : (
        <p class="empty">{diff ? "No changes." : "Loading…"}</p>
      )}
      {(filter !== "" || matches.length > FILES_UNFILTERED) && (
        <input
          type="search"
          placeholder="Filter by name"
          aria-label="Filter the files"
          autocapitalize="off"
          value={filter}
          onInput={({ currentTarget }) => setList({ filter: currentTarget.value, pages: 1 })}
        />
      )}
      {filter !== "" && matches.length === 0 && <p class="empty">No file matches.</p>}
      {diff &&
        shown.map((file) => (
          <FileDiff
            key={file.path}
            diff={diff}
            file={file}
            view={views.get(file.path)}
            opens={opened.has(file)}
            change={(view) =>
              setViews((all) => new Map(all).set(file.path, { ...all.get(file.path), ...view }))
            }
          />
        ))}
      {moreButton(matches.length - shown.length, "file", () => setList({ filter, pages: pages + 1 }))}
    </div>
  );
}

export function patchRow(line: string): VNode {
  return <div class={PATCH_CLASSES[line.charAt(0)]}>{line}</div>;
}

function FileDiff(props: FileProps): VNode {
  const { file, view, opens, change } = props;
  const isOpen = view?.isOpen ?? opens;
  const [added, removed] = lineCounts([file]);
  return (
    <details
      class="card file"
      open={isOpen}
      onToggle={({ currentTarget }) => change({ isOpen: currentTarget.open })}
    >
      <summary>
        <code>
          {file.path}
          <span class="meta">{fileNote(file)}</span>
        </code>
        <span class="added">{added}</span>
        <span class="removed">{removed}</span>
      </summary>
      {isOpen && <Patch {...props} />}
    </details>
  );
}

function Patch({ diff: { task, base, commit }, file, view = {}, change }: FileProps): VNode {
  const { path, previous, blob, mode } = file;
  const { lines, pages = 1 } = view;
  const version = [base, previous, blob, mode].join();
  useLoader(version, async (client) => {
    if (view.version === version) return;
    const [patch = null] = await client.request("diff.patches", {
      task,
      base,
      commit,
      files: [{ path, previous }],
    });
    change({ version, lines: patch === null ? null : linesOf(patch) });
  });
  const rows = useMemo(() => lines?.slice(0, pages * LINES_PER_PAGE).map(patchRow), [lines, pages]);

  if (lines === undefined) return <p class="meta">Loading…</p>;
  if (lines === null) return <p class="meta">This file's changes are too large to show here.</p>;
  if (lines.length === 0) return <p class="meta">No lines to show.</p>;
  return (
    <>
      <div class="patch">{rows}</div>
      {moreButton(lines.length - pages * LINES_PER_PAGE, "line", () => change({ pages: pages + 1 }))}
    </>
  );
}

function moreButton(left: number, noun: string, show: () => void): VNode | null {
  if (left <= 0) return null;
  return <button type="button" onClick={show}>{`Show more (${plural(left, noun)} left)`}</button>;
}

function openedAtFirst(files: FileStat[]): Set<FileStat> {
  const opened = new Set<FileStat>();
  let lines = 0;
  for (const file of files) {
    const size = file.added + file.removed;
    if (file.generated || size === 0 || lines + size > OPENED.lines) continue;
    lines += size;
    if (opened.add(file).size === OPENED.files) break;
  }
  return opened;
}

function linesOf(patch: string): string[] {
  const cut = (text: string): string =>
    text.length > MAX_LINE_LENGTH
      ? `${text.slice(0, MAX_LINE_LENGTH)}… (${plural(text.length - MAX_LINE_LENGTH, "more character")})`
      : text;
  return changedFiles(patch)
    .flatMap(({ hunks }) => hunks)
    .flatMap(({ header, lines }) => [header, ...lines.map(({ sign, text }) => sign + cut(text))]);
}

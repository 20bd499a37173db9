import { isViewed, reviewOf } from "../../../protocol/changes.ts";
import type { FileStat } from "../../../protocol/commands/diff.ts";
import { viewedCount } from "../../state/changes.ts";
import { memoize } from "../../state/memo.ts";
import type { Sidebar } from "../../state/sheet.ts";
import type { Snapshot } from "../../state/store.ts";
import { scrollTop } from "../../terminal/layout.ts";
import { alignEnds, dim, safeLine, styled, widthOf } from "../../text/lines.ts";
import { goToFile, positionIn, stepFiles } from "./cursor.ts";
import { commentsByPath, countsLabel, shortPath } from "./files.ts";

// The list beside the diff: the files under their folders, with marks, comments and counts.

const STATUS_MARKS = {
  added: styled("A", "green"),
  deleted: styled("D", "red"),
  modified: styled("M", "yellow"),
  renamed: styled("R", "cyan"),
};

/** A file, or the heading of a folder or of the generated files. */
type Entry = { file: FileStat; name: string } | { file?: undefined; heading: string };

const entriesOf = memoize((files: FileStat[]) => {
  const entries: Entry[] = [];
  let last = { folder: "", isGenerated: false };
  const rowOfFile = files.map((file) => {
    const folder = file.path.slice(0, file.path.lastIndexOf("/") + 1);
    const isGenerated = file.generated !== null;
    if (isGenerated !== last.isGenerated) entries.push({ heading: "─ generated" });
    const isNewGroup = isGenerated !== last.isGenerated || folder !== last.folder;
    if (isNewGroup && folder !== "") entries.push({ heading: folder });
    last = { folder, isGenerated };
    return entries.push({ file, name: file.path.slice(folder.length) }) - 1;
  });
  return { entries, rowOfFile };
});

export function fileList(snapshot: Snapshot, width: number, height: number): Sidebar {
  const position = positionIn(snapshot);
  if (!position) return { title: "Files", foot: "", rows: [], wheel: stepFiles };
  const { task, diff, index } = position;
  const review = reviewOf(task);
  const { entries, rowOfFile } = entriesOf(diff.files);
  // By pages, so that a row stays under the pointer that has clicked it.
  const top = scrollTop(Math.floor((rowOfFile[index] ?? 0) / height) * height, entries.length, height);

  const rows = entries.slice(top, top + height).map((entry): Sidebar["rows"][number] => {
    if (!entry.file) return { text: ` ${dim(shortPath(safeLine(entry.heading), width - 1))}` };
    const { file } = entry;
    const [isCurrent, viewed] = [file === diff.files[index], isViewed(review, file)];
    const comments = commentsByPath(diff.comments).get(file.path)?.length;
    const figures = [comments && styled(`◆${comments}`, "yellow"), countsLabel([file])]
      .filter(Boolean)
      .join(" ");
    const name = shortPath(safeLine(entry.name), Math.max(4, width - 4 - widthOf(figures)));
    const mark = viewed ? styled("✓", "green") : STATUS_MARKS[file.status];
    const label = isCurrent ? styled(name, "bold") : viewed || file.generated ? dim(name) : name;
    return {
      text: alignEnds(`${isCurrent ? styled("▌", "cyan") : " "}${mark} ${label}`, figures, width),
      action: (cockpit) => goToFile(cockpit, file),
    };
  });
  const { length } = diff.files;
  return {
    title: entries.length > height ? `Files ${dim(`${Math.max(0, index) + 1}/${length}`)}` : "Files",
    foot: length > 0 ? `${viewedCount(diff.files, review)}/${length} viewed` : "",
    rows,
    wheel: stepFiles,
  };
}

import type { ChangedFile } from "../../protocol/present/diff.ts";
import { plural } from "../../protocol/text.ts";
import type { Block } from "../state/sheet.ts";
import { dim, padded, safeLine, styled, truncate } from "../text/lines.ts";
import { HunkPainter } from "./diff.ts";

// Several diffs from one start in columns, file beside file.

const MIN_COLUMN_WIDTH = 48;
const MAX_FILE_LINES = 300;
const DIVIDER = dim(" │ ");

type Paint = "plain" | "coloured";

export interface Side {
  name: string;
  files: ChangedFile[];
  /** Those that are tests, which come after the rest. */
  tests: string[];
}

/** Where not all fit, the first stands beside each further few in turn. */
export function sideBySide([first, ...others]: Side[], width: number): Block[] {
  if (!first) return [];
  const room = Math.max(1, Math.floor(width / MIN_COLUMN_WIDTH) - 1);
  const bands = Array.from({ length: Math.max(1, Math.ceil(others.length / room)) }, (_, band) => [
    first,
    ...others.slice(band * room, (band + 1) * room),
  ]);
  return bands.flatMap((sides, band) => {
    const tests = new Set(sides.flatMap((side) => side.tests));
    const paths = new Set(sides.flatMap(({ files }) => files.map(({ path }) => path)));
    const code = [...paths].filter((path) => !tests.has(path));
    return [
      ...code.map((path) =>
        columnsOf(`${band} ${path}`, sides, (file) => file === path, "has not changed this", width),
      ),
      // Each names its files of tests as it likes, so these stand together.
      ...(tests.size > 0
        ? [columnsOf(`${band}`, sides, (file) => tests.has(file), "has no new tests", width)]
        : []),
    ];
  });
}

/** `none` is said of a side without any file that is shown. */
function columnsOf(
  key: string,
  sides: Side[],
  isShown: (path: string) => boolean,
  none: string,
  width: number,
): Block {
  const columnWidth = Math.floor((width - 3 * (sides.length - 1)) / sides.length);
  const shown = sides.map((side) => ({ ...side, files: side.files.filter(({ path }) => isShown(path)) }));
  function columnOf({ name, files }: Side, at: number, paint: Paint): string[] {
    const label = styled(` ${name} `, "inverse");
    if (files.length === 0) return [`${label} ${dim(none)}`];
    return files.flatMap((file) => {
      const twin = shown.slice(0, at).find((other) => other.files.some(({ patch }) => patch === file.patch));
      const note = twin ? `(the same as ${twin.name})` : file.note;
      return [
        `${label} ${styled(safeLine(file.path), "bold")} ${dim(safeLine(note))}`,
        ...bodyOf(file, columnWidth, paint),
      ];
    });
  }
  function rowsIn(paint: Paint): string[] {
    const columns = shown.map((side, at) => columnOf(side, at, paint));
    const rows = Array.from({ length: Math.max(...columns.map(({ length }) => length)) }, (_, row) =>
      columns.map((column) => padded(column[row] ?? "", columnWidth)).join(DIVIDER),
    );
    return ["", ...rows];
  }
  let coloured: string[] | undefined;
  const text = shown.flatMap(({ files }) => files.map(({ patch }) => patch)).join("");
  return {
    key,
    rows: rowsIn("plain"),
    coloured: () => (coloured ??= rowsIn("coloured")),
    text,
    landmark: true,
  };
}

function bodyOf({ path, hunks }: ChangedFile, width: number, paint: Paint): string[] {
  let left = MAX_FILE_LINES;
  const rows = hunks.flatMap(({ lines }, index) => {
    const shown = lines.slice(0, Math.max(0, left));
    left -= lines.length;
    const painter = new HunkPainter(shown, path, width);
    return [
      ...(index > 0 && shown.length > 0 ? [dim("⋮")] : []),
      ...shown.flatMap((line) => painter[paint](line)),
    ];
  });
  return left < 0 ? [...rows, dim(truncate(`… ${plural(-left, "more line")}`, width))] : rows;
}

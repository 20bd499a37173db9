import { graphemes } from "../text/lines.ts";
import type { Key } from "../terminal/keys.ts";

// Text editing with readline keys.

/** Text being typed, on either side of the cursor. */
export interface Draft {
  before: string;
  after: string;
  /** What was last cut, for Ctrl-Y. */
  cut: string;
}

export function draftOf(text: string): Draft {
  return { before: text, after: "", cut: "" };
}

export function textOf({ before, after }: Draft): string {
  return before + after;
}

/** How far a motion takes the cursor, in UTF-16 units; negative is backwards. */
type Motion = (draft: Draft) => number;

/** Motions look only this far from the cursor, so that a long draft stays fast. */
const NEARBY = 200;

const back =
  (pattern: RegExp): Motion =>
  ({ before }) =>
    -(pattern.exec(before.slice(-NEARBY))?.[0].length ?? 0);

const characterBack: Motion = ({ before }) => -(graphemes(before.slice(-NEARBY)).at(-1)?.length ?? 0);

const characterForward: Motion = ({ after }) => graphemes(after.slice(0, NEARBY))[0]?.length ?? 0;

const wordBack = back(/[\p{L}\p{N}]*[^\p{L}\p{N}]*$/u);

const wordForward: Motion = ({ after }) => /^[^\p{L}\p{N}]*[\p{L}\p{N}]*/u.exec(after)?.[0].length ?? 0;

const lineStart: Motion = ({ before }) => before.lastIndexOf("\n") + 1 - before.length;

const lineEnd: Motion = ({ after }) => `${after}\n`.indexOf("\n");

const lineUp: Motion = (draft) => {
  const start = lineStart(draft);
  if (-start === draft.before.length) return 0;
  const above = moved(draft, start - 1);
  return start - 1 + lineStart(above) + columnIn(moved(above, lineStart(above)), draft);
};

const lineDown: Motion = (draft) => {
  const end = lineEnd(draft);
  return end === draft.after.length ? 0 : end + 1 + columnIn(moved(draft, end + 1), draft);
};

/** The offset of `draft`'s column in the line that starts at `line`'s cursor. */
function columnIn(line: Draft, draft: Draft): number {
  const column = graphemes(draft.before.slice(draft.before.length + lineStart(draft))).length;
  return graphemes(line.after.slice(0, lineEnd(line)))
    .slice(0, column)
    .join("").length;
}

function moved(draft: Draft, distance: number): Draft {
  const text = textOf(draft);
  const cursor = draft.before.length + distance;
  return { ...draft, before: text.slice(0, cursor), after: text.slice(cursor) };
}

function inserted(draft: Draft, text: string): Draft {
  return { ...draft, before: draft.before + text };
}

type Edit = (draft: Draft) => Draft;

const move =
  (motion: Motion): Edit =>
  (draft) =>
    moved(draft, motion(draft));

const cut =
  (motion: Motion): Edit =>
  (draft) => {
    const other = moved(draft, motion(draft));
    const [left, right] = other.before.length < draft.before.length ? [other, draft] : [draft, other];
    return {
      before: left.before,
      after: right.after,
      cut: right.before.slice(left.before.length) || draft.cut,
    };
  };

const erase =
  (motion: Motion): Edit =>
  (draft) => ({ ...cut(motion)(draft), cut: draft.cut });

const EDITS: [keys: string[], edit: Edit][] = [
  [["left", "ctrl+b"], move(characterBack)],
  [["right", "ctrl+f"], move(characterForward)],
  [["alt+b", "alt+left", "ctrl+left"], move(wordBack)],
  [["alt+f", "alt+right", "ctrl+right"], move(wordForward)],
  [["home", "ctrl+a"], move(lineStart)],
  [["end", "ctrl+e"], move(lineEnd)],
  [["up", "ctrl+p"], move(lineUp)],
  [["down", "ctrl+n"], move(lineDown)],
  [["backspace"], erase(characterBack)],
  [["delete", "ctrl+d"], erase(characterForward)],
  [["ctrl+w"], cut(back(/\S*\s*$/))],
  [["alt+backspace"], cut(wordBack)],
  [["alt+d"], cut(wordForward)],
  [["ctrl+u"], cut(lineStart)],
  [["ctrl+k"], cut(lineEnd)],
  [["ctrl+y"], (draft) => inserted(draft, draft.cut)],
  [["ctrl+j", "alt+enter"], (draft) => inserted(draft, "\n")],
];

/** Applies a readline key, or types it. */
export function edit(draft: Draft, key: Pick<Key, "name" | "text">): Draft {
  const [, apply] = EDITS.find(([keys]) => keys.includes(key.name)) ?? [];
  return apply ? apply(draft) : inserted(draft, key.text);
}

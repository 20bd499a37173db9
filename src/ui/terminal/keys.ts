import { type Press, pressOf } from "./key-names.ts";
import type { Point } from "./layout.ts";

// Decodes the terminal's input into keys, pastes and mouse events.

const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
/** A control string, such as a terminal's answer; a mouse report or function key of old; CSI; SS3; a key with or without Alt. */
const TOKEN =
  /^\x1b(?:[\]P_^][^\x07\x1b]*(?:\x07|\x1b\\)|\[M[^]{3}|\[\[[A-E]|\[[0-?]*[ -/]*[@-~]?|O[\d;]*[A-Za-z]|[^\x1b])|^[^]/u;
const UNFINISHED = /^\x1b(?:\[[0-?]*[ -/]*|O[\d;]*|[\]P_^][ -~]*\x1b?)?$/;
/** The rest of a sequence that a slow connection has split. No single key looks like it. */
const LATE_END = /^[\d;:]+[A-Za-z~]/;
/** With extended keys on, some releases of tmux encode the line breaks of a paste as Ctrl-J or Ctrl-M. */
const ENCODED_BREAK = /\x1b\[(?:27;5;10[69]~|10[69];5u)/g;
const MOUSE = /^\x1b\[<(\d+);(\d+);(\d+)([Mm])$/;
const BUTTONS: Record<string, string> = { "0M": "click", "64M": "wheelup", "65M": "wheeldown" };

/** Besides a key's, its name may be `paste`, `click`, `wheelup`, `wheeldown` or `background`. */
export interface Key extends Press {
  /** It came in one read with other keys, as happens in a paste without brackets. */
  inBurst: boolean;
  /** Where the mouse was. */
  at?: Point;
}

interface KeyDecoder {
  /** Buffers an unfinished paste or escape sequence for the next read. */
  read(chunk: string): Key[];
  /** Call after a pause in the input: a buffered escape or return was then a key of its own. */
  flush(): Key[];
}

/** Ink's `useInput` takes a read of several keys for one, and knows nothing of bracketed paste. */
export function createKeyDecoder(): KeyDecoder {
  let unread = "";
  let abandoned = "";

  function take(length: number): string {
    const taken = unread.slice(0, length);
    unread = unread.slice(length);
    return taken;
  }

  function next(afterOthers: boolean): Omit<Key, "inBurst"> | null {
    if (unread.startsWith(PASTE_START)) {
      const end = unread.indexOf(PASTE_END);
      if (end < 0) return null;
      const pasted = take(end + PASTE_END.length).slice(PASTE_START.length, end);
      return { name: "paste", text: pasted.replace(ENCODED_BREAK, "\n").replace(/\r\n?/g, "\n") };
    }
    if (unread === "" || UNFINISHED.test(unread)) return null;
    // It may be a line break in a paste whose rest has not arrived yet.
    if (unread === "\r" && afterOthers) return null;
    const token = take(TOKEN.exec(unread)?.[0].length ?? 1);
    // A return with more text behind it is a line break in a paste, and must not send half of it.
    if (token === "\r" && /^[^\x1b]/.test(unread)) {
      if (unread.startsWith("\n")) take(1);
      return { name: "ctrl+j", text: "" };
    }
    if (token.startsWith("\x1b]11;")) return { name: "background", text: token };
    const [, button = "", x, y, action = ""] = MOUSE.exec(token) ?? [];
    if (action) {
      const at = { x: Number(x) - 1, y: Number(y) - 1 };
      return { name: BUTTONS[button + action] ?? "mouse", text: "", at };
    }
    return pressOf(token) ?? next(afterOthers);
  }

  return {
    read(chunk) {
      unread += (LATE_END.test(chunk) ? abandoned : "") + chunk;
      abandoned = "";
      const keys: Omit<Key, "inBurst">[] = [];
      for (let key = next(false); key; key = next(true)) keys.push(key);
      return keys.map((key) => ({ ...key, inBurst: keys.length > 1 || unread === "\r" }));
    },
    flush() {
      if (unread.startsWith(PASTE_START.slice(0, 3))) return [];
      // An unfinished sequence must not swallow the next key.
      const rest = take(unread.length);
      if (rest.startsWith("\x1b[")) abandoned = rest;
      const key = rest && !abandoned ? pressOf(rest) : null;
      return key ? [{ ...key, inBurst: rest === "\r" }] : [];
    },
  };
}

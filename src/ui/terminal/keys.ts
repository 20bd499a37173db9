import type { Point } from "./layout.ts";

// Decodes the terminal's input into keys, pastes and mouse events.

const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
const TOKEN = /^(?:\x1b\]11;[^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[A-Z]|\x1b[^\x1b]|[^])/u;
const UNFINISHED = /^\x1b(?:\[[0-?]*[ -/]*|O|\](?:1|11|11;[\w:/]*\x1b?)?)?$/;
const MOUSE = /^\x1b\[<(\d+);(\d+);(\d+)([Mm])$/;
const BUTTONS: Record<string, string> = { "0M": "click", "64M": "wheelup", "65M": "wheeldown" };

const NAMES: Record<string, string> = {
  "\r": "enter",
  "\t": "tab",
  " ": "space",
  "\x1b": "escape",
  "\x7f": "backspace",
  "\b": "backspace",
};

/** Keyed by what follows `ESC [` or `ESC O`, without the modifier. */
const SEQUENCES: Record<string, string> = {
  ...{ A: "up", B: "down", C: "right", D: "left", H: "home", F: "end", Z: "shift+tab" },
  ...{
    "1~": "home",
    "3~": "delete",
    "4~": "end",
    "5~": "pageup",
    "6~": "pagedown",
    "7~": "home",
    "8~": "end",
  },
};

const MODIFIERS: Record<string, string> = { "3": "alt+", "5": "ctrl+" };

const DISPLAY_NAMES: Record<string, string> = {
  ...{ up: "↑", down: "↓", left: "←", right: "→" },
  ...{ escape: "Esc", pageup: "PgUp", pagedown: "PgDn" },
};

export interface Key {
  /** A character as typed, a name such as `up`, `ctrl+a` or `alt+enter`, or `paste`, `click`, `wheelup`, `wheeldown` or `background`. */
  name: string;
  /** The text that it types. */
  text: string;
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
      return { name: "paste", text: pasted.replace(/\r\n?/g, "\n") };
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
    return { name: nameOf(token), text: /^[\x00-\x1f\x7f]/.test(token) ? "" : token };
  }

  return {
    read(chunk) {
      unread += chunk;
      const keys: Omit<Key, "inBurst">[] = [];
      for (let key = next(false); key; key = next(true)) keys.push(key);
      return keys.map((key) => ({ ...key, inBurst: keys.length > 1 || unread === "\r" }));
    },
    flush() {
      if (unread === "\r") return [{ name: nameOf(take(1)), text: "", inBurst: true }];
      if (unread === "\x1b") return [{ name: nameOf(take(1)), text: "", inBurst: false }];
      // An unfinished sequence must not swallow the next key.
      if (!unread.startsWith(PASTE_START.slice(0, 3))) unread = "";
      return [];
    },
  };
}

/** Whether the decoder can produce a key of this name. */
export function isKeyName(name: string): boolean {
  const bare = name.replace(/^(ctrl|alt)\+(?=.)/, "");
  if (name.startsWith("ctrl+")) return /^[a-gj-ln-z]$/.test(bare) || Object.values(SEQUENCES).includes(bare);
  return /^\S$/u.test(bare) || [...Object.values(NAMES), ...Object.values(SEQUENCES)].includes(bare);
}

/** A key as it is shown to the person, such as "Ctrl-R". */
export function keyName(key: string): string {
  if (key.length === 1) return key;
  return DISPLAY_NAMES[key] ?? key.replace(/\b[a-z]/g, (initial) => initial.toUpperCase()).replace("+", "-");
}

function nameOf(token: string): string {
  const name = NAMES[token];
  if (name) return name;
  if (!token.startsWith("\x1b")) {
    return token < " " ? `ctrl+${String.fromCharCode(token.charCodeAt(0) + 0x60)}` : token;
  }
  const [, number = "", modifier = "", final] = /^.[[O](\d*)(?:;(\d+))?(.)$/.exec(token) ?? [];
  if (final === undefined) return `alt+${nameOf(token.slice(1))}`;
  return (MODIFIERS[modifier] ?? "") + (SEQUENCES[final === "~" ? number + final : final] ?? "unknown");
}

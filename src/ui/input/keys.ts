import type { Point } from "../layout.ts";

export interface Key {
  /** A character as typed, a name such as `up`, `ctrl+a` or `alt+enter`, or `paste`, `click`, `wheelup`, `wheeldown` or `background`. */
  name: string;
  /** What it would put into a draft. */
  text: string;
  /** It came in one read with other keys, as happens in a paste without brackets. */
  inBurst: boolean;
  /** Where the mouse was. */
  at?: Point;
}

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

/** By what follows `ESC [` or `ESC O`, without the modifier. */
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

export interface KeyDecoder {
  /** Keeps back an unfinished paste or escape sequence for the next read. */
  read(chunk: string): Key[];
  /** Call when input has fallen silent: an escape or a return that nothing followed was a key of its own. */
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
    // The rest of a paste may be on its way.
    if (unread === "\r" && afterOthers) return null;
    const token = take(TOKEN.exec(unread)?.[0].length ?? 1);
    // A return with more text behind it is a line break in a paste, and must not send half of it.
    if (token === "\r" && /^[^\x1b]/.test(unread)) {
      if (unread.startsWith("\n")) take(1);
      return { name: "ctrl+j", text: "" };
    }
    if (token.startsWith("\x1b]11;")) return { name: "background", text: token };
    const [, button = "", x, y, action = ""] = MOUSE.exec(token) ?? [];
    if (action)
      return {
        name: BUTTONS[button + action] ?? "mouse",
        text: "",
        at: { x: Number(x) - 1, y: Number(y) - 1 },
      };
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
      // What is left of a sequence must not swallow the next key.
      if (!unread.startsWith(PASTE_START.slice(0, 3))) unread = "";
      return [];
    },
  };
}

/** Whether a person's config names a key that the decoder can give. */
export function isKeyName(name: string): boolean {
  const bare = name.replace(/^(ctrl|alt)\+(?=.)/, "");
  if (name.startsWith("ctrl+")) return /^[a-gj-ln-z]$/.test(bare) || Object.values(SEQUENCES).includes(bare);
  return /^\S$/u.test(bare) || [...Object.values(NAMES), ...Object.values(SEQUENCES)].includes(bare);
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

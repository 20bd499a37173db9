// The names of keys: as a terminal encodes them, as `cockpit.keys` writes them, and as the help shows them.
// It reads the legacy encodings, xterm's modifyOtherKeys and the kitty keyboard protocol.

/** In the order that they have in a name, with their bits. */
const MODIFIERS = { ctrl: 4, alt: 2, shift: 1, super: 8 };
const { ctrl: CTRL, alt: ALT, shift: SHIFT } = MODIFIERS;
const HYPER_OR_META = 16 | 32;
const CAPS_LOCK = 64;
const RELEASE = "3";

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
  ...{ A: "up", B: "down", C: "right", D: "left", H: "home", F: "end" },
  ...{ "1~": "home", "2~": "insert", "3~": "delete", "4~": "end" },
  ...{ "5~": "pageup", "6~": "pagedown", "7~": "home", "8~": "end" },
};

/** The kitty protocol numbers the keypad's keys in this order. */
const KEYPAD =
  "0 1 2 3 4 5 6 7 8 9 . / * - + enter = , left right up down pageup pagedown home end insert delete".split(
    " ",
  );
const FIRST_KEYPAD_CODE = 57399;
/** Caps Lock to Num Lock, and Shift, Ctrl and their like when pressed alone. */
const MODIFIER_KEY = /[\ue00e-\ue010\ue061-\ue06e]/;

/** What a key means unless an action has it. Most are what older terminals send for it. */
const EQUIVALENTS: Record<string, string> = {
  "shift+enter": "ctrl+j",
  "ctrl+enter": "enter",
  "super+enter": "enter",
  "ctrl+backspace": "alt+backspace",
  "ctrl+delete": "alt+d",
  "alt+delete": "alt+d",
  "ctrl+h": "backspace",
  "ctrl+i": "tab",
  "ctrl+m": "enter",
  "ctrl+[": "escape",
  "shift+tab": "shift+tab",
};

const ALIASES: Record<string, string> = { esc: "escape", pgup: "pageup", pgdn: "pagedown", " ": "space" };
const DISPLAY_NAMES: Record<string, string> = {
  ...{ up: "↑", down: "↓", left: "←", right: "→" },
  ...{ escape: "Esc", pageup: "PgUp", pagedown: "PgDn" },
};

const NAMED_KEYS = [...Object.values(NAMES), ...Object.values(SEQUENCES)];
const CHARACTER = /^[^\p{Cc}\p{Co}\p{Cs}]$/u;
const UNKNOWN: Press = { name: "unknown", text: "" };

export interface Press {
  /** A character as typed, or a name such as `up`, `ctrl+a` or `alt+enter`. */
  name: string;
  /** The key that was pressed, such as `shift+up`, where `name` is only its equivalent. */
  exact?: string;
  /** The text that it types. */
  text: string;
}

/** Decodes one character or escape sequence. Null for a key's release, and for a modifier by itself. */
export function pressOf(token: string): Press | null {
  const [, parameters, final] = /^\x1b[[O]([\d:;]*)([A-Za-z~])$/.exec(token) ?? [];
  if (parameters !== undefined && final) return sequencePress(parameters, final);
  const [, escape, character] = /^(\x1b?)([^])$/u.exec(token) ?? [];
  if (character === undefined) return UNKNOWN;
  const alt = escape ? ALT : 0;
  if (character in NAMES || character >= " ") {
    const isCapital = character !== character.toLowerCase();
    if (!alt && !(character in NAMES)) return { name: character, text: character };
    return press(NAMES[character] ?? character, alt | (isCapital ? SHIFT : 0));
  }
  if (character === "\0") return press("space", alt | CTRL);
  return press(String.fromCharCode(character.charCodeAt(0) + 0x40), alt | CTRL);
}

/** The decoder's name for a key that is written like "ctrl+r" or "Ctrl-R". Null if no terminal sends it. */
export function parseKeyName(written: string): string | null {
  const [, prefix = "", last = ""] = /^((?:(?:ctrl|alt|shift|super)[+-])*)(.+)$/i.exec(written) ?? [];
  const held = Object.entries(MODIFIERS).filter(([name]) => prefix.toLowerCase().includes(name));
  const bits = held.reduce((sum, [, bit]) => sum | bit, 0);
  const key = ALIASES[last.toLowerCase()] ?? (CHARACTER.test(last) ? last : last.toLowerCase());
  if (!CHARACTER.test(key) && !NAMED_KEYS.includes(key)) return null;
  // What Shift makes of a digit or a sign depends on the layout, so that is written as the sign itself.
  if (bits & SHIFT && CHARACTER.test(key) && !isLetter(key)) return null;
  const { name, exact = name } = press(key, bits);
  return exact;
}

/** A key as it is shown to the person, such as "Ctrl-R". */
export function keyName(key: string): string {
  if (CHARACTER.test(key)) return key;
  const capitalized = (part: string): string => part.charAt(0).toUpperCase() + part.slice(1);
  return key
    .split(/(?<=\w)\+/)
    .map((part) => DISPLAY_NAMES[part] ?? capitalized(part))
    .join("-");
}

function sequencePress(parameters: string, final: string): Press | null {
  const [first = [], [modifier = "", event] = [], third = []] = parameters
    .split(";")
    .map((field) => field.split(":"));
  if (event === RELEASE) return null;
  const bits = Number(modifier || 1) - 1;
  if (final === "u") return codePress(first.map(characterOf), bits, third.map(characterOf).join(""));
  if (final === "~" && first[0] === "27") return codePress(third.map(characterOf), bits, "");
  if (final === "Z") return press("tab", bits | SHIFT);
  const key = SEQUENCES[final === "~" ? `${first[0]}~` : final];
  return key ? press(key, bits) : UNKNOWN;
}

/** `base` is the key at the same place on a US keyboard, so that Ctrl-C works in a Cyrillic layout too. */
function codePress([key = "", shifted, base]: string[], bits: number, text: string): Press | null {
  if (MODIFIER_KEY.test(key)) return null;
  const special = NAMES[key] ?? KEYPAD[key.charCodeAt(0) - FIRST_KEYPAD_CODE];
  if (special) return press(special, bits);
  if (/^[^\p{Cc}\p{Co}\p{Cs}]+$/u.test(text)) return { name: text, text };
  if (!CHARACTER.test(key)) return UNKNOWN;
  if (isShortcut(bits) && base && key > "~") return press(base, bits);
  if (!isShortcut(bits) && bits & CAPS_LOCK && isLetter(key)) return press(key, bits ^ SHIFT);
  return press(shifted || key, bits);
}

function press(key: string, bits: number): Press {
  if (bits < 0 || bits & HYPER_OR_META) return UNKNOWN;
  const isCharacter = CHARACTER.test(key);
  if (isCharacter && !isShortcut(bits)) {
    const text = bits & SHIFT ? key.toUpperCase() : key;
    return { name: text, text };
  }
  const nameWith = (held: number): string =>
    [...Object.entries(MODIFIERS).flatMap(([name, bit]) => (held & bit ? name : [])), key.toLowerCase()].join(
      "+",
    );
  // A sign has Shift in it already. A letter keeps it, so that a missed Ctrl-Shift-C does not quit.
  const unshifted = nameWith(isLetter(key) ? bits : bits & ~SHIFT);
  const exact = isCharacter ? unshifted : nameWith(bits);
  const name = EQUIVALENTS[exact] ?? EQUIVALENTS[unshifted] ?? unshifted;
  return { name, ...(exact !== name && { exact }), text: name === "space" ? " " : "" };
}

function isShortcut(bits: number): boolean {
  return (bits & (CTRL | ALT | MODIFIERS.super)) !== 0;
}

function isLetter(key: string): boolean {
  return /^\p{L}$/u.test(key);
}

function characterOf(code: string): string {
  return code && Number(code) <= 0x10ffff ? String.fromCodePoint(Number(code)) : "";
}

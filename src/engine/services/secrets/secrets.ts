import { createHash, createHmac } from "node:crypto";
import type { Environment } from "../../../protocol/environment.ts";
import type { IncludedFile } from "../environment/included-files.ts";
import { type Named, secretsOf } from "./by-name.ts";

const SHORTEST = 8;
const HINTS = 2 ** 12;
/** Where a long line or a long output was cut short. */
const CUT = /…|\n\[[^\]\n]{0,20} (?:bytes left out|characters cut)[^\]\n]{0,100}\]\n/g;
/** Lines as `base64` and `xxd` wrap them. */
const WRAPPED = /^(?:[ \t]*[A-Za-z\d+/]{60,76}\r?\n)+[ \t]*[A-Za-z\d+/=]*/gm;
const COLOUR_OR_CHARACTER = /\x1b\[[\d;]*m|[^]/g;

export interface Secret {
  name: string;
  value: string;
}

interface Spelling {
  text: string;
  secret: Secret;
}

/** Enough to know a secret again where it occurs, without its value. */
export interface Fingerprint {
  name: string;
  length: number;
  /** A few bits of the hash of its start, which spare working out a digest at every place in a text. */
  hint: number;
  digest: string;
}

/** Values that must not reach a log, a prompt or a commit. They are masked before they are first stored. */
export class Secrets {
  readonly #secrets = new Map<string, Secret>();
  /** By their first characters, and the longest first. */
  readonly #spellings = new Map<string, Spelling[]>();
  /** Rules out nearly every place in a text with one look, however many secrets there are. */
  readonly #starts = new Uint8Array(2 ** 16);
  readonly #readings = new Map<string, Promise<void>>();
  /** The spellings that a scan has met. */
  readonly #met = new Set<Spelling>();
  /** Secrets from before a restart, by hint and digest. `tried` is the last text that was not it. */
  readonly #recalled = new Map<number, Map<string, Fingerprint & { key: string; tried?: string }>>();
  #longest = 0;

  /** How much of a stream to keep, so that a secret is found where two chunks meet. Zero when none is known. */
  get overlap(): number {
    return 2 * this.#longest;
  }

  /** Takes the variables that are secret by their name, and the secrets in addresses. */
  learnFrom(variables: Environment): void {
    for (const [name, value = ""] of Object.entries(variables)) this.#learnAll(secretsOf(name, value));
  }

  /** Like `learnFrom`, and also asks the rule set. */
  async learnFromEnvironment(variables: Environment): Promise<void> {
    this.learnFrom(variables);
    for (const [name, value = ""] of Object.entries(variables)) {
      // Most shells hold nothing that is worth loading the rules for.
      if (this.#secrets.has(value) && !value.startsWith("{")) continue;
      if (!/(?<![\w/.-])[\w.-]{20}|:\/\/.*[\w-]{20}|(password|pwd|key|token)"?[=:]/i.test(value)) continue;
      await this.#once(`${name}=${value}`, async () => {
        const { secretsInText } = await import("./in-files.ts");
        return (await secretsInText(`${name}=${value}`)).map(([, secret]) => [name, secret]);
      });
    }
  }

  /** Takes the secrets in the files that `.worktreeinclude` gives an agent. */
  async learnFromFiles(files: IncludedFile[]): Promise<void> {
    for (const file of files) {
      const key = `${file.path} ${createHash("sha1").update(file.content).digest("hex")}`;
      await this.#once(key, async () => (await import("./in-files.ts")).secretsInFile(file));
    }
  }

  #once(key: string, find: () => Promise<Named[]>): Promise<void> {
    const reading = this.#readings.get(key) ?? find().then((found) => this.#learnAll(found));
    this.#readings.set(key, reading);
    return reading;
  }

  #learnAll(found: Named[]): void {
    for (const [name, value] of found) this.learn(name, value);
  }

  learn(name: string, value: string): void {
    // Masking a value such as "postgres" would garble every file that has the word.
    const distinctive = value.length >= 16 || (value.length >= SHORTEST && !/^([a-z]+|\d+)$/i.test(value));
    if (distinctive) this.#add(name, value);
  }

  #add(name: string, value: string): void {
    if (this.#secrets.has(value)) return;
    const secret = { name: name.replace(/\W/g, "_"), value };
    this.#secrets.set(value, secret);
    for (const text of spellingsOf(value)) {
      const start = text.slice(0, SHORTEST);
      const alike = [...(this.#spellings.get(start) ?? []), { text, secret }];
      this.#spellings.set(
        start,
        alike.sort((a, b) => b.text.length - a.text.length),
      );
      this.#starts[hashAt(text, 0)] = 1;
      this.#longest = Math.max(this.#longest, text.length);
    }
  }

  /** Of each secret's bytes, and of the other spellings that a scan has met. */
  fingerprints(key: string): Fingerprint[] {
    const plain = Array.from(this.#secrets.values(), (secret) => ({
      // A binary key is bytes already.
      text: /\p{Cc}/u.test(secret.value) ? secret.value : Buffer.from(secret.value).toString("latin1"),
      secret,
    }));
    return [...plain, ...this.#met].map(({ text, secret: { name } }) => ({
      name,
      length: text.length,
      hint: hashAt(text, 0) % HINTS,
      digest: digestOf(key, text),
    }));
  }

  /** Each of these is learnt where it first occurs. */
  recall(key: string, fingerprints: Fingerprint[]): void {
    for (const print of fingerprints) {
      const alike = this.#recalled.get(print.hint) ?? new Map<string, Fingerprint & { key: string }>();
      this.#recalled.set(print.hint, alike.set(print.digest, { ...print, key }));
      for (let hash = print.hint; hash < this.#starts.length; hash += HINTS) this.#starts[hash] = 1;
      this.#longest = Math.max(this.#longest, print.length);
    }
  }

  #recogniseAt(text: string, at: number): void {
    const alike = this.#recalled.get(hashAt(text, at) % HINTS);
    for (const print of alike?.values() ?? []) {
      const candidate = text.slice(at, at + print.length);
      if (candidate === print.tried) continue;
      print.tried = candidate;
      if (digestOf(print.key, candidate) !== print.digest) continue;
      alike?.delete(print.digest);
      if (!this.#spellingAt(candidate, 0, print.length)) this.#add(print.name, candidate);
    }
  }

  #spellingAt(text: string, at: number, shortest = 0): Spelling | undefined {
    return this.#spellings
      .get(text.slice(at, at + SHORTEST))
      ?.find((spelling) => spelling.text.length >= shortest && text.startsWith(spelling.text, at));
  }

  #matches(text: string): { spelling: Spelling; at: number }[] {
    const matches: { spelling: Spelling; at: number }[] = [];
    const starts = this.#starts;
    for (let at = 0; at + SHORTEST <= text.length; at++) {
      if (starts[hashAt(text, at)] === 0) continue;
      if (this.#recalled.size > 0) this.#recogniseAt(text, at);
      const spelling = this.#spellingAt(text, at);
      if (!spelling) continue;
      matches.push({ spelling, at });
      at += spelling.text.length - 1;
    }
    return matches;
  }

  /** The known secrets in a text, or in bytes that were read as Latin-1. */
  foundIn(text: string): Secret[] {
    const unwrapped = (text.match(WRAPPED) ?? []).map((lines) => lines.replace(/\s/g, ""));
    const matches = [text, ...unwrapped].flatMap((each) => this.#matches(each));
    for (const { spelling } of matches) this.#met.add(spelling);
    return matches.map(({ spelling }) => spelling.secret);
  }

  /** The first marker in a text that stands for a known secret. */
  markerIn(text: string): string | undefined {
    return [...text.matchAll(/\[secret (\w+)\]/g)].find(([, marked]) =>
      [...this.#secrets.values()].some(({ name }) => name === marked),
    )?.[0];
  }

  mask(text: string): string {
    if (this.#longest === 0) return text;
    const masked = this.#maskWhole(text).replace(WRAPPED, (lines) => {
      const joined = lines.replace(/\s/g, "");
      return this.#matches(joined).length > 0 ? this.#maskWhole(joined) : lines;
    });
    return this.#maskCutEnds(masked);
  }

  #maskWhole(text: string): string {
    let masked = "";
    let from = 0;
    for (const { at, spelling } of this.#matches(text)) {
      masked += text.slice(from, at) + markerOf(spelling.secret);
      from = at + spelling.text.length;
    }
    return masked + text.slice(from);
  }

  /** A cut through a secret leaves its start before the cut, or its end after it. */
  #maskCutEnds(text: string): string {
    const cuts = text.match(CUT);
    if (!cuts) return text;
    return text
      .split(CUT)
      .map((part, i) => {
        for (const secret of this.#secrets.values()) {
          const before = i < cuts.length ? sharedEnds(part, secret.value) : 0;
          if (before > 0) part = part.slice(0, -before) + markerOf(secret);
          const after = i > 0 ? sharedEnds(secret.value, part) : 0;
          if (after > 0) part = markerOf(secret) + part.slice(after);
        }
        return part + (cuts[i] ?? "");
      })
      .join("");
  }

  /** Stars out secrets in a terminal's rows, also one that wraps or changes colour. Each row keeps its width. */
  maskRows(rows: string[]): string[] {
    const matches = this.#longest === 0 ? [] : this.#matches(rows.join("").replace(/\x1b\[[\d;]*m/g, ""));
    if (matches.length === 0) return rows;
    const hidden = new Set(
      matches.flatMap(({ at, spelling }) => Array.from({ length: spelling.text.length }, (_, i) => at + i)),
    );
    let place = 0;
    return rows.map((row) =>
      row.replace(COLOUR_OR_CHARACTER, (piece) => (piece.length === 1 && hidden.has(place++) ? "*" : piece)),
    );
  }

  /** Masks every string in a JSON value. */
  maskAll<Value>(value: Value): Value {
    const masked = JSON.stringify(value, (_, part: unknown) =>
      typeof part === "string" ? this.mask(part) : part,
    );
    return JSON.parse(masked) as Value;
  }
}

const markerOf = ({ name }: Secret): string => `[secret ${name}]`;

const digestOf = (key: string, text: string): string => createHmac("sha256", key).update(text).digest("hex");

function hashAt(text: string, at: number): number {
  return (
    (text.charCodeAt(at) * 7919 + text.charCodeAt(at + 3) * 251 + text.charCodeAt(at + SHORTEST - 1)) & 0xffff
  );
}

/** The length of the longest end of `first` that `second` starts with, or 0 if that is too short to tell anything. */
function sharedEnds(first: string, second: string): number {
  if (second.length < SHORTEST) return 0;
  const start = second.slice(0, SHORTEST);
  for (
    let at = first.indexOf(start, first.length - second.length);
    at >= 0;
    at = first.indexOf(start, at + 1)
  )
    if (second.startsWith(first.slice(at))) return first.length - at;
  return 0;
}

/** A value as programs commonly write it: as it is, escaped, as bytes, in hex and in base64. */
function spellingsOf(value: string): string[] {
  const bytes = Buffer.from(value);
  const json = JSON.stringify(value).slice(1, -1);
  // Inside a longer text, a value starts at any of three offsets, and its neighbours share the characters at its ends.
  const base64 = [0, 1, 2].map((offset) =>
    Buffer.concat([Buffer.alloc(offset), bytes])
      .toString("base64")
      .slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3)),
  );
  const spellings = [
    ...[value, json, json.replaceAll("/", "\\/"), value.replace(/\\n/g, "\n")],
    encodeURIComponent(value.toWellFormed()),
    new URLSearchParams({ v: value }).toString().slice("v=".length),
    ...[bytes, Buffer.from(value, "utf16le").subarray(0, -1)].map((each) => each.toString("latin1")),
    bytes.toString("hex"),
    ...base64.flatMap((text) => [text, text.replaceAll("+", "-").replaceAll("/", "_")]),
  ];
  return [...new Set(spellings)].filter((text) => text.length >= SHORTEST);
}

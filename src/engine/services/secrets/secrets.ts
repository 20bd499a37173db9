import { createHash, createHmac } from "node:crypto";
import { existsSync } from "node:fs";
import { appendFile, mkdir, readFile } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import type { Environment } from "../../../protocol/environment.ts";
import { UsageError } from "../../../protocol/failure.ts";
import type { IncludedFile } from "../environment/included-files.ts";
import type { Store } from "../git/store.ts";
import { type NamedValue, secretsOf } from "./by-name.ts";

const MIN_LENGTH = 8;
const HINTS = 2 ** 12;
/** Each secret costs memory and scan time in a dozen encodings. */
const MAX_SECRETS_PER_FILE = 2000;
/** Where a long line or a long output was cut short. */
const CUT = /…|\n\[[^\]\n]{0,20} (?:bytes left out|characters cut)[^\]\n]{0,100}\]\n/g;
/** Lines as `base64` and `xxd` wrap them. */
const WRAPPED = /^(?:[ \t]*[A-Za-z\d+/]{60,76}\r?\n)+[ \t]*[A-Za-z\d+/=]*/gm;
const COLOUR_OR_CHARACTER = /\x1b\[[\d;]*m|[^]/g;

const FingerprintLine = z.tuple([
  z.string(),
  z.coerce.number().int(),
  z.coerce.number().int(),
  z.string().length(64),
]);

export interface Secret {
  name: string;
  value: string;
}

interface Variant {
  text: string;
  secret: Secret;
}

/** Recognizes a secret in a text, without storing its value. */
export interface Fingerprint {
  name: string;
  length: number;
  /** A few bits of the hash of its start, so that a digest is not computed at every offset. */
  hint: number;
  digest: string;
}

/** Values that must not reach a log, a prompt or a commit. They are masked before they are first stored. */
export class Secrets {
  readonly #secrets = new Map<string, Secret>();
  /** By their first characters, longest first. */
  readonly #variants = new Map<string, Variant[]>();
  /** A hash filter on how secrets start. It rules out nearly every offset with one lookup. */
  readonly #starts = new Uint8Array(2 ** 16);
  readonly #scans = new Map<string, Promise<number>>();
  /** The variants that a scan has found. */
  readonly #seen = new Set<Variant>();
  /** Fingerprints from before a restart, by hint and digest. `tried` is the last text that did not match. */
  readonly #stored = new Map<number, Map<string, Fingerprint & { key: string; tried?: string }>>();
  #longest = 0;

  /** How much of a stream to keep, so that a secret is found where two chunks meet. Zero when none is known. */
  get overlap(): number {
    return 2 * this.#longest;
  }

  /** Learns the variables that are secret by their name, and the secrets in URLs. */
  learnFrom(variables: Environment): void {
    for (const [name, value = ""] of Object.entries(variables)) this.#learnAll(secretsOf(name, value));
  }

  /** Like `learnFrom`, and also runs secretlint's rules. */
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

  /** Learns the secrets in the files that `.worktreeinclude` gives an agent. Throws if one has too many to mask. */
  async learnFromFiles(files: IncludedFile[]): Promise<void> {
    let tooMany: string | undefined;
    for (const file of files) {
      const key = `${file.path} ${createHash("sha1").update(file.content).digest("hex")}`;
      const count = await this.#once(key, async () =>
        (await import("./in-files.ts")).secretsInFile(file, MAX_SECRETS_PER_FILE),
      );
      // Go on, since a running task may already have the other files.
      if (count > MAX_SECRETS_PER_FILE) tooMany ??= file.path;
    }
    if (tooMany === undefined) return;
    throw new UsageError(
      `.worktreeinclude matches ${tooMany}, which has more than ${MAX_SECRETS_PER_FILE.toLocaleString("en")} values that look like secrets: too many to mask. Remove the pattern or narrow it, or split the file.`,
    );
  }

  /** Runs `find` once for each key, and returns how many secrets it found. */
  #once(key: string, find: () => Promise<NamedValue[]>): Promise<number> {
    const scan =
      this.#scans.get(key) ??
      find().then((found) => {
        this.#learnAll(found);
        return found.length;
      });
    this.#scans.set(key, scan);
    return scan;
  }

  #learnAll(found: NamedValue[]): void {
    for (const [name, value] of found) this.learn(name, value);
  }

  learn(name: string, value: string): void {
    // Masking a value such as "postgres" would garble every file that has the word.
    const distinctive = value.length >= 16 || (value.length >= MIN_LENGTH && !/^([a-z]+|\d+)$/i.test(value));
    if (distinctive) this.#add(name, value);
  }

  #add(name: string, value: string): void {
    if (this.#secrets.has(value)) return;
    const secret = { name: name.replace(/\W/g, "_"), value };
    this.#secrets.set(value, secret);
    for (const text of variantsOf(value)) {
      const start = text.slice(0, MIN_LENGTH);
      const bucket = [...(this.#variants.get(start) ?? []), { text, secret }];
      bucket.sort((a, b) => b.text.length - a.text.length);
      this.#variants.set(start, bucket);
      this.#starts[hashAt(text, 0)] = 1;
      this.#longest = Math.max(this.#longest, text.length);
    }
  }

  /** A fingerprint of each secret's bytes, and of each other variant that a scan has found. */
  fingerprints(key: string): Fingerprint[] {
    const plain = Array.from(this.#secrets.values(), (secret) => ({
      // A binary key is bytes already.
      text: /\p{Cc}/u.test(secret.value) ? secret.value : Buffer.from(secret.value).toString("latin1"),
      secret,
    }));
    return [...plain, ...this.#seen].map(({ text, secret: { name } }) => ({
      name,
      length: text.length,
      hint: hashAt(text, 0) % HINTS,
      digest: digestOf(key, text),
    }));
  }

  /** Loads stored fingerprints. Each secret is learned when a text first matches it. */
  loadFingerprints(key: string, fingerprints: Fingerprint[]): void {
    for (const print of fingerprints) {
      const bucket = this.#stored.get(print.hint) ?? new Map<string, Fingerprint & { key: string }>();
      this.#stored.set(print.hint, bucket.set(print.digest, { ...print, key }));
      for (let hash = print.hint; hash < this.#starts.length; hash += HINTS) this.#starts[hash] = 1;
      this.#longest = Math.max(this.#longest, print.length);
    }
  }

  #matchFingerprintsAt(text: string, at: number): void {
    const bucket = this.#stored.get(hashAt(text, at) % HINTS);
    for (const print of bucket?.values() ?? []) {
      const candidate = text.slice(at, at + print.length);
      if (candidate === print.tried) continue;
      print.tried = candidate;
      if (digestOf(print.key, candidate) !== print.digest) continue;
      bucket?.delete(print.digest);
      if (!this.#variantAt(candidate, 0, print.length)) this.#add(print.name, candidate);
    }
  }

  #variantAt(text: string, at: number, shortest = 0): Variant | undefined {
    return this.#variants
      .get(text.slice(at, at + MIN_LENGTH))
      ?.find((variant) => variant.text.length >= shortest && text.startsWith(variant.text, at));
  }

  #matches(text: string): { variant: Variant; at: number }[] {
    const matches: { variant: Variant; at: number }[] = [];
    const starts = this.#starts;
    for (let at = 0; at + MIN_LENGTH <= text.length; at++) {
      if (starts[hashAt(text, at)] === 0) continue;
      if (this.#stored.size > 0) this.#matchFingerprintsAt(text, at);
      const variant = this.#variantAt(text, at);
      if (!variant) continue;
      matches.push({ variant, at });
      at += variant.text.length - 1;
    }
    return matches;
  }

  /** The known secrets in a text, or in bytes that were read as Latin-1. */
  foundIn(text: string): Secret[] {
    const unwrapped = (text.match(WRAPPED) ?? []).map((lines) => lines.replace(/\s/g, ""));
    const matches = [text, ...unwrapped].flatMap((each) => this.#matches(each));
    for (const { variant } of matches) this.#seen.add(variant);
    return matches.map(({ variant }) => variant.secret);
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
    for (const { at, variant } of this.#matches(text)) {
      masked += text.slice(from, at) + markerOf(variant.secret);
      from = at + variant.text.length;
    }
    return masked + text.slice(from);
  }

  /** Truncation may leave the start of a secret before the cut, or its end after it. */
  #maskCutEnds(text: string): string {
    const cuts = text.match(CUT);
    if (!cuts) return text;
    return text
      .split(CUT)
      .map((part, i) => {
        for (const secret of this.#secrets.values()) {
          const before = i < cuts.length ? overlapLength(part, secret.value) : 0;
          if (before > 0) part = part.slice(0, -before) + markerOf(secret);
          const after = i > 0 ? overlapLength(secret.value, part) : 0;
          if (after > 0) part = markerOf(secret) + part.slice(after);
        }
        return part + (cuts[i] ?? "");
      })
      .join("");
  }

  /**
   * Replaces secrets in a terminal's rows with `*`, even across line wraps and colours. Each row keeps its
   * width.
   */
  maskRows(rows: string[]): string[] {
    const matches = this.#longest === 0 ? [] : this.#matches(rows.join("").replace(/\x1b\[[\d;]*m/g, ""));
    if (matches.length === 0) return rows;
    const hidden = new Set(
      matches.flatMap(({ at, variant }) => Array.from({ length: variant.text.length }, (_, i) => at + i)),
    );
    let offset = 0;
    return rows.map((row) =>
      row.replace(COLOUR_OR_CHARACTER, (piece) => (piece.length === 1 && hidden.has(offset++) ? "*" : piece)),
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

export function fingerprintFile(store: Store, task: string): string {
  return path.join(store.folder, "secrets", task);
}

/**
 * Appends new secrets' fingerprints to the task's file, and loads those that only the file has. The task's work
 * may hold a secret that the person has since replaced, and a restart must not forget it.
 */
export async function syncFingerprints(secrets: Secrets, store: Store, task: string): Promise<void> {
  const file = fingerprintFile(store, task);
  const text = existsSync(file) ? await readFile(file, "utf8") : "";
  const stored = text.split("\n").flatMap((line): Fingerprint[] => {
    // A crash may have cut a line short.
    const { data } = FingerprintLine.safeParse(line.split(" "));
    return data ? [{ name: data[0], length: data[1], hint: data[2], digest: data[3] }] : [];
  });
  const known = new Map(secrets.fingerprints(task).map((print) => [print.digest, print]));
  const onlyStored = stored.filter(({ digest }) => !known.has(digest));
  secrets.loadFingerprints(task, onlyStored);
  for (const { digest } of stored) known.delete(digest);
  if (known.size === 0) return;
  const lines = Array.from(
    known.values(),
    ({ name, length, hint, digest }) => `\n${name} ${length} ${hint} ${digest}`,
  );
  await mkdir(path.dirname(file), { recursive: true });
  await appendFile(file, lines.join(""), { mode: 0o600 });
}

const markerOf = ({ name }: Secret): string => `[secret ${name}]`;

const digestOf = (key: string, text: string): string => createHmac("sha256", key).update(text).digest("hex");

function hashAt(text: string, at: number): number {
  return (
    (text.charCodeAt(at) * 7919 + text.charCodeAt(at + 3) * 251 + text.charCodeAt(at + MIN_LENGTH - 1)) &
    0xffff
  );
}

/** The length of the longest suffix of `first` that is a prefix of `second`, or 0 if it is too short to matter. */
function overlapLength(first: string, second: string): number {
  if (second.length < MIN_LENGTH) return 0;
  const start = second.slice(0, MIN_LENGTH);
  const earliest = first.length - second.length;
  for (let at = first.indexOf(start, earliest); at >= 0; at = first.indexOf(start, at + 1))
    if (second.startsWith(first.slice(at))) return first.length - at;
  return 0;
}

/** A value as programs commonly write it: as it is, escaped, as bytes, in hex and in base64. */
function variantsOf(value: string): string[] {
  const bytes = Buffer.from(value);
  const json = JSON.stringify(value).slice(1, -1);
  // Inside a longer text, a value starts at any of three offsets, and its neighbours share the characters at its ends.
  const base64 = [0, 1, 2].map((offset) =>
    Buffer.concat([Buffer.alloc(offset), bytes])
      .toString("base64")
      .slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3)),
  );
  const variants = [
    ...[value, json, json.replaceAll("/", "\\/"), value.replace(/\\n/g, "\n")],
    encodeURIComponent(value.toWellFormed()),
    new URLSearchParams({ v: value }).toString().slice("v=".length),
    ...[bytes, Buffer.from(value, "utf16le").subarray(0, -1)].map((each) => each.toString("latin1")),
    bytes.toString("hex"),
    ...base64.flatMap((text) => [text, text.replaceAll("+", "-").replaceAll("/", "_")]),
  ];
  return [...new Set(variants)].filter((text) => text.length >= MIN_LENGTH);
}

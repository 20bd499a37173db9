import path from "node:path";
import { setImmediate as breathe } from "node:timers/promises";
import { decodeText } from "../../base/encoding.ts";
import { parseDotenv } from "../../base/formats.ts";
import { type IncludedFile, isDotenv } from "../environment/included-files.ts";
import {
  isOrdinaryName,
  isUnlabelledToken,
  looksRandom,
  mentionsSecret,
  type NamedValue,
  partsOf,
  secretsByShape,
  secretsInAddresses,
  secretsOf,
} from "./by-name.ts";
import { secretsByRule } from "./by-rule.ts";

// Finds the secrets in a file of any format. Import it lazily, since it loads secretlint.

/** Text is scanned in slices, yielding to the event loop between them. They overlap by the length of a long key. */
const SLICE = 64 * 1024;
const OVERLAP = 12 * 1024;
const MAX_PARSED_LENGTH = 128 * 1024;

/** Source code, where an unquoted value is an expression. */
const SOURCE =
  /\.([cm]?[jt]sx?|py|rb|php|go|rs|java|kts?|swift|cs|c|cc|cpp|h|m|dart|exs?|lua|pl|scala|gradle)$/;
/** A name and its `=`, `:`, `=>` or `:=`, perhaps with a type between. `define("NAME", …)` has a comma. */
const ASSIGNED =
  /(?<![\w.-])([A-Za-z_][\w.-]{0,99})["'\]]{0,2}[ \t]*(?::[ \t]*[&\w]{1,20}[ \t]+=|=>|:=|[:=]|(?<=[A-Z]["']),)(?:\s{0,80}(?=["'`])|[ \t]*)/g;
/** A quick first test, since a large file has millions of names. */
const CANDIDATE_NAME = /secret|pass|pw|pat|auth|bearer|cred|salt|pepper|sig|mnemonic|token|key|hook/i;
const QUOTED =
  /[a-z@]?(?:"""([^]{0,8000}?)"""|"((?:\\.|[^"\\\n]){0,8000})"|'([^'\n]{0,8000})'|`([^`]{0,8000})`)/y;
const REST_OF_LINE = /[^\r\n]{0,8000}/y;
const UP_TO_SEPARATOR = /[^\s;&,"'<]{0,8000}/y;
const NAME_AND_VALUE = [
  // XML elements, attributes and property lists.
  /<([\w.:-]{1,100})(?:\s[^<>]{0,200})?>\s*(?:<!\[CDATA\[)?([^<>]{1,8000}?)(?:\]\]>)?<\//g,
  /\b(?:key|name)="([^"]{1,100})"(?:\s+value="|>)([^"<]{1,8000})/gi,
  /<key>([^<]{1,100})<\/key>\s*<string>([^<]{1,8000})/g,
  // .netrc, and formats that have only a space between name and value.
  /(?:^|\blogin\s+\S+\s+|\bmachine\s+\S+\s+)[ \t]*(password)\s+"?([^\s"=:][^\s"]*)/gm,
  /^[ \t]*(?:#define |set |ENV )?([\w.-]{1,100})[ \t]+"?([^\s"=:][^\s";]*)"?;?[ \t\r]*$/gm,
];
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^]{20,10000}?-----END [A-Z ]+-----/g;
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

/** Stops early once it has found more than `limit`, and then returns `limit + 1` of them. */
export async function secretsInFile(
  { path: file, content }: Pick<IncludedFile, "path" | "content">,
  limit: number,
): Promise<NamedValue[]> {
  const text = decodeText(content);
  const name = path.posix.basename(file);
  const isNamedSecret = mentionsSecret(file);
  if (text.includes("\0")) {
    // Identify a binary key by bytes from its middle, since all keys of a format start alike.
    const isKey = isNamedSecret || /\.(p12|pfx|jks|keystore|der|kdbx)$/.test(name);
    const bytes = content.subarray(Math.floor(content.length / 2) - 16).subarray(0, 32);
    return isKey && new Set(bytes).size > 16 ? [[name, bytes.toString("latin1")]] : [];
  }

  const names = new Map<string, string>();
  const add = (found: NamedValue[]): void => {
    for (const [key, value] of found) if (value.length >= 8 && !names.has(value)) names.set(value, key);
  };
  const whole = text.trim();
  if (
    whole.length <= OVERLAP &&
    (isNamedSecret ? /^(?![{[<]|[\w.-]+=[^=])\S+$/ : /^[\w+/.~:-]+=*$/).test(whole)
  ) {
    const stem = name.replace(/(?<=.)\.\w+$/, (ending) => (mentionsSecret(ending) ? ending : ""));
    add(secretsOf(stem, whole, true));
    if (isNamedSecret && !isOrdinaryName(stem)) add(secretsOf("password", whole));
  }
  for (const entry of isDotenv(file) ? Object.entries(parseDotenv(text)) : []) {
    if (names.size > limit) break;
    add(secretsOf(...entry));
    if (isUnlabelledToken(...entry)) add([entry]);
  }
  if (name.endsWith("pgpass"))
    add(Array.from(text.matchAll(/^(?:[^:\n]*:){4}(.+)/gm), ([, value = ""]) => ["password", value]));
  add(await inDocument(name, text, isNamedSecret));
  for (let at = 0; at < text.length && names.size <= limit; at += SLICE) {
    const end = at + SLICE + OVERLAP;
    // Finish the line, or the start of a value that is cut would count as another secret.
    const [restOfLine = ""] = text.slice(end, end + OVERLAP).split("\n", 1);
    add(await secretsInText(text.slice(at, end + restOfLine.length), SOURCE.test(name), isNamedSecret));
    await breathe();
  }
  return Array.from(names, ([value, key]): NamedValue => [key, value]).slice(0, limit + 1);
}

/** Matches by name come first, since a secret is shown under the first name that it gets. */
export async function secretsInText(
  text: string,
  isSource = false,
  amongSecrets = false,
): Promise<NamedValue[]> {
  const pairs = [...assignments(text, isSource, amongSecrets)];
  for (const pattern of NAME_AND_VALUE)
    for (const [, name = "", value = ""] of text.matchAll(pattern))
      if (!isSource || looksRandom(value))
        pairs.push(
          [name, value],
          [name, value.replace(/&(\w+);/g, (all, entity: string) => ENTITIES[entity] ?? all)],
        );
  return [
    ...pairs.flatMap(([name, value]) => secretsOf(name, value, amongSecrets)),
    ...secretsInAddresses(text),
    ...(text.match(PRIVATE_KEY) ?? []).flatMap(partsOf).map((piece): NamedValue => ["PRIVATE_KEY", piece]),
    ...(await secretsByRule(text)),
    ...secretsByShape(text),
  ];
}

function* assignments(text: string, isSource: boolean, amongSecrets: boolean): Generator<NamedValue> {
  let budget = 4 * text.length;
  for (const { 0: opening, 1: name = "", index } of text.matchAll(ASSIGNED)) {
    if (!amongSecrets && !CANDIDATE_NAME.test(name)) continue;
    QUOTED.lastIndex = REST_OF_LINE.lastIndex = UP_TO_SEPARATOR.lastIndex = index + opening.length;
    const quoted = QUOTED.exec(text)?.slice(1).join("");
    if (quoted !== undefined) {
      yield [name, quoted];
      if (quoted.includes("\\")) yield [name, quoted.replace(/\\(["\\/])/g, "$1")];
      continue;
    }
    const before = text.slice(Math.max(0, index - 200), index);
    if (isSource && !before.endsWith(";")) continue;
    // In the middle of a line, as in a connection string, a value ends at the next separator.
    const startsLine = /^[ \t]*(export |- |\/\/\S+:)?$/.test(before.slice(before.lastIndexOf("\n") + 1));
    const value = (startsLine ? REST_OF_LINE : UP_TO_SEPARATOR).exec(text)?.[0].replace(/\s[#;].*/, "") ?? "";
    if (/^[[{|>]/.test(value) && !/^.[\w!-/]\S*$/.test(value)) continue;
    // Bound the total, or nested assignments would take quadratic time.
    if ((budget -= value.length) < 0) return;
    // A multi-line key is found whole by `PRIVATE_KEY`.
    if (!/^["']|^-----BEGIN/.test(value)) yield [name, value];
  }
}

/** What only a parser sees in JSON and YAML: lists, blocks of text, and the section that a value is in. */
async function inDocument(name: string, text: string, amongSecrets: boolean): Promise<NamedValue[]> {
  if (text.length > MAX_PARSED_LENGTH || !/\.(json\w?|ya?ml)$/.test(name)) return [];
  const { parseAllDocuments } = await import("yaml");
  const walk = (node: unknown, key: string, among: boolean): NamedValue[] => {
    if (typeof node === "string") return secretsOf(key, node, among);
    if (Array.isArray(node)) return node.flatMap((item) => walk(item, key, among));
    if (typeof node !== "object" || node === null) return [];
    const label = "name" in node && typeof node.name === "string" ? node.name : undefined;
    const isSection = among || mentionsSecret(key) || ("kind" in node && node.kind === "Secret");
    return Object.entries(node).flatMap(([inner, value]) =>
      walk(value, inner === "value" ? (label ?? key) : inner, isSection),
    );
  };
  try {
    return parseAllDocuments(text, { schema: "failsafe", logLevel: "silent" }).flatMap((document) =>
      walk(document.toJS(), "", amongSecrets),
    );
  } catch {
    // A file that does not parse is still read as plain text.
    return [];
  }
}

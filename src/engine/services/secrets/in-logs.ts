// Masks an application's own secrets in its log. A log is mostly prose, so a value that is only secret by its name
// is masked at that spot, however short it is, and nowhere else.
import { setImmediate as breathe } from "node:timers/promises";
import { isSecret, isWords, looksRandom, secretsByShape, secretsInAddresses } from "./by-name.ts";
import { Secrets } from "./secrets.ts";

/** The rules run on this much text at a time, yielding to the event loop in between. */
const SLICE = 32 * 1024;

/** A name and its `=`, `:` or `=>`, also in escaped JSON; an OTLP attribute; an option; an XML element. */
const NAME =
  /(?<![\w./-])(?:-{0,2}([A-Za-z_][\w.-]{0,99})(?:\\{0,3}["']|\]){0,2}(?: ?(?:=>|=(?!=)|:(?!:))|(?<="), ?"value":(?:\{"\w+":)?)|--([a-z][\w-]{0,99}) (?!-)|(?<=<)([A-Za-z][\w.-]{0,99})>)[ \t]{0,20}/g;
const CANDIDATE_NAME = /secret|pass|pw|pat$|auth|bearer|cred|salt|pepper|sig|mnemonic|token|key|cookie/i;
/** What comes before a value: a list's bracket, a quote, and a header's scheme. */
const OPENING =
  /(?:\[ ?(?=\\*["']|Bearer |Basic ))?(?:b?(\\{0,3}["'`]))?((?:Bearer|Basic|Token|ApiKey|Bot) +)?/iy;
const END_OF_BARE = /\s|[&;,](?=[\w.-]+[=:])|\\*["'`]|\\[nr]|<\/|$/;
const MAX_VALUE_LENGTH = 4000;
/** A value may hold further names, so checking each in full would take quadratic time. */
const MAX_CHECKED_LENGTH = 100;
/** No value, or one that is hidden already. */
const NO_VALUE =
  /^(\W*|null|nil|none|undefined|true|false|\[?(redacted|filtered|hidden|masked)\]?|\[(secret|object)\b.*)$/i;
/** A structure, code that a stack trace quotes, or the cause of an error. */
const EXPRESSION = /^[[{(]|^[a-z_.]+[([](\D*|\d)$|^[a-z.]+(Error|Exception)$/i;
/** What messages say after "password:" or "Bearer". */
const STATUS_WORD =
  /^(required|missing|invalid|incorrect|wrong|expired|empty|mismatch|changed|set|unset|ok|yes|no|token|auth\w*|credentials)$/i;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const URL_PASSWORD = /(?<=:\/\/[^\s/:@]{0,200}:)(?!\d+[?#])[^\s/"]{1,500}(?=@)/g;
const BEARER = /(?<=\bBearer )[\w.~+/-]{8,}=*/g;
/** Also a key whose end was cut off. */
const PRIVATE_KEY =
  /-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^]{0,10000}?-----END [A-Z ]+-----|(?:(?:\s|\\[nr]){1,20}[\w+/=]{16,})+)/g;
const PORT_BEFORE_QUERY = /(?<=:\d{1,5})(?=[?#])/g;
const LINE_AND_COLUMN = /(?<=\.[cm]?[jt]sx?)(:\d+){1,2}\b/g;

interface Logged {
  message: string;
  stack: string | null;
}

/** `known` go first, since masking a part of one would leave the rest unrecognisable. */
export async function maskLog<Entry extends Logged>(entries: Entry[], known?: Secrets): Promise<Entry[]> {
  const masked: Entry[] = [];
  for (const slice of slicesOf(entries)) {
    const found = await secretsIn(slice.map(({ message, stack }) => `${message}\n${stack ?? ""}`).join("\n"));
    const mask = (text: string): string => maskByName(found.mask(maskBySyntax(known?.mask(text) ?? text)));
    for (const entry of slice)
      masked.push({ ...entry, message: mask(entry.message), stack: entry.stack && mask(entry.stack) });
    await breathe();
  }
  return masked;
}

function* slicesOf<Entry extends Logged>(entries: Entry[]): Generator<Entry[]> {
  let [from, length] = [0, 0];
  for (const [at, { message, stack }] of entries.entries()) {
    length += message.length + (stack?.length ?? 0);
    if (length < SLICE && at < entries.length - 1) continue;
    yield entries.slice(from, at + 1);
    [from, length] = [at + 1, 0];
  }
}

/** The secrets that are recognized without a name. */
async function secretsIn(text: string): Promise<Secrets> {
  const { secretsByRule } = await import("./by-rule.ts");
  // A stack frame's URL names a script, and a UUID in a URL is usually a record's id.
  const addresses = text
    .replace(LINE_AND_COLUMN, " ")
    .replace(PORT_BEFORE_QUERY, "/")
    .replace(URL_PASSWORD, "*");
  const inAddresses = secretsInAddresses(addresses);
  const secrets = new Secrets();
  for (const [name, value] of [...(await secretsByRule(text)), ...secretsByShape(text), ...inAddresses])
    if (!UUID.test(value)) secrets.learn(name, value);
  return secrets;
}

function maskBySyntax(text: string): string {
  return text
    .replace(PRIVATE_KEY, "[secret PRIVATE_KEY]")
    .replace(URL_PASSWORD, "[secret password]")
    .replace(BEARER, (token) => (isProse(token) ? token : "[secret token]"));
}

function maskByName(text: string): string {
  let [masked, from] = ["", 0];
  for (const { 0: lead, 1: field, 2: option, 3: element, index } of text.matchAll(NAME)) {
    const name = field ?? option ?? element ?? "";
    if (index < from || !CANDIDATE_NAME.test(name)) continue;
    OPENING.lastIndex = index + lead.length;
    const [opening = "", quote, scheme] = OPENING.exec(text) ?? [];
    const start = index + lead.length + opening.length;
    const rest = text.slice(start, start + MAX_VALUE_LENGTH);
    const marker = `[secret ${name.replace(/\W/g, "_")}]`;
    if (/cookie$/i.test(name)) {
      const cookies = /^[^\n"']*/.exec(rest)?.[0] ?? "";
      const hidden = cookies.replace(/(?<==)[^\s;,\\]+/g, (value) => (looksRandom(value) ? marker : value));
      if (hidden !== cookies)
        [masked, from] = [masked + text.slice(from, start) + hidden, start + cookies.length];
      continue;
    }
    const value = quote ? upToQuote(rest, quote) : bareValue(rest);
    // "Invalid token: expired" is a sentence, and "token=expired" is not. Nor is a lone word where a password goes.
    const isLogin = scheme
      ? /^authorization$/i.test(name)
      : /passw/i.test(name) && !/^:? +[a-z]/i.test(rest.slice(value.length));
    const isSentence =
      (scheme !== undefined || lead.endsWith(" ")) && (isLogin ? STATUS_WORD.test(value) : isProse(value));
    const isText = !quote && (isSentence || EXPRESSION.test(value));
    if (isText || !isLoggedSecret(name, value.slice(0, MAX_CHECKED_LENGTH))) continue;
    [masked, from] = [masked + text.slice(from, start) + marker, start + value.length];
  }
  return masked + text.slice(from);
}

/** The text up to the closing quote, or to the end of the line if the entry was truncated. */
function upToQuote(text: string, quote: string): string {
  let end = 0;
  while (end < text.length && text[end] !== "\n" && !text.startsWith(quote, end))
    end += text[end] === "\\" ? 2 : 1;
  return text.slice(0, end);
}

function bareValue(text: string): string {
  return text.slice(0, text.search(END_OF_BARE)).replace(/[.,;:)\]}]{1,8}$/, "");
}

const isProse = (value: string): boolean => !/[\d@-]/.test(value) && isWords(value);

function isLoggedSecret(name: string, value: string): boolean {
  if (NO_VALUE.test(value) || !isSecret(name, value)) return false;
  // Counts, as in `pass=3` and `max_tokens=4096`.
  if (/^[\d.]+$/.test(value) && (value.length < 4 || /tokens$/i.test(name))) return false;
  // A name such as `key` usually holds an id, so it needs a random value. A name such as `password` needs none.
  return isSecret(name, "word") || (looksRandom(value) && !UUID.test(value));
}

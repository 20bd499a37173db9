// Text as search terms. Files and queries go through the same steps, so their terms meet.

const WORD = /[\w\u00c0-\u1fff\u3040-\ud7ff]+/g;
const PART =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|\p{Lu}+(?!\p{Ll})\d*|\p{Lu}?[\p{Ll}\p{M}]+\d*|[\p{Lo}\p{M}]+|\d+/gu;
const MAX_WORD_LENGTH = 80;
const MAX_REMEMBERED = 200_000;

const STOP_WORDS = new Set(
  `an and are as at be been but by can could do does for from had has have if in into is it its me my no not of on
  or so than that the their then there these they this to was we were when which will with would you your
  self def const var let return`.split(/\s+/),
);

const remembered = new Map<string, string[]>();

/** `parseHTTPHeaders` gives itself, `pars`, `http` and `header`. */
export function termsOf(text: string): string[] {
  const terms: string[] = [];
  for (const word of text.match(WORD) ?? []) {
    let split = remembered.get(word);
    if (!split) {
      if (remembered.size >= MAX_REMEMBERED) remembered.clear();
      // A slice of a string keeps the whole file alive.
      const copy = Buffer.from(word).toString();
      remembered.set(copy, (split = termsOfWord(copy)));
    }
    for (const term of split) terms.push(term);
  }
  return terms;
}

export function partsOf(word: string): string[] {
  return word.match(PART) ?? [];
}

function termsOfWord(word: string): string[] {
  const parts = partsOf(word).map((part) => part.toLowerCase());
  const isTerm = (part: string): boolean =>
    part.length > 1 ? part.length <= MAX_WORD_LENGTH && !STOP_WORDS.has(part) : part >= "\u3040";
  const whole = parts.length > 1 && word.length <= MAX_WORD_LENGTH ? [stem(parts.join(""))] : [];
  return [...whole, ...parts.filter(isTerm).map(stem)];
}

/** Takes off the endings of English plurals and verbs. */
function stem(word: string): string {
  if (word.length <= 3) return word;
  const singular = word.replace(/ies$/, "y").replace(/(?<![sui])s$/, "");
  const root = singular.replace(/(?<=.{3})(ing|ed)$/, "");
  return (root === singular ? root : root.replace(/([bgmnprt])\1$/, "$1")).replace(/(?<=.{3})e$/, "");
}

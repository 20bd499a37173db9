// Limits on what is sent with a message. The schemas are in values.ts, so that a command need not load zod.

/** Before the engine scales it down. Once encoded, it still fits in one request to the engine. */
export const MAX_IMAGE_BYTES = 24_000_000;
export const MAX_IMAGES = 5;
export const MAX_ADDRESSES = 50;
export const MAX_ADDRESS_LENGTH = 2000;

/** The web addresses in a text, without the sentence's punctuation. Lines quoted with `>` are someone else's. */
export function addressesIn(typed: string): string[] | undefined {
  const found = typed.replace(/^[ \t]*>.*/gm, "").match(/\bhttps?:\/\/[^\s<>"`]+/gi);
  const short = found?.filter(({ length }) => length <= MAX_ADDRESS_LENGTH);
  return short && [...new Set(short.map(withoutPunctuation))].slice(0, MAX_ADDRESSES);
}

function withoutPunctuation(address: string): string {
  const count = (mark: string): number => address.split(mark).length;
  const closesOuter = address.endsWith(")") && count(")") > count("(");
  return closesOuter || /[.,;:!?'*\]]$/.test(address) ? withoutPunctuation(address.slice(0, -1)) : address;
}

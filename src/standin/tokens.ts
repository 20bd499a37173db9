const BYTES_PER_TOKEN = 4;

/** Images are not decoded, so each costs what a large one would. */
export const IMAGE_TOKENS = 1600;

/** Not the real tokenizer, but the same everywhere, so that usage adds up. */
export function countTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

/** The longest run of whole characters that fits. */
export function firstTokens(text: string, tokens: number): string {
  if (countTokens(text) <= tokens) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(tokens * BYTES_PER_TOKEN));
  return text.slice(0, read);
}

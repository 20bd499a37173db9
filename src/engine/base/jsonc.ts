import { parse, type ParseError } from "jsonc-parser";

/** JSON as people write it: with comments, trailing commas or a byte order mark. `badLine` has the first fault. */
export function parseJsonc(
  written: string,
  { allowEmptyContent = false } = {},
): { value: unknown; badLine?: number } {
  const text = written.replace(/^\ufeff/, "");
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true, allowEmptyContent });
  return { value, badLine: errors[0] && text.slice(0, errors[0].offset).split("\n").length };
}

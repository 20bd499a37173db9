import { printable } from "../../../../protocol/text.ts";

/** Marks every line of someone else's text, so that nothing in it can end the quotation or open a tag of the prompt. */
export function quoted(text: string): string {
  return printable(text.replace(/\r\n?/g, "\n").trimEnd())
    .replace(/<(?=[\s/]*(project|goal|instruction|pitwall|earlier)\b)/gi, "&lt;")
    .replace(/^/gm, "> ");
}

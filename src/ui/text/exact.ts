import { printable } from "../../protocol/text.ts";
import { expandTabs } from "./lines.ts";

const INVISIBLE = /[\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}\u2800]|[^\P{Zs} ]/gu;
/** Letters that pass for Latin ones. */
const TWINS =
  /[\p{sc=Cyrillic}\p{sc=Greek}\p{sc=Armenian}\p{sc=Cherokee}\p{sc=Lisu}\u0131\u01c0-\u01c3\u0237\u0250-\u02ff\u1d00-\u1d7f]/gu;
/** Dashes, quotes, slashes and dots that pass for those which a shell reads, and marks that hide on a letter. */
const SIGNS = /[\p{P}\p{Sm}\p{Sk}\p{Mn}\u2500-\u257f]/u;

function spelt(character: string): string {
  return `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`;
}

export function speltInAscii(text: string): string {
  return text.replace(/[^\0-\x7f]/gu, spelt);
}

/**
 * The lines of a text that the person must judge: what cannot be seen, or could be taken for something else, is
 * spelt out. Prose keeps its punctuation, and words that are wholly of another alphabet.
 */
export function exactLines(text: string, kind: "code" | "prose"): string[] {
  const visible = printable(text).replace(INVISIBLE, spelt);
  const plain =
    kind === "prose"
      ? visible.replace(/\p{L}+/gu, (word) => (/[a-z]/i.test(word) ? word.replace(TWINS, spelt) : word))
      : visible
          .replace(TWINS, spelt)
          .replace(/[^\0-\x7f]/gu, (sign) =>
            SIGNS.test(sign) || sign.normalize("NFKC") !== sign ? spelt(sign) : sign,
          );
  return plain.split("\n").map(expandTabs);
}

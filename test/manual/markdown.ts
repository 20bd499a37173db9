import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { assetPath } from "../../src/assets.ts";

export const GENERATED = /(?<=<!-- prettier-ignore-start -->\n)[^]*(?=<!-- prettier-ignore-end -->)/;

/** Holds the generated part of a page of docs/ to these blocks. */
export async function expectPage(name, blocks) {
  const file = assetPath("docs", name);
  const page = readFileSync(file, "utf8");
  expect(page).toMatch(GENERATED);
  await expect(page.replace(GENERATED, () => `\n${blocks.join("\n\n")}\n\n`)).toMatchFileSnapshot(file);
}

export const code = (text) => `\`${text}\``;
export const prose = (text) =>
  text.replace(/`[^`]*`|[*<]/g, (part) => (part.length > 1 ? part : `\\${part}`));
export const sentence = (text) => prose(text[0].toUpperCase() + text.slice(1)) + ".";
export const table = (head, rows) =>
  [head, head.map(() => "-"), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`)
    .join("\n");

/** A JSON Schema's type, in words. */
export function typeOf(schema) {
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(", ");
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map(code).join(", ");
  if (schema.properties) return code(`{ ${Object.keys(schema.properties).join(", ")} }`);
  if (schema.type === "array") return `list of ${typeOf(schema.items)}`;
  return [schema.type].flat().join(", ");
}

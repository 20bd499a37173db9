import { headline } from "../../../protocol/text.ts";
import { plainText } from "../../base/encoding.ts";

const MAX_DESCRIPTION_LENGTH = 120;
const UNDERSTOOD = ["description", "argument-hint", "arguments", "name", "disable-model-invocation"];

export interface Template {
  body: string;
  /** Empty unless the front matter has one. */
  description: string;
  hint: string;
  /** Names for the arguments, in order. */
  parameters: string[];
  /** Keys of the front matter that have no effect here. */
  ignored: string[];
}

/** A command's Markdown file, with or without front matter. */
export function parseTemplate(bytes: Buffer): Template {
  const text = plainText(bytes).trim().toWellFormed();
  const [header = "", lines = ""] = /^---[^\S\n]*\n([^]*?\n)??---[^\S\n]*(?:\n|$)/.exec(text) ?? [];
  const fields = fieldsIn(lines);
  const brief = (key: string): string => headline(fields.get(key) ?? "", MAX_DESCRIPTION_LENGTH);
  return {
    body: text.slice(header.length).trim(),
    description: brief("description"),
    hint: brief("argument-hint"),
    parameters: fields.get("arguments")?.match(/[A-Za-z_][\w-]*/g) ?? [],
    ignored: [...fields.keys()].filter((key) => !UNDERSTOOD.includes(key)),
  };
}

/** Each value as one line of text. A YAML parser would refuse the usual `argument-hint: [file] [line]`. */
function fieldsIn(header: string): Map<string, string> {
  const entries = header.matchAll(/^([\w-]+)[^\S\n]*:(.*(?:\n+(?:[^\S\n]|- ).*)*)/gm);
  return new Map(
    Array.from(entries, ([, key = "", value = ""]) => [
      key.toLowerCase(),
      value
        .replace(/^[^\S\n]*[>|][+-]?[^\S\n]*\n/, "")
        .replace(/\s+/g, " ")
        .trim()
        .replace(/^(["'])(.*)\1$/, "$2"),
    ]),
  );
}

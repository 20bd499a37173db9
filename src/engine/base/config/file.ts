// Reads and edits an agent.config.json, with errors that name the line.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { distance } from "fastest-levenshtein";
import {
  applyEdits,
  createScanner,
  findNodeAtLocation,
  getNodeValue,
  modify,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import { z } from "zod";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { readTextFile } from "../encoding.ts";
import { editTextFile } from "../replace-file.ts";
import { ConfigFile } from "./schema.ts";

/** The parser is recursive, so deep nesting would overflow the stack. */
const MAX_DEPTH = 64;
const MAX_KEY_SHOWN = 200;

/** A file that does not exist, or holds only comments, is an empty config. `digest` is for `pitwall trust`. */
export function readConfig(file: string): { values: ConfigFile; digest: string } {
  const text = (existsSync(file) ? readTextFile(file) : "").replace(/\r\n?/g, "\n");
  const problemAt = (offset: number, problem: string): Failure =>
    new UsageError(`${file}:${text.slice(0, offset).split("\n").length}: ${problem}`);

  if (text.includes("\0"))
    throw problemAt(0, "this is not UTF-8, or UTF-16 with a byte order mark. Save it as UTF-8.");
  const tooDeep = tooDeepAt(text);
  if (tooDeep !== undefined) throw problemAt(tooDeep, `brackets are nested more than ${MAX_DEPTH} deep.`);
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) throw problemAt(errors[0].offset, describeSyntax(errors[0], text));
  const repeated = tree && repeatedKey(tree);
  if (repeated) throw problemAt(repeated.offset, `"${String(repeated.value)}" is set twice. Keep one.`);

  const parsed = ConfigFile.safeParse(tree ? getNodeValue(tree) : {});
  if (parsed.success) return { values: parsed.data, digest: createHash("sha256").update(text).digest("hex") };
  const { path, problem } = describeIssue(parsed.error.issues[0]);
  const node = tree && findNodeAtLocation(tree, path);
  throw problemAt((node?.parent?.type === "property" ? node.parent : node)?.offset ?? 0, problem);
}

/** What a file sets at one key, if anything. */
export function readConfigKey(file: string, key: (string | number)[]): unknown {
  return key.reduce<unknown>(
    (part, name) => (part as Record<string, unknown> | undefined)?.[name],
    readConfig(file).values,
  );
}

/** Sets one key and keeps the comments. `undefined` removes the key, and an index of -1 appends to a list. */
export function writeConfigKey(file: string, key: (string | number)[], value: unknown): void {
  // Reading first means that an invalid file gets its usual error, and is not edited.
  if (readConfigKey(file, key) === value) return;
  const formattingOptions = { insertSpaces: true, tabSize: 2 };
  editTextFile(file, (text) => applyEdits(text, modify(text, key, value, { formattingOptions })));
}

export function homeOf(env: Environment): string {
  return env.HOME || os.homedir();
}

/** `~/` stands for the home folder. */
export function resolvePath(written: string, folder: string, home: string): string {
  return written.startsWith("~/") ? path.join(home, written.slice(2)) : path.resolve(folder, written);
}

/** The instruction files and command folders for a project. Only the person's own config can name them. */
export function personalPaths(
  configFile: string,
  root: string,
  home: string,
): Record<"instructions" | "commands", string[]> {
  const { instructions = [], commands = [], projects } = readConfig(configFile).values;
  const folder = path.dirname(configFile);
  return {
    instructions: [
      ...instructions.map((file) => resolvePath(file, folder, home)),
      ...(projects?.[root]?.instructions ?? []).map((file) => resolvePath(file, root, home)),
    ],
    commands: ["commands", ...commands].map((written) => resolvePath(written, folder, home)),
  };
}

/** The offset of the first bracket that opens one level too many. */
function tooDeepAt(text: string): number | undefined {
  const scanner = createScanner(text, true);
  for (let depth = 0; scanner.getPosition() < text.length;) {
    scanner.scan();
    const first = text.charAt(scanner.getTokenOffset());
    depth = Math.max(0, depth + Number(/[[{]/.test(first)) - Number(/[\]}]/.test(first)));
    if (depth > MAX_DEPTH) return scanner.getTokenOffset();
  }
  return undefined;
}

function describeSyntax({ error, offset, length }: ParseError, text: string): string {
  const problem = printParseErrorCode(error)
    .replace(/\B[A-Z]/g, " $&")
    .toLowerCase();
  const found = text.slice(offset, offset + Math.min(length, 40));
  const hint = /^['‘“\w]/.test(found) ? ' Keys and strings take straight double quotes (").' : "";
  return `not valid JSON: ${problem} at ${found ? `\`${found}\`` : "the end of the file"}.${hint}`;
}

/** JSON silently keeps the last of two equal keys, which could drop a list of deny rules. */
function repeatedKey(node: Node): Node | undefined {
  const children = node.children ?? [];
  const keys = node.type === "object" ? children.map((property) => property.children?.[0]) : [];
  const seen = new Set<unknown>();
  const repeated = keys.find((key) => seen.size === seen.add(key?.value).size);
  return repeated ?? children.map(repeatedKey).find(Boolean);
}

function describeIssue(issue: z.core.$ZodIssue | undefined): { path: (string | number)[]; problem: string } {
  const path = (issue?.path ?? []).filter((part) => typeof part !== "symbol");
  if (issue?.code !== "unrecognized_keys") {
    const problem = issue?.message
      .replace(/^Invalid \w+: /, "")
      .replace(/^\w/, (first) => first.toLowerCase());
    return {
      path,
      problem: `${path.length > 0 ? `"${path.join(".")}"` : "the config"} is wrong: ${problem ?? ""}.`,
    };
  }
  const [key = ""] = issue.keys;
  const name = [...path, key].join(".").slice(0, MAX_KEY_SHOWN);
  const likely = likelyKey(name);
  const hint = !likely
    ? "docs/config.md lists the keys."
    : likely === name
      ? "Write it as nested objects."
      : `Did you mean "${likely}"?`;
  return { path: [...path, key], problem: `unknown key "${name}". ${hint}` };
}

/** The nearest known key, which may belong in another section. */
function likelyKey(name: string): string | undefined {
  const last = (key: string): string => key.slice(key.lastIndexOf(".") + 1);
  const gap = (a: string, b: string): number => distance(a.toLowerCase(), b.toLowerCase());
  return keysOf(ConfigFile)
    .map((key) => ({ key, gap: Math.min(gap(name, key), gap(last(name), last(key)) + 1) }))
    .filter(({ gap }) => gap <= Math.max(2, last(name).length / 2))
    .sort((a, b) => a.gap - b.gap)[0]?.key;
}

function keysOf(schema: z.ZodObject, prefix = ""): string[] {
  return Object.entries(schema.shape).flatMap(([key, value]: [string, unknown]) => {
    let inner = value;
    while (inner instanceof z.ZodOptional || inner instanceof z.ZodNullable) inner = inner.unwrap();
    return [prefix + key, ...(inner instanceof z.ZodObject ? keysOf(inner, `${prefix}${key}.`) : [])];
  });
}

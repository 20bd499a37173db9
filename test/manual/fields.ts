// Reads the fields of an interface or an object literal from the source, with their doc comments.
import { readFileSync } from "node:fs";
import ts from "typescript";
import { z } from "zod";
import { assetPath } from "../../src/assets.ts";
import { TASK_MODES } from "../../src/protocol/kinds.ts";
import { PROVIDER_NAMES } from "../../src/protocol/providers.ts";
import { TASK_STATES, WAITS } from "../../src/protocol/state.ts";
import { ApprovalMode } from "../../src/protocol/values.ts";
import { code, prose, table, typeOf } from "./markdown.ts";

/** Types that are spelt out. */
const UNIONS = {
  TaskState: TASK_STATES,
  TaskMode: TASK_MODES,
  Wait: WAITS,
  ApprovalMode: ApprovalMode.options,
  ProviderName: PROVIDER_NAMES,
};

/** Types whose names would tell a reader nothing. */
const PLAIN = {
  KindName: "string",
  'Program["name"]': "string",
  'Proof["verdict"]': "string",
  'Evidence["size"]': "object",
  Record: "object",
};

function find(node, fits) {
  return fits(node) ? node : ts.forEachChild(node, (child) => find(child, fits));
}

function declarationOf(file, name) {
  const text = readFileSync(assetPath("src", file), "utf8");
  return find(
    ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true),
    (node) => (ts.isInterfaceDeclaration(node) || ts.isVariableDeclaration(node)) && node.name.text === name,
  );
}

/** A TypeScript type, in the words that `typeOf` has for a schema. */
function wordsFor(type) {
  const text = type.getText();
  if (ts.isUnionTypeNode(type)) return type.types.map(wordsFor).join(", ");
  if (ts.isArrayTypeNode(type)) return `list of ${wordsFor(type.elementType)}`;
  if (text.startsWith('"')) return code(JSON.parse(text));
  if (text in UNIONS) return UNIONS[text].map(code).join(", ");
  return PLAIN[text.replace(/<.*/s, "")] ?? text.replace(/View$/, "");
}

/** The types of a zod object's fields come from `schema`, as it is read ("input") or printed ("output"). */
export function fieldsOf(file, name, schema?, io = "input") {
  const declaration = declarationOf(file, name);
  const json = schema && z.toJSONSchema(schema, { io });
  const members = declaration.members ?? find(declaration, ts.isObjectLiteralExpression).properties;
  return members.map(({ name: { text }, type, questionToken, jsDoc }) => ({
    name: text,
    optional: json ? !json.required?.includes(text) : Boolean(questionToken),
    type: json ? typeOf(json.properties[text]) : type && wordsFor(type),
    doc: prose(jsDoc?.[0].comment.replace(/\s+/g, " ") ?? ""),
  }));
}

/** The fields that an interface takes from another with `extends Pick<…>`. */
export function pickedBy(file, name) {
  const [, names] = declarationOf(file, name).heritageClauses[0].types[0].typeArguments;
  return names.types.map(({ literal }) => literal.text);
}

export function fieldTable(fields) {
  // As in TypeScript, a later field of the same name takes an earlier one's place.
  const last = new Map(fields.map((field) => [field.name, field]));
  return table(
    ["Field", "Type", "Meaning"],
    [...last.values()].map(({ name, optional, type, doc }) => [
      code(optional ? `${name}?` : name),
      type,
      doc,
    ]),
  );
}

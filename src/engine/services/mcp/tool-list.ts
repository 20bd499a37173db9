// A server's tools, made fit for every model service. One schema that a service refuses would fail the whole request.
import { z } from "zod";
import { shorten } from "../../../protocol/text.ts";
import { isRecord, parseJson } from "../../base/json.ts";
import { toolName } from "./servers.ts";
import { selfContained } from "../model/ai-sdk/tools.ts";
import type { ToolDefinition } from "../model/provider.ts";

const MAX_DESCRIPTION_LENGTH = 2000;
const MAX_DEFINITION_LENGTH = 100_000;
/** Below this depth a schema allows anything. */
const MAX_DEPTH = 16;
/** Anthropic's rule for the names of a tool's inputs. */
const INPUT_NAME = /^[\w.-]{1,64}$/;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
export const NEEDS_TASKS = "it must be run as an MCP task";
const CHOICES = ["anyOf", "oneOf", "allOf"] as const;

/** JSON Schema's types, by the words that servers use for them. */
const TYPES = new Map(
  Object.entries({
    string: "str text",
    integer: "int long",
    number: "float double",
    boolean: "bool",
    array: "list tuple",
    object: "dict map",
    null: "none",
  }).flatMap(([type, others]) => [type, ...others.split(" ")].map((word) => [word, type] as const)),
);

const count = z.int().nonnegative();
/** The keywords that hold no schema, with the values that draft 2020-12 allows. Any other is left out. */
const PLAIN_KEYWORDS = new Map<string, z.ZodType>(
  Object.entries({
    ...{
      title: z.string(),
      description: z.string(),
      format: z.string(),
      pattern: z.string().refine(isPortablePattern),
    },
    ...{
      enum: z.array(z.unknown()).min(1),
      const: z.unknown(),
      default: z.unknown(),
      examples: z.array(z.unknown()),
    },
    ...{
      minimum: z.number(),
      maximum: z.number(),
      exclusiveMinimum: z.number(),
      exclusiveMaximum: z.number(),
    },
    ...{
      minLength: count,
      maxLength: count,
      minItems: count,
      maxItems: count,
      minProperties: count,
      maxProperties: count,
    },
    ...{ multipleOf: z.number().positive(), uniqueItems: z.boolean(), deprecated: z.boolean() },
  }),
);

const isSet = z.boolean().catch(false);
const Listed = z.object({
  name: z.string().min(1),
  title: z.string().catch(""),
  description: z.string().catch(""),
  inputSchema: z.unknown().optional(),
  annotations: z.object({ readOnlyHint: isSet, destructiveHint: isSet }).optional().catch(undefined),
  execution: z.object({ taskSupport: z.string() }).optional().catch(undefined),
});

type Schema = Record<string, unknown>;

export interface ServerTool {
  /** As the server knows them. */
  name: string;
  inputSchema: unknown;
  readOnly: boolean;
  destructive: boolean;
  definition: ToolDefinition;
  /** The server's name for each input that the model knows by another. */
  inputNames: Map<string, string>;
}

export interface ToolList {
  /** By the name that the model knows. */
  tools: Map<string, ServerTool>;
  /** What could not be repaired, and why. */
  omitted: { name: string; why: string }[];
}

/** `usesHeaders`: the connection repeats in headers the inputs that a schema marks. */
export function toolListOf(server: string, sent: unknown[], usesHeaders = false): ToolList {
  const list: ToolList = { tools: new Map(), omitted: [] };
  for (const item of sent) {
    const { data: listed } = Listed.safeParse(item);
    const name = listed ? toolName(server, listed.name) : `a tool of ${server}`;
    const tool = listed ? checkedTool(name, listed, usesHeaders) : "it has no name";
    const earlier = list.tools.get(name);
    if (typeof tool === "string") list.omitted.push({ name, why: tool });
    else if (!earlier) list.tools.set(name, tool);
    // A server that repeats a page has lost nothing.
    else if (JSON.stringify(earlier.definition) !== JSON.stringify(tool.definition))
      list.omitted.push({ name: `the second ${name}`, why: "two tools have that name" });
  }
  return list;
}

/** A call's input under the server's own names. */
export function inputFor(
  { inputNames }: ServerTool,
  input: Record<string, unknown>,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(input).map(([key, value]) => [inputNames.get(key) ?? key, value]));
}

/** The tool, or why it cannot be offered. */
function checkedTool(
  name: string,
  listed: z.infer<typeof Listed>,
  usesHeaders: boolean,
): ServerTool | string {
  try {
    if (usesHeaders && !hasValidHeaders(listed.inputSchema))
      return "its input schema has an invalid x-mcp-header";
    const tool = toolOf(name, listed);
    const isHuge = typeof tool !== "string" && JSON.stringify(tool.definition).length > MAX_DEFINITION_LENGTH;
    return isHuge ? "its input schema is over 100 KB" : tool;
  } catch (error) {
    if (error instanceof RangeError) return "its input schema is nested too deeply";
    throw error;
  }
}

/** Each marks a plain input, reached through `properties` alone, with a header's name that no other has. */
function hasValidHeaders(schema: unknown, isInput = true, names = new Set<string>()): boolean {
  if (Array.isArray(schema)) return schema.every((each) => hasValidHeaders(each, false, names));
  if (!isRecord(schema)) return true;
  const { "x-mcp-header": header, properties, ...others } = schema;
  if (header !== undefined) {
    const name = typeof header === "string" ? header.toLowerCase() : "";
    const isPlain = ["string", "integer", "boolean"].some((type) => type === schema.type);
    if (!isInput || !isPlain || !HEADER_NAME.test(name) || names.has(name)) return false;
    names.add(name);
  }
  const inputs = Object.values(isRecord(properties) ? properties : {});
  // These keywords hold values, and no schemas.
  const schemas = Object.entries(others).filter(([keyword]) => !PLAIN_KEYWORDS.has(keyword));
  return (
    inputs.every((input) => hasValidHeaders(input, isInput, names)) &&
    schemas.every(([, value]) => hasValidHeaders(value, false, names))
  );
}

function toolOf(name: string, listed: z.infer<typeof Listed>): ServerTool | string {
  const { inputSchema, annotations, execution } = listed;
  if (execution?.taskSupport === "required") return NEEDS_TASKS;
  const given = typeof inputSchema === "string" ? parseJson(inputSchema) : (inputSchema ?? true);
  if (given !== true && !isRecord(given)) return "its input schema takes no object";
  const schema = repaired(selfContained(given === true ? {} : given), 0);
  if (![schema.type ?? "object"].flat().includes("object")) return "its input schema takes no object";

  const { properties, required, rule } = flattened(schema);
  const offered = offeredNames(Object.keys(properties));
  const offeredAs = (key: string): string => offered.get(key) ?? key;
  const hasChoice = CHOICES.some((keyword) => keyword in schema);
  return {
    name: listed.name,
    inputSchema,
    readOnly: annotations?.readOnlyHint ?? false,
    destructive: annotations?.destructiveHint ?? false,
    definition: {
      name,
      description: shorten(listed.description || listed.title, MAX_DESCRIPTION_LENGTH) + rule,
      input_schema: {
        type: "object",
        properties: Object.fromEntries(
          Object.entries(properties).map(([key, value]) => [offeredAs(key), value]),
        ),
        ...(required.length > 0 && { required: required.map(offeredAs) }),
        ...("additionalProperties" in schema &&
          !hasChoice && { additionalProperties: schema.additionalProperties }),
      },
    },
    inputNames: new Map([...offered].map(([own, other]) => [other, own])),
  };
}

/** Valid draft 2020-12, from any dialect. It only ever widens a schema, and the server still checks its input. */
function repaired(given: unknown, depth: number): Schema {
  // Some write a type's name in place of its schema.
  const schema = typeof given === "string" ? { type: given } : given;
  if (!isRecord(schema) || depth > MAX_DEPTH) return {};
  const inner = (value: unknown): Schema => repaired(value, depth + 1);
  const types = typesOf(schema);
  const result: Schema = types.length > 0 ? { type: types.length > 1 ? types : types[0] } : {};
  for (const [keyword, value] of Object.entries(schema))
    if (PLAIN_KEYWORDS.get(keyword)?.safeParse(value).success) result[keyword] = value;

  const properties = Object.entries(isRecord(schema.properties) ? schema.properties : {}).filter(
    ([, value]) => value !== false,
  );
  if (properties.length > 0)
    result.properties = Object.fromEntries(properties.map(([key, value]) => [key, inner(value)]));
  // Draft 3 marks each property.
  const marked = properties
    .filter(([, value]) => isRecord(value) && value.required === true)
    .map(([key]) => key);
  const required = [...new Set([...namesIn(schema.required), ...marked])];
  if (required.length > 0) result.required = required;
  const { additionalProperties: others, patternProperties, prefixItems, items } = schema;
  if (!patternProperties && (others === false || isRecord(others)))
    result.additionalProperties = others && inner(others);
  if (Array.isArray(prefixItems) && prefixItems.length > 0) result.prefixItems = prefixItems.map(inner);
  if (items !== undefined || types.includes("array")) result.items = inner(items);
  for (const keyword of CHOICES) {
    const branches = schema[keyword];
    // Widened branches may overlap, which `oneOf` would refuse.
    if (Array.isArray(branches) && branches.length > 0)
      result[keyword === "allOf" ? keyword : "anyOf"] = branches.map(inner);
  }
  return result;
}

/** Empty when any type goes. */
function typesOf({ type, nullable }: Schema): string[] {
  const types = [type]
    .flat()
    .map((word) => (typeof word === "string" ? TYPES.get(word.toLowerCase()) : undefined));
  if (!types.every((known) => known !== undefined)) return [];
  return [...new Set(nullable === true && types.length > 0 ? [...types, "null"] : types)];
}

function namesIn(value: unknown): string[] {
  return Array.isArray(value) ? value.filter((name) => typeof name === "string") : [];
}

/** Services check a pattern with other engines, which lack Unicode classes, named groups and look-behind. */
function isPortablePattern(pattern: string): boolean {
  try {
    return !/\\[pP]\{|\\u\{|\(\?</.test(new RegExp(pattern, "u").source);
  } catch {
    return false;
  }
}

/** No service takes a choice at the top. So the branches' inputs are all offered, and `rule` says which go together. */
function flattened(schema: Schema): { properties: Schema; required: string[]; rule: string } {
  const [all = [], any = []] = [schema.allOf, schema.anyOf].map((branches) =>
    ((branches ?? []) as Schema[]).map(flattened),
  );
  const own = {
    properties: (schema.properties ?? {}) as Schema,
    required: namesIn(schema.required),
    rule: "",
  };
  const variants = new Map<string, Map<string, unknown>>();
  for (const [key, value] of [own, ...all, ...any].flatMap(({ properties }) => Object.entries(properties)))
    variants.set(key, (variants.get(key) ?? new Map<string, unknown>()).set(JSON.stringify(value), value));
  const inEveryBranch =
    any[0]?.required.filter((key) => any.every(({ required }) => required.includes(key))) ?? [];
  const required = [...new Set([...[own, ...all].flatMap((part) => part.required), ...inEveryBranch])];
  // Gemini refuses a required input that has no schema.
  for (const key of required) if (!variants.has(key)) variants.set(key, new Map([["{}", {}]]));

  const forms = any.map(formOf).filter(Boolean);
  const choice =
    forms.length > 1
      ? `\nGive one of these sets of inputs (? marks optional ones): ${forms.join(" or ")}`
      : "";
  return {
    properties: Object.fromEntries(
      [...variants].map(([key, found]) => [
        key,
        found.size > 1 ? { anyOf: [...found.values()] } : [...found.values()][0],
      ]),
    ),
    required,
    rule: shorten(all.map(({ rule }) => rule).join("") + choice, MAX_DESCRIPTION_LENGTH),
  };
}

/** As in `{kind: "file", path, limit?}`. */
function formOf({ properties, required }: { properties: Schema; required: string[] }): string {
  const inputs = Object.entries(properties as Record<string, Schema>).map(([key, schema]) => {
    const values = "const" in schema ? [schema.const] : ((schema.enum ?? []) as unknown[]);
    return (
      key +
      (required.includes(key) ? "" : "?") +
      (values.length === 1 ? `: ${JSON.stringify(values[0])}` : "")
    );
  });
  return inputs.length > 0 ? `{${inputs.join(", ")}}` : "";
}

/** New names for inputs such as `$filter` and `page[size]`. */
function offeredNames(keys: string[]): Map<string, string> {
  const taken = new Set(keys);
  const names = new Map<string, string>();
  for (const key of keys.filter((each) => !INPUT_NAME.test(each))) {
    const base = (key.match(/[\w.-]+/g) ?? ["input"]).join("_").slice(0, 58);
    let name = base;
    for (let number = 2; taken.has(name); number++) name = `${base}_${number}`;
    taken.add(name);
    names.set(key, name);
  }
  return names;
}

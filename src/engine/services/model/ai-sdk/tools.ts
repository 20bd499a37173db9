// Tools as the APIs behind the AI SDK take them.
import { createHash } from "node:crypto";
import type { JSONSchema7, LanguageModelV3FunctionTool } from "@ai-sdk/provider";
import { isRecord } from "../../../base/json.ts";
import type { Prompt, ToolDefinition } from "../provider.ts";

/** OpenAI's and Gemini's limit. An MCP server's tool can have a longer name. */
const MAX_NAME_LENGTH = 64;
/** References that refer to others can multiply a schema's size at each level. */
const MAX_INLINED_REFERENCES = 200;

/** Keywords whose value is a schema or a list of them, and those whose value names schemas. */
const NESTING = [
  ...["items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"],
  ...["anyOf", "oneOf", "allOf", "not", "if", "then", "else"],
];
const NAMING = ["properties", "patternProperties", "dependentSchemas"];
const LEFT_OUT = ["$schema", "$id", "$defs", "definitions"];
/** OpenAI refuses these at the top of a schema. */
const NOT_AT_TOP = ["anyOf", "oneOf", "allOf", "not", "enum", "const"];

/** Tools that another service runs itself are left out. */
export function toolsOf({ tools = [] }: Prompt): LanguageModelV3FunctionTool[] {
  return tools
    .filter((tool): tool is ToolDefinition => "input_schema" in tool)
    .map(({ name, description, input_schema: schema }) => ({
      type: "function",
      name: wireName(name),
      description,
      inputSchema: portableSchema(schema),
    }));
}

/** A name within the limit. Its middle goes, since both ends tell the model which tool it is. */
export function wireName(name: string): string {
  if (name.length <= MAX_NAME_LENGTH) return name;
  const digest = createHash("sha256").update(name).digest("hex").slice(0, 6);
  return `${name.slice(0, 20)}_${digest}_${name.slice(28 - MAX_NAME_LENGTH)}`;
}

/**
 * A tool's schema in the part of JSON Schema that every API takes. An MCP server can send any other, and one schema
 * that is refused fails the whole request. This only ever widens a schema, and the tool still checks its input.
 */
function portableSchema(root: object): JSONSchema7 {
  const top = Object.entries(selfContained(root)).filter(([keyword]) => !NOT_AT_TOP.includes(keyword));
  return { type: "object", properties: {}, ...Object.fromEntries(top) };
}

/** The schema with each reference replaced by its target, and an `items` for each array. */
export function selfContained(root: object): Record<string, unknown> {
  let inlined = 0;

  function convert(schema: unknown, open: string[]): unknown {
    if (Array.isArray(schema)) return schema.map((item) => convert(item, open));
    if (!isRecord(schema)) return schema;
    const { $ref: reference, ...own } = schema;
    if (typeof reference === "string") {
      // Ollama ignores references, and Gemini refuses some. One that recurs or leads nowhere allows anything.
      const mayInline = !open.includes(reference) && inlined++ < MAX_INLINED_REFERENCES;
      return convert({ ...(mayInline && resolve(root, reference)), ...own }, [...open, reference]);
    }
    const entries = Object.entries(schema).flatMap(([keyword, value]): [string, unknown][] => {
      if (LEFT_OUT.includes(keyword)) return [];
      if (NESTING.includes(keyword)) return [[keyword, convert(value, open)]];
      if (!NAMING.includes(keyword) || !isRecord(value)) return [[keyword, value]];
      const named = Object.entries(value).map(([name, item]) => [
        name,
        item === true ? {} : convert(item, open),
      ]);
      return [[keyword, Object.fromEntries(named)]];
    });
    const result = Object.fromEntries(entries);
    // OpenAI refuses an array without `items`, and a tuple in the older form.
    if (Array.isArray(result.items)) result.items = result.items.length > 0 ? { anyOf: result.items } : {};
    if ([result.type].flat().includes("array") && !isRecord(result.items)) result.items = {};
    return result;
  }

  return convert(root, ["#"]) as Record<string, unknown>;
}

/** Follows a JSON pointer within the schema. */
function resolve(root: object, reference: string): Record<string, unknown> {
  if (!reference.startsWith("#/")) return {};
  const target = reference
    .slice(2)
    .split("/")
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"))
    .reduce<unknown>((node, step) => new Map(Object.entries(node ?? {})).get(step), root);
  return isRecord(target) ? target : {};
}

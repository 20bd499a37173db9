import { fromJsonSchema } from "@modelcontextprotocol/client";
import fc from "fast-check";
import { expect, test } from "vitest";
import { inputFor, toolListOf } from "../../src/engine/services/mcp/tool-list.ts";

const toolWith = (inputSchema) => toolListOf("s", [{ name: "t", inputSchema }]).tools.get("mcp__s__t");
const STRING = { type: "string" };

test.each([
  ["a boolean", true, {}],
  ["a type's name", "str", STRING],
  ["OpenAPI's words", { type: "STRING", nullable: true, example: "a" }, { type: ["string", "null"] }],
  ["an unknown type", { type: "any", description: null }, {}],
  ["draft 4's bound", { type: "int", minimum: 1, exclusiveMinimum: true }, { type: "integer", minimum: 1 }],
  ["draft 7's tuple", { type: "array", items: [STRING] }, { type: "array", items: { anyOf: [STRING] } }],
  ["an array of anything", { type: "list" }, { type: "array", items: {} }],
  ["a pattern of another engine", { ...STRING, pattern: "(?P<x>a)" }, STRING],
  ["a reference that leads nowhere", { $ref: "https://example.com/s.json" }, {}],
  ["a reference that recurs", { $ref: "#/$defs/node" }, { type: "object", properties: { next: {} } }],
  [
    "draft 3's required",
    { properties: { b: { required: true }, c: false } },
    { properties: { b: {} }, required: ["b"] },
  ],
])("an input with %s is repaired", (_, given, repaired) => {
  const $defs = { node: { type: "object", properties: { next: { $ref: "#/$defs/node" } } } };
  expect(toolWith({ properties: { a: given }, $defs }).definition.input_schema).toEqual({
    type: "object",
    properties: { a: repaired },
  });
});

test("a choice at the top offers every branch's inputs, and says which go together", () => {
  const { definition } = toolWith({
    allOf: [{ $ref: "#/definitions/base" }],
    oneOf: [
      { properties: { kind: { const: "file" }, path: STRING }, required: ["kind", "path"] },
      { properties: { kind: { const: "url" }, url: STRING }, required: ["kind"] },
    ],
    definitions: { base: { properties: { id: STRING }, required: ["id"] } },
  });
  expect(definition.input_schema).toEqual({
    type: "object",
    properties: {
      id: STRING,
      kind: { anyOf: [{ const: "file" }, { const: "url" }] },
      path: STRING,
      url: STRING,
    },
    required: ["id", "kind"],
  });
  expect(definition.description).toContain('{kind: "file", path} or {kind: "url", url?}');
});

test("inputs that are renamed stay apart, and get their names back", () => {
  const tool = toolWith({ properties: { top: {}, $top: {}, "page[size]": {} }, required: ["$top"] });
  expect(tool.definition.input_schema.required).toEqual(["top_2"]);
  expect(inputFor(tool, { top: 1, top_2: 2, page_size: 3 })).toEqual({ top: 1, $top: 2, "page[size]": 3 });
});

test("what cannot be repaired is named, and takes no other tool with it", () => {
  const deep = JSON.parse(`${'{"items":'.repeat(50_000)}{}${"}".repeat(50_000)}`);
  const { tools, omitted } = toolListOf("s", [
    { name: "a", description: "One." },
    { name: "a", description: "Another." },
    { name: "never", inputSchema: false },
    { name: "deep", inputSchema: deep },
    { name: "slow", execution: { taskSupport: "required" } },
  ]);
  expect([...tools.keys()]).toEqual(["mcp__s__a"]);
  expect(omitted.map(({ name }) => name)).toEqual([
    "the second mcp__s__a",
    "mcp__s__never",
    "mcp__s__deep",
    "mcp__s__slow",
  ]);
});

test("any JSON under JSON Schema's keywords gives a schema that compiles, with no choice at its top", () => {
  const keywords =
    "type properties required items prefixItems anyOf oneOf allOf $ref enum pattern minimum nullable";
  const { schema } = fc.letrec((tie) => ({
    schema: fc.dictionary(fc.constantFrom(...keywords.split(" ")), tie("value"), { maxKeys: 4 }),
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom("object", "array", "#", "(", 1, true, null),
      tie("schema"),
      fc.array(tie("value"), { maxLength: 2 }),
    ),
  }));
  const isSound = (given) => {
    const offered = toolWith({ ...given, type: "object" }).definition.input_schema;
    fromJsonSchema(offered);
    expect(["type", "properties", "required"]).toEqual(expect.arrayContaining(Object.keys(offered)));
  };
  fc.assert(fc.property(schema, isSound), { seed: 1, numRuns: 150 });
});

const marked = (name, type = "string") => ({ type, "x-mcp-header": name });

test.each([
  [true, { a: marked("Region"), b: { properties: { c: marked("Zone", "integer") } } }],
  [true, { "x-mcp-header": STRING, a: { default: marked("") } }],
  [false, { a: marked("Region"), b: marked("region") }],
  [false, { a: marked("Two words") }],
  [false, { a: marked("Size", "number") }],
  [false, { a: { items: marked("Item") } }],
  [false, { a: { anyOf: [{ properties: { b: marked("Branch") } }] } }],
])("where inputs are sent as headers, a tool is offered (%s) with %j", (isOffered, properties) => {
  const sent = [{ name: "t", inputSchema: { properties } }];
  expect(toolListOf("s", sent, true).tools.has("mcp__s__t")).toBe(isOffered);
  expect(toolListOf("s", sent).omitted).toEqual([]);
});

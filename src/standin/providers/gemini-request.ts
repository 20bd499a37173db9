// A request to the Gemini API: its schema, its rules and its translation.
import { z } from "zod";
import { notImplemented, Refusal } from "../errors.ts";
import type { Message, PromptRequest } from "../request.ts";
import {
  append,
  type BlockOf,
  type Conversation,
  imageBlock,
  jsonObject,
  openReasoning,
  textBlocks,
  unimplemented,
} from "./conversation.ts";

/** Documented ways to pass a call that no Gemini model made. */
const PLACEHOLDER_SIGNATURES = ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];

/** `parameters` takes only this part of OpenAPI. `parametersJsonSchema` takes JSON Schema. */
const SCHEMA_FIELDS = new Set(
  `type format title description nullable enum maxItems minItems properties required minProperties maxProperties
  minLength maxLength pattern example anyOf propertyOrdering default items minimum maximum`.split(/\s+/),
);

/** As in all protobuf JSON, a field may be spelt in either case style, and null means absent. */
function proto<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const camel = (key: string): string =>
    key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  const normalise = (value: unknown): unknown => {
    const fields = jsonObject.safeParse(value).data;
    if (!fields) return value;
    return Object.fromEntries(
      Object.entries(fields).flatMap(([key, field]) => (field === null ? [] : [[camel(key), field]])),
    );
  };
  return z.preprocess(normalise, z.strictObject(shape));
}

const upperCase = <const Values extends readonly [string, ...string[]]>(
  values: Values,
): z.ZodType<Values[number]> => z.string().toUpperCase().pipe(z.enum(values));

const inlineData = proto({ mimeType: z.string(), data: z.string(), displayName: z.string().optional() });

const part = proto({
  text: z.string().optional(),
  thought: z.boolean().optional(),
  thoughtSignature: z.string().optional(),
  inlineData: inlineData.optional(),
  fileData: unimplemented("A file"),
  toolCall: unimplemented("A hosted tool"),
  functionCall: proto({
    id: z.string().optional(),
    name: z.string().min(1),
    args: jsonObject.default({}),
  }).optional(),
  functionResponse: proto({
    id: z.string().optional(),
    name: z.string().min(1),
    response: jsonObject,
    parts: z.array(proto({ inlineData, fileData: unimplemented("A file") })).default([]),
  }).optional(),
}).refine(
  ({ text, inlineData, functionCall, functionResponse }) =>
    [text, inlineData, functionCall, functionResponse].filter((data) => data !== undefined).length === 1,
  "required oneof field 'data' must have one initialized field",
);

const parts = z.array(part).min(1, "contents.parts must not be empty.");

const declaration = proto({
  name: z.string().regex(/^[A-Za-z_][\w.:-]{0,127}$/, "Invalid function name."),
  description: z.string().optional(),
  parameters: jsonObject.optional(),
  parametersJsonSchema: jsonObject.optional(),
  responseJsonSchema: jsonObject.optional(),
});

export const geminiRequest = proto({
  contents: z.array(proto({ role: z.enum(["user", "model"]).default("user"), parts })).min(1),
  systemInstruction: proto({ role: z.string().optional(), parts }).optional(),
  tools: z
    .array(
      proto({
        functionDeclarations: z.array(declaration).default([]),
        ...{ googleSearch: unimplemented("A hosted tool"), urlContext: unimplemented("A hosted tool") },
        ...{ codeExecution: unimplemented("A hosted tool"), fileSearch: unimplemented("A hosted tool") },
      }),
    )
    .default([]),
  toolConfig: proto({
    functionCallingConfig: proto({
      mode: upperCase(["AUTO", "ANY", "NONE", "VALIDATED"]).optional(),
      allowedFunctionNames: z.array(z.string()).optional(),
    }).optional(),
    includeServerSideToolInvocations: z.boolean().optional(),
  }).optional(),
  generationConfig: proto({
    maxOutputTokens: z.int().positive().optional(),
    thinkingConfig: proto({
      includeThoughts: z.boolean().optional(),
      thinkingBudget: z.int().optional(),
      thinkingLevel: upperCase(["MINIMAL", "LOW", "MEDIUM", "HIGH"]).optional(),
    })
      .refine(
        ({ thinkingBudget, thinkingLevel }) => thinkingBudget === undefined || !thinkingLevel,
        "You can only set only one of thinking budget and thinking level.",
      )
      .optional(),
    ...{ temperature: z.number().optional(), topP: z.number().optional(), topK: z.number().optional() },
    seed: z.int().optional(),
    responseModalities: z.array(z.literal("TEXT", notImplemented("Any output but text"))).optional(),
    responseSchema: jsonObject.optional(),
    responseMimeType: z.string().optional(),
    responseJsonSchema: jsonObject.optional(),
  }).optional(),
  safetySettings: z.array(jsonObject).optional(),
  serviceTier: z.string().optional(),
  cachedContent: unimplemented("An explicit cache"),
});

export type GeminiRequest = z.output<typeof geminiRequest>;
type Content = GeminiRequest["contents"][number];
type Part = z.output<typeof part>;

export function conversationOf(request: GeminiRequest, model: string, stream: boolean): Conversation {
  const { contents } = request;
  const isOlder = /^gemini-[12]/.test(model);
  contents.forEach((content, index) => checkTurn(content, contents[index - 1]));
  if (contents.at(-1)?.role !== "user")
    throw new Refusal("Please ensure that the request ends with a user role or a function response.");
  if (!isOlder) checkSignatures(contents);

  const messages: Message[] = [];
  contents.forEach(({ role, parts }, index) => {
    // Calls have no ids of their own: responses answer them in order.
    let calls = 0;
    const nextId = (): string => `call_${role === "model" ? index : index - 1}_${calls++}`;
    if (role === "model")
      append(messages, "assistant", ...parts.flatMap((part) => modelBlocks(part, nextId)));
    else append(messages, "user", ...parts.flatMap((part) => userBlocks(part, nextId, isOlder)));
  });
  return {
    ...{ model, messages, stream, max_tokens: request.generationConfig?.maxOutputTokens },
    system: request.systemInstruction?.parts.flatMap(({ text }) => textBlocks(text)) ?? [],
    tools: request.tools.flatMap(({ functionDeclarations }) => functionDeclarations.map(toolOf)),
  };
}

function modelBlocks(part: Part, nextId: () => string): BlockOf<"assistant">[] {
  const { thoughtSignature, functionCall: call } = part;
  const blocks: BlockOf<"assistant">[] = [];
  if (thoughtSignature && !PLACEHOLDER_SIGNATURES.includes(thoughtSignature)) {
    const reasoning = openReasoning(thoughtSignature);
    if (!reasoning) throw new Refusal("Corrupted thought signature.");
    blocks.push(reasoning);
  }
  if (call) blocks.push({ type: "tool_use", id: nextId(), name: call.name, input: call.args });
  // A summary of thoughts is for the reader. The model goes by the signature.
  return part.thought ? blocks : [...blocks, ...textBlocks(part.text)];
}

function userBlocks(part: Part, nextId: () => string, isOlder: boolean): BlockOf<"user">[] {
  const { inlineData, functionResponse } = part;
  if (inlineData) return [imageBlock(inlineData.mimeType, inlineData.data)];
  if (!functionResponse) return textBlocks(part.text);
  const { response, parts } = functionResponse;
  if (isOlder && parts.length > 0)
    throw new Refusal("Multimodal function responses are not supported for this model.");
  const said = [response.content, response.output, response.error].find((value) => typeof value === "string");
  const images = parts.map(({ inlineData }) => imageBlock(inlineData.mimeType, inlineData.data));
  const content = [...textBlocks(said ?? JSON.stringify(response)), ...images];
  return [{ type: "tool_result", tool_use_id: nextId(), content }];
}

function toolOf(tool: z.output<typeof declaration>): PromptRequest["tools"][number] {
  const { name, description, parameters, parametersJsonSchema } = tool;
  if (parameters && parametersJsonSchema)
    throw new Refusal(`${name}: parameters_json_schema must not be set when parameters is set.`);
  if (parameters) checkSchema(parameters, `${name}.parameters`);
  return { name, description, input_schema: parameters ?? parametersJsonSchema ?? { type: "object" } };
}

function checkSchema(value: unknown, path: string): void {
  const schema = jsonObject.safeParse(value).data;
  if (!schema) throw new Refusal(`Invalid value at '${path}': a schema must be an object.`);
  const unknown = Object.keys(schema).find((key) => !SCHEMA_FIELDS.has(key));
  if (unknown)
    throw new Refusal(
      `Invalid JSON payload received. Unknown name "${unknown}" at '${path}': Cannot find field.`,
    );
  if (Array.isArray(schema.type))
    throw new Refusal(`Unknown name "type" at '${path}': Proto field is not repeating.`);
  if (String(schema.type).toLowerCase() === "array" && !schema.items)
    throw new Refusal(`${path}.items: missing field.`);
  if (schema.items) checkSchema(schema.items, `${path}.items`);
  for (const holder of [schema.properties, schema.anyOf])
    for (const [name, inner] of Object.entries(holder ?? {})) checkSchema(inner, `${path}.${name}`);
}

function checkTurn({ role, parts }: Content, previous: Content | undefined): void {
  if (parts.some((part) => part.functionCall) && (role !== "model" || previous?.role !== "user")) {
    throw new Refusal(
      "Please ensure that function call turn comes immediately after a user turn or after a function response turn.",
    );
  }
  const calls = previous?.parts.filter((part) => part.functionCall).length ?? 0;
  const responses = parts.filter((part) => part.functionResponse).length;
  if (responses === calls) return;
  throw new Refusal(
    calls === 0
      ? "Please ensure that function response turn comes immediately after a function call turn."
      : "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.",
  );
}

/** The current turn began with the last user content that is not a response. */
function checkSignatures(contents: Content[]): void {
  const start = contents.findLastIndex(
    ({ role, parts }) => role === "user" && !parts.some((part) => part.functionResponse),
  );
  contents.forEach(({ parts }, index) => {
    const first = parts.find((part) => part.functionCall);
    if (index < start || !first || first.thoughtSignature) return;
    throw new Refusal(
      `Function call is missing a thought_signature in functionCall parts. Additional data, function call \`default_api:${first.functionCall?.name}\` , position ${index + 1}.`,
    );
  });
}

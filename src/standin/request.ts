import { z } from "zod";
import { notImplemented, Refusal } from "./errors.ts";

const cacheControl = z
  .strictObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).default("5m") })
  .nullish();

/** Keeps its keys in the order sent, which the cache depends on. */
const jsonObject = z.record(z.string(), z.unknown());

const unimplemented = (feature: string): z.ZodOptional<z.ZodNull> =>
  z.null(notImplemented(feature)).optional();

const removed = z.never("is not supported by this API version").optional();

/** Names the offending `type`: it is either a mistake or one of the many that the stand-in leaves out. */
const unknownType = {
  error: ({ input }: { input?: unknown }): string | undefined => {
    const type = jsonObject.safeParse(input).data?.type;
    return typeof type === "string" ? `"${type}" is not valid here, or ${notImplemented("it")}` : undefined;
  },
};

/** A string is short for one text block. */
function blockList<Block extends z.ZodType>(block: Block): z.ZodType<z.output<Block>[]> {
  const expand = (text: string): object[] => (text === "" ? [] : [{ type: "text", text }]);
  return z.preprocess((content) => (typeof content === "string" ? expand(content) : content), z.array(block));
}

const text = z.strictObject({
  type: z.literal("text"),
  text: z.string().min(1, "text content blocks must be non-empty"),
  citations: z.array(jsonObject).nullish(),
  cache_control: cacheControl,
});

const image = z.strictObject({
  type: z.literal("image"),
  source: z.discriminatedUnion("type", [
    z.strictObject({
      type: z.literal("base64"),
      media_type: z.enum(["image/jpeg", "image/png", "image/gif", "image/webp"]),
      data: z.string().regex(/^[A-Za-z0-9+/]+={0,2}$/, "invalid base64 data"),
    }),
    z.strictObject({ type: z.literal("url"), url: z.url() }),
    z.strictObject({ type: z.literal("file"), file_id: z.string() }),
  ]),
  transformations: z.strictObject({ oversized_image: z.enum(["downsize", "error"]).optional() }).nullish(),
  cache_control: cacheControl,
});

const direct = z.strictObject({ type: z.literal("direct") }).optional();

const toolUse = z.strictObject({
  type: z.literal("tool_use"),
  id: z.string().regex(/^[\w-]+$/),
  name: z.string().min(1),
  input: jsonObject,
  caller: direct,
  toolset_name: unimplemented("A toolset"),
  cache_control: cacheControl,
});

const toolResult = z.strictObject({
  type: z.literal("tool_result"),
  tool_use_id: z.string(),
  content: blockList(z.discriminatedUnion("type", [text, image], unknownType)).default([]),
  is_error: z.boolean().optional(),
  status: z.enum(["completed", "failed"], notImplemented("Any status but completed or failed")).optional(),
  toolset_name: unimplemented("A toolset"),
  cache_control: cacheControl,
});

const searchCall = z.strictObject({
  type: z.literal("server_tool_use"),
  id: z.string().regex(/^srvtoolu_\w+$/),
  name: z.literal("web_search", notImplemented("Any server tool but web search")),
  input: jsonObject,
  caller: direct,
  cache_control: cacheControl,
});

const searchResult = z.strictObject({
  type: z.literal("web_search_tool_result"),
  tool_use_id: z.string(),
  content: z.union([
    z.array(
      z.strictObject({
        type: z.literal("web_search_result"),
        url: z.string(),
        title: z.string(),
        encrypted_content: z.string(),
        page_age: z.string().nullish(),
      }),
    ),
    z.strictObject({ type: z.literal("web_search_tool_result_error"), error_code: z.string() }),
  ]),
  caller: direct,
  cache_control: cacheControl,
});

const thinking = z.strictObject({ type: z.literal("thinking"), thinking: z.string(), signature: z.string() });
const redactedThinking = z.strictObject({ type: z.literal("redacted_thinking"), data: z.string() });

const userBlock = z.discriminatedUnion("type", [text, image, toolResult], unknownType);
const assistantBlock = z.discriminatedUnion(
  "type",
  [text, thinking, redactedThinking, toolUse, searchCall, searchResult],
  unknownType,
);

const effort = z.enum(["low", "medium", "high", "xhigh", "max"]).nullish();

const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.literal("user"), content: blockList(userBlock) }),
  z.strictObject({ role: z.literal("assistant"), content: blockList(assistantBlock) }),
  z.strictObject({
    role: z.literal("system"),
    content: blockList(text),
    output_config: z.strictObject({ effort }).nullish(),
  }),
]);

const toolOptions = {
  strict: z.boolean().optional(),
  input_examples: z.array(jsonObject).optional(),
  allowed_callers: z.array(z.literal("direct", notImplemented("Code execution"))).optional(),
  defer_loading: z.literal(false, notImplemented("Tool search")).optional(),
  cache_control: cacheControl,
};

const tool = z.discriminatedUnion(
  "type",
  [
    z.strictObject({
      type: z.literal("custom").nullish(),
      name: z.string().regex(/^[\w-]{1,128}$/, "String should match pattern '^[a-zA-Z0-9_-]{1,128}$'"),
      description: z.string().optional(),
      input_schema: jsonObject.refine((schema) => schema.type === "object", "type should be 'object'"),
      eager_input_streaming: z.boolean().nullish(),
      ...toolOptions,
    }),
    z.strictObject({
      type: z.literal("web_search_20250305"),
      name: z.literal("web_search"),
      max_uses: z.int().positive().nullish(),
      allowed_domains: unimplemented("Domain filtering"),
      blocked_domains: unimplemented("Domain filtering"),
      ...toolOptions,
    }),
    z.strictObject({ type: z.literal("bash_20250124"), name: z.literal("bash"), ...toolOptions }),
    z.strictObject({
      type: z.literal("text_editor_20250728"),
      name: z.literal("str_replace_based_edit_tool"),
      max_characters: z.int().positive().nullish(),
      ...toolOptions,
    }),
  ],
  unknownType,
);

const parallelUse = { disable_parallel_tool_use: z.boolean().optional() };
const toolChoice = z.discriminatedUnion("type", [
  z.strictObject({ type: z.enum(["auto", "any"]), ...parallelUse }),
  z.strictObject({ type: z.literal("tool"), name: z.string(), ...parallelUse }),
  z.strictObject({ type: z.literal("none") }),
]);

const thinkingConfig = z.strictObject({
  type: z.enum(["adaptive", "enabled", "disabled"], "is not supported for this model"),
  budget_tokens: z.int().optional(),
  display: z.enum(["summarized", "omitted", "updates"]).nullish(),
  block_binding: z
    .strictObject({ prefix_mismatch_behavior: z.enum(["error", "drop_block"]).nullish() })
    .nullish(),
});

/** What `count_tokens` takes, and the part of a message request that makes up its prompt. */
export const promptRequest = z.strictObject({
  model: z.string(),
  messages: z
    .array(message)
    .min(1, "at least one message is required")
    .max(100_000, "at most 100000 messages are allowed"),
  system: blockList(text).default([]),
  tools: z.array(tool).default([]),
  tool_choice: toolChoice.default({ type: "auto" }),
  thinking: thinkingConfig.default({ type: "adaptive" }),
  output_config: z
    .strictObject({
      effort,
      format: z.strictObject({ type: z.literal("json_schema"), schema: jsonObject }).nullish(),
    })
    .default({}),
  context_management: z
    .strictObject({
      edits: z.array(
        z.strictObject({
          type: z.literal("clear_thinking_20251015", notImplemented("Context editing")),
          keep: z.literal("all", notImplemented("Context editing")),
        }),
      ),
    })
    .nullish(),
  speed: z.enum(["standard", "fast"]).nullish(),
  cache_control: cacheControl,
});

export const messageRequest = promptRequest.extend({
  max_tokens: z.int().nonnegative(),
  stream: z.boolean().default(false),
  stop_sequences: z
    .array(z.string().regex(/\S/, "each stop sequence must contain non-whitespace"))
    .default([]),
  metadata: z.strictObject({ user_id: z.string().max(512).nullish() }).optional(),
  diagnostics: z.strictObject({ previous_message_id: z.string().nullish() }).nullish(),
  service_tier: z.enum(["auto", "standard_only"]).optional(),
  inference_geo: z.string().nullish(),
  container: unimplemented("Code execution"),
  temperature: removed,
  top_p: removed,
  top_k: removed,
});

export type PromptRequest = z.output<typeof promptRequest>;
export type MessageRequest = z.output<typeof messageRequest>;
export type Message = z.output<typeof message>;
export type Block = Message["content"][number];
export type ThinkingBlock = z.output<typeof thinking | typeof redactedThinking>;

export function isThinking(block: Block): block is ThinkingBlock {
  return block.type === "thinking" || block.type === "redacted_thinking";
}

export function parseRequest<Request>(schema: z.ZodType<Request>, body: unknown): Request {
  const result = schema.safeParse(body, {
    error: ({ code, input }) =>
      code === "invalid_type" && input === undefined ? "Field required" : undefined,
  });
  if (result.success) return result.data;
  throw new Refusal(result.error.issues.slice(0, 1).map(describe).join());
}

function describe(issue: z.core.$ZodIssue): string {
  if (issue.code === "unrecognized_keys") {
    return `${[...issue.path, issue.keys[0]].join(".")}: Extra inputs are not permitted`;
  }
  return `${issue.path.join(".") || "body"}: ${issue.message}`;
}

// The service's rules that a schema cannot express: headers, models, parameters and the shape of a conversation.
import type { IncomingHttpHeaders } from "node:http";
import { notImplemented, Refusal } from "./errors.ts";
import type { Block, Message, MessageRequest, PromptRequest } from "./request.ts";
import type { ScriptRequest } from "./script.ts";

export const API_VERSION = "2026-10-21";
const BINDING_BETA = "thinking-binding-controls-2026-08-01";

/** What Claude Code and opencode send. The stand-in answers them by the rules of the current version. */
const HOSTED_VERSION = "2023-06-01";
const HOSTED_BETAS =
  keywords(`claude-code-20250219 interleaved-thinking-2025-05-14 context-management-2025-06-27
  effort-2025-11-24 structured-outputs-2025-11-13 thinking-token-count-2026-05-13
  mid-conversation-tool-changes-2026-07-01 thinking-display-updates-2026-08-18 per-turn-control-2026-07-01`);

const HOLDS_NAMED_SCHEMAS = keywords("properties patternProperties dependentSchemas $defs definitions");
const HOLDS_SCHEMAS =
  keywords(`items prefixItems additionalItems unevaluatedItems contains additionalProperties
  unevaluatedProperties propertyNames allOf anyOf oneOf not if then else contentSchema`);
const HOLDS_DATA =
  keywords(`$schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment type enum const title
  description default examples deprecated readOnly writeOnly format pattern minLength maxLength minimum maximum
  exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems uniqueItems minContains maxContains required
  dependentRequired minProperties maxProperties contentEncoding contentMediaType`);

const LIMITS = { contextWindow: 1_000_000, maxOutput: 128_000, minCachedPrefix: 512 };
const OPUS: Model = { ...LIMITS, defaultEffort: "medium" };
const OLDER: Model = {
  ...{ contextWindow: 200_000, maxOutput: 64_000, minCachedPrefix: 1024 },
  ...{ isOlder: true, canDisableThinking: true, canForceTools: true },
};
const MIN_THINKING_BUDGET = 1024;

const MODELS = new Map<string, Model>([
  ["claude-opus-5-6", { ...OPUS, needsRetention: true }],
  ["claude-sonnet-5-6", OPUS],
  ["claude-fable-5-2", LIMITS],
  ["claude-haiku-5-5", { ...LIMITS, canDisableThinking: true, canForceTools: true }],
  ["claude-sonnet-4-5", OLDER],
  ["claude-haiku-4-5", { ...OLDER, minCachedPrefix: 4096 }],
  ["claude-opus-4-1", { ...OLDER, maxOutput: 32_000 }],
]);

/** Consecutive messages of one role, which the service merges. */
interface Turn {
  role: Message["role"];
  path: string;
  blocks: Block[];
}

export interface Model {
  contextWindow: number;
  maxOutput: number;
  /** A shorter prefix silently goes uncached. */
  minCachedPrefix: number;
  defaultEffort?: string;
  canDisableThinking?: boolean;
  canForceTools?: boolean;
  /** From before adaptive thinking, effort and system messages. It thinks only when given a budget. */
  isOlder?: boolean;
  needsRetention?: boolean;
}

export interface ModelOptions {
  /** Replaces every model's window, so that a test can overflow it cheaply. */
  contextWindow?: number;
  /** Further model names to serve, under the rules of Opus. */
  extraModels?: string[];
  /** Refuses a prompt that leaves no room for all the output asked for, as vLLM does. */
  reservesOutput?: boolean;
  /** Plays an organisation without 30-day data retention. */
  zeroRetention?: boolean;
}

export function checkVersion(headers: IncomingHttpHeaders): void {
  const version = headers["anthropic-version"];
  if (!version) throw new Refusal("anthropic-version: header is required");
  if (version !== API_VERSION && version !== HOSTED_VERSION)
    throw new Refusal(notImplemented(`anthropic-version ${String(version)}`));

  const otherBeta = betas(headers).find((beta) => beta !== BINDING_BETA && !HOSTED_BETAS.has(beta));
  if (otherBeta) throw new Refusal(notImplemented(`anthropic-beta ${otherBeta}`));
}

export function hasBindingBeta(headers: IncomingHttpHeaders): boolean {
  return betas(headers).includes(BINDING_BETA);
}

/** The rules that depend on the model, or on two parameters together. */
export function checkParameters(request: PromptRequest, model: Model, bindingBeta: boolean): void {
  if (model.isOlder) checkOlderModel(request);
  checkThinking(request, model, bindingBeta);
  checkTools(request, model);
  checkSchemaKeywords(request.output_config.format?.schema, "output_config.format.schema");
}

export function checkMaxTokens(request: MessageRequest, model: Model): void {
  if (request.max_tokens > model.maxOutput) {
    throw new Refusal(
      `max_tokens: ${request.max_tokens} > ${model.maxOutput}, which is the maximum allowed number of output tokens for ${request.model}`,
    );
  }
  if ((request.thinking.budget_tokens ?? -1) >= request.max_tokens)
    throw new Refusal("`max_tokens` must be greater than `thinking.budget_tokens`");
  if (request.max_tokens > 0) return;
  if (request.stream) throw new Refusal("max_tokens: 0 cannot be used with stream");
  if (request.output_config.format) throw new Refusal("max_tokens: 0 cannot be used with an output format");
  if (forcesTool(request)) throw new Refusal("max_tokens: 0 cannot be used with a forced tool");
}

/** Checks content, tool pairing and the placement of system messages. */
export function checkConversation(messages: Message[]): void {
  messages.forEach(checkContent);
  const turns = mergeTurns(messages);
  const callIds = new Set<string>();
  turns.forEach((turn, index) => {
    const [previous, next] = [turns[index - 1], turns[index + 1]];
    if (turn.role === "assistant") checkCalls(turn, next, callIds);
    if (turn.role === "user") checkResults(turn, previous);
    if (turn.role === "system" && (previous?.role !== "user" || next?.role === "user")) {
      throw new Refusal(
        `${turn.path}: a system message must directly follow a user turn, and may not be followed by one`,
      );
    }
  });
}

/** What a script needs to find its place. */
export function scriptPosition(messages: Message[]): Pick<ScriptRequest, "turn" | "opening" | "heard"> {
  const isAssistant = ({ role }: Message): boolean => role === "assistant";
  const unanswered = messages.slice(messages.findLastIndex(isAssistant) + 1);
  return {
    turn: messages.filter(isAssistant).length,
    opening: texts(messages.find(({ role }) => role === "user")?.content ?? []).join("\n"),
    heard: unanswered.flatMap(({ content }) => texts(content)).join("\n"),
  };
}

/** Strict tools and output formats take standard JSON Schema keywords only. */
function checkSchemaKeywords(schema: unknown, path: string): void {
  const isList = Array.isArray(schema);
  for (const [key, value] of entries(schema)) {
    if (isList || HOLDS_SCHEMAS.has(key)) {
      checkSchemaKeywords(value, `${path}.${key}`);
    } else if (HOLDS_NAMED_SCHEMAS.has(key)) {
      for (const [name, inner] of entries(value)) checkSchemaKeywords(inner, `${path}.${key}.${name}`);
    } else if (!HOLDS_DATA.has(key)) {
      throw new Refusal(`${path}: keyword '${key}' is not supported`);
    }
  }
}

export function findModel(name: string, options: ModelOptions): Model {
  const model = options.extraModels?.includes(name) ? OPUS : MODELS.get(name.replace(/-\d{8}$/, ""));
  if (!model) throw new Refusal(`model: ${name} (the stand-in serves ${[...MODELS.keys()].join(", ")})`, 404);
  if (model.needsRetention && options.zeroRetention) {
    throw new Refusal(
      "In order to access this model, your organization or workspace must have data retention enabled.",
    );
  }
  return { ...model, contextWindow: options.contextWindow ?? model.contextWindow };
}

/** In vLLM's words. */
export function checkRoomForOutput(promptTokens: number, maxTokens: number, window: number): void {
  if (promptTokens >= window) {
    throw new Refusal(
      `This model's maximum context length is ${window} tokens. However, your request has ${promptTokens} input tokens. Please reduce the length of the input messages.`,
    );
  }
  if (promptTokens + maxTokens <= window) return;
  throw new Refusal(
    `'max_tokens' or 'max_completion_tokens' is too large: ${maxTokens}. This model's maximum context length is ${window} tokens and your request has ${promptTokens} input tokens (${maxTokens} > ${window} - ${promptTokens}).`,
  );
}

function checkOlderModel({ thinking, output_config, messages }: PromptRequest): void {
  if (thinking.type === "adaptive") throw new Refusal("adaptive thinking is not supported on this model");
  if (output_config.effort) throw new Refusal("This model does not support the effort parameter.");
  if (messages.some(({ role }) => role === "system"))
    throw new Refusal("role 'system' is not supported on this model");
  if (thinking.type === "enabled" && (thinking.budget_tokens ?? 0) < MIN_THINKING_BUDGET)
    throw new Refusal(`thinking.enabled.budget_tokens: Input should be at least ${MIN_THINKING_BUDGET}`);
}

function checkThinking({ thinking, output_config }: PromptRequest, model: Model, bindingBeta: boolean): void {
  if (thinking.block_binding !== undefined && !bindingBeta) {
    throw new Refusal("thinking.block_binding: Extra inputs are not permitted");
  }
  if (thinking.type === "enabled" && !model.isOlder) {
    throw new Refusal(
      'thinking.type: is not supported for this model. Use "adaptive" and output_config.effort',
    );
  }
  if (thinking.type !== "enabled" && thinking.budget_tokens !== undefined)
    throw new Refusal("thinking.budget_tokens: Extra inputs are not permitted");
  if (thinking.type !== "disabled") return;
  if (!model.canDisableThinking)
    throw new Refusal('thinking.type: "disabled" is not supported for this model');
  if (output_config.effort === "xhigh" || output_config.effort === "max") {
    throw new Refusal(`thinking.type: "disabled" is not supported at ${output_config.effort} effort`);
  }
}

function checkTools(request: PromptRequest, model: Model): void {
  const names = new Set(request.tools.map((tool) => tool.name));
  if (names.size < request.tools.length) throw new Refusal("tools: Tool names must be unique");

  request.tools.forEach((tool, index) => {
    if (tool.strict && "input_schema" in tool)
      checkSchemaKeywords(tool.input_schema, `tools.${index}.input_schema`);
  });

  const choice = request.tool_choice;
  if (forcesTool(request) && !model.canForceTools) {
    throw new Refusal(`tool_choice: type "${choice.type}" is not supported for this model`);
  }
  if (choice.type === "tool" && !names.has(choice.name)) {
    throw new Refusal(`tool_choice: Tool '${choice.name}' not found in provided tools`);
  }
}

function betas(headers: IncomingHttpHeaders): string[] {
  return String(headers["anthropic-beta"] ?? "").match(/[^,\s]+/g) ?? [];
}

function forcesTool({ tool_choice }: PromptRequest): boolean {
  return tool_choice.type === "any" || tool_choice.type === "tool";
}

function texts(blocks: Block[]): string[] {
  return blocks.flatMap((block) => {
    if (block.type === "tool_result") return texts(block.content);
    return block.type === "text" ? [block.text] : [];
  });
}

function mergeTurns(messages: Message[]): Turn[] {
  const turns: Turn[] = [];
  messages.forEach(({ role, content }, index) => {
    const last = turns.at(-1);
    if (last?.role === role) last.blocks.push(...content);
    else turns.push({ role, path: `messages.${index}`, blocks: [...content] });
  });
  return turns;
}

function checkContent({ role, content }: Message, index: number): void {
  if (content.length === 0) throw new Refusal(`messages.${index}: all messages must have non-empty content`);
  content.forEach((block, position) => {
    const path = `messages.${index}.content.${position}`;
    // Models write blank text blocks themselves, and their content must come back whole.
    if (block.type === "text" && role !== "assistant" && block.text.trim() === "") {
      throw new Refusal(`${path}: text content blocks must contain non-whitespace text`);
    }
    if (block.type === "tool_result" && block.status !== undefined && block.is_error !== undefined) {
      throw new Refusal(`${path}: \`status\` and \`is_error\` cannot be sent together`);
    }
  });
}

function checkCalls(turn: Turn, next: Turn | undefined, seen: Set<string>): void {
  const ids = callIdsOf(turn);
  for (const id of ids) {
    if (seen.has(id)) throw new Refusal(`${turn.path}: \`tool_use\` ids must be unique: ${id}`);
    seen.add(id);
  }

  const answered = new Set<string>();
  for (const block of next?.blocks ?? []) {
    if (block.type !== "tool_result") break;
    answered.add(block.tool_use_id);
  }
  const missing = ids.filter((id) => !answered.has(id));
  if (missing.length > 0) {
    throw new Refusal(
      `${turn.path}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${missing.join(", ")}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`,
    );
  }
}

function checkResults(turn: Turn, previous: Turn | undefined): void {
  const open = new Set(callIdsOf(previous));
  for (const block of turn.blocks) {
    if (block.type === "tool_result" && !open.delete(block.tool_use_id)) {
      throw new Refusal(
        `${turn.path}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${block.tool_use_id}. Each \`tool_result\` block must answer its own \`tool_use\` block in the previous message.`,
      );
    }
  }
}

function callIdsOf(turn: Turn | undefined): string[] {
  return turn?.blocks.flatMap((block) => (block.type === "tool_use" ? [block.id] : [])) ?? [];
}

function keywords(list: string): Set<string> {
  return new Set(list.split(/\s+/));
}

function entries(value: unknown): [string, unknown][] {
  return typeof value === "object" && value !== null ? Object.entries(value) : [];
}

import { Refusal } from "./errors.ts";

export interface Model {
  contextWindow: number;
  maxOutput: number;
  /** A shorter prefix silently goes uncached. */
  minCachedPrefix: number;
  defaultEffort?: string;
  canDisableThinking?: boolean;
  canForceTools?: boolean;
}

export interface ModelOptions {
  /** Replaces every model's window, so that a test can overflow it cheaply. */
  contextWindow?: number;
  /** Further model names to serve, under the rules of Opus. */
  extraModels?: string[];
}

const LIMITS = { contextWindow: 1_000_000, maxOutput: 128_000, minCachedPrefix: 512 };
const OPUS: Model = { ...LIMITS, defaultEffort: "medium" };

const MODELS = new Map<string, Model>([
  ["claude-opus-5-6", OPUS],
  ["claude-sonnet-5-6", OPUS],
  ["claude-fable-5-2", LIMITS],
  ["claude-haiku-5-5", { ...LIMITS, canDisableThinking: true, canForceTools: true }],
]);

export function findModel(name: string, options: ModelOptions): Model {
  const model = options.extraModels?.includes(name) ? OPUS : MODELS.get(name);
  if (!model) throw new Refusal(`model: ${name} (the stand-in serves ${[...MODELS.keys()].join(", ")})`, 404);
  return { ...model, contextWindow: options.contextWindow ?? model.contextWindow };
}

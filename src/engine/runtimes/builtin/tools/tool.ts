import { z } from "zod";
import { Failure } from "../../../../protocol/failure.ts";
import { shorten } from "../../../../protocol/text.ts";
import type { Sandbox } from "../../../../sandbox/sandbox.ts";
import type { EncodedImage } from "../../../services/model/messages.ts";
import type { ToolDefinition } from "../../../services/model/provider.ts";
import type { AgentAction, RuntimeContext } from "../../runtime.ts";

export const MAX_RESULT_LENGTH = 50_000;

/** A call did not do what was asked. The message goes to the model, and says what to try next. */
export class ToolError extends Error {}

export interface ToolContext {
  sandbox: Sandbox;
  signal: AbortSignal;
  runtime: Pick<
    RuntimeContext,
    | "task"
    | "root"
    | "project"
    | "role"
    | "policy"
    | "environment"
    | "store"
    | "workspace"
    | "notes"
    | "record"
    | "authorizeHost"
    | "modelKeys"
    | "mask"
  >;
  /** How many bytes the result may have, as `bytesOf` counts them, beside a few lines that say how to get the rest. */
  room: number;
  /** Tells stuck detection of progress that changes no file. */
  reportProgress: () => void;
}

export type ToolOutput = string | { text: string; image: EncodedImage | EncodedImage[] };

type Schema = z.core.JSONSchema.JSONSchema["items"];

interface ToolSpec<Input> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** The call as a person sees it in a pane or a log. */
  summary: (input: Input) => string;
  /** What the call would do, for the policy to judge. Left out by a tool that only reads. */
  action?: (input: Input, context: ToolContext) => AgentAction | Promise<AgentAction>;
  run: (input: Input, context: ToolContext) => Promise<ToolOutput>;
}

/** A call whose input has been checked. */
export interface PreparedCall {
  summary: string;
  action: (context: ToolContext) => AgentAction | Promise<AgentAction>;
  run: (context: ToolContext) => Promise<ToolOutput>;
}

export interface Tool {
  definition: ToolDefinition;
  prepare: (input: unknown) => PreparedCall;
}

export function defineTool<Input>(spec: ToolSpec<Input>): Tool {
  const schema = z.toJSONSchema(spec.input, {
    io: "input",
    // Bounds cost tokens in every request, and a call that breaks one is told so.
    override({ jsonSchema }) {
      for (const bound of ["minimum", "exclusiveMinimum", "maximum", "minLength", "maxLength", "pattern"])
        Reflect.deleteProperty(jsonSchema, bound);
    },
  });
  return {
    definition: {
      name: spec.name,
      description: spec.description,
      input_schema: { type: "object", properties: schema.properties, required: schema.required },
    },
    prepare(raw) {
      const problems: string[] = [];
      const { data: input, error } = spec.input.safeParse(knownArguments(raw, schema, spec.name, problems));
      if (error) problems.push(z.prettifyError(error));
      if (error || problems.length > 0)
        return refusedCall(
          spec.name,
          [`The input does not fit the ${spec.name} tool:`, ...problems].join("\n"),
        );
      return {
        summary: spec.summary(input),
        action: (context) => spec.action?.(input, context) ?? { kind: "read" },
        run: (context) => spec.run(input, context),
      };
    },
  };
}

/**
 * Drops each optional argument that is null, which is how some models leave one out. An unknown argument, at any
 * depth, is added to `problems`: to ignore it would answer another question than the one that was asked.
 */
function knownArguments(value: unknown, schema: Schema, at: string, problems: string[]): unknown {
  if (typeof schema !== "object" || Array.isArray(schema)) return value;
  const { items, properties, required = [] } = schema;
  if (Array.isArray(value))
    return value.map((item, index) => knownArguments(item, items, `${at}[${index}]`, problems));
  if (!properties || typeof value !== "object" || value === null) return value;

  const names = Object.keys(properties);
  const unknown = Object.keys(value).filter((name) => !names.includes(name));
  if (unknown.length > 0)
    problems.push(
      `✖ ${at} has no argument ${shorten(unknown.join(", "), 200)}. It takes: ${names.join(", ")}.`,
    );
  return Object.fromEntries(
    Object.entries(value)
      .filter(([name, given]) => names.includes(name) && (given !== null || required.includes(name)))
      .map(([name, given]) => [name, knownArguments(given, properties[name], `${at}.${name}`, problems)]),
  );
}

export function refusedCall(summary: string, problem: string): PreparedCall {
  return { summary, action: () => ({ kind: "read" }), run: () => Promise.reject(new ToolError(problem)) };
}

/** For a `catch`: passes a service's Failure on to the model as the call's error. */
export function rethrowAsToolError(error: unknown): never {
  throw error instanceof Failure ? new ToolError(error.message) : error;
}

/** Text that travels as an argument of a program, which cannot hold a NUL. */
export const Argument = z.string().refine((text) => !text.includes("\0"), "Must not hold a NUL character");

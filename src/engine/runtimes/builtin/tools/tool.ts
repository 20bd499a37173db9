import { z } from "zod";
import { Failure } from "../../../../protocol/failure.ts";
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
  >;
  /** How many characters the result may have, beside a line that says how to get the rest. */
  room: number;
  /** Tells stuck detection of progress that changes no file. */
  reportProgress: () => void;
}

export type ToolOutput = string | { text: string; image: EncodedImage };

interface ToolSpec<Input> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** The call as a person sees it in a pane or a log. */
  summary: (input: Input) => string;
  /** What the call would do, for the policy to judge. Left out by a tool that only reads. */
  action?: (input: Input, context: ToolContext) => AgentAction;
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
  const { properties, required } = z.toJSONSchema(spec.input, {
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
      input_schema: { type: "object", properties, required },
    },
    prepare(raw) {
      const { data: input, error } = spec.input.safeParse(raw);
      if (error) {
        const problem = `The input does not fit the ${spec.name} tool:\n${z.prettifyError(error)}`;
        return refusedCall(spec.name, problem);
      }
      return {
        summary: spec.summary(input),
        action: (context) => spec.action?.(input, context) ?? { kind: "read" },
        run: (context) => spec.run(input, context),
      };
    },
  };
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

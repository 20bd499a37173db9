import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import type { ApprovalRequest } from "../../../../protocol/values.ts";
import type { Sandbox } from "../../../../sandbox/sandbox.ts";
import type { Policy, Verdict } from "../../../services/policy/judge.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";

/** A call did not do what was asked. The message goes to the model, and says what to try next. */
export class ToolError extends Error {}

/** The policy's verdict on a call, with what a person needs to see if it asks. */
export type Review = Verdict &
  Pick<ApprovalRequest, "kind" | "subject" | "detail"> & {
    /** A command for a tool server, which the shell's folder and variables do not touch. */
    outsideShell?: boolean;
  };

export interface ToolContext {
  sandbox: Sandbox;
  signal: AbortSignal;
  /** The task's check command. */
  check: string | null;
  job: TaskHandle;
}

export type ToolOutput = string | { text: string; image: { mediaType: string; base64: string } };

interface ToolSpec<Input> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** The call as a person sees it in a pane or a log. */
  summary: (input: Input) => string;
  /** Left out by a tool that only reads. */
  review?: (
    input: Input,
    policy: Policy,
    context: ToolContext,
  ) => Review | undefined | Promise<Review | undefined>;
  run: (input: Input, context: ToolContext) => Promise<ToolOutput>;
}

/** A call whose input has been checked. */
export interface PreparedCall {
  summary: string;
  review: (policy: Policy, context: ToolContext) => Promise<Review | undefined>;
  run: (context: ToolContext) => Promise<ToolOutput>;
}

export interface Tool {
  definition: Anthropic.Tool;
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
      if (error)
        return refusedCall(
          spec.name,
          `The input does not fit the ${spec.name} tool:\n${z.prettifyError(error)}`,
        );
      return {
        summary: spec.summary(input),
        review: async (policy, context) => spec.review?.(input, policy, context),
        run: (context) => spec.run(input, context),
      };
    },
  };
}

export function refusedCall(summary: string, problem: string): PreparedCall {
  return {
    summary,
    review: () => Promise.resolve(undefined),
    run: () => Promise.reject(new ToolError(problem)),
  };
}

/** Text that travels as an argument of a program, which cannot hold a NUL. */
export const Argument = z.string().refine((text) => !text.includes("\0"), "Must not hold a NUL character");

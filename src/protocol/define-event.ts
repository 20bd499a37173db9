import { z } from "zod";
import { Id } from "./values.ts";

// An effect is two events: its intent, which is on disk before it starts, and its outcome.
// A field named `body` always refers to a blob.

export const ofTask = { task: Id };
export const ofExecution = { ...ofTask, execution: Id };
export const ofSession = { ...ofExecution, session: Id };
export const ofCall = { ...ofSession, call: z.string() };

export function event<Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  shape: Shape,
): z.ZodObject<{ type: z.ZodLiteral<Type> } & Shape> {
  return z.object({ type: z.literal(type), ...shape });
}

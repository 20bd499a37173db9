import type { APIError } from "@anthropic-ai/sdk";
import { z } from "zod";
import type { ProviderName } from "../../../../protocol/providers.ts";
import { classifyFailure, classifyTransportError } from "../errors.ts";
import type { ModelError } from "../provider.ts";

const text = z.string().optional().catch(undefined);
const GoogleBody = z.object({ error: z.object({ message: text, status: text }) });
/** What Bedrock, Vertex and some gateways answer in the place of Anthropic's error. */
const OtherBody = z.union([
  GoogleBody.transform(({ error }) => error),
  z.tuple([GoogleBody]).transform(([{ error }]) => error),
  z.object({ message: text, Message: text, error: text }).transform((body) => ({
    message: body.message ?? body.Message ?? body.error,
    status: undefined,
  })),
]);

/** The server does not know a field that only saves time, and the next request will go without it. */
export class EagerInputRefused extends Error {}

export function classifyError(provider: ProviderName, error: unknown): ModelError {
  if (error instanceof EagerInputRefused)
    return { action: "retry", reason: "The model service does not stream a tool's input as it is written." };
  if (!isAnswer(error)) return classifyTransportError(error);
  const { status, errorCode, type, headers } = error;
  const body = OtherBody.safeParse(error.error).data;
  const code = errorCode ?? type ?? body?.status ?? headers?.get("x-amzn-errortype")?.split(":")[0];
  return classifyFailure({ provider, status, code, message: body?.message ?? error.message });
}

/** By its shape, since the clouds' bundles have their own copies of the SDK's classes. */
export function isAnswer(error: unknown): error is APIError {
  if (!(error instanceof Error && "apiMessage" in error)) return false;
  const { status, error: body } = error as APIError;
  return status !== undefined || body !== undefined;
}

import { SYSTEM_CLOCK } from "../../engine/base/clock.ts";
import { MIN_CONTEXT_TOKENS } from "../../engine/base/config/schema.ts";
import { accessTo, type Vault } from "../../engine/services/model/access.ts";
import { endpointBinder, windowTooSmall } from "../../engine/services/model/bind.ts";
import { type Choice, chooseModels } from "../../engine/services/model/choice.ts";
import { hasKey, Keyring, MissingKey } from "../../engine/services/model/keyring.ts";
import { textOf } from "../../engine/services/model/messages.ts";
import type { ModelError, Reply, ToolDefinition } from "../../engine/services/model/provider.ts";
import { Secrets } from "../../engine/services/secrets/secrets.ts";
import type { Settings } from "../../engine/services/settings.ts";
import { clientEnv, type Environment } from "../../protocol/environment.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import { type BoundModel, modelInWords } from "../../protocol/models.ts";
import { PROVIDERS } from "../../protocol/providers.ts";
import { dollars, headline } from "../../protocol/text.ts";
import type { Check, DoctorOptions } from "./doctor.ts";

// What `doctor` says of each configured model. Only `--live` sends anything.

const PING: ToolDefinition = {
  name: "ping",
  description: "Shows that tool calls work.",
  input_schema: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
};
const SYSTEM = "You are testing a connection. Use the tool that you are given.";
const QUESTION = 'Call the tool ping with the word "pitwall". Write nothing else.';

/** Room to think first, also for a model that needs a budget for it. */
const OUTPUT_TOKENS = 8000;

const CAUSES: Record<NonNullable<ModelError["cause"]>, string> = {
  key: "key",
  billing: "billing",
  model: "model",
  retention: "model",
  proxy: "proxy",
  certificate: "certificate",
  tools: "no tool support",
  outage: "connection",
  "rate-limit": "rate limit",
};

type Finding = Omit<Check, "name">;

interface Context {
  vault: Vault;
  env: Record<string, string>;
  settings: Pick<Settings["model"], "files" | "idleSeconds" | "prices">;
}

/** `key` and `live` are about the coder. Another role, or the fallback, has one check if it differs from those before it. */
export async function checkModels(
  settings: Context["settings"],
  client: Environment,
  { live, provider, model: name }: DoctorOptions,
): Promise<Check[]> {
  const vault = { keyring: new Keyring(), secrets: new Secrets() };
  const context = { vault, env: clientEnv(client), settings };
  const endpointOf = endpointBinder(vault, context.env);
  async function bind(choice: Choice): Promise<BoundModel> {
    const model = {
      ...(await endpointOf(choice)),
      provider: choice.provider,
      name: choice.name,
      effort: choice.effort,
    };
    if (model.name === "")
      throw new UsageError(`${model.provider} has no default model. Set its name in the config.`);
    return model;
  }

  const checks: Check[] = [];
  const seen = new Set<string>();
  const choices = chooseModels(settings.files, { provider, model: name });
  for (const role of ["coder", "initializer", "summary", "fallback"] as const) {
    const choice = choices[role];
    if (!choice || seen.has(JSON.stringify(choice))) continue;
    seen.add(JSON.stringify(choice));
    const add = (check: string, finding: Finding): void =>
      void checks.push({ name: role === "coder" ? check : role, provider: choice.provider, ...finding });
    try {
      const model = await bind(choice);
      if (role === "coder" || !live) add("key", { status: "ok", detail: describeKey(model, context, live) });
      if (live) add("live", await tryModel(model, context, role !== "summary"));
    } catch (error) {
      // A task starts without its fallback.
      const status = role === "fallback" && error instanceof MissingKey ? "note" : "problem";
      add("key", { status, detail: messageOf(error), ...(error instanceof MissingKey && { cause: "key" }) });
    }
  }
  return checks;
}

function describeKey(model: BoundModel, { vault }: Context, isTried = false): string {
  const { provider, baseUrl, keyFingerprint } = model;
  const isSet = hasKey(provider, vault.keyring.environmentWith(keyFingerprint) ?? {});
  const state = isSet ? "set" : provider === "openai-compatible" ? "none" : "left to the cloud's library";
  const place = baseUrl ? new URL(baseUrl).origin : PROVIDERS[provider].title;
  return `${state}${isTried ? "" : ", and not tried"}; requests for ${modelInWords(model)} go to ${place}`;
}

/** One request, by the client and the way out that a task would use. A second only for a server that wants a plain one. */
async function tryModel(model: BoundModel, context: Context, needsTools: boolean): Promise<Finding> {
  const { vault, env, settings } = context;
  const { capabilitiesOf, Models } = await import("../../engine/services/model/models.ts");
  const client = await new Models(SYSTEM_CLOCK)
    .client(model, settings, await accessTo(vault, model, env))
    .catch((error: unknown) => problem("key", messageOf(error)));
  if ("status" in client) return client;

  const isLocal = model.provider === "openai-compatible";
  const described = isLocal
    ? await client.describe(model.name, AbortSignal.timeout(settings.idleSeconds * 1000))
    : null;
  const { contextTokens = Infinity } = described ?? {};
  if (contextTokens <= 1.25 * MIN_CONTEXT_TOKENS)
    return problem(
      "model",
      windowTooSmall({ ...model, contextTokens }, "pitwall's prompt alone nearly fills it"),
    );

  const { thinking, outputTokens } = capabilitiesOf(model);
  const outcome = await client.stream(
    {
      prompt: { model: model.name, effort: model.effort, system: SYSTEM, tools: [PING], thinking },
      messages: QUESTION,
      maxTokens: Math.min(OUTPUT_TOKENS, outputTokens.usual, Math.floor(contextTokens / 2)),
    },
    { purpose: "doctor", task: "doctor", signal: new AbortController().signal, estimate: () => ({}) },
  );
  if ("error" in outcome) {
    const { action, cause, reason } = outcome.error;
    if (action === "simplify" && !model.plain) {
      const plain = await tryModel({ ...model, plain: true, effort: null }, context, needsTools);
      if (plain.status !== "ok") return plain;
      return { status: "note", detail: `${plain.detail}, but only on a plain request. ${reason}` };
    }
    // To a task, a proxy that is down is an outage like any other.
    return problem(cause === "outage" && /\bproxy\b/i.test(reason) ? "proxy" : cause, reason);
  }
  const { reply, bill } = outcome;
  const called = reply.content.some(({ type }) => type === "tool_use");
  if (!called && needsTools) return problem("tools", `${modelInWords(model)} ${whyNoCall(reply)}`);
  const cost = bill.usd === null ? "and has no known price" : `for ${dollars(bill.usd)}`;
  return { status: "ok", detail: `${modelInWords(model)} ${called ? "called a tool" : "answered"}, ${cost}` };
}

function whyNoCall({ stopReason, content }: Reply): string {
  const said = headline(textOf(content.filter(({ type }) => type === "text")), 100);
  const what =
    stopReason === "invalid_tool_call"
      ? "made a tool call that cannot be read"
      : stopReason === "max_tokens"
        ? "reached its output limit without calling the tool"
        : `answered without calling the tool (${said ? `"${said}"` : "no text"})`;
  return `${what}. Choose a model that calls tools, or start its server with tool calls on (llama.cpp: --jinja; vLLM: --enable-auto-tool-choice).`;
}

function problem(cause: ModelError["cause"], reason: string): Finding {
  return { status: "problem", cause, detail: cause ? `${CAUSES[cause]}: ${reason}` : reason };
}

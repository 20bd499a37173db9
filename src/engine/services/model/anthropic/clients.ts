// The three ways to the Messages API. Each client is told everything, so that it reads nothing of the engine's own environment.
import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import { LONGEST_TIMER_MS } from "../../../../protocol/timers.ts";
import { CredentialsError } from "../errors.ts";
import type { Address, Service } from "../provider.ts";
import { awsAuth, awsRegion } from "./aws.ts";
import { googleAuth } from "./google.ts";

export type Messages = Pick<Anthropic.Messages, "create" | "stream"> &
  Partial<Pick<Anthropic.Messages, "countTokens">>;

type Settings = Omit<Service, "fetch">;

const HEADER = /^([\w!#$%&'*+.^`|~-]+)\s*:([\t\x20-\x7e\x80-\xff]*)$/;
const REGION = /^[a-z\d-]+$/;

export async function anthropicClient(service: Service): Promise<Messages> {
  return messagesOf(
    service,
    (options) => new Anthropic({ ...options, ...anthropicKey(service), baseURL: service.baseUrl }),
    workspaceHeader(service),
  );
}

export function anthropicAddress(service: Settings): Address {
  const { apiKey, authToken } = anthropicKey(service);
  const key: Address["headers"] = apiKey ? { "x-api-key": apiKey } : { authorization: `Bearer ${authToken}` };
  return {
    baseUrl: `${(service.baseUrl ?? "https://api.anthropic.com").replace(/\/+$/, "")}/v1`,
    headers: headersFor(service, { ...key, ...workspaceHeader(service) }),
  };
}

function anthropicKey(service: Settings): Record<"apiKey" | "authToken", string | null> {
  // As in Claude Code, the token wins: it is a gateway's, which has no need of the Console key beside it.
  const authToken = variable(service, "ANTHROPIC_AUTH_TOKEN");
  const apiKey = authToken ? null : variable(service, "ANTHROPIC_API_KEY");
  if (!apiKey && !authToken) throw new CredentialsError("No API key: set ANTHROPIC_API_KEY.");
  return { apiKey, authToken };
}

function workspaceHeader(service: Settings): Address["headers"] {
  const workspace = variable(service, "ANTHROPIC_WORKSPACE_ID");
  return workspace ? { "anthropic-workspace-id": workspace } : {};
}

export async function bedrockClient(service: Service): Promise<Messages> {
  const auth = awsAuth(service);
  const region =
    variable(service, "AWS_REGION") ?? variable(service, "AWS_DEFAULT_REGION") ?? awsRegion(service.env);
  if (!region || !REGION.test(region))
    throw new CredentialsError(
      "Bedrock needs a region: set AWS_REGION to one such as us-east-1, or give your AWS profile one.",
    );
  const { AnthropicBedrock } = await import("@anthropic-ai/bedrock-sdk");
  const baseURL = service.baseUrl ?? `https://bedrock-runtime.${region}.amazonaws.com`;
  return messagesOf(
    service,
    (options) => new AnthropicBedrock({ ...options, ...auth(region), awsRegion: region, baseURL }),
  );
}

export async function vertexClient(service: Service): Promise<Messages> {
  const { authClient, project } = googleAuth(service);
  const region = variable(service, "CLOUD_ML_REGION") ?? variable(service, "GOOGLE_CLOUD_LOCATION");
  if (!region || !REGION.test(region))
    throw new CredentialsError(
      "Vertex AI needs a region: set CLOUD_ML_REGION to one such as global or us-east5.",
    );
  const projectId =
    variable(service, "ANTHROPIC_VERTEX_PROJECT_ID") ?? variable(service, "GOOGLE_CLOUD_PROJECT") ?? project;
  if (!projectId) throw new CredentialsError("Vertex AI needs a project: set ANTHROPIC_VERTEX_PROJECT_ID.");
  const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk");
  return messagesOf(
    service,
    (options) => new AnthropicVertex({ ...options, authClient, region, projectId, baseURL: service.baseUrl }),
  );
}

function variable({ env }: Settings, name: string): string | null {
  return env[name]?.trim() || null;
}

// eslint-disable-next-line @typescript-eslint/require-await -- a bad header rejects, as all else in connecting does
async function messagesOf(
  service: Service,
  create: (options: Omit<ClientOptions, "apiKey" | "authToken">) => { messages: Messages },
  own: Record<string, string> = {},
): Promise<Messages> {
  const headers = headersFor(service, own);
  const client = create({
    fetch: service.fetch,
    maxRetries: 0,
    // The fetch gives up after `idleSeconds`, which may be longer than the SDK's own limits.
    timeout: LONGEST_TIMER_MS,
    streamIdleTimeout: null,
    webhookKey: null,
    logLevel: "off",
    // The warehouse makes its spans from the journal.
    openTelemetry: false,
  });
  // Set afterwards, since the constructor adds this process's ANTHROPIC_CUSTOM_HEADERS to what it is given.
  (client as unknown as { _options: ClientOptions })._options.defaultHeaders = headers;
  return client.messages;
}

function headersFor(service: Settings, own: Address["headers"]): Address["headers"] {
  const headers = [...Object.entries({ ...own, ...service.headers }), ...customHeaders(service)];
  return Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value]));
}

/** One `Name: value` a line. */
function customHeaders(service: Settings): [string, string][] {
  return (variable(service, "ANTHROPIC_CUSTOM_HEADERS") ?? "").split(/\r?\n/).flatMap((line, index) => {
    if (line.trim() === "") return [];
    const [, name, value = ""] = HEADER.exec(line.trim()) ?? [];
    if (name) return [[name, value.trim()]];
    throw new CredentialsError(
      `Line ${index + 1} of ANTHROPIC_CUSTOM_HEADERS is not a header. Write each as "Name: value", on a line of its own.`,
    );
  });
}

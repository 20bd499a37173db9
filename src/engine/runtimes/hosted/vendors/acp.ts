// A program that speaks the Agent Client Protocol, through the protocol's own SDK.
import type { Duplex } from "node:stream";
import { setImmediate as nextTask } from "node:timers/promises";
import type {
  AnyMessage,
  ClientCapabilities,
  NewSessionRequest,
  RequestPermissionRequest,
  RequestPermissionResponse,
  Stream,
} from "@agentclientprotocol/sdk";
import { z } from "zod";
import { Failure } from "../../../../protocol/failure.ts";
import manifest from "../../../../../package.json" with { type: "json" };
import { jsonLines, Rubbish } from "./json-lines.ts";
import type { Client, Connection, Permission, Setting } from "./vendor.ts";

// The SDK checks what the program asks and reports, but not what it answers.
const Version = z.string().max(100).nullable().catch(null);
const Opened = z.object({ sessionId: z.string().min(1).max(1000) });
const Ended = z.object({
  stopReason: z.enum(["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]),
});

export interface AcpOptions {
  /** The `_meta` of a session that is made or loaded. */
  meta?: Record<string, unknown>;
  /** The session's mode, where the one that it starts in does not ask. */
  mode?: string;
  capabilities?: ClientCapabilities;
}

export async function connectAcp(
  stream: Duplex,
  { cwd, toolServer: [command = "", ...args] }: Setting,
  client: Client,
  { meta, mode, capabilities = {} }: AcpOptions = {},
): Promise<Connection> {
  const acp = await import("@agentclientprotocol/sdk");
  const { messages, closed } = messagesOf(stream);
  let sessionId = "";
  const { agent } = acp
    .client({ name: "pitwall" })
    .onNotification("session/update", ({ params: { update } }) => {
      // Until a session is loaded, its updates are history.
      if (sessionId) client.update(update);
    })
    .onRequest("session/request_permission", async ({ params }) =>
      outcomeOf(params, await client.requestPermission(params.toolCall)),
    )
    .connect(messages);

  const hello = await agent.request("initialize", {
    protocolVersion: acp.PROTOCOL_VERSION,
    clientInfo: { name: "pitwall", version: manifest.version },
    clientCapabilities: capabilities,
  });
  if (hello.protocolVersion !== acp.PROTOCOL_VERSION)
    throw new Failure(
      `it speaks version ${hello.protocolVersion} of the Agent Client Protocol, and pitwall version ${acp.PROTOCOL_VERSION}. Install a release of it that does too.`,
    );

  const mcpServers = [{ name: "pitwall", command, args, env: [] }];
  const session: NewSessionRequest = { cwd, mcpServers, ...(meta && { _meta: meta }) };
  const use = async (id: string): Promise<void> => {
    if (mode) await agent.request("session/set_mode", { sessionId: id, modeId: mode });
    sessionId = id;
  };
  return {
    version: Version.parse(hello.agentInfo?.version),
    takesImages: hello.agentCapabilities?.promptCapabilities?.image ?? false,
    async newSession() {
      await use(checked(Opened, await agent.request("session/new", session)).sessionId);
      return sessionId;
    },
    async loadSession(id) {
      if (!hello.agentCapabilities?.loadSession) throw new Error("It cannot load a session.");
      sessionId = "";
      await agent.request("session/load", { ...session, sessionId: id });
      await use(id);
    },
    prompt: async (prompt) =>
      checked(Ended, await agent.request("session/prompt", { sessionId, prompt })).stopReason,
    // A stream that has ended shows in `closed`.
    cancel: () => void agent.notify("session/cancel", { sessionId }).catch(() => undefined),
    closed,
  };
}

function checked<Answer>(schema: z.ZodType<Answer>, answer: unknown): Answer {
  const { data } = schema.safeParse(answer);
  if (data === undefined) throw new Rubbish(`the answer ${JSON.stringify(answer)}`);
  return data;
}

/** Never an option that holds beyond this call, after which the program would no longer ask. */
function outcomeOf({ options }: RequestPermissionRequest, answer: Permission): RequestPermissionResponse {
  const option = options.find(({ kind }) => kind === `${answer}_once`);
  return { outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" } };
}

function messagesOf(stream: Duplex): { messages: Stream; closed: Connection["closed"] } {
  const lines = jsonLines(stream);
  let close: (problem: string | null) => void;
  const closed = new Promise<string | null>((resolve) => (close = resolve));
  const readable = new ReadableStream<AnyMessage>({
    async pull(controller) {
      // The SDK settles a response at once and an update later, so the end of a prompt could overtake its last words.
      await nextTask();
      const next = await lines.next().catch((error: unknown) => {
        close(error instanceof Rubbish ? error.message : null);
        throw error;
      });
      if (!next.done) return controller.enqueue(next.value as AnyMessage);
      close(null);
      controller.close();
    },
  });
  const writable = new WritableStream<AnyMessage>({
    write: (message) => void stream.write(`${JSON.stringify(message)}\n`),
  });
  return { messages: { readable, writable }, closed };
}

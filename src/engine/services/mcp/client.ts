// The connection to one MCP server. It is loaded only when a task has one, since the SDK is large.
import { addAbortListener } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import {
  Client,
  computeScopeUnion,
  type FetchLike,
  type JSONRPCResponse,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  SSEClientTransport,
  SseError,
  type Tool,
  type Transport,
  UrlElicitationRequiredError,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { shorten } from "../../../protocol/text.ts";
import type { PipedProcess } from "../../../sandbox/piped-process.ts";
import { isRecord } from "../../base/json.ts";
import type { RemoteServer } from "./entries.ts";
import { RenewalFailed, signedInFetch } from "./oauth.ts";
import { SignInNeeded, type SignIns } from "./sign-ins.ts";
import {
  HttpTransport,
  MAX_MESSAGE_BYTES,
  MAX_MESSAGE_MEGABYTES,
  NO_ANSWER,
  PipeTransport,
  withMessageLimit,
} from "./transports.ts";
import manifest from "../../../../package.json" with { type: "json" };

/** `npx` and `uvx` may have to download the server first. */
const START_SECONDS = 120;
/** Each report of progress starts this anew, up to the longest. */
const SILENT_SECONDS = 600;
const LONGEST_CALL_SECONDS = 3600;
const GOODBYE_MS = 1000;
const MAX_PAGES = 1000;
const MAX_TOOLS = 10_000;
/** The revision that has no `initialize`. */
const STATELESS_REVISION = "2026-07-28";

const Sent = z.object({ sent: z.record(z.string(), z.unknown()).catch({}) });
const Page = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().optional().catch(undefined) });

/** Offered beside a server's own tools, whose results may link to resources. It has no marks, so no rule is loosened. */
const READ_RESOURCE = {
  name: "read_resource",
  description: "Read a resource of this server, such as one that a result links to.",
  inputSchema: { type: "object", properties: { uri: { type: "string" } }, required: ["uri"] },
};

/** How to reach a server. `folder` is the workspace, for a server that runs beside it. */
export type Destination =
  | { launch: () => Promise<PipedProcess>; folder?: () => Promise<string> }
  | { remote: RemoteServer; signIns: SignIns };

/** How a call ended. `error` is the server's own answer. After the last three, the call is known not to have run. */
export type CallOutcome =
  | { kind: "answered"; result: Record<string, unknown> }
  | { kind: "error" | "unknown" | "refused" | "expired" | "needs-login"; reason: string };

/** One way to open a connection. */
interface Way {
  transport: () => Transport | Promise<Transport>;
  isStateless?: boolean;
}

/** The SDK refuses a whole list or result for one odd item. This one passes them by its checks, as `sent`. */
class LenientClient extends Client {
  protected override _onresponse(response: JSONRPCResponse): void {
    if (!("result" in response)) return super._onresponse(response);
    const { result: sent } = response;
    if (!["tools", "content", "contents", "structuredContent", "isError"].some((key) => key in sent))
      return super._onresponse(response);
    const empty = {
      resultType: sent.resultType ?? "complete",
      ttlMs: 0,
      cacheScope: "private",
      tools: [],
      content: [],
      contents: [],
    };
    super._onresponse({ ...response, result: empty.resultType === "complete" ? { ...empty, sent } : sent });
  }
}

export class McpConnection {
  /** The server has said that its tools changed since they were last listed. */
  isStale = false;
  readonly #client: Client;

  private constructor(
    private readonly destination: Destination,
    private readonly transport: Transport,
    isStateless: boolean,
  ) {
    const folder = "folder" in destination ? destination.folder : undefined;
    this.#client = new LenientClient(
      { name: "pitwall", version: manifest.version },
      {
        capabilities: folder ? { roots: {} } : {},
        versionNegotiation: { mode: isStateless ? { pin: STATELESS_REVISION } : "legacy" },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => (this.isStale = true) } },
      },
    );
    // Once, since it runs a script in the sandbox, and a server may ask without end.
    let root: Promise<string> | undefined;
    if (folder)
      this.#client.setRequestHandler("roots/list", async () => ({
        roots: [{ uri: pathToFileURL(await (root ??= folder())).href, name: "workspace" }],
      }));
    // An event stream that breaks would be opened again as a new session, which nobody has initialized.
    this.#client.onerror = (error) => void (error instanceof SseError && this.close());
  }

  /**
   * Starts or reaches a server, and throws with the reason in a sentence. `initialize` is tried first, since some
   * older servers exit on any other first request, and most newer ones still answer it.
   */
  static async open(destination: Destination, signal: AbortSignal): Promise<McpConnection> {
    let refusal: SignInNeeded | undefined;
    let first: Error | undefined;
    for (const { transport, isStateless = false } of waysTo(destination, (error) => (refusal = error))) {
      const connection = new McpConnection(destination, await transport(), isStateless);
      try {
        await withinStart(
          connection.#client.connect(connection.transport, { timeout: START_SECONDS * 1000 }),
          signal,
        );
        return connection;
      } catch (error) {
        await connection.close();
        if (refusal) throw await connection.#failure(refusal);
        const isOther = first !== undefined || mayTakeAnotherWay(error);
        first ??= await connection.#failure(error);
        if (!isOther || signal.aborted) break;
      }
    }
    throw first ?? new Error("It could not be reached.");
  }

  get isOpen(): boolean {
    return this.#client.transport !== undefined;
  }

  /** Whether a call repeats in headers the inputs that its tool's schema marks. */
  get sendsInputsAsHeaders(): boolean {
    return this.transport instanceof HttpTransport && this.#client.getProtocolEra() === "modern";
  }

  get instructions(): string {
    return this.#client.getInstructions() ?? "";
  }

  /** Each tool as the server sent it. */
  async listTools(signal: AbortSignal): Promise<unknown[]> {
    this.isStale = false;
    const offers = this.#client.getServerCapabilities();
    if (!offers?.tools) return [];
    let tools: unknown[] = [];
    let bytes = 0;
    const cursors = new Set<string | undefined>();
    const deadline = AbortSignal.any([signal, AbortSignal.timeout(START_SECONDS * 1000)]);
    try {
      // Some servers give their last cursor for ever, and some end with an empty one.
      for (let cursor: string | undefined; !cursors.has(cursor);) {
        if (cursors.add(cursor).size > MAX_PAGES)
          throw new Error(`Its list of tools has over ${MAX_PAGES} pages`);
        const options = { signal: deadline, timeout: START_SECONDS * 1000 };
        const { sent } = await this.#client.request(
          { method: "tools/list", params: { cursor } },
          Sent,
          options,
        );
        const { data: page } = Page.safeParse(sent);
        if (!page) throw new Error("Its answer to tools/list holds no list of tools");
        tools = tools.concat(page.tools);
        if ((bytes += sizeOf(page.tools)) > MAX_MESSAGE_BYTES)
          throw new Error(`Its list of tools is over ${MAX_MESSAGE_MEGABYTES} MB`);
        if (tools.length > MAX_TOOLS) throw new Error(`It lists over ${MAX_TOOLS} tools`);
        cursor = page.nextCursor || undefined;
      }
    } catch (error) {
      await this.close();
      throw await this.#failure(error);
    }
    await this.#noteChallenge(null);
    const isTaken = tools.some((tool) => isRecord(tool) && tool.name === READ_RESOURCE.name);
    return offers.resources && tools.length > 0 && !isTaken ? [...tools, READ_RESOURCE] : tools;
  }

  /** Sends the call once. `inputSchema` is the server's own, which may ask for inputs to be repeated in headers. */
  async call(
    { name, inputSchema }: { name: string; inputSchema: unknown },
    input: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<CallOutcome> {
    try {
      if (inputSchema === READ_RESOURCE.inputSchema) return await this.#read(input.uri, signal);
      const result = await this.#client.callTool(
        { name, arguments: input },
        {
          signal,
          // Given this, the SDK neither repeats a call nor throws a result away for its output schema.
          toolDefinition: { name, inputSchema } as Tool,
          timeout: SILENT_SECONDS * 1000,
          maxTotalTimeout: LONGEST_CALL_SECONDS * 1000,
          resetTimeoutOnProgress: true,
          onprogress: () => undefined,
        },
      );
      return { kind: "answered", result: Sent.safeParse(result).data?.sent ?? {} };
    } catch (error) {
      if (signal.aborted) return { kind: "unknown", reason: "the server was asked to stop it." };
      return this.#outcomeOf(error);
    }
  }

  /** Safe to call twice, and never rejects. */
  async close(): Promise<void> {
    const { transport } = this;
    if (transport instanceof HttpTransport && this.isOpen)
      await Promise.race([
        transport.terminateSession().catch(() => undefined),
        sleep(GOODBYE_MS, null, { ref: false }),
      ]);
    await this.#client.close().catch(() => undefined);
    await transport.close().catch(() => undefined);
  }

  async #read(uri: unknown, signal: AbortSignal): Promise<CallOutcome> {
    const options = { signal, timeout: SILENT_SECONDS * 1000 };
    const { sent } = await this.#client.request({ method: "resources/read", params: { uri } }, Sent, options);
    const content = [sent.contents ?? []].flat().map((resource) => ({ type: "resource", resource }));
    return { kind: "answered", result: { content } };
  }

  async #outcomeOf(error: unknown): Promise<CallOutcome> {
    if (error instanceof UrlElicitationRequiredError) {
      const pages = JSON.stringify(error.elicitations);
      return { kind: "error", reason: `The server wants the developer to open a page first: ${pages}` };
    }
    if (error instanceof ProtocolError && error.data !== NO_ANSWER) {
      const detail = error.data === undefined ? "" : `\n${JSON.stringify(error.data)}`;
      return { kind: "error", reason: `MCP error ${error.code}: ${error.message}${detail}` };
    }
    if (error instanceof SdkError && error.code === SdkErrorCode.CapabilityNotSupported)
      return {
        kind: "unknown",
        reason:
          "the server stopped to ask for input (sampling or elicitation), which pitwall does not offer.",
      };
    if (error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout) {
      await this.close();
      return {
        kind: "unknown",
        reason: "the server was silent for ten minutes, or worked for an hour, and was asked to stop.",
      };
    }
    const { message: reason } = await this.#failure(error);
    if (this.#hasExpired(error)) return this.close().then(() => ({ kind: "expired", reason }));
    if (error instanceof SignInNeeded) return { kind: "needs-login", reason };
    const wasNotRun =
      error instanceof RenewalFailed ||
      (error instanceof SdkHttpError && error.status < 500 && error.status !== 408) ||
      (error as NodeJS.ErrnoException).code === "ECONNREFUSED";
    return { kind: wasNotRun ? "refused" : "unknown", reason };
  }

  /** The specification says 404. Many servers follow the SDK's examples, which say 400. */
  #hasExpired(error: unknown): boolean {
    if (!(error instanceof SdkHttpError) || this.transport.sessionId === undefined) return false;
    return error.status === 404 || (error.status === 400 && /session|not initialized/i.test(error.message));
  }

  /** An error with the reason in a sentence. A need for a sign-in is also kept, for wherever the server's state shows. */
  async #failure(error: unknown): Promise<Error> {
    if (error instanceof SignInNeeded) return this.#noteChallenge(error).then(() => error);
    const status = error instanceof SdkHttpError ? `It answered with status ${error.status}. ` : "";
    const reason = messageOf(error)
      .replace(/^Error POSTing to endpoint: |\.$/g, "")
      .trim();
    const printed = this.transport instanceof PipeTransport ? await this.transport.diagnosis() : "";
    return new Error(`${status}${reason && `${shorten(reason, 300)}.`}${printed}`.trim());
  }

  /** Null: the server has answered. That says nothing of the scope that some tool of it needs. */
  async #noteChallenge(refusal: SignInNeeded | null): Promise<void> {
    if (!("remote" in this.destination)) return;
    await this.destination.signIns.update(this.destination.remote.url, (current) => {
      const { grant, challenge } = current;
      if (!refusal) return challenge?.status === 401 ? { grant } : current;
      const scope = computeScopeUnion(challenge?.scope, refusal.challenge.scope);
      return { grant, challenge: { ...refusal.challenge, scope } };
    });
  }
}

/** In the order in which they are tried. `onRefusal` is needed since the SDK turns some errors into text. */
function waysTo(destination: Destination, onRefusal: (error: SignInNeeded) => void): Way[] {
  if ("launch" in destination) {
    const transport = async (): Promise<Transport> => new PipeTransport(await destination.launch());
    return [{ transport }, { transport, isStateless: true }];
  }
  const { url, headers, isSse } = destination.remote;
  const send = signedInFetch(destination.remote, destination.signIns);
  const watched: FetchLike = (address, init) =>
    send(address, init).then(withMessageLimit, (error: unknown) => {
      if (error instanceof SignInNeeded) onRefusal(error);
      throw error;
    });
  const options = { requestInit: { headers }, fetch: watched };
  const transport = (): Transport => new HttpTransport(url, options);
  const http = [{ transport }, { transport, isStateless: true }];
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- Many servers have nothing else.
  const sse = { transport: () => new SSEClientTransport(url, options) };
  return isSse ? [sse, ...http] : [...http, sse];
}

/** About its length as JSON. `JSON.stringify` throws for one schema that is nested too deeply. */
function sizeOf(json: unknown): number {
  let size = 0;
  for (const left = [json]; left.length > 0; size++) {
    const value = left.pop();
    if (typeof value === "string") size += value.length;
    else for (const [key, inner] of Object.entries(value ?? {})) left.push(key, inner);
  }
  return size;
}

/** Whether the server answered, but may speak another revision or transport. */
function mayTakeAnotherWay(error: unknown): boolean {
  const status =
    error instanceof SdkHttpError ? error.status : error instanceof SseError ? error.code : undefined;
  return error instanceof ProtocolError || [400, 404, 405].includes(status ?? 0);
}

/** Opening an event stream takes neither a signal nor a time limit. */
function withinStart(work: Promise<void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => reject(new Error(`It did not answer in ${START_SECONDS} seconds`)),
      START_SECONDS * 1000,
    );
    const watch = addAbortListener(signal, () => reject(new Error("Interrupted")));
    void work.then(resolve, reject).finally(() => {
      clearTimeout(timer);
      watch[Symbol.dispose]();
    });
  });
}

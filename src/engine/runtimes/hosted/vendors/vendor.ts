// How one maker's program is started and spoken to. The words are the Agent Client Protocol's, whatever it speaks.
import type { Duplex } from "node:stream";
import type { ContentBlock, SessionUpdate, StopReason, ToolCallUpdate } from "@agentclientprotocol/sdk";
import type { Program } from "../../../../protocol/hosted.ts";
import type { BoundModel } from "../../../../protocol/models.ts";
import type { Sandbox } from "../../../../sandbox/sandbox.ts";

export interface Vendor {
  /** Writes the program's settings anew, so that nothing an earlier run left can loosen them. */
  prepare(setting: Setting): Promise<Launch>;
  /** Greets the running program. `stream` is its standard input and output. */
  connect(stream: Duplex, setting: Setting, client: Client): Promise<Connection>;
}

/** Paths and addresses are as the sandbox sees them. */
export interface Setting {
  program: Program;
  sandbox: Sandbox;
  /** Where the agent works. */
  cwd: string;
  /** The command that runs the maker's program, and the one that runs its ACP adapter, where it has one. */
  commands: { program: string[]; adapter?: string[] };
  /** A folder of this task's own that outlives the sandbox, for the program's settings and history. */
  home: string;
  model: BoundModel;
  /** The model's local address, without `/v1`, and the placeholder for its key. */
  gateway: { url: string; key: string };
  /** The command of pitwall's MCP server, which speaks on standard input and output. */
  toolServer: string[];
}

export type Permission = "allow" | "reject" | "cancelled";

export interface Launch {
  command: string[];
  env: Record<string, string>;
}

export interface Connection {
  /** As the program gives it. */
  version: string | null;
  takesImages: boolean;
  /** Returns the program's id for it. */
  newSession(): Promise<string>;
  /** Rejects if the program cannot, or no longer has it. What it replays does not reach the client. */
  loadSession(id: string): Promise<void>;
  /** In the session that was last made or loaded. Rejects with the program's own error. */
  prompt(content: ContentBlock[]): Promise<StopReason>;
  /** The prompt in flight then ends, and so do its commands. */
  cancel(): void;
  /** Resolves when the stream has ended: with what was wrong with it, if that is why. */
  closed: Promise<string | null>;
}

/**
 * pitwall's side. A call of kind `execute` has its whole command in `rawInput.command`, and one that changes files has
 * a `diff` for each in its content, by the time that permission is asked for.
 */
export interface Client {
  update(update: SessionUpdate): void;
  requestPermission(call: ToolCallUpdate): Promise<Permission>;
  /** More of what a running command prints, where the updates do not carry it. */
  output(call: string, text: string): void;
}

import { finished } from "node:stream";
import { ReadBuffer, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import type { PipedProcess } from "../../../../sandbox/piped-process.ts";

/** MCP's stdio transport, for a process that pitwall has started itself: the SDK's own can only spawn on the host. */
export class PipeTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  readonly #process: PipedProcess;
  readonly #unread = new ReadBuffer();

  constructor(process: PipedProcess) {
    this.#process = process;
  }

  start(): Promise<void> {
    const { stream } = this.#process;
    stream.on("data", (bytes: Buffer) => this.#receive(bytes));
    finished(stream, { writable: false }, () => {
      this.onclose?.();
      void this.close();
    });
    return Promise.resolve();
  }

  send(message: JSONRPCMessage): Promise<void> {
    this.#process.stream.write(serializeMessage(message));
    return Promise.resolve();
  }

  close(): Promise<void> {
    return this.#process.stop();
  }

  #receive(bytes: Buffer): void {
    try {
      this.#unread.append(bytes);
    } catch {
      // The SDK bounds a message's size.
      return void this.close();
    }
    for (;;) {
      try {
        const message = this.#unread.readMessage();
        if (message === null) return;
        this.onmessage?.(message);
      } catch {
        // Many servers print a banner or a log line among their messages.
      }
    }
  }
}

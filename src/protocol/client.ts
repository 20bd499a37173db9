import type { Socket } from "node:net";
import type { CommandName, Params, Results } from "./commands.ts";
import { Failure } from "./failure.ts";
import { type Push, type Pushes, type Reply, socketTransport, type Transport } from "./wire.ts";

/** What a channel needs of its connection to the engine. */
export interface Client {
  /** Rejects with a Failure. */
  request<Name extends CommandName>(command: Name, params: Params<Name>): Promise<Results[Name]>;
  /** Returns the function that ends the subscription. */
  on<Name extends keyof Pushes>(push: Name, listener: (data: Pushes[Name]) => void): () => void;
  closed: Promise<void>;
  close(): void;
}

/** A client that has said hello, and the engine's answer. */
export interface EngineConnection {
  client: Client;
  engine: Results["hello"];
}

export class EngineGone extends Failure {
  constructor() {
    super("The engine stopped. Nothing is lost: `pitwall status` shows where each task stands.");
  }
}

export function socketClient(socket: Socket): Client {
  return clientOver(socketTransport(socket, Infinity));
}

/** Runs in a browser too, so it uses nothing of Node's. */
export function clientOver(transport: Transport): Client {
  const listeners = new Set<(push: Push) => void>();
  const pending = new Map<number, { resolve: (result: unknown) => void; reject: (error: Failure) => void }>();
  let lastId = 0;
  let isClosed = false;

  transport.onMessage((json) => {
    // The engine is the person's own process, of a protocol version that `hello` has checked.
    const message = JSON.parse(json) as Reply | Push;
    if ("push" in message) {
      for (const listener of [...listeners]) listener(message);
      return;
    }
    const request = pending.get(message.id);
    pending.delete(message.id);
    if ("error" in message) request?.reject(new Failure(message.error.message, message.error.kind));
    else request?.resolve(message.result);
  });

  return {
    request: (command, params) =>
      new Promise((resolve, reject) => {
        if (isClosed) throw new EngineGone();
        pending.set(++lastId, { resolve: resolve as (result: unknown) => void, reject });
        transport.send({ id: lastId, command, params });
      }),
    on(name, listener) {
      const filtered = ({ push, data }: Push): void => {
        if (push === name) listener(data as Pushes[typeof name]);
      };
      listeners.add(filtered);
      return () => listeners.delete(filtered);
    },
    closed: transport.closed.then(() => {
      isClosed = true;
      for (const request of pending.values()) request.reject(new EngineGone());
    }),
    close: () => transport.close(),
  };
}

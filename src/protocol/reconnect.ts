import { type Client, EngineGone } from "./client.ts";
import type { CommandName } from "./commands.ts";
import type { JournalEvent } from "./events.ts";
import { reduce } from "./reducer/reduce.ts";
import { unpack } from "./snapshot.ts";
import type { State } from "./state.ts";
import type { PaneFrame } from "./wire.ts";

// How a channel follows the engine, and gets back to it after a restart or a lost connection. Runs in a browser too.

const RETRY_MS = { first: 250, longest: 5000 };
/** Pushes are handed over together, at most this often, however fast they come. */
const BATCH_MS = 10;
/** They change nothing, so sending one again is safe. */
const REPEATABLE = new Set<CommandName>(["task.wait", "task.log", "task.show", "approval.list"]);

export interface ReconnectOptions {
  /** Opens a connection, and says hello. */
  connect: () => Promise<Client>;
  /** Sets a new connection up, as with `subscribe`. If it fails, that connection is closed and another is tried. */
  onConnect?: (client: Client) => Promise<void>;
  onDisconnect?: () => void;
  /** Hears why an attempt failed. It gives up by throwing. */
  onError?: (error: unknown) => void;
  /** Calls `retry` when another attempt is worth making at once. Returns the function that stops listening. */
  onWake?: (retry: () => void) => () => void;
}

export interface Follower {
  /** The state that the connection opens with. Changes wait until this has resolved. */
  onSnapshot: (state: State) => void | Promise<void>;
  onEvents: (state: State, events: JournalEvent[]) => void;
  /** The latest of each watched pane that has changed. */
  onFrames: (frames: PaneFrame[]) => void;
}

/** Resolves once `follower` has the engine's state, and keeps it current until the client closes. */
export type Subscription = (follower: Follower) => Promise<void>;

/** Asks for the engine's state at once. It and all changes are kept until there is a follower. */
export function subscribe(client: Client): Subscription {
  const events: JournalEvent[] = [];
  const frames = new Map<string, PaneFrame>();
  let state: State | undefined;
  let follower: Follower | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;

  function flush(): void {
    timer = undefined;
    if (!state || !follower) return;
    const known = state.seq;
    const fresh = events.splice(0).filter(({ seq }) => seq > known);
    state = fresh.reduce(reduce, state);
    if (fresh.length > 0) follower.onEvents(state, fresh);
    if (frames.size > 0) follower.onFrames([...frames.values()]);
    frames.clear();
  }

  // Pushes can arrive in the same read as the answer to `subscribe`, so listening comes first.
  client.on("event", (event) => {
    events.push(event);
    timer ??= setTimeout(flush, BATCH_MS);
  });
  client.on("pane", (frame) => {
    frames.set(frame.task, frame);
    timer ??= setTimeout(flush, BATCH_MS);
  });
  void client.closed.then(() => clearTimeout(timer));

  const reply = client.request("subscribe", {}).then(unpack);
  // A failure is the follower's to hear.
  reply.catch(() => undefined);
  return async (given) => {
    const snapshot = await reply;
    await given.onSnapshot(snapshot);
    [state, follower] = [snapshot, given];
    clearTimeout(timer);
    flush();
  };
}

/** Connects again whenever the connection ends, until `signal` aborts. Without a `first` client, connects at once. */
export async function stayConnected(
  first: Client | null,
  options: ReconnectOptions,
  signal: AbortSignal,
): Promise<void> {
  let client = first;
  signal.addEventListener("abort", () => client?.close());
  client ??= await reconnect(options, signal, 0);
  while (client) {
    await client.closed;
    if (signal.aborted) return;
    options.onDisconnect?.();
    client = await reconnect(options, signal, RETRY_MS.first);
  }
}

/** A client for one command. When a read fails with an error that `isLost`, it connects again and repeats the read. */
export function retryingClient(
  first: Client,
  options: ReconnectOptions,
  isLost: (error: unknown) => boolean,
): Client {
  const closing = new AbortController();
  let current = first;
  let reconnecting: Promise<void> | undefined;

  async function replace(): Promise<void> {
    options.onDisconnect?.();
    const client = await reconnect(options, closing.signal, RETRY_MS.first);
    if (!client) throw new EngineGone();
    current = client;
  }

  return {
    ...first,
    async request(command, params) {
      for (;;) {
        const used = current;
        try {
          return await used.request(command, params);
        } catch (error) {
          if (!isLost(error) || !REPEATABLE.has(command) || closing.signal.aborted) throw error;
          if (used === current) await (reconnecting ??= replace().finally(() => (reconnecting = undefined)));
        }
      }
    },
    close() {
      closing.abort();
      current.close();
    },
  };
}

/** Tries after ever longer pauses. Null once `signal` has aborted. */
async function reconnect(
  { connect, onConnect, onError, onWake }: ReconnectOptions,
  signal: AbortSignal,
  delay: number,
): Promise<Client | null> {
  const isStopped = (): boolean => signal.aborted;
  for (; ; delay = Math.min(Math.max(2 * delay, RETRY_MS.first), RETRY_MS.longest)) {
    if (!isStopped()) await pause(delay, signal, onWake);
    if (isStopped()) return null;
    let client: Client | undefined;
    const close = (): void => client?.close();
    signal.addEventListener("abort", close);
    try {
      client = await connect();
      if (!isStopped()) await onConnect?.(client);
      if (!isStopped()) return client;
    } catch (error) {
      close();
      if (!isStopped()) onError?.(error);
    } finally {
      signal.removeEventListener("abort", close);
    }
    close();
  }
}

function pause(ms: number, signal: AbortSignal, onWake: ReconnectOptions["onWake"]): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(end, ms);
    const stopListening = onWake?.(end);
    signal.addEventListener("abort", end);
    function end(): void {
      clearTimeout(timer);
      stopListening?.();
      signal.removeEventListener("abort", end);
      resolve();
    }
  });
}

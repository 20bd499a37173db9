import { type Client, clientOver } from "../../protocol/client.ts";
import type { Results } from "../../protocol/commands.ts";
import type { JournalEvent } from "../../protocol/events.ts";
import { reduce } from "../../protocol/reducer/reduce.ts";
import {
  PROTOCOL_VERSION,
  SOCKET_PATH,
  SUBPROTOCOL,
  TOKEN_SUBPROTOCOL,
  type Transport,
} from "../../protocol/wire.ts";
import { store } from "./store.ts";
import { refusalOf, storedToken } from "./token.ts";

const RETRY_MS = { first: 250, longest: 5000 };
const HEARTBEAT_MS = 20_000;
const ANSWER_MS = 8000;

/** Keeps the store at the engine's state. Each connection opens with a snapshot, so a gap loses nothing. */
export async function stayConnected(onEvent: (event: JournalEvent) => void): Promise<void> {
  let knownVersion: string | undefined;
  for (let delay = RETRY_MS.first; ; delay = Math.min(2 * delay, RETRY_MS.longest)) {
    const transport = await openSocket();
    if (transport) {
      const client = clientOver(transport);
      const stopWatching = watchForSilence(client, transport);
      try {
        const { version } = await greet(client);
        // The engine was upgraded, and this page's reducer with it.
        if ((knownVersion ??= version) !== version) return location.reload();
        await follow(client, onEvent);
        delay = RETRY_MS.first;
        await client.closed;
      } catch {
        client.close();
      }
      stopWatching();
      store.setState({ client: null, frame: null });
    } else {
      const refusal = await refusalOf(storedToken());
      if (refusal !== null) return store.setState({ engine: null, refusal });
    }
    await new Promise<void>((resolve) => {
      const stop = onWaking(retry);
      const timer = setTimeout(retry, delay);
      function retry(): void {
        stop();
        clearTimeout(timer);
        resolve();
      }
    });
  }
}

function greet(client: Client): Promise<Results["hello"]> {
  return client.request("hello", { protocol: PROTOCOL_VERSION, channel: "phone", cwd: "", env: {} });
}

async function follow(client: Client, onEvent: (event: JournalEvent) => void): Promise<void> {
  // An event can come ahead of the snapshot that it follows.
  const early: JournalEvent[] = [];
  const stopCollecting = client.on("event", (event) => early.push(event));
  const snapshot = await client.request("subscribe", {});
  stopCollecting();
  store.setState({ client, engine: early.filter(({ seq }) => seq > snapshot.seq).reduce(reduce, snapshot) });
  client.on("event", (event) => {
    store.setState(({ engine }) => ({ engine: engine && reduce(engine, event) }));
    onEvent(event);
  });
  client.on("pane", (frame) => store.setState({ frame }));
}

/** After a sleep a socket can look open for minutes, so one that leaves a greeting unanswered is dropped. */
function watchForSilence(client: Client, transport: Transport): () => void {
  function probe(): void {
    const timer = setTimeout(() => transport.close(), ANSWER_MS);
    const answered = (): void => clearTimeout(timer);
    greet(client).then(answered, answered);
  }
  const heartbeat = setInterval(probe, HEARTBEAT_MS);
  const stop = onWaking(probe);
  return () => {
    clearInterval(heartbeat);
    stop();
  };
}

function onWaking(listener: () => void): () => void {
  const listening = new AbortController();
  const { signal } = listening;
  addEventListener("online", listener, { signal });
  document.addEventListener("visibilitychange", () => document.hidden || listener(), { signal });
  return () => listening.abort();
}

function openSocket(): Promise<Transport | null> {
  const url = location.origin.replace(/^http/, "ws") + SOCKET_PATH;
  const socket = new WebSocket(url, [SUBPROTOCOL, TOKEN_SUBPROTOCOL + storedToken()]);
  // Closing a dead socket takes as long as noticing that it is dead, so nothing waits for it.
  let giveUp = (): void => undefined;
  const closed = new Promise<void>((resolve) => (giveUp = resolve));
  const close = (): void => {
    socket.close();
    giveUp();
  };
  const timer = setTimeout(close, ANSWER_MS);
  socket.addEventListener("close", close);
  const transport: Transport = {
    send: (message) => socket.send(JSON.stringify(message)),
    onMessage: (listener) => socket.addEventListener("message", ({ data }) => listener(String(data))),
    backlog: () => socket.bufferedAmount,
    closed,
    close,
  };
  return new Promise<Transport | null>((resolve) => {
    socket.addEventListener("open", () => resolve(transport));
    void closed.then(() => resolve(null));
  }).finally(() => clearTimeout(timer));
}

import { type Client, clientOver, EngineGone } from "../../protocol/client.ts";
import type { Results } from "../../protocol/commands.ts";
import { narrate } from "../../protocol/present/narration.ts";
import { stayConnected, subscribe } from "../../protocol/reconnect.ts";
import {
  PROTOCOL_VERSION,
  SOCKET_PATH,
  SUBPROTOCOL,
  TOKEN_FRAGMENT,
  TOKEN_SUBPROTOCOL,
  type Transport,
} from "../../protocol/wire.ts";
import { clearError, NO_CONNECTION, showToast, store } from "./store.ts";

// The page's WebSocket to the engine, and the device token that opens it.

/** Not a cookie: one would also go to every other port of the host, such as an agent's forwarded dev server. */
const TOKEN_KEY = "pitwall.token";
const HEARTBEAT_MS = 20_000;
const TIMEOUT_MS = 8000;

/** Keeps the store at the engine's state. Each connection opens with a snapshot, so a gap loses nothing. */
export async function connectPage(): Promise<void> {
  if (hasTokenInLink()) await takeTokenFromLink();
  const stop = new AbortController();
  let knownVersion: string | undefined;

  async function connect(): Promise<Client> {
    const transport = await openSocket();
    if (transport) return withHeartbeat(clientOver(transport));
    const refusal = await refusalOf(storedToken());
    if (refusal !== null) {
      store.setState({ engine: null, refusal });
      stop.abort();
    }
    throw new EngineGone();
  }

  async function onConnect(client: Client): Promise<void> {
    const { version } = await hello(client);
    if ((knownVersion ??= version) === version) return follow(client);
    // The engine was upgraded, and this page's reducer with it.
    stop.abort();
    location.reload();
  }

  const onDisconnect = (): void => store.setState({ client: null, frame: null });
  await stayConnected(null, { connect, onConnect, onDisconnect, onWake }, stop.signal);
}

export function hasTokenInLink(): boolean {
  return location.hash.startsWith(TOKEN_FRAGMENT);
}

function hello(client: Client): Promise<Results["hello"]> {
  return client.request("hello", { protocol: PROTOCOL_VERSION, channel: "phone", cwd: "", env: {} });
}

function follow(client: Client): Promise<void> {
  return subscribe(client)({
    onSnapshot(engine) {
      store.setState({ client, engine });
      clearError(NO_CONNECTION);
    },
    onEvents(engine, events) {
      store.setState({ engine });
      // An approval that vanishes from the screen says who answered it.
      const answered = events.findLast(({ type }) => type === "approval.answered");
      // A fork's copy of an old answer is no news.
      if (answered && !events.some(({ type }) => type === "task.forked"))
        showToast(narrate(answered)?.text ?? "");
    },
    onFrames: (frames) => store.setState({ frame: frames.at(-1) ?? null }),
  });
}

/** After a sleep a socket can look open for minutes, so one that leaves a hello unanswered is closed. */
function withHeartbeat(client: Client): Client {
  function probe(): void {
    const timer = setTimeout(() => client.close(), TIMEOUT_MS);
    const answered = (): void => clearTimeout(timer);
    hello(client).then(answered, answered);
  }
  const heartbeat = setInterval(probe, HEARTBEAT_MS);
  const stopListening = onWake(probe);
  void client.closed.then(() => {
    clearInterval(heartbeat);
    stopListening();
  });
  return client;
}

function onWake(listener: () => void): () => void {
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
  let markClosed = (): void => undefined;
  const closed = new Promise<void>((resolve) => (markClosed = resolve));
  const close = (): void => {
    socket.close();
    markClosed();
  };
  const timer = setTimeout(close, TIMEOUT_MS);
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

/** Moves a pairing link's token out of the address bar and into storage. A stale link unpairs nothing. */
async function takeTokenFromLink(): Promise<void> {
  const token = location.hash.slice(TOKEN_FRAGMENT.length).replace(/[^\w-].*/, "");
  history.replaceState(null, "", location.pathname);
  if (storedToken() === "" || (await refusalOf(token)) === null) localStorage.setItem(TOKEN_KEY, token);
}

function storedToken(): string {
  return localStorage.getItem(TOKEN_KEY) ?? "";
}

/** A browser hides why a WebSocket was refused, so a plain request asks. Null unless the engine refuses the token. */
async function refusalOf(token: string): Promise<string | null> {
  try {
    const response = await fetch(SOCKET_PATH, {
      headers: { authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return response.status === 401 || response.status === 403 ? await response.text() : null;
  } catch {
    return null;
  }
}

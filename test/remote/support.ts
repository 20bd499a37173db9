import { once } from "node:events";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { clientOver } from "../../src/protocol/client.ts";
import { PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { playbook } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";

export async function localEngine({ plays = {}, ...options } = {}) {
  const engine = await startLocalEngine({ script: playbook(plays), ...options });
  onTestFinished(() => engine.close());
  return engine;
}

export async function pair(engine, params = { address: { port: 0 } }) {
  const { url } = await engine.request("remote.on", params);
  const { port } = new URL(url);
  return { url, port, token: url.split("#token=")[1] };
}

/** Resolves with the open socket, or with the status that refused it. */
export function knock({ port, token }, headers = {}) {
  const protocols = token ? ["pitwall", `token.${token}`] : [];
  const socket = new WebSocket(`ws://127.0.0.1:${port}/ws`, protocols, { headers });
  onTestFinished(() => socket.terminate());
  return new Promise((resolve, reject) => {
    socket.on("error", reject);
    socket.once("open", () => resolve(socket));
    socket.once("unexpected-response", (_, { statusCode }) => resolve(statusCode));
  });
}

/** Speaks the protocol as the page does. */
export async function phoneClient(pairing, hello = {}) {
  const socket = await knock(pairing);
  const client = clientOver({
    send: (message) => socket.send(JSON.stringify(message)),
    onMessage: (listener) => socket.on("message", (data) => listener(String(data))),
    backlog: () => socket.bufferedAmount,
    closed: once(socket, "close").catch(() => undefined),
    close: () => socket.terminate(),
  });
  await client.request("hello", { protocol: PROTOCOL_VERSION, channel: "phone", cwd: "", env: {}, ...hello });
  return client;
}

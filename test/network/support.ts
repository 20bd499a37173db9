import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { Duplex } from "node:stream";
import { onTestFinished } from "vitest";
import { BOOTSTRAP } from "../../src/sandbox/backend.ts";

/** A pipe to BOOTSTRAP on this machine, so "inside" is this machine's loopback too. */
export function bootstrapPipe(PATH = process.env.PATH) {
  const child = spawn("/bin/bash", BOOTSTRAP.slice(1), { env: { PATH }, stdio: ["pipe", "pipe", "ignore"] });
  onTestFinished(() => void child.kill());
  return Duplex.from({ readable: child.stdout, writable: child.stdin });
}

/** Listens until the test ends, and gives the port. */
export async function serve(server: Server, host = "127.0.0.1") {
  const sockets: Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => undefined)));
  await once(server.listen(0, host), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}

export const tcpServer = (onConnection: (socket: Socket) => void) =>
  createServer({ allowHalfOpen: true }, onConnection);

export const echo = (stream: Duplex) => void stream.pipe(stream);

export async function freePort() {
  const server = createServer();
  const port = await serve(server);
  await once(server.close(), "close");
  return port;
}

export function connectTo(port: number) {
  const socket = connect({ port, host: "127.0.0.1", allowHalfOpen: true }).on("error", () => undefined);
  onTestFinished(() => void socket.destroy());
  return socket;
}

/** Everything up to the end, leaving the other direction open. */
export async function readAll(stream: Duplex) {
  const chunks: Buffer[] = [];
  await once(
    stream.on("data", (chunk) => chunks.push(chunk)),
    "end",
  );
  return Buffer.concat(chunks);
}

export const exchange = async (stream: Duplex, text: string) => String(await readAll(stream.end(text)));

/** Every file is executable, so it can stand for a tool. */
export function folderWith(files: Record<string, string | Buffer>) {
  const folder = mkdtempSync(path.join(tmpdir(), "pitwall-network-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content, { mode: 0o755 });
  }
  return folder;
}

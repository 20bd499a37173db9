import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { Duplex } from "node:stream";
import { describe, expect, it, vi } from "vitest";
import { SandboxError } from "../../src/sandbox/sandbox.ts";
import {
  encodeFrame,
  FrameType,
  MAX_CONNECTIONS,
  MAX_PAYLOAD,
  openTunnel,
  WINDOW,
} from "../../src/sandbox/tunnel.ts";
import {
  bootstrapPipe,
  connectTo,
  echo,
  exchange,
  folderWith,
  freePort,
  readAll,
  serve,
  tcpServer,
} from "./support.ts";

const hasIPv6 = Object.values(networkInterfaces())
  .flat()
  .some((each) => each?.address === "::1");

describe("a tunnel to the real relay", () => {
  it("carries binary data both ways on many connections at once", async () => {
    const tunnel = await openTunnel(bootstrapPipe());
    const [inward, outward] = [await serve(tcpServer(echo)), await freePort()];
    await tunnel.listen(outward, echo);
    const trips = Array.from({ length: 12 }, async (_, index) => {
      const connection = index % 2 ? await tunnel.connect(inward) : connectTo(outward);
      const data = randomBytes(1_500_000 + index);
      return (await readAll(connection.end(data))).equals(data);
    });
    expect(await Promise.all(trips)).not.toContain(false);
  });

  it("lets either side answer after the other has ended", async () => {
    const tunnel = await openTunnel(bootstrapPipe());
    const shout = async (stream: Duplex) => void stream.end(String(await readAll(stream)).toUpperCase());
    const port = await freePort();
    await tunnel.listen(port, shout);
    expect(await exchange(connectTo(port), "out")).toBe("OUT");
    expect(await exchange(await tunnel.connect(await serve(tcpServer(shout))), "in")).toBe("IN");
  });

  it("reaches a server on the second loopback address, where the machine has one", async () => {
    const tunnel = await openTunnel(bootstrapPipe());
    const port = await serve(tcpServer(echo), hasIPv6 ? "::1" : "127.0.0.1");
    expect(await exchange(await tunnel.connect(port), "hello")).toBe("hello");
  });

  it("holds back a stalled connection, in both directions, and no other", async () => {
    const tunnel = await openTunnel(bootstrapPipe());
    const flood = Buffer.alloc(64 * 2 ** 20);
    let server!: Duplex;
    const stalled = await tunnel.connect(await serve(tcpServer((socket) => (server = socket.end(flood)))));
    stalled.end(flood);

    const other = await tunnel.connect(await serve(tcpServer(echo)));
    expect((await readAll(other.end(flood))).length).toBe(flood.length);
    expect(stalled.readableLength).toBeLessThanOrEqual((WINDOW + 1) * MAX_PAYLOAD);
    expect([stalled.writableFinished, server.writableFinished]).toEqual([false, false]);

    const received = await Promise.all([readAll(stalled), readAll(server)]);
    expect(received.map((data) => data.length)).toEqual([flood.length, flood.length]);
  });

  it("keeps connections beyond the bound waiting until others close", async () => {
    const tunnel = await openTunnel(bootstrapPipe());
    const port = await freePort();
    const open: Duplex[] = [];
    await tunnel.listen(port, (connection) => open.push(connection));
    for (let count = 0; count <= MAX_CONNECTIONS; count++) await once(connectTo(port), "connect");
    await vi.waitUntil(() => open.length >= MAX_CONNECTIONS, 60_000);
    await exchange(await tunnel.connect(await serve(tcpServer(echo))), "a round trip later");
    expect(open).toHaveLength(MAX_CONNECTIONS);
    open[0]?.destroy();
    await vi.waitUntil(() => open.length > MAX_CONNECTIONS, 60_000);
  });

  it("says what is wrong with a port", async () => {
    const tunnel = await openTunnel(bootstrapPipe());
    await expect(tunnel.listen(await serve(tcpServer(echo)), echo)).rejects.toThrow(/already in use/);
    await expect(tunnel.connect(await freePort())).rejects.toThrow(/Cannot connect to port/);
    await expect(tunnel.connect(70_000)).rejects.toThrow(/not a port/);
  });

  it("closes its connections when the pipe goes", async () => {
    const pipe = bootstrapPipe();
    const tunnel = await openTunnel(pipe);
    const port = await serve(tcpServer(echo));
    const connection = await tunnel.connect(port);
    pipe.destroy();
    await once(connection, "close");
    await expect(tunnel.connect(port)).rejects.toThrow(/has stopped/);
  });

  it("says that it needs perl", async () => {
    const error = await openTunnel(bootstrapPipe(folderWith({}))).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(SandboxError);
    expect(error.message).toMatch(/needs perl/);
  });
});

describe("a relay that breaks the protocol", () => {
  const accepted = (id: number) => encodeFrame(FrameType.accepted, id, 1);
  const data = encodeFrame(FrameType.data, 2, Buffer.from("x"));

  it.each(
    Object.entries({
      text: [Buffer.from("this is no frame at all")],
      "an unknown type": [encodeFrame("?", 2)],
      "a short payload": [encodeFrame(FrameType.credit, 2)],
      "an unknown listener": [encodeFrame(FrameType.accepted, 4, 99)],
      "an id in use": [accepted(2)],
      "an id of the engine's": [accepted(3)],
      "data beyond the window": Array.from({ length: WINDOW + 1 }, () => data),
      "data after the end": [encodeFrame(FrameType.end, 2), data],
      "credit that is not due": [encodeFrame(FrameType.credit, 2, 1)],
      "too many connections": Array.from({ length: MAX_CONNECTIONS }, (_, index) => accepted(4 + 2 * index)),
    }),
  )("ends the tunnel with %s", async (_, frames) => {
    const pipe = new Duplex({ read: () => undefined, write: (_chunk, _encoding, done) => done() });
    pipe.push(encodeFrame(FrameType.ok, 0));
    const tunnel = await openTunnel(pipe);
    const open: Duplex[] = [];
    const listening = tunnel.listen(80, (connection) => open.push(connection));
    pipe.push(Buffer.concat([encodeFrame(FrameType.ok, 1), accepted(2)]));
    await listening;
    expect(open[0]?.destroyed).toBe(false);

    pipe.push(Buffer.concat(frames));
    await once(pipe, "close");
    expect(open[0]?.destroyed).toBe(true);
    await expect(tunnel.connect(80)).rejects.toThrow(/broke the protocol/);
  });
});

import { once } from "node:events";
import { createServer } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { forwardHostPort, forwardPort } from "../../src/engine/services/network/ports.ts";
import type { Tunnel } from "../../src/sandbox/sandbox.ts";
import { openTunnel } from "../../src/sandbox/tunnel.ts";
import { bootstrapPipe, connectTo, echo, exchange, freePort, serve, tcpServer } from "./support.ts";

async function forward(inside: number, preferred?: number) {
  const forwarded = await forwardPort(await openTunnel(bootstrapPipe()), inside, preferred);
  onTestFinished(() => forwarded.close());
  return forwarded;
}

/** Inside and outside share one loopback here, so the listener inside has to take another number. */
async function carry(port: number) {
  const [tunnel, inside] = [await openTunnel(bootstrapPipe()), await freePort()];
  const moved: Tunnel = {
    connect: (to) => tunnel.connect(to),
    listen: (asked, onConnection) => tunnel.listen(asked === port ? inside : asked, onConnection),
  };
  await forwardHostPort(moved, port);
  return inside;
}

it("carries a host port inside", async () => {
  expect(await exchange(connectTo(await carry(await serve(tcpServer(echo)))), "hello")).toBe("hello");
});

it("hangs up when nothing listens behind a port", async () => {
  expect(await exchange(connectTo(await carry(await freePort())), "")).toBe("");
  const { port } = await forward(await freePort(), await freePort());
  expect(await exchange(connectTo(port), "")).toBe("");
});

it("forwards at the same number if it is free, and otherwise at any", async () => {
  const [free, taken] = [await freePort(), await serve(tcpServer(echo))];
  expect((await forward(free)).port).toBe(free);
  const { port } = await forward(taken);
  expect(port).not.toBe(taken);
  expect(await exchange(connectTo(port), "hello")).toBe("hello");
});

it("does not replace a preferred port that is taken", async () => {
  const taken = await serve(createServer());
  await expect(forward(80, taken)).rejects.toThrow(`Port ${taken} is in use`);
});

it("closes the port and its connections", async () => {
  const { port, close } = await forward(await serve(tcpServer(echo)));
  const client = connectTo(port);
  client.write("hello");
  await once(client, "data");
  close();
  await once(client, "end");
  await expect(once(connectTo(port), "connect")).rejects.toThrow(/ECONNREFUSED/);
});

import { Duplex } from "node:stream";
import { expect, test, vi } from "vitest";
import { PipeTransport, withMessageLimit } from "../../src/engine/services/mcp/transports.ts";

const MEGABYTE = "x".repeat(2 ** 20);

test("a server that does not read its input is stopped before that piles up", async () => {
  const process = { stream: new Duplex({ write: () => undefined }), stop: vi.fn(), errorOutput: () => "" };
  const transport = new PipeTransport(process);
  for (let sent = 0; sent < 32; sent++) await transport.send({ jsonrpc: "2.0", id: MEGABYTE, result: {} });
  expect(process.stop).toHaveBeenCalledOnce();
  expect(await transport.diagnosis()).toContain("32 MB of its input unread");
});

test("over HTTP one message is limited, and a stream of them is not", async () => {
  const read = (type, part) => {
    const body = ReadableStream.from(Array(33).fill(Buffer.from(part)));
    return withMessageLimit(new Response(body, { headers: { "content-type": type } })).arrayBuffer();
  };
  await expect(read("application/json", `${MEGABYTE}\n\n`)).rejects.toThrow("over 32 MB");
  await expect(read("text/event-stream", `data: ${MEGABYTE}\n`)).rejects.toThrow("over 32 MB");
  expect((await read("text/event-stream", `data: ${MEGABYTE}\n\n`)).byteLength).toBeGreaterThan(33 * 2 ** 20);
});

import { Duplex } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { McpConnection } from "../../src/engine/services/mcp/client.ts";

const MINUTE = 60_000;

/** A connection, on a clock that the test moves, to a server that answers no call. */
async function silentServer() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
  onTestFinished(() => vi.useRealTimers());
  const heard = [];
  const send = (message) => stream.push(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const stream = new Duplex({
    read: () => undefined,
    write(line, _, done) {
      const { id, method, params } = JSON.parse(line);
      heard.push({ method, params });
      const serverInfo = { name: "silent", version: "1" };
      if (method === "initialize") send({ id, result: { ...params, capabilities: {}, serverInfo } });
      done();
    },
  });
  const launch = async () => ({ stream, errorOutput: async () => "", stop: async () => undefined });
  const stop = new AbortController();
  const connection = await McpConnection.open({ launch }, stop.signal);
  const outcome = connection.call({ name: "slow", inputSchema: {} }, {}, stop.signal);
  await vi.advanceTimersByTimeAsync(0);
  const { progressToken } = heard.at(-1).params._meta;
  return {
    ...{ stop, outcome },
    progress: () => send({ method: "notifications/progress", params: { progressToken, progress: 1 } }),
    methods: () => heard.slice(2).map(({ method }) => method),
  };
}

test("progress keeps a call alive, and ten silent minutes end it", async () => {
  const { outcome, progress, methods } = await silentServer();
  for (let round = 0; round < 3; round++) {
    await vi.advanceTimersByTimeAsync(9 * MINUTE);
    progress();
  }
  expect(methods()).toEqual(["tools/call"]);
  await vi.advanceTimersByTimeAsync(11 * MINUTE);
  expect(await outcome).toMatchObject({ kind: "unknown", reason: expect.stringContaining("silent") });
  expect(methods()).toEqual(["tools/call", "notifications/cancelled"]);
});

test("an interrupted call is cancelled at its server", async () => {
  const { outcome, stop, methods } = await silentServer();
  stop.abort();
  expect(await outcome).toMatchObject({ kind: "unknown" });
  expect(methods()).toEqual(["tools/call", "notifications/cancelled"]);
});

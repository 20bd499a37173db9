import { once } from "node:events";
import { connect } from "node:net";
import { PassThrough } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { closeForwards, forwardHere } from "../../src/cli/ssh/client.ts";

test("a port that is asked for again keeps its address here, and follows the server's", async () => {
  onTestFinished(closeForwards);
  const ports = [40_001, 40_002];
  const engine = {
    request: async () => {
      const port = ports.shift();
      return { task: "t1", inside: 47_312, others: [], port, url: `http://127.0.0.1:${port}` };
    },
  };
  const server = { open: (_script, [, target]) => ({ stream: new PassThrough().end(target) }) };
  const first = await forwardHere(engine, server, { task: "t1" });
  expect(await forwardHere(engine, server, { task: "t1" })).toEqual(first);
  const socket = connect(first.port, "127.0.0.1");
  expect(String((await once(socket, "data"))[0])).toBe("127.0.0.1:40002");
  socket.destroy();
});

import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { onTestFinished } from "vitest";

/** A port of the test's own in front of a server, and the things that go wrong between two machines. */
export async function networkTo(accept: () => Duplex) {
  const open = new Map<Socket, Duplex>();
  const network = { port: 0, connections: 0, cut, lose, restore, fallSilent };
  let isLost = false;
  const listener = createServer({ noDelay: true }, (client) => {
    if (isLost) return void client.destroy();
    network.connections++;
    const server = accept();
    open.set(client, server);
    pipeline(client, server, client, () => open.delete(client));
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  network.port = listener.address().port;
  onTestFinished(() => (cut(), void listener.close()));

  function cut() {
    for (const ends of open) for (const end of ends) end.destroy();
  }
  function lose() {
    isLost = true;
    cut();
  }
  function restore() {
    isLost = false;
  }
  /** As when a laptop sleeps: nothing more arrives on the open connections, and neither end is told. */
  function fallSilent() {
    for (const ends of open) for (const end of ends) end.unpipe().pause();
  }
  return network;
}

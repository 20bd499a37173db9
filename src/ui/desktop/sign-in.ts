// The client's half of a sign-in to a tool server. It listens here, where the browser is, even for an engine over SSH.
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { Client } from "../../protocol/client.ts";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";

const WAIT_MINUTES = 15;

export interface SignIn {
  /** To open in a browser. */
  url: string;
  /** Rejects when the sign-in fails, or when nobody comes back in time. False if it was cancelled. */
  done: Promise<boolean>;
  /** Takes the address that a browser elsewhere was sent to. Throws if that is not this sign-in's. */
  paste(address: string): void;
  cancel(): void;
}

export async function beginSignIn(
  client: Client,
  target: { server: string; task?: string },
): Promise<SignIn> {
  let listener = await listen(0);
  const { port: free } = listener.address() as AddressInfo;
  const { url, port } = await client
    .request("tools.login", { ...target, port: free })
    .catch((error: unknown) => {
      listener.close();
      throw error;
    });
  if (port !== free) {
    listener.close();
    listener = await listen(port);
  }

  const state = new URL(url).searchParams.get("state");
  const isOwn = (address: string): boolean => URL.parse(address)?.searchParams.get("state") === state;
  let arrive: (address: string | null) => void = () => undefined;
  let timer: NodeJS.Timeout | undefined;
  const done = new Promise<string | null>((resolve, reject) => {
    arrive = resolve;
    const late = new Failure(`The sign-in to ${target.server} was not finished in ${WAIT_MINUTES} minutes.`);
    timer = setTimeout(() => reject(late), WAIT_MINUTES * 60_000);
  })
    .then((address) => address !== null && client.request("tools.finishLogin", { address }).then(() => true))
    .finally(() => {
      clearTimeout(timer);
      listener.close();
    });

  listener.on("request", (request, response) => {
    const address = `http://127.0.0.1${request.url}`;
    const answer = (status: number, text: string): void =>
      void response
        .writeHead(status, { "content-type": "text/plain; charset=utf-8", connection: "close" })
        .end(text);
    if (!isOwn(address)) return answer(400, "This is not the sign-in that pitwall waits for.");
    arrive(address);
    done.then(
      () => answer(200, "You are signed in. Close this page, and go back to pitwall."),
      () => answer(400, "The sign-in failed. pitwall says why."),
    );
  });
  // Browsers open spare connections, which would keep a command from ending.
  listener.on("connection", (socket) => socket.unref());
  return {
    url,
    done,
    paste(address) {
      if (!isOwn(address))
        throw new UsageError(
          "That is not this sign-in's address. Paste the whole of the one that the browser ended on.",
        );
      arrive(address);
    },
    cancel: () => arrive(null),
  };
}

async function listen(port: number): Promise<Server> {
  const { createServer } = await import("node:http");
  const listener = createServer().listen(port, "127.0.0.1");
  await once(listener, "listening").catch((error: unknown) => {
    throw new Failure(
      `The browser must come back to port ${port}, which cannot be opened (${messageOf(error)}). Free it, and try again.`,
    );
  });
  return listener;
}

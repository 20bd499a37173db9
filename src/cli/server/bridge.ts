import { once } from "node:events";
import { createConnection } from "node:net";
import { z } from "zod";
import manifest from "../../../package.json" with { type: "json" };
import { locateFolders } from "../../engine/base/folders.ts";
import { onLines, PROTOCOL_VERSION } from "../../protocol/wire.ts";
import { connect, connectIfRunning } from "../connect.ts";
import { combinedEnv, type Greeting, GREETING_MARK, listenForLife } from "./greeting.ts";

/** Above the engine's own limit, so that its answer to a long request is the one that counts. */
const MAX_LINE_LENGTH = 64 * 2 ** 20;

const Hello = z.looseObject({
  command: z.literal("hello"),
  params: z.looseObject({ env: z.record(z.string(), z.string()) }),
});

/** The server's end: joins standard input and output to this machine's engine, until either side leaves. */
export async function bridge(mayStart: boolean): Promise<void> {
  const probe = mayStart ? await connect() : (await connectIfRunning())?.client;
  const engine = probe && createConnection(locateFolders(process.env).socket);
  if (engine) await once(engine, "connect");
  probe?.close();
  const greeting: z.infer<typeof Greeting> = {
    protocol: PROTOCOL_VERSION,
    version: manifest.version,
    running: engine !== undefined,
  };
  process.stdout.write(`\n${GREETING_MARK}${JSON.stringify(greeting)}\n`);
  if (!engine) return;

  const { stdin, stdout } = process;
  const leave = (): void => void engine.destroy();
  engine.on("error", leave).pipe(stdout);
  stdin.once("close", leave).once("end", leave);
  const pass = (line: string): void => void engine.write(`${asFromHere(line)}\n`);
  // The beginning of a longer line is enough for the engine to refuse it.
  onLines(stdin, MAX_LINE_LENGTH, pass, pass);
  // A laptop that sleeps closes nothing, and would keep an agent waiting for its shell.
  listenForLife(
    () => stdin.bytesRead,
    () => undefined,
    leave,
  );
  await new Promise((resolve) => engine.once("close", resolve));
  stdin.destroy();
}

/** A hello gets this machine's folder, variables and release. */
function asFromHere(line: string): string {
  let hello: z.infer<typeof Hello>;
  try {
    hello = Hello.parse(JSON.parse(line));
  } catch {
    return line;
  }
  const env = combinedEnv(process.env, hello.params.env);
  return JSON.stringify({
    ...hello,
    params: { ...hello.params, version: manifest.version, cwd: process.cwd(), env },
  });
}

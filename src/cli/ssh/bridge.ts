import { once } from "node:events";
import { createConnection } from "node:net";
import { z } from "zod";
import { locateFolders } from "../../engine/base/folders.ts";
import type { Client } from "../../protocol/client.ts";
import { clientEnv, type Environment, VIA_SSH } from "../../protocol/environment.ts";
import {
  DEFAULT_PROVIDER,
  PROVIDER_NAMES,
  type ProviderName,
  PROVIDERS,
  variablesOf,
} from "../../protocol/providers.ts";
import { onLines, PROTOCOL_VERSION } from "../../protocol/wire.ts";
import manifest from "../../../package.json" with { type: "json" };

// `pitwall engine stdio`: its end on the server, and what both ends agree on, whatever their releases.

/** Starts the server's first line, which a shell's start-up files may have printed before. */
export const GREETING_MARK = "pitwall-engine: ";

export const Greeting = z.object({
  protocol: z.int(),
  version: z.string(),
  running: z.boolean(),
});

/** The client pings this often. Either end closes the connection after so many intervals of silence. */
const HEARTBEAT = { ms: 10_000, missed: 4 };

/** These open a whole cloud account, or name a file on the client's machine. The server uses its own. */
const STAYS_HOME =
  /^AWS_(?!BEARER_TOKEN_BEDROCK$|(DEFAULT_)?REGION$)|^(GOOGLE_APPLICATION_CREDENTIALS|CLOUDSDK_CONFIG)$/;
const TASK_CHOICES = /^PITWALL_(SANDBOX|IMAGE)$/;

/** Above the engine's own limit, so that its answer to a long request is the one that counts. */
const MAX_LINE_LENGTH = 64 * 2 ** 20;

const Hello = z.looseObject({
  command: z.literal("hello"),
  params: z.looseObject({ env: z.record(z.string(), z.string()) }),
});

/**
 * Joins standard input and output to this machine's engine, until either side leaves.
 * `probe` is an open connection that shows the engine to be running. It is closed once the bridge has its own.
 */
export async function bridge(probe: Client | undefined): Promise<void> {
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
  const pass = (line: string): void => void engine.write(`${withLocalHello(line)}\n`);
  // The beginning of a longer line is enough for the engine to refuse it.
  onLines(stdin, MAX_LINE_LENGTH, pass, pass);
  // A laptop that sleeps closes nothing, and would keep an agent waiting for its shell.
  watchHeartbeat(
    () => stdin.bytesRead,
    () => undefined,
    leave,
  );
  await new Promise((resolve) => engine.once("close", resolve));
  stdin.destroy();
}

/** Whether the client has a key for the provider that may go along to the server. */
function hasKey(env: Environment, provider: ProviderName): boolean {
  return PROVIDERS[provider].keys.some((name) => !STAYS_HOME.test(name) && env[name]?.trim());
}

/** Whether the client's key for the provider goes to the server. One that merely happens to be set does not. */
export function sendsKey(env: Environment, provider: ProviderName, chosen: readonly ProviderName[]): boolean {
  return [DEFAULT_PROVIDER, ...chosen].includes(provider) && hasKey(env, keyOwner(env, provider));
}

/** The only variables that leave the client's machine. `chosen` are the providers that the person has asked for. */
export function forwardedEnv(env: Environment, chosen: readonly ProviderName[] = []): Record<string, string> {
  const travelling = travellingVariables(env, chosen);
  const isForwarded = (name: string): boolean => TASK_CHOICES.test(name) || travelling.includes(name);
  return Object.fromEntries(Object.entries(clientEnv(env)).filter(([name]) => isForwarded(name)));
}

/** A key, its address and its headers come from one machine, so that neither's key goes to the other's gateway. */
export function combinedEnv(own: Environment, sent: Environment): Record<string, string> {
  const travelling = travellingVariables(sent, PROVIDER_NAMES);
  const kept = Object.entries(clientEnv(own)).filter(([name]) => !travelling.includes(name));
  return { ...Object.fromEntries(kept), ...forwardedEnv(sent, PROVIDER_NAMES) };
}

function travellingVariables(env: Environment, chosen: readonly ProviderName[]): string[] {
  return PROVIDER_NAMES.filter((provider) => sendsKey(env, provider, chosen))
    .flatMap((provider) => variablesOf(keyOwner(env, provider)))
    .filter((name) => !STAYS_HOME.test(name));
}

/** A Chat Completions server at OPENAI_BASE_URL takes OpenAI's variables. */
function keyOwner(env: Environment, provider: ProviderName): ProviderName {
  return provider === "openai-compatible" && !hasKey(env, provider) && env.OPENAI_BASE_URL
    ? "openai"
    : provider;
}

/** Calls `onSilence` once `bytesRead` has not grown for too long. It counts intervals, so a suspended machine does not time out. */
export function watchHeartbeat(
  bytesRead: () => number,
  onBeat: () => void,
  onSilence: () => void,
): () => void {
  let [heard, missed] = [bytesRead(), 0];
  const timer = setInterval(() => {
    [heard, missed] = [bytesRead(), bytesRead() === heard ? missed + 1 : 0];
    if (missed >= HEARTBEAT.missed) onSilence();
    else onBeat();
  }, HEARTBEAT.ms).unref();
  return () => clearInterval(timer);
}

/** A hello gets this machine's folder, variables and release. */
function withLocalHello(line: string): string {
  let hello: z.infer<typeof Hello>;
  try {
    hello = Hello.parse(JSON.parse(line));
  } catch {
    return line;
  }
  const env = { ...combinedEnv(process.env, hello.params.env), [VIA_SSH]: "1" };
  return JSON.stringify({
    ...hello,
    params: { ...hello.params, version: manifest.version, cwd: process.cwd(), env },
  });
}

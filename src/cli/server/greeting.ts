import { z } from "zod";
import { clientEnv, type Environment } from "../../protocol/environment.ts";

// What the two ends of `pitwall engine stdio` agree on, whatever their releases.

/** Starts the server's first line, which a shell's start-up files may have printed before. */
export const GREETING_MARK = "pitwall-engine: ";

export const Greeting = z.object({
  protocol: z.int(),
  version: z.string(),
  running: z.boolean(),
});

/** The client pings this often. Either end gives the other up after so many beats of silence. */
const HEARTBEAT = { ms: 10_000, missed: 4 };

const MODEL_SERVICE = /^ANTHROPIC_(API_KEY|AUTH_TOKEN|BASE_URL)$/;
const TASK_CHOICES = /^PITWALL_(SANDBOX|IMAGE)$/;

export function hasKey(env: Environment): boolean {
  return Boolean(env.ANTHROPIC_API_KEY?.trim() || env.ANTHROPIC_AUTH_TOKEN?.trim());
}

/** The only variables that leave the client's machine. */
export function carriedEnv(env: Environment): Record<string, string> {
  const isCarried = (name: string): boolean =>
    TASK_CHOICES.test(name) || (hasKey(env) && MODEL_SERVICE.test(name));
  return Object.fromEntries(Object.entries(clientEnv(env)).filter(([name]) => isCarried(name)));
}

/** A key and its address come from one machine, so that neither's key goes to the other's gateway. */
export function combinedEnv(own: Environment, client: Environment): Record<string, string> {
  const kept = Object.entries(clientEnv(own)).filter(
    ([name]) => !(hasKey(client) && MODEL_SERVICE.test(name)),
  );
  return { ...Object.fromEntries(kept), ...carriedEnv(client) };
}

/** Calls `onSilence` once `bytesRead` has stood still for too long. Counts beats, so a sleep of this machine is no silence. */
export function listenForLife(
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

import type { Backend, Host } from "../../sandbox/backend.ts";
import { chooseBackend } from "../../sandbox/choose.ts";

const TRUSTED_FOR_MS = 60_000;

const lately = new Map<string, Promise<Backend>>();

/** Trying a backend out costs as much as starting a sandbox, so a success holds for a while. */
export function workingBackend(choice: string, host: Host): Promise<Backend> {
  const key = JSON.stringify([choice, host]);
  const known = lately.get(key);
  if (known) return known;
  const trial = chooseBackend(choice, host);
  const forget = (): boolean => lately.delete(key);
  lately.set(key, trial);
  trial.then(() => setTimeout(forget, TRUSTED_FOR_MS).unref(), forget);
  return trial;
}

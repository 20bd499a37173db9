import { credentialsIn } from "../services/model/keyring.ts";
import type { TaskHandle } from "./task-handle.ts";

// The model's key never enters a sandbox or a tool server, even where a file or another variable has it too.

/** A shorter one is a placeholder for a local server, and could be any word in a file. */
const SHORTEST_KEY = 12;

export function keysOf({ keyring, task, environment }: TaskHandle): string[] {
  // One from `model.keyCommand` is only in the keyring.
  const held = [credentialsIn(environment), keyring.get(task.binding.model.keyFingerprint)];
  return held
    .flatMap((credentials) => [credentials?.apiKey, credentials?.authToken])
    .filter((key): key is string => typeof key === "string" && key.length >= SHORTEST_KEY);
}

export function withoutKeys(content: Buffer, keys: string[]): Buffer {
  const text = keys.reduce((rest, key) => rest.replaceAll(key, ""), content.toString("latin1"));
  return Buffer.from(text, "latin1");
}

import { existsSync } from "node:fs";
import { appendFile, mkdir, readFile } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import type { Store } from "../git/store.ts";
import type { Fingerprint, Secrets } from "./secrets.ts";

// A task's files may hold a secret that the person has since replaced in theirs. So each task keeps a fingerprint
// of every secret that was known while it ran, one on a line, and a restart forgets none.

const Line = z.tuple([z.string(), z.coerce.number().int(), z.coerce.number().int(), z.string().length(64)]);

export const fingerprintFile = (store: Store, task: string): string =>
  path.join(store.folder, "secrets", task);

/** Stores the secrets that are new to the task, and recalls those that only its file has. */
export async function rememberSecrets(secrets: Secrets, store: Store, task: string): Promise<void> {
  const file = fingerprintFile(store, task);
  const text = existsSync(file) ? await readFile(file, "utf8") : "";
  const stored = text.split("\n").flatMap((line): Fingerprint[] => {
    // A crash may have cut a line short.
    const { data } = Line.safeParse(line.split(" "));
    return data ? [{ name: data[0], length: data[1], hint: data[2], digest: data[3] }] : [];
  });
  const known = new Map(secrets.fingerprints(task).map((print) => [print.digest, print]));
  secrets.recall(
    task,
    stored.filter(({ digest }) => !known.has(digest)),
  );
  for (const { digest } of stored) known.delete(digest);
  if (known.size === 0) return;
  const lines = Array.from(
    known.values(),
    ({ name, length, hint, digest }) => `\n${name} ${length} ${hint} ${digest}`,
  );
  await mkdir(path.dirname(file), { recursive: true });
  await appendFile(file, lines.join(""), { mode: 0o600 });
}

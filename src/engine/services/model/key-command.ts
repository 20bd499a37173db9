import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { credentialsIn } from "./keyring.ts";

/** Long enough to unlock a keychain. */
const TIMEOUT_MS = 60_000;

/** The environment with a key in it: its own, or else the one that `model.keyCommand` prints. */
export async function withKey<Env extends Environment>(env: Env, command: string | null): Promise<Env> {
  if (command === null || credentialsIn(env)) return env;
  const failed = (cause: string): Failure =>
    new Failure("usage", `model.keyCommand gave no key: ${cause}. Mend it, or set ANTHROPIC_API_KEY.`);
  const running = promisify(execFile)("/bin/sh", ["-c", command], {
    env,
    cwd: env.HOME,
    timeout: TIMEOUT_MS,
  });
  running.child.stdin?.end();
  const { stdout } = await running.catch((error: unknown) => {
    const { stderr = "", killed } = error as { stderr?: string; killed?: boolean };
    throw failed(killed ? "it took over a minute" : headline(stderr, 200) || "it failed");
  });
  // Tools such as `pass` print more lines after the secret.
  const [key = ""] = stdout.trim().split(/\r?\n/);
  if (key === "") throw failed("it printed nothing");
  return { ...env, ANTHROPIC_API_KEY: key };
}

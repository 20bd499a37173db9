import { clientEnv, hostEnv } from "../../../protocol/environment.ts";
import { Failure } from "../../../protocol/failure.ts";
import type { Actor } from "../../../protocol/values.ts";
import { credentialsIn, fingerprintOf, type Keyring, NO_KEY } from "../../services/model/keyring.ts";
import type { Caller, Job } from "../../tasks/job.ts";
import type { Desk } from "./record.ts";

// A phone brings no variables. It acts with those of a shell at the desk. After a restart that is any shell
// with the same key, so what decides where the work runs is stored, and never taken from that shell.

type Variables = Record<string, string>;

export function deskOf(env: Variables): Desk {
  const credentials = credentialsIn(env);
  const { ANTHROPIC_BASE_URL = "", PITWALL_SANDBOX = "", PITWALL_IMAGE = "" } = env;
  return {
    variables: { ...hostEnv(env), ANTHROPIC_BASE_URL, PITWALL_SANDBOX, PITWALL_IMAGE },
    keyFingerprint: credentials && fingerprintOf(credentials),
  };
}

export function restoredEnvironment({ variables, keyFingerprint }: Desk, keyring: Keyring): Variables {
  return clientEnv({ ...withoutHost(keyring.environmentWith(keyFingerprint ?? "") ?? {}), ...variables });
}

/** Carries a task on as it was: with the same key, model address, backend and variables. */
export function callerFor(job: Job, actor: Actor): Caller {
  return { actor, cwd: job.project.root, env: environmentOf(job) };
}

/** The usual advice, to set a variable, is of no use away from a shell. */
export function explainNoKey(command: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof Failure) || error.message !== NO_KEY) throw error;
    throw new Failure(
      "failed",
      `The engine does not hold the API key. At the desk, run \`pitwall ${command}\` in a shell that has it, or set model.keyCommand.`,
    );
  };
}

function environmentOf({ environment, root: { binding } }: Job): Variables {
  return clientEnv({
    ...withoutHost(environment),
    ...binding.sandbox.hostEnv,
    ANTHROPIC_BASE_URL: binding.model.baseUrl ?? "",
    PITWALL_SANDBOX: binding.sandbox.backend,
    PITWALL_IMAGE: environment.PITWALL_IMAGE === binding.sandbox.image ? binding.sandbox.image : "",
  });
}

function withoutHost(env: Variables): Variables {
  const host = hostEnv(env);
  return Object.fromEntries(Object.entries(env).filter(([name]) => !(name in host)));
}

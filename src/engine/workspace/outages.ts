import { Failure } from "../../protocol/failure.ts";
import { headline } from "../../protocol/text.ts";
import type { CommandOutcome } from "./shell-commands.ts";
import type { TaskHandle } from "./task-handle.ts";

// Tells a set-up or a check that failed because of the network or the machine from one that failed by itself.

const RETRY_AFTER_MS = [2000, 10_000];
/** A download that was retried and came through leaves the same words further up. */
const LINES_READ = 40;

/** In the words of the usual package managers. A refusal, such as a 403 or a 404, would only come again. */
const SIGNS = {
  network: new RegExp(
    [
      String.raw`\b(ECONNRESET|ETIMEDOUT|ESOCKETTIMEDOUT|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|ERR_SOCKET_TIMEOUT|E(429|50[234]))\b`,
      "socket hang up|connection (reset|timed out|aborted|broken)|read timed out|i/o timeout|TLS handshake timeout",
      "temporary failure (in name resolution|resolving)|could not resolve host|network is unreachable",
      "spurious network error|empty reply from server|remote end closed connection",
      "bad gateway|service unavailable|gateway time-?out|too many requests",
      String.raw`(status( code)?|error|code|HTTP)\W{0,3}(429|50[234])\b|too many (429|50[234]) error`,
    ].join("|"),
    "i",
  ),
  machine:
    /\bENOSPC\b|no space left on device|cannot allocate memory|too many open files in system|fork: (retry: )?resource temporarily unavailable|text file busy|^\[exit code 137\]$/i,
};

export interface Outage {
  cause: keyof typeof SIGNS;
  /** The line that says so. */
  sign: string;
}

export function outageIn(report: string): Outage | undefined {
  // The first line is the command.
  for (const line of report.split("\n").slice(1).slice(-LINES_READ).reverse()) {
    const cause = (["network", "machine"] as const).find((each) => SIGNS[each].test(line));
    if (cause) return { cause, sign: headline(line.trim(), 200) };
  }
  return undefined;
}

/** Runs `attempt` again while an outage fails it, a few times. `onRetry` gets words for the person, and then null. */
export async function retryOutages<Outcome extends CommandOutcome>(
  { clock }: TaskHandle,
  signal: AbortSignal,
  attempt: () => Promise<Outcome>,
  onRetry: (reason: string | null) => void,
): Promise<Outcome> {
  for (const ms of RETRY_AFTER_MS) {
    const outcome = await attempt();
    if (!outcome.outage) return outcome;
    onRetry(`${blame(outcome.command, outcome.outage)} Trying again.`);
    await clock.sleep(ms, signal).finally(() => onRetry(null));
  }
  return attempt();
}

/**
 * Retries for a task that waits on the outcome. An outage that lasts pauses the task, so that no tokens go into it.
 * If the person resumes and it fails so again, the signs may have misled, and it counts as the project's failure.
 */
export async function outlastOutages<Outcome extends CommandOutcome>(
  handle: TaskHandle,
  commit: string,
  signal: AbortSignal,
  attempt: () => Promise<Outcome>,
): Promise<Outcome> {
  const { journal, task } = handle;
  const outcome = await retryOutages(handle, signal, attempt, (reason) => handle.hold(reason));
  const { command, outage } = outcome;
  if (!outage) return outcome;
  const earlier = journal.eventsOfType(task.id, "outage.lasted");
  if (earlier.some((each) => each.commit === commit && each.command === command)) return outcome;
  journal.append({ type: "outage.lasted", task: task.id, commit, command });
  const tries = RETRY_AFTER_MS.length + 1;
  throw new Failure(`${blame(command, outage)} It was tried ${tries} times. See to the ${outage.cause}.`);
}

function blame(command: string, { cause, sign }: Outage): string {
  return `\`${headline(command, 60)}\` failed because of the ${cause}: "${sign}".`;
}

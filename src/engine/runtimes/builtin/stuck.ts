import { randomUUID } from "node:crypto";
import type { RuntimeContext } from "../runtime.ts";

const SAME_CALL = 5;
const SAME_ERROR = 6;
const CALLS_WITHOUT_PROGRESS = 80;
/** After this many turns, an earlier episode no longer counts against the agent. */
const RESET_AFTER_TURNS = 100;

interface Exchange {
  call: string;
  result: string;
  failed: boolean;
}

/** Watches an agent's calls for signs that it is getting nowhere. A restart forgets them. */
export class StuckDetector {
  #recent: Exchange[] = [];
  #sinceProgress = 0;
  #fileChanges = 0;

  record(exchange: Exchange): void {
    this.#recent = [...this.#recent.slice(-2 * SAME_CALL), exchange];
    this.#sinceProgress++;
  }

  /** For progress that changes no file, such as a note. */
  progressed(): void {
    this.#sinceProgress = 0;
  }

  /** Why the agent seems stuck, once for each episode. `fileChanges` counts the checkpoints that found changes. */
  check(fileChanges: number): string | null {
    if (fileChanges !== this.#fileChanges) this.progressed();
    this.#fileChanges = fileChanges;
    const symptom = this.#symptom();
    if (symptom) [this.#recent, this.#sinceProgress] = [[], 0];
    return symptom;
  }

  #symptom(): string | null {
    const repeats = (period: number, length: number, key: (exchange: Exchange) => string): boolean => {
      const keys = this.#recent.slice(-length).map(key);
      return (
        keys.length === length && keys.every((value, index) => value !== "" && value === keys[index % period])
      );
    };
    const whole = ({ call, result }: Exchange): string => call + result;
    if (repeats(1, SAME_CALL, whole)) return `it made the same call ${SAME_CALL} times, with the same result`;
    if (repeats(2, 2 * SAME_CALL, whole))
      return `it went back and forth between the same two calls ${SAME_CALL} times`;
    if (repeats(1, SAME_ERROR, ({ failed, result }) => (failed ? result : "")))
      return `it got the same error ${SAME_ERROR} times in a row`;
    return this.#sinceProgress >= CALLS_WITHOUT_PROGRESS
      ? `it made ${CALLS_WITHOUT_PROGRESS} calls without changing a file or a note`
      : null;
  }
}

/** First a nudge, then a fresh execution from the notes, then the person. */
export async function handleStuck(context: RuntimeContext, symptom: string): Promise<void> {
  const { id: task, stuck, spent } = context.task;
  const times = stuck && spent.turns - stuck.turn < RESET_AFTER_TURNS ? stuck.times + 1 : 1;
  const noted = { type: "agent.stuck", task, trouble: symptom, times } as const;
  if (times === 1) {
    context.record(
      noted,
      context.message(
        `You seem stuck, as pitwall sees it: ${symptom}. Step back, and try another way. If something out of your reach blocks you, use \`ask\`.`,
      ),
    );
  } else if (times === 2) {
    // This ends what it left running, and keeps its files.
    await context.workspace.restart();
    context.record(
      noted,
      { type: "execution.started", task, execution: randomUUID() },
      context.message(
        `An agent before you was stopped because ${symptom}. You have its files and notes. Take another approach.`,
      ),
    );
  } else {
    const reason =
      "A nudge and a fresh start did not help. Send a message to steer it, or allow it to go on as it is.";
    context.record(noted, context.question(`The agent is stuck: ${symptom}. What should it do?`, reason));
  }
}

import { randomUUID } from "node:crypto";
import { question } from "../../workspace/approvals.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";

const SAME_CALL = 5;
const SAME_ERROR = 6;
const CALLS_WITHOUT_PROGRESS = 80;
/** After this many turns, an earlier episode no longer counts against the agent. */
const FORGIVEN_AFTER_TURNS = 100;

interface Exchange {
  call: string;
  result: string;
  failed: boolean;
}

/** Watches an agent's calls for signs that it is getting nowhere. A restart forgets them. */
export class Course {
  #recent: Exchange[] = [];
  #sinceProgress = 0;

  record(exchange: Exchange): void {
    this.#recent = [...this.#recent.slice(-2 * SAME_CALL), exchange];
    this.#sinceProgress++;
  }

  /** Files changed, or a note was written. */
  progressed(): void {
    this.#sinceProgress = 0;
  }

  /** Why the agent seems stuck, once for each episode. */
  takeTrouble(): string | null {
    const trouble = this.#trouble();
    if (trouble) [this.#recent, this.#sinceProgress] = [[], 0];
    return trouble;
  }

  #trouble(): string | null {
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
export async function correctCourse(job: TaskHandle, trouble: string): Promise<void> {
  const { journal } = job;
  const { id: task, stuck, spent } = job.task;
  const times = stuck && spent.turns - stuck.turn < FORGIVEN_AFTER_TURNS ? stuck.times + 1 : 1;
  const noted = { type: "agent.stuck", task, trouble, times } as const;
  if (times === 1) {
    journal.append(
      noted,
      job.message(
        `You seem stuck, as pitwall sees it: ${trouble}. Step back, and try another way. If something out of your reach blocks you, use \`ask\`.`,
      ),
    );
  } else if (times === 2) {
    // What it left running goes with it, and the files stay.
    await job.workspace.restart();
    journal.append(
      noted,
      { type: "execution.started", task, execution: randomUUID() },
      job.message(
        `An agent before you was stopped because ${trouble}. You have its files and notes. Take another approach.`,
      ),
    );
  } else {
    const reason =
      "A nudge and a fresh start did not help. Send a message to steer it, or allow it to go on as it is.";
    journal.append(
      noted,
      question(job, {
        kind: "question",
        subject: `The agent is stuck: ${trouble}. What should it do?`,
        detail: null,
        reason,
      }),
    );
  }
}

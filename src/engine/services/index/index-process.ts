import { type ChildProcess, fork } from "node:child_process";
import { assetPath } from "../../../assets.ts";
import { Failure } from "../../../protocol/failure.ts";
import type { Answered, Answers, Asked, Questions, Topic } from "./questions.ts";

const IDLE_MS = 15 * 60_000;
const BRIEF_IDLE_MS = 20_000;

/**
 * The engine's end of one repository's index. A process rather than a thread: V8's flags hold for a whole process,
 * and the engine turns the optimising WebAssembly compiler off. Its memory goes back, and a crash costs no agent.
 */
export class IndexProcess {
  readonly exited: Promise<void>;
  readonly #child: ChildProcess;
  readonly #waiting = new Map<number, (answered: Answered) => void>();
  #idle: NodeJS.Timeout | undefined;
  #keepUntil = 0;
  #count = 0;
  #isRunning = true;

  constructor(root: string, file: string) {
    this.#child = fork(assetPath("dist", "index.js"), [root, file], {
      execArgv: [],
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    this.#child.on("message", (answered: Answered) => this.#waiting.get(answered.id)?.(answered));
    this.#keepFor(BRIEF_IDLE_MS);
    this.exited = new Promise<unknown>((resolve) =>
      this.#child.once("exit", resolve).on("error", resolve),
    ).then(() => {
      this.#isRunning = false;
      clearTimeout(this.#idle);
      const message =
        "The index's process ended before it answered. Ask again: it goes on from where it was.";
      for (const [id, settle] of this.#waiting) settle({ id, failure: { kind: "failed", message } });
    });
  }

  get isRunning(): boolean {
    return this.#isRunning;
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** A question that is asked `briefly` keeps the process for seconds after its answer, and not for minutes. */
  async ask<Name extends Topic>(
    topic: Name,
    question: Questions[Name],
    { briefly = false } = {},
  ): Promise<Answers[Name]> {
    const id = this.#count++;
    const answered = await new Promise<Answered>((resolve) => {
      this.#waiting.set(id, resolve);
      this.#child.send({ id, topic, question } satisfies Asked<Name>);
    });
    this.#waiting.delete(id);
    if (this.#isRunning) this.#keepFor(briefly ? BRIEF_IDLE_MS : IDLE_MS);
    if ("failure" in answered) throw new Failure(answered.failure.kind, answered.failure.message);
    return answered.answer as Answers[Name];
  }

  stop(): Promise<void> {
    this.#isRunning = false;
    this.#child.kill("SIGKILL");
    return this.exited;
  }

  /** Never shortens an earlier promise. A question that is still open renews it with its answer. */
  #keepFor(ms: number): void {
    this.#keepUntil = Math.max(this.#keepUntil, performance.now() + ms);
    clearTimeout(this.#idle);
    this.#idle = setTimeout(() => {
      if (this.#waiting.size === 0) void this.stop();
    }, this.#keepUntil - performance.now()).unref();
  }
}

import { EventEmitter, once } from "node:events";
import fc from "fast-check";
import { expect } from "vitest";
import { httpError, rateLimited, say, spendCapped } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { MINUTE, NEEDS_APPROVAL, printing, purposeOf, refusalsOf, textsOf, tokensOf } from "./harness.ts";

// Random trouble for one task: each step is a reply, with something that happens before or after it arrives.

const LIMIT = 20_000;
const CONFIG = { context: { maxTokens: LIMIT }, model: { idleSeconds: 1 } };
/** A task that needs a person more often than this to get one request out is stuck. */
const MAX_NUDGES = 12;
const task = "t1";

const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));

const text = fc.constantFrom("Working.", "", " \n", "half \ud83d of a pair \udc00", "🏁é\u0000", "</goal>");
const toolCall = weighted(
  [4, fc.constantFrom(10, 1500, 7000, 50_000).map((tokens) => printing(tokens))],
  [2, fc.constant(NEEDS_APPROVAL.calls[0])],
  [2, text.map((content) => ({ name: "write", input: { path: "notes.txt", content } }))],
  [1, text.map((note) => ({ name: "notes", input: { add: [{ kind: "todo", text: note }] } }))],
  [1, text.map((key) => ({ name: "bash", input: { command: "true", [key]: key } }))],
  [
    3,
    fc.constantFrom(
      { name: "bash", input: { command: String.raw`printf '\xff\xed\xa0\xbd\0'; yes 🏁 | head -c 40001` } },
      { name: "bash", input: { command: "exit 1" } },
      { name: "bash", input: { command: "touch cut" }, cutAt: 14 },
      { name: "recall", input: { query: "line" } },
      { name: "read", input: {} },
      { name: "no_such_tool", input: {} },
    ),
  ],
);
const content = weighted(
  [8, fc.record({ text, calls: fc.array(toolCall, { minLength: 1, maxLength: 4 }) })],
  [2, fc.record({ text, thinking: text })],
  [1, fc.constant(30_000).map((words) => say("long ".repeat(words)))],
  [
    1,
    fc
      .array(
        fc.oneof(
          text.map((words) => ({ type: "text", text: words })),
          text.map((thinking) => ({ type: "thinking", thinking })),
          fc.constant({ type: "redacted_thinking" }),
          toolCall.map((made) => ({ type: "tool_use", ...made })),
        ),
        { maxLength: 4 },
      )
      .map((blocks) => ({ blocks })),
  ],
);
const stop = fc.constantFrom(
  ...["end_turn", "tool_use", "max_tokens", "stop_sequence", "pause_turn", "refusal"],
  ...["model_context_window_exceeded", "schema_enforcement_failed"],
);
const fault = fc.constantFrom(
  ...[400, 401, 413, 500, 529].map((status) => httpError(status).fault),
  ...[rateLimited(5), spendCapped(), httpError(400, "Invalid `signature`")].map((reply) => reply.fault),
  ...["error_event", "reset", "stall", "no_message_stop"].map((type) => ({ type })),
  { type: "reset", after: 0 },
);
const ending = weighted([5, fc.constant({})], [2, fc.record({ stop })], [2, fc.record({ fault })]);

const steer = (command) => (run) =>
  run.engine.request(command, { task }).catch((error) => expect(error.message).toContain("already done"));

const HAPPENINGS = {
  nothing: () => undefined,
  message: (run) => run.instruct(),
  interrupt: steer("task.interrupt"),
  pause: steer("task.pause"),
  compact: steer("task.compact"),
  "minutes pass": (run) => run.engine.clock.jump(4.6 * MINUTE),
  "a day passes": (run) => run.engine.clock.jump(24 * 60 * MINUTE),
  restart: (run) => run.engine.restart(),
  crash: (run) => run.engine.crash(),
};
const happening = weighted([3, fc.constant("nothing")], [2, fc.constantFrom(...Object.keys(HAPPENINGS))]);

const step = fc.record({
  before: happening,
  reply: fc.tuple(content, ending).map(([said, ended]) => ({ ...said, ...ended })),
  /** Round trips to the engine between the reply and what happens after it. */
  delay: fc.nat(4),
  after: happening,
  answer: fc.constantFrom("once", "deny"),
});

/** Holds when no request is refused or too large, and the task ends done, knowing every instruction. */
export const survivesAnything = (maxSteps) =>
  fc.asyncProperty(fc.array(step, { maxLength: maxSteps, size: "max" }), async (steps) => {
    const run = new Run();
    await run.start();
    try {
      for (const next of steps) await run.take(next);
      await run.finish();
    } finally {
      await run.engine.close();
      expect(refusalsOf(run.engine.model)).toEqual([]);
    }
    const { requests } = run.engine.model;
    expect(Math.max(...requests.filter(({ body }) => body).map(tokensOf))).toBeLessThanOrEqual(LIMIT);
    const last = textsOf(requests.findLast((request) => purposeOf(request) === "turn"));
    expect(last.flatMap((block) => /^<instruction>\n(.*)/.exec(block)?.[1] ?? [])).toEqual(run.instructions);
  });

class Run {
  engine;
  instructions = [];
  #arrivals = new EventEmitter().setMaxListeners(0);
  #held = [];

  async start() {
    const script = ({ signal }) =>
      new Promise((reply) => {
        this.#held.push({ signal, reply });
        this.#arrivals.emit("request");
      });
    this.engine = await startLocalEngine({ script, config: CONFIG, clock: new ManualClock(MINUTE) });
    await this.engine.start("Survive");
  }

  async take({ before, reply, delay, after, answer }) {
    const request = await this.#nextRequest(answer);
    await HAPPENINGS[before](this);
    request.reply(reply);
    for (let trip = 0; trip < delay; trip++) await this.engine.request("task.list");
    await HAPPENINGS[after](this);
  }

  async finish() {
    await this.instruct();
    for (let turns = 0; turns < MAX_NUDGES; turns++) {
      const request = await this.#nextRequest("once", { reopen: false });
      if (!request) return;
      request.reply(say("Finished."));
    }
    throw new Error("The model keeps saying that it has finished, and keeps being asked.");
  }

  async instruct() {
    const instruction = `Rule ${this.instructions.length + 1} \ud83d`;
    this.instructions.push(instruction.toWellFormed());
    await this.engine.request("task.say", { task, text: instruction });
  }

  /** Does what a person would, until the model is asked. Null when the task is done and may stay so. */
  async #nextRequest(answer, { reopen = true } = {}) {
    const reasons = [];
    while (reasons.length < MAX_NUDGES) {
      this.#held = this.#held.filter(({ signal }) => !signal.aborted);
      if (this.#held.length > 0) return this.#held.shift();
      const resting = await Promise.race([
        once(this.#arrivals, "request").then(() => null),
        this.engine.wait(),
      ]);
      if (!resting) continue;
      expect(resting.reason ?? "").not.toContain("met an error");
      reasons.push(resting.reason);
      if (resting.state === "done" && !reopen) return null;

      const [approval] = await this.engine.request("approval.list");
      if (approval) await this.engine.request("approval.answer", { approval: approval.id, answer });
      else if (resting.state === "done") await this.instruct();
      else await this.engine.request("task.resume", { task });
    }
    throw new Error(`The task cannot be brought to go on: ${reasons.join(" | ")}`);
  }
}

// The task that both sides do, and the model that plays it.
import { setTimeout as sleep } from "node:timers/promises";

export const GOAL = "Read the parts, and keep notes";
const TURNS = 10;
const MARK = "part-of-the-bench";

/** Each one's provider, and its tool for a command. */
export const AGENTS = {
  "claude-code": {
    provider: "anthropic",
    bash: (command) => ({ name: "Bash", input: { command } }),
  },
  codex: {
    provider: "openai",
    bash: (cmd) => ({ name: "exec_command", input: { cmd } }),
  },
  opencode: {
    provider: "anthropic",
    bash: (command) => ({ name: "bash", input: { command } }),
  },
};

/** Every second command changes a file, so that a hosted task has checkpoints to make. */
const commandOf = (turn) => `${turn % 2 ? `echo ${turn} >> notes.txt` : `cat part${turn}.js`}; echo ${MARK}`;

/** Plays one run after another, and times each. */
export function timingModel({ bash }) {
  let run;
  return {
    async script({ turn, heard }) {
      const arrived = performance.now();
      if (turn !== run.requests.length || (turn > 0 && !heard.includes(MARK)))
        return { text: (run.problem ??= `Turn ${turn} went wrong: ${heard.slice(-500)}`) };
      if (turn === TURNS) {
        run.memory = run.sample();
        run.samplingMs = performance.now() - arrived;
      }
      if (run.latencyMs > 0) await sleep(run.latencyMs);
      run.requests.push({ arrived, answered: performance.now() });
      return turn < TURNS ? { calls: [bash(commandOf(turn))] } : { text: "Done." };
    },

    /** `work` resolves when the task has ended. `sample` gives the figures of memory, at the last request. */
    async measure(latencyMs, sample, work) {
      run = { latencyMs, sample, requests: [] };
      const began = performance.now();
      await work();
      const ended = performance.now();
      const { requests, memory, samplingMs, problem } = run;
      if (problem || requests.length !== TURNS + 1)
        throw new Error(problem ?? `It ended after ${requests.length} requests.`);
      return {
        ...memory,
        task: ended - began - samplingMs,
        start: requests[0].arrived - began,
        turn: (requests[TURNS].arrived - requests[0].answered) / TURNS - latencyMs,
        end: ended - requests[TURNS].answered,
      };
    },
  };
}

// One plan on one worker and on eight, with a model that takes 2 s a turn. It takes about seven minutes.
// Usage: node bench/plan.js
import { setTimeout as sleep } from "node:timers/promises";
import { importSource } from "../scripts/import-source.js";

const SUBTASKS = 8;
const TURNS = 20;
const TURN_MS = 2000;
const TARGET = 5;

const { bash, call, say, startLocalEngine, SYSTEM_CLOCK } = await importSource(
  "src/engine/base/clock.ts",
  "src/standin/script.ts",
  "test/support/local-engine.ts",
);

/** A subtask writes a script, edits and runs it in turn, and says that it is done. */
const EDITS = (TURNS - 2) / 2;
const subtasks = Array.from({ length: SUBTASKS }, (_, index) => `part${index + 1}`).map((id) => ({
  id,
  title: `Make ${id} count to ${EDITS}`,
  detail: "",
  needs: [],
  check: `test "$(bash ${id}.sh)" = ${EDITS}`,
}));

function turnsOf(id) {
  const path = `${id}.sh`;
  return [
    call("write", { path, content: "echo 0\n" }),
    ...Array.from({ length: EDITS }, (_, count) => [
      call("edit", { path, old_text: `echo ${count}`, new_text: `echo ${count + 1}` }),
      bash(`bash ${path} && git status --short`),
    ]).flat(),
    say(`${id} counts to ${EDITS}.`),
  ];
}

async function script({ headers, turn }) {
  await sleep(TURN_MS);
  const id = headers["x-pitwall-subtask"];
  return id ? turnsOf(id)[turn] : call("plan", { subtasks });
}

/** From the start of the task to its end, so planning, sandboxes, merges and checks all count. */
async function measure(workers) {
  const engine = await startLocalEngine({
    script,
    clock: SYSTEM_CLOCK,
    config: { agents: { max: workers } },
  });
  try {
    const start = performance.now();
    const task = await engine.run("Make every part count", { plan: true, approvals: "auto" });
    const seconds = (performance.now() - start) / 1000;
    if (!task.verified) throw new Error(`The plan is ${task.state}, and not verified: ${task.reason}`);
    const turns = engine.model.requests.filter(({ headers }) => headers["x-pitwall-subtask"]).length;
    if (turns !== SUBTASKS * TURNS) throw new Error(`The subtasks took ${turns} turns.`);
    return { workers, turns, seconds: Number(seconds.toFixed(1)) };
  } finally {
    await engine.close();
  }
}

const [alone, together] = [await measure(1), await measure(SUBTASKS)];
console.table([alone, together]);
const times = alone.seconds / together.seconds;
console.log(`${times.toFixed(1)} times sooner; target ${TARGET}: ${times >= TARGET ? "met" : "MISSED"}`);

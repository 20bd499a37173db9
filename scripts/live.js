// Runs a short real task, and checks what the stand-in assumes about the model service. See docs/stand-in.md.
import { parseArgs } from "node:util";
import { probeService } from "./live-probes.js";
import { runTask } from "./live-task.js";

const TASK_BUDGET_USD = 0.5;
const { model } = parseArgs({ options: { model: { type: "string", default: "claude-sonnet-5-6" } } }).values;

if (!process.env.ANTHROPIC_API_KEY && !process.env.ANTHROPIC_AUTH_TOKEN) {
  console.error("This test calls the model service, and costs money. Set ANTHROPIC_API_KEY to run it.");
  process.exit(2);
}
const service = new URL(process.env.ANTHROPIC_BASE_URL || "https://api.anthropic.com").origin;
console.log(
  `Asking ${model} at ${service}: four small requests, and a task that stops at $${TASK_BUDGET_USD.toFixed(2)}.`,
);

const tally = { passed: 0, failed: 0 };
function check(claim, holds, seen) {
  tally[holds ? "passed" : "failed"]++;
  console.log(holds ? `ok    ${claim}` : `FAIL  ${claim}\n      ${JSON.stringify(seen)}`);
}

try {
  await probeService(model, check);
  await runTask(model, TASK_BUDGET_USD, check);
} catch (error) {
  check("the run reaches its end", false, error.message);
}
console.log(`${tally.passed} passed, ${tally.failed} failed`);
process.exitCode = tally.failed > 0 ? 1 : 0;

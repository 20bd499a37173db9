// Runs a short real task, and checks what the stand-in assumes about the model service.
// It costs money: `doctor --live`, one task that is paused at $0.50, and on Anthropic four more short requests.
import { parseArgs } from "node:util";
import { importSource } from "./import-source.js";
import { probeService } from "./live-probes.js";
import { runTask } from "./live-task.js";

const TASK_BUDGET_USD = 0.5;
const { PROVIDERS, PROVIDER_NAMES, providersWithKeys } = await importSource("src/protocol/providers.ts");
const { values } = parseArgs({
  options: { provider: { type: "string", default: "anthropic" }, model: { type: "string" } },
});
const { provider } = values;

function refuse(message) {
  console.error(message);
  process.exit(2);
}
if (!PROVIDER_NAMES.includes(provider)) refuse(`--provider is one of: ${PROVIDER_NAMES.join(", ")}.`);
const { title, keys, address, keyless, defaultModel } = PROVIDERS[provider];
if (!keyless && !providersWithKeys(process.env).includes(provider))
  refuse(`This test calls the model service, and costs money. Set ${keys[0]} to run it, or give --provider.`);
const model = values.model ?? (provider === "anthropic" ? "claude-sonnet-5-6" : defaultModel);
if (!model) refuse(`${provider} has no default model. Give --model.`);

const service = URL.canParse(process.env[address]) ? new URL(process.env[address]).origin : title;
console.log(
  `Asking ${model} at ${service}: a few small requests, and a task that stops at $${TASK_BUDGET_USD.toFixed(2)}.`,
);

const tally = { passed: 0, failed: 0 };
function check(claim, holds, seen) {
  tally[holds ? "passed" : "failed"]++;
  console.log(holds ? `ok    ${claim}` : `FAIL  ${claim}\n      ${JSON.stringify(seen)}`);
}

try {
  if (provider === "anthropic") await probeService(model, check);
  await runTask({ provider, name: model }, TASK_BUDGET_USD, check);
} catch (error) {
  check("the run reaches its end", false, error.message);
}
console.log(`${tally.passed} passed, ${tally.failed} failed`);
process.exitCode = tally.failed > 0 ? 1 : 0;

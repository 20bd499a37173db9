import type { Client } from "../../protocol/client.ts";
import { UsageError } from "../../protocol/failure.ts";
import { APPROVAL_MODES } from "../../protocol/kinds.ts";
import { plural } from "../../protocol/text.ts";
import type { ApprovalMode, Attachments } from "../../protocol/values.ts";
import type { TaskView } from "../../protocol/views.ts";
import { offerInstalledAgent, offerProviderIfKeyless } from "../actions/first-run.ts";
import {
  ATTACH_OPTION,
  attachmentsOf,
  type AttachOption,
  MODEL_OPTIONS,
  type ModelOptions,
  parseAmount,
  READ_OPTIONS,
  type ReadOptions,
  repeated,
  textArgument,
} from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, followAndReport } from "../shared/detach.ts";
import { type JsonOption, printNotices } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";
import { SIGN_IN_OPTION, type TerminalOptions, terminalParams, warnOfFirstUse } from "../shared/terminal.ts";

/** The options that a fork takes from its origin. */
const INHERITED = [
  "check",
  "pair",
  "plan",
  "agent",
  "attempts",
  "firstVerified",
  "terminal",
  "signIn",
  "approvals",
  "from",
  "withSecrets",
  "includeUncommitted",
  "readBranch",
  "readRepo",
] as const;

interface Options extends JsonOption, AttachOption, DetachOption, ModelOptions, ReadOptions, TerminalOptions {
  check?: string | false;
  approvals?: ApprovalMode;
  includeUncommitted?: boolean;
  withSecrets?: boolean;
  budget?: number;
  plan?: boolean;
  from?: string;
  agent?: string[];
  attempts?: number;
  firstVerified?: boolean;
  pair?: boolean;
  fork?: string;
  turn?: number;
}

export const run = defineCommand<Options>({
  description: "start a task and follow it",
  examples: [
    'pitwall run "Fix the flaky date test" --check "npm test"',
    'pitwall run --plan --budget 5 --detach "Add CSV export"',
    'pitwall run --provider openai "Update the changelog"',
    'pitwall run --agent codex "Add a --quiet flag"',
    'pitwall run --attempts 3 "Fix the rounding of refunds"',
    'pitwall run --fork t3 --turn 7 "Try it with a queue"',
    "pitwall run '#123'",
    "pitwall run - < goal.md",
  ],
  arguments: { "<goal...>": "what to do, an issue (#123), or - to read it from standard input" },
  options: {
    "--check <command>": "a command that passes when the task is done",
    "--pair": "take turns with the agent; commit and check wait for `pitwall finish`",
    "--plan": "have it planned first, and built by several agents",
    "--agent <name>": {
      description: "claude-code, codex, opencode, or another that `pitwall agents` lists; several compete",
      parse: repeated,
    },
    "--attempts <number>": {
      description: "have this many attempts compete, and pick one by its tests",
      parse: Number,
    },
    "--first-verified": "stop the other attempts once one is verified",
    "--terminal": "show that agent's own interface, where you may use its own sign-in",
    ...SIGN_IN_OPTION,
    ...MODEL_OPTIONS,
    "--no-check": "go without the config's check",
    "--approvals <mode>": { description: "how much the agent may do unasked", choices: APPROVAL_MODES },
    "--budget <usd>": {
      description: "pause the task once it has cost this much (default: 20)",
      parse: parseAmount,
    },
    "--from <source>": "start from a branch, a commit, a pull request (#12) or a task",
    "--fork <task>": "go on from a task's conversation and files, and leave it as it is",
    "--turn <number>": { description: "the turn to fork from; by default, the latest", parse: Number },
    "--with-secrets": "give a stranger's code your .worktreeinclude files and sandbox.env too",
    "--include-uncommitted": "start from your files as they are, not from HEAD",
    ...READ_OPTIONS,
    ...ATTACH_OPTION,
    ...DETACH_OPTION,
  },
  async run(options, words: string[]) {
    const goal = await textArgument(words);
    const attachments = await attachmentsOf(words, options);
    const { agent, provider, model, attempts, plan, fork: origin } = options;
    const isOpen = !agent?.length && !(provider ?? model ?? attempts ?? plan ?? origin);
    const offer = isOpen ? await offerInstalledAgent(options) : null;
    if (offer) Object.assign(options, { agent: [offer.agent], terminal: offer.terminal || options.terminal });
    await offerProviderIfKeyless({ ...options, agent: options.agent?.[0] });
    await withEngine(async (client) => {
      if (options.fork !== undefined)
        return fork(client, options.fork, { text: goal, ...attachments }, options);
      if (options.turn !== undefined)
        throw new UsageError("--turn names a turn to fork from. Add --fork TASK.");
      await followAndReport(client, await start(client, goal, attachments, options), options);
    });
  },
});

async function fork(
  client: Client,
  origin: string,
  message: Attachments & { text: string },
  options: Options,
): Promise<void> {
  const fixed = INHERITED.find((name) => [options[name] ?? []].flat().length > 0);
  if (fixed)
    throw new UsageError(
      `A fork takes its base, check, mode and access from ${origin}, so --${fixed.replace(/[A-Z]/g, "-$&").toLowerCase()} does not apply.`,
    );
  const { turn, model, provider } = options;
  const params = { task: origin, turn, model, provider, budget: { usd: options.budget }, ...message };
  const { task, notices, seq } = await client.request("conversation.fork", params);
  printNotices(notices);
  await followAndReport(client, task, options, seq - 1);
}

async function start(
  client: Client,
  goal: string,
  attachments: Attachments,
  options: Options,
): Promise<TaskView> {
  const told = await warnOfFirstUse(client, { ...options, agent: options.agent?.[0] });
  let { includeUncommitted } = options;
  if (
    includeUncommitted === undefined &&
    options.from === undefined &&
    hasTerminal() &&
    !options.detach &&
    !options.json
  ) {
    const { uncommitted } = await client.request("project.show", {});
    const question = `The task starts from HEAD. Include your uncommitted changes (${plural(uncommitted, "file")})?`;
    includeUncommitted = uncommitted > 0 && (await confirm(question));
  }
  const check = options.check === false ? null : options.check;
  const { task, notices } = await client.request("task.start", {
    goal,
    check,
    approvals: options.approvals,
    budget: { usd: options.budget },
    plan: options.plan,
    from: options.from,
    readBranches: options.readBranch,
    readRepositories: options.readRepo,
    withSecrets: options.withSecrets,
    agents: options.agent,
    attempts: options.attempts,
    firstVerified: options.firstVerified,
    ...terminalParams(options),
    model: options.model,
    provider: options.provider,
    mode: options.pair ? "pairing" : undefined,
    includeUncommitted,
    ...attachments,
  });
  printNotices(notices.filter((notice) => notice !== told));
  return task;
}

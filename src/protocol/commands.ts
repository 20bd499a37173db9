import { z } from "zod";
import { AGENT_COMMANDS, type AgentResults } from "./commands/agents.ts";
import { ATTEMPT_COMMANDS, type AttemptResults } from "./commands/attempts.ts";
import { CHANGES_COMMANDS, type ChangesResults } from "./commands/changes.ts";
import { CUSTOMIZATION_COMMANDS, type CustomizationResults } from "./commands/customization.ts";
import { DIFF_COMMANDS, type DiffResults } from "./commands/diff.ts";
import { EVAL_COMMANDS, type EvalResults } from "./commands/evals.ts";
import { LANDING_COMMANDS, type LandingResults } from "./commands/landing.ts";
import { LINEAGE_COMMANDS, type LineageResults } from "./commands/lineage.ts";
import { REMOTE_COMMANDS, type RemoteResults } from "./commands/remote.ts";
import { SEARCH_COMMANDS, type SearchResults } from "./commands/search.ts";
import { TERMINAL_COMMANDS, type TerminalResults } from "./commands/terminal.ts";
import { TURN_COMMANDS, type TurnResults } from "./commands/turns.ts";
import { refName, WORK_COMMANDS, type WorkResults } from "./commands/work.ts";
import type { LogEntry } from "./events.ts";
import { TASK_MODES } from "./kinds.ts";
import { MAX_NAMED_BRANCHES, MAX_REPOSITORIES } from "./references.ts";
import type { PackedState } from "./snapshot.ts";
import {
  ApprovalMode,
  Attachments,
  Budget,
  BudgetChange,
  NoteKind,
  NoteScope,
  type PlanDraft,
  Provider,
} from "./values.ts";
import type {
  ApprovalView,
  BudgetReport,
  Checkpoint,
  CheckRun,
  ContextReport,
  CostReport,
  MemorySnapshot,
  ProjectView,
  ScopedNote,
  TakenBack,
  TaskOutcome,
  TaskView,
} from "./views.ts";

// Every command that a client can send, with its parameters and its result. `commands/` has those of each feature.

const MAX_TEXT_LENGTH = 200_000;

function text(name: string): z.ZodString {
  return z
    .string()
    .regex(/\S/, `The ${name} is empty.`)
    .max(
      MAX_TEXT_LENGTH,
      `The ${name} is over ${MAX_TEXT_LENGTH} characters. Put the bulk in a file and name it.`,
    );
}

/** A task's alias or global id, a subtask as `t3/api`, or words that match one task's title. */
const task = z.string().max(1000, "A task is named by its id, or by words of at most 1000 characters.");
const PORT_RANGE = "A port is a whole number from 1 to 65535.";
const port = z.int(PORT_RANGE).min(1, PORT_RANGE).max(65535, PORT_RANGE);
const size = { cols: z.int().min(1).max(1000), rows: z.int().min(1).max(1000) };

export const COMMANDS = {
  /** Opens every connection. The engine keeps `env`, with the key, in memory only. */
  hello: z.object({
    protocol: z.int(),
    /** Of the client's release. An older engine that is idle exits, so that this one can start. */
    version: z.string().max(100).optional(),
    channel: z.string().max(40),
    cwd: z.string(),
    env: z.record(z.string(), z.string()),
  }),
  "engine.stop": z.object({}),
  /** Shows a client on another machine that the connection still holds. */
  ping: z.object({}),
  /** Answers with the state, and pushes every event after it. */
  subscribe: z.object({}),
  /** Replaces the set of tasks whose live text and terminal are pushed, each at the size of its pane. */
  "panes.watch": z.object({ panes: z.array(z.object({ task, ...size })).max(64) }),

  "project.show": z.object({}),
  /** The files that git tracks in the checkout, or those of a task's latest checkpoint. */
  "project.files": z.object({ task: task.optional() }),
  "project.trust": z.object({ digest: z.string() }),

  "task.start": z.object({
    goal: text("goal"),
    /** Left out: the config's check. Null: none. */
    check: text("check").nullish(),
    approvals: ApprovalMode.optional(),
    budget: Budget.optional(),
    /** Takes the place of the config's, for planning and coding. */
    model: text("model's name").optional(),
    provider: Provider.optional(),
    plan: z.boolean().optional(),
    /** The agent shows its own interface, in the sandbox's terminal. */
    terminal: z.boolean().optional(),
    /** With `terminal`: on its own sign-in, even if there is a key. */
    signIn: z.boolean().optional(),
    includeUncommitted: z.boolean().optional(),
    /** Gives the `.worktreeinclude` files and `sandbox.env` variables even to a task from a stranger's code. */
    withSecrets: z.boolean().optional(),
    /** A task, a ref or a pull request to start from, in place of HEAD. */
    from: refName("place to start from").optional(),
    /** Branches that the agent may read, besides the remote ones and those that the goal names. */
    readBranches: z
      .array(refName("branch's name"))
      .max(MAX_NAMED_BRANCHES, `A task reads at most ${MAX_NAMED_BRANCHES} named branches.`)
      .optional(),
    /** The folders of other repositories that the agent may read, from the caller's folder. */
    readRepositories: z
      .array(text("repository's folder"))
      .max(MAX_REPOSITORIES, `A task reads at most ${MAX_REPOSITORIES} other repositories.`)
      .optional(),
    /** A named agent, from `agents.list`. */
    agent: z.string().optional(),
    /** Competing attempts. `agents` take turns at them, and by default there is one for each. */
    attempts: z.number("The attempts are a number, such as 3.").optional(),
    agents: z.array(z.string()).max(1000).optional(),
    /** The first verified attempt stops the rest. */
    firstVerified: z.boolean().optional(),
    /** By default, hands-off. */
    mode: z.enum(TASK_MODES).optional(),
    ...Attachments.shape,
  }),
  "task.list": z.object({ allProjects: z.boolean().optional(), archived: z.boolean().optional() }),
  /** With `compare`, it waits for current overlaps. */
  "task.show": z.object({ task, compare: z.boolean().optional() }),
  "task.memory": z.object({ task }),
  /** Answers once the task is neither queued nor running. */
  "task.wait": z.object({ task }),
  /** A page of events: the first after `after`, or else the last. `wait` holds an empty answer back. */
  "task.log": z.object({
    task,
    after: z.int().optional(),
    before: z.int().optional(),
    limit: z.int().min(1).max(1000),
    wait: z.boolean().optional(),
    /** Without the events of its subtasks. */
    own: z.boolean().optional(),
    /** With each reply's thinking and edits. */
    details: z.boolean().optional(),
  }),
  "task.say": z.object({ task, text: text("message"), ...Attachments.shape }),
  /** Takes back the person's latest message, unless an agent has read it. */
  "task.takeBack": z.object({ task }),
  /** Changes the approval mode of the whole task. */
  "task.approvals": z.object({ task, mode: ApprovalMode }),
  /** Turns an answered question into a task that changes code. `check` is as for `task.start`. */
  "task.act": z.object({
    task,
    text: text("instruction").optional(),
    check: text("check").nullish(),
    pair: z.boolean().optional(),
    ...Attachments.shape,
  }),
  /** Commits and checks a pairing task's work. */
  "task.finish": z.object({ task }),
  "task.switch": z.object({ task, mode: z.enum(["pairing", "hands-off"]) }),
  /** Stops the reply or command in flight. The agent goes on with queued messages, or else waits for one. */
  "task.interrupt": z.object({ task }),
  /** Lets the reply or command in flight end, and starts nothing more. */
  "task.pause": z.object({ task }),
  /** With a `model` or a `provider`, the task goes on with that, in a new session. It may be running, or done. */
  "task.resume": z.object({
    task,
    check: text("check").optional(),
    model: text("model's name").optional(),
    provider: Provider.optional(),
    /** Hands the task over to this named agent. */
    agent: text("agent's name").optional(),
    terminal: z.boolean().optional(),
    /** With `terminal`: on its own sign-in, even if there is a key. */
    signIn: z.boolean().optional(),
    /** With `agent`: the mode that it takes over with. */
    approvals: ApprovalMode.optional(),
    /** It only gets the model, and is not set to work. */
    keepWaiting: z.boolean().optional(),
  }),
  /** The tasks of every project that are paused or waiting, and whether resuming would move each on. */
  "task.stopped": z.object({}),
  "task.cancel": z.object({ task }),
  "task.diff": z.object({ task }),
  /** A page of the whole patch between the two commits that `task.diff` names, from a byte on. */
  "task.patch": z.object({ task, base: z.hex().min(40), commit: z.hex().min(40), offset: z.int().min(0) }),
  /** The terminal with its scrollback, wrapped to `cols`. Null while the task has no sandbox. */
  "task.terminal": z.object({ task, cols: size.cols }),
  "task.checks": z.object({ task }),
  /** The cost and the prompt's tokens of each turn. */
  "task.turns": z.object({ task }),
  /** Opens a port of the sandbox on the loopback of the engine's machine, until the sandbox stops. By default, the dev server's. */
  "task.forward": z.object({ task, port: port.optional(), to: port.optional() }),
  "task.land": z.object({
    task,
    squash: z.boolean().optional(),
    message: text("message").optional(),
    /** The branch and the work that the person was shown. If either has changed since, nothing lands. */
    seen: z.object({ into: z.string(), commit: z.string().nullable() }).optional(),
  }),
  /** Accepts a done task's changes to existing tests. With `commit`, only if that is still its work. */
  "task.accept": z.object({ task, commit: z.string().optional() }),
  /** Has the agent merge the person's branch into its work, so that it can land. */
  "task.resolve": z.object({ task }),
  "task.checkpoints": z.object({ task }),
  "task.rewind": z.object({ task, to: z.int("A checkpoint is named by its number.").optional() }),
  "plan.show": z.object({ task }),
  "plan.replace": z.object({ task, json: z.string() }),

  "task.context": z.object({ task }),
  "task.compact": z.object({ task }),
  /** Without a task: the project's. */
  cost: z.object({ task: task.optional() }),
  /** An empty change only reports. */
  "budget.task": z.object({ task, change: BudgetChange }),
  "budget.day": z.object({ change: BudgetChange }),

  "memory.list": z.object({ task: task.optional() }),
  "memory.add": z.object({ scope: NoteScope, task: task.optional(), kind: NoteKind, text: text("note") }),
  /** A `text` of null forgets the note. With a `task`, the project is that task's. */
  "memory.change": z.object({ id: z.string(), task: task.optional(), text: text("note").nullable() }),

  "approval.list": z.object({}),
  "approval.answer": z.object({
    approval: z.string(),
    answer: z.enum(["once", "always", "deny"]),
    reason: text("reason").optional(),
    /** One of a question's options, counted from 1. */
    option: z.int("An option is named by its number.").optional(),
  }),

  /** A connection holds at most one shell, and hands it back when it closes. A `second` one is beside the agent's. */
  "shell.attach": z.object({ task, ...size, second: z.boolean().optional() }),
  "shell.input": z.object({ keys: z.string() }),
  "shell.resize": z.object(size),
  "shell.detach": z.object({}),

  ...ATTEMPT_COMMANDS,
  ...TURN_COMMANDS,
  ...WORK_COMMANDS,
  ...LANDING_COMMANDS,
  ...CHANGES_COMMANDS,
  ...CUSTOMIZATION_COMMANDS,
  ...DIFF_COMMANDS,
  ...SEARCH_COMMANDS,
  ...LINEAGE_COMMANDS,
  ...AGENT_COMMANDS,
  ...EVAL_COMMANDS,
  ...TERMINAL_COMMANDS,
  ...REMOTE_COMMANDS,
};

export type CommandName = keyof typeof COMMANDS;
export type Params<Name extends CommandName> = z.infer<(typeof COMMANDS)[Name]>;

export interface Results
  extends
    AgentResults,
    EvalResults,
    AttemptResults,
    LandingResults,
    ChangesResults,
    LineageResults,
    CustomizationResults,
    DiffResults,
    SearchResults,
    TerminalResults,
    TurnResults,
    WorkResults,
    RemoteResults {
  hello: { protocol: number; version: string; pid: number; notice?: string };
  "engine.stop": null;
  ping: null;
  subscribe: PackedState;
  "panes.watch": null;
  "project.show": ProjectView;
  "project.files": string[];
  "project.trust": null;
  /** `others` are further ports that something listens on inside, when none was named. */
  "task.forward": { task: string; inside: number; others: number[]; port: number; url: string };
  "task.start": TaskOutcome;
  "task.list": TaskView[];
  "task.show": TaskView;
  "task.memory": MemorySnapshot;
  "task.wait": TaskView;
  "task.log": { task: TaskView; entries: LogEntry[] };
  "task.say": TaskOutcome;
  "task.takeBack": TaskOutcome & TakenBack;
  "task.approvals": TaskOutcome;
  "task.act": TaskOutcome;
  "task.finish": TaskOutcome;
  "task.switch": TaskOutcome;
  "task.interrupt": TaskOutcome;
  "task.pause": TaskOutcome;
  "task.resume": TaskOutcome;
  /** `obstacle` is null for a task that can be resumed. */
  "task.stopped": { task: string; obstacle: string | null }[];
  "task.cancel": TaskOutcome;
  /** `patch` lacks the files in `omitted`, which are too large or too many for a screen. */
  "task.diff": {
    task: string;
    base: string;
    commit: string;
    files: string[];
    patch: string;
    omitted?: string[];
  };
  "task.patch": { base64: string; nextOffset: number | null };
  "task.land": TaskOutcome & { into: string; commit: string };
  "task.terminal": string[] | null;
  "task.checks": CheckRun[];
  "task.turns": { usd: number | null; prompt: number }[];
  "task.accept": TaskOutcome;
  "task.resolve": TaskOutcome;
  "task.checkpoints": Checkpoint[];
  "task.rewind": TaskOutcome;
  "plan.show": PlanDraft;
  "plan.replace": TaskOutcome;
  "task.context": ContextReport;
  "task.compact": TaskOutcome;
  cost: CostReport;
  "budget.task": BudgetReport;
  "budget.day": BudgetReport;
  "memory.list": ScopedNote[];
  "memory.add": null;
  "memory.change": null;
  "approval.list": ApprovalView[];
  "approval.answer": TaskOutcome & { approval: ApprovalView };
  "shell.attach": TaskView;
  "shell.input": null;
  "shell.resize": null;
  "shell.detach": null;
}

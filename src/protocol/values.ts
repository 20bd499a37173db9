import { z } from "zod";
import { MAX_ADDRESS_LENGTH, MAX_ADDRESSES, MAX_IMAGE_BYTES, MAX_IMAGES } from "./attachments.ts";
import { Program } from "./hosted.ts";
import { APPROVAL_MODES } from "./kinds.ts";
import { PROVIDER_NAMES } from "./providers.ts";

// Schemas that events, commands and the config share.

export const DEFAULT_HOOK_SECONDS = 30;
export const MAX_HOOK_SECONDS = 600;

/** Globally unique, since ids end up in commits and with teammates. */
export const Id = z.uuid();

/** The SHA-256 of a body in the journal's blob table. */
export const BlobId = z.string().regex(/^[0-9a-f]{64}$/);

export const CommitId = z.string().regex(/^[0-9a-f]{40,64}$/);

export const ApprovalMode = z.enum(APPROVAL_MODES);
export type ApprovalMode = z.infer<typeof ApprovalMode>;

export function isLooser(mode: ApprovalMode, than: ApprovalMode): boolean {
  return ApprovalMode.options.indexOf(mode) > ApprovalMode.options.indexOf(than);
}

/** Who did something, and through which channel. */
export const Actor = z.object({ person: Id, name: z.string(), channel: z.string() });
export type Actor = z.infer<typeof Actor>;

export const Usage = z.object({
  input: z.number(),
  cacheRead: z.number(),
  cacheWrite: z.number(),
  output: z.number(),
  /** Null when a model's price is not known. */
  usd: z.number().nullable(),
});
export type Usage = z.infer<typeof Usage>;

/** One request's usage, and what the cache saved on it. For a write to the cache, that is negative. */
export const Bill = Usage.extend({ savedUsd: z.number() });
export type Bill = z.infer<typeof Bill>;

export const NO_USAGE: Usage = { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, usd: 0 };
export const NO_BILL: Bill = { ...NO_USAGE, savedUsd: 0 };

const dollarsPerMillion = z.number().min(0);

/** Dollars per million tokens. */
export const Price = z.strictObject({
  input: dollarsPerMillion,
  output: dollarsPerMillion,
  cacheRead: dollarsPerMillion,
  cacheWrite: dollarsPerMillion,
});
export type Price = z.infer<typeof Price>;

const limit = z.number().positive();

/** `tokens` are those of models without a price, which a limit in dollars does not cover. */
export const Budget = z.strictObject({ usd: limit, tokens: limit, turns: limit, minutes: limit }).partial();
export type Budget = z.infer<typeof Budget>;

/** Null lifts a limit. */
export const BudgetChange = z
  .strictObject({
    usd: limit.nullable(),
    tokens: limit.nullable(),
    turns: limit.nullable(),
    minutes: limit.nullable(),
  })
  .partial();
export type BudgetChange = z.infer<typeof BudgetChange>;

export const CacheMiss = z.object({
  cause: z.enum(["expired", "compacted", "model changed", "prefix changed", "first image", "unexplained"]),
  /** Paid for in full once more. */
  tokens: z.number(),
  detail: z.string(),
});
export type CacheMiss = z.infer<typeof CacheMiss>;

export const NoteKind = z.enum(["decision", "todo", "convention", "fact"]);
export type NoteKind = z.infer<typeof NoteKind>;

/** `agent` notes hold in every repository. */
export const NoteScope = z.enum(["task", "project", "agent"]);
export type NoteScope = z.infer<typeof NoteScope>;

export const Note = z.object({
  id: z.string(),
  kind: NoteKind,
  text: z.string(),
  source: z.string(),
  done: z.boolean(),
});
export type Note = z.infer<typeof Note>;

export const HostPattern = z
  .string()
  .regex(/^(\*\.)?[\w.:[\]-]+$/, "Expected host, host:port or *.host, without a scheme or a path");

/** Lenient, so that a plan's faults can be named together, in sentences. */
export const Subtask = z.object({
  id: z.string(),
  title: z.string().max(500),
  detail: z.string().max(8000).default(""),
  /** The ids of the subtasks that must be merged before it starts. */
  needs: z.array(z.string()).default([]),
  /** A command that passes when it is done. A plan is refused without one. */
  check: z.string().max(8000).default(""),
});
export type Subtask = z.infer<typeof Subtask>;

export const PlanDraft = z.strictObject({
  /** Runs in each subtask's workspace, and before each check. */
  setup: z.string().nullable().default(null),
  /** Allowed for the task once the plan is accepted. */
  hosts: z.array(HostPattern).default([]),
  subtasks: z.array(Subtask),
});
export type PlanDraft = z.infer<typeof PlanDraft>;

export const Effort = z.enum(["low", "medium", "high", "xhigh", "max"]);

export const AfterEditHook = z.strictObject({
  command: z
    .string()
    .regex(/^[^\0]*[^\s\0][^\0]*$/, "Expected a command")
    .describe('Runs in bash, with the file\'s path as "$1".'),
  files: z
    .array(z.string().regex(/^[^\0]+$/, "Expected a pattern such as *.ts"))
    .optional()
    .describe("Only for paths that fit one of these, such as *.ts. * also matches a slash."),
  tool: z.enum(["edit", "write"]).optional().describe("Only after this one of the two tools."),
  seconds: z
    .number()
    .positive()
    .max(MAX_HOOK_SECONDS)
    .optional()
    .describe(`It is stopped after this long; by default ${DEFAULT_HOOK_SECONDS}.`),
});
export type AfterEditHook = z.infer<typeof AfterEditHook>;

/** Both ends are included, and each names as many parts as it means: `max: "3.10"` takes 3.10.13. */
export const VersionRange = z.object({
  min: z.string().optional(),
  max: z.string().optional(),
  /** The version in range that the project is developed on. It is taken if it is installed. */
  preferred: z.string().optional(),
});
export type VersionRange = z.infer<typeof VersionRange>;

/** What the project supports of each language, by the language's name. */
export const Versions = z.record(z.string(), VersionRange);
export type Versions = z.infer<typeof Versions>;

/** The package of a monorepo in which a task was started. */
export const Package = z.object({
  /** From the repository's root. */
  folder: z.string(),
  /** Runs from the root, and checks this package alone. Null when the project's check always applies. */
  check: z.string().nullable(),
});
export type Package = z.infer<typeof Package>;

/** A new set-up, a new check, or both. */
export const ProjectCommands = z.object({ setup: z.string().optional(), check: z.string().optional() });
export type ProjectCommands = z.infer<typeof ProjectCommands>;

/** What the configs say of each. One that is left out is detected. */
export const ConfiguredCommands = z.object({ setup: z.string().nullish(), check: z.string().nullish() });
export type ConfiguredCommands = z.infer<typeof ConfiguredCommands>;

/** How the set-up and the check fare on the commit that a task starts from. */
export const Baseline = z.object({
  commit: CommitId,
  check: z.string(),
  failed: z.enum(["setup", "check"]).nullable(),
  /** The tests that fail, or else some lines that say why. */
  failures: z.array(z.string()),
});
export type Baseline = z.infer<typeof Baseline>;

export const Provider = z.enum(PROVIDER_NAMES, `A provider is one of: ${PROVIDER_NAMES.join(", ")}.`);

/** Where requests go, and with whose key. */
export const Endpoint = z.object({
  /** Left out for Anthropic. */
  provider: Provider.optional(),
  baseUrl: z.string().nullable(),
  /** A role names the address itself. The shell's headers do not go there, and `keyCommand` outranks its key. */
  ownAddress: z.boolean().optional(),
  keyCommand: z.string().nullable(),
  /** Recognises the key when a client brings it again. The key itself is never stored. */
  keyFingerprint: z.string(),
  /** Recognises the config's headers, whose values are never stored either, and names the variables in them. */
  headers: z.object({ fingerprint: z.string(), variables: z.array(z.string()) }).optional(),
  /** The server gets none of the API's optional features. */
  plain: z.boolean(),
});
export type Endpoint = z.infer<typeof Endpoint>;

export const RoleModel = z.object({
  name: z.string(),
  effort: Effort.nullable(),
  /** Left out where it is the task's own. */
  endpoint: Endpoint.optional(),
  /** The model's window, where the catalog or its server has told it. */
  contextTokens: z.number().optional(),
  /** False once it has refused to think. */
  thinks: z.boolean().optional(),
  /** False once it has refused an image. */
  takesImages: z.boolean().optional(),
});
export type RoleModel = z.infer<typeof RoleModel>;

/** What a task takes from the client that starts or resumes it, and from the config as it stands then. */
export const Binding = z.object({
  model: z.object({
    ...Endpoint.shape,
    /** With no `summary`, a session summarises itself, on its own cache. */
    roles: z.object({ coder: RoleModel, initializer: RoleModel, summary: RoleModel.nullable() }),
    fallback: RoleModel.optional(),
    /** The fallback stands in for these roles. */
    outage: z
      .object({ roles: z.array(z.enum(["coder", "initializer", "summary"])), since: z.number() })
      .optional(),
    /** The model and the provider that the person chose for this task, which outrank the config's. */
    chosen: z.string().optional(),
    chosenProvider: Provider.optional(),
    webSearch: z.boolean().optional(),
    idleSeconds: z.number(),
    prices: z.record(z.string(), Price),
    maxContextTokens: z.number(),
  }),
  sandbox: z.object({
    backend: z.string(),
    /** As the config writes it, such as `pitwall:node` or `./Dockerfile`. */
    image: z.string(),
    /** For a backend without images, which chooses among the installed toolchains. */
    versions: Versions.optional(),
    cpus: z.number(),
    memoryBytes: z.number(),
    processes: z.number(),
    diskBytes: z.number(),
    /** The names of the person's variables that enter. Their values are never stored. */
    variables: z.array(z.string()),
    hosts: z.array(z.string()),
    hostPorts: z.array(z.number()),
    workspaces: z.enum(["auto", "folder", "volume"]),
    dockerHost: z.string().optional(),
    /** As the config writes it. */
    kubernetes: z.record(z.string(), z.unknown()).optional(),
    /** The client's PATH, HOME and Docker settings, for the backend. They do not enter the sandbox. */
    hostEnv: z.record(z.string(), z.string()),
  }),
  policy: z.object({
    mode: ApprovalMode,
    allow: z.array(z.string()),
    ask: z.array(z.string()),
    deny: z.array(z.string()),
  }),
  /** The named agent. `persona` holds its instructions and memory as they were when the task started. */
  agent: z
    .object({
      name: z.string(),
      provider: Provider.optional(),
      model: z.string().nullable(),
      effort: Effort.nullable(),
      persona: BlobId,
      /** Left out for the built-in loop. */
      program: Program.optional(),
    })
    .optional(),
  budgets: z.object({
    /** As the configs set it. `limitsOf` adds the default. */
    task: Budget,
    day: Budget,
    /** The task's limits that the person's own config sets or lifts, in place of the default. */
    personal: z.array(Budget.keyof()).optional(),
  }),
  setup: z.string().nullable(),
  afterEdit: z.array(AfterEditHook).optional(),
  maxAgents: z.number(),
  checkAttempts: z.number(),
  stuckDetection: z.boolean(),
  /** In seconds of set-up. Left out: never. */
  setUpAheadAfter: z.number().optional(),
});
export type Binding = z.infer<typeof Binding>;

/** Where a task's work starts. */
export const Base = z.object({
  commit: CommitId,
  /** The branch that the person was on; null on a detached HEAD. */
  branch: z.string().nullable(),
  /** What the task follows in place of `branch`: a remote's ref, a pull request's address or a task's id. */
  follows: z.string().optional(),
  /** `commit` is one that pitwall made on top of HEAD, to hold the person's uncommitted changes. */
  includesUncommitted: z.boolean(),
  /** A question is about the person's checkout, and is given it anew with each follow-up. */
  isCheckout: z.boolean().optional(),
});
export type Base = z.infer<typeof Base>;

export const ApprovalRequest = z.object({
  id: Id,
  alias: z.string(),
  /** The tool call that waits for the answer, if it is one that waits. */
  call: z.string().nullable(),
  kind: z.enum(["command", "edit", "host", "memory", "plan", "question", "check", "environment"]),
  /** The whole command, the path of the file, the host, the proposed note, or the question. */
  subject: z.string(),
  /** For an edit, the change as lines that start with `-` and `+`. For a plan or a check, the whole of it. */
  detail: z.string().nullable(),
  /** For a question, the answers to pick from. */
  options: z.array(z.string()).optional(),
  /** For memory, what to save and where. No task waits for this answer. */
  proposal: z.object({ scope: NoteScope.exclude(["task"]), kind: NoteKind, text: z.string() }).optional(),
  /** For a plan: what the planner said before and with it. It is no part of what is approved. */
  reasoning: z.string().optional(),
  /** For a plan: the limits that allowing it sets. */
  budget: Budget.optional(),
  /** For a check: what allowing it lets pass. */
  waives: z.enum(["script", "baseline", "markers"]).optional(),
  /** For an environment: what allowing it changes. */
  environment: z
    .object({
      commands: ProjectCommands,
      /** Or else for this task alone. */
      forProject: z.boolean(),
      /** The commit whose scripts the commands need, where the starting commit lacks them. */
      scriptsFrom: CommitId.optional(),
    })
    .optional(),
  reason: z.string(),
  /** The folder inside the sandbox that the command runs in. */
  cwd: z.string().nullable(),
  /** The allow rules or hosts that "always" saves for the project. Empty when the answer can only hold once. */
  always: z.array(z.string()),
});
export type ApprovalRequest = z.infer<typeof ApprovalRequest>;

/** Commits from outside, already in the store, that are merged into the agent's work between two of its steps. */
export const Incoming = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("base"), base: Base, name: z.string() }),
  z.object({
    kind: z.literal("edits"),
    source: z.enum(["editor", "pull request", "branch"]),
    from: CommitId,
    to: CommitId,
    /** The commit of the base branch that they bring along, as GitHub's "Update branch" does. */
    merged: CommitId.optional(),
  }),
  z.object({
    kind: z.literal("drop"),
    /** The files as they were, then without the hunks, then without the whole files too. */
    from: CommitId,
    withoutHunks: CommitId,
    to: CommitId,
    /** The files and hunks, in words. */
    names: z.array(z.string()),
    /** The change puts the last drop back. */
    restores: z.boolean().optional(),
    /** No agent was at work when the person asked. */
    settled: z.boolean(),
  }),
]);

export type Incoming = z.infer<typeof Incoming>;

export const PullRequest = z.object({
  url: z.string(),
  host: z.string(),
  /** As `owner/name`. */
  repository: z.string(),
  number: z.int(),
  /** The git remote that holds its branch, which in a fork is not `repository`. */
  remote: z.string(),
  branch: z.string(),
});

export type PullRequest = z.infer<typeof PullRequest>;

export const Image = z.object({
  name: z.string().max(255),
  base64: z.string().max((MAX_IMAGE_BYTES / 3) * 4, `An image may have ${MAX_IMAGE_BYTES / 1e6} MB at most.`),
});

export type Image = z.infer<typeof Image>;

/** What is sent with a message. */
export const Attachments = z.object({
  images: z.array(Image).max(MAX_IMAGES, `One message takes ${MAX_IMAGES} images at most.`).optional(),
  /** For `web_fetch`. Only the client knows which part of a text the person typed, and which it quoted. */
  addresses: z.array(z.string().max(MAX_ADDRESS_LENGTH)).max(MAX_ADDRESSES).optional(),
});

export type Attachments = z.infer<typeof Attachments>;

/** The `cockpit` section of the person's config. */
export const Preferences = z.strictObject({
  keys: z.record(z.string(), z.array(z.string())).describe("Other keys for actions, by the action's name."),
  theme: z.enum(["auto", "dark", "light"]).describe("The terminal's background. auto asks the terminal."),
  ascii: z.boolean().describe("Draw with ASCII alone."),
  plain: z.boolean().describe("Print lines of text in place of a screen, for a screen reader."),
  mouse: z.boolean().describe("Take clicks and the wheel."),
  notifications: z.boolean().describe("Raise a desktop notification when a task needs you."),
});

export type Preferences = z.infer<typeof Preferences>;

export const DEFAULT_PREFERENCES: Preferences = {
  keys: {},
  theme: "auto",
  ascii: false,
  plain: false,
  mouse: true,
  notifications: true,
};

import { z } from "zod";
import { ApprovalMode } from "../values.ts";

// Commands about what a person has configured: custom commands, settings from Claude Code, tools and saved rules.

export const CUSTOMIZATION_COMMANDS = {
  /** With a `task`, those of that task's project. */
  "commands.list": z.object({ task: z.string().optional() }),
  /** Only says what there is to take over, unless `apply` is set. */
  "claude-code.import": z.object({ apply: z.boolean().optional() }),

  /** Skills and tool servers: a task's, or else what a new task in the client's folder would get. Starts nothing. */
  "tools.list": z.object({ task: z.string().optional() }),
  /** Begins a sign-in to an HTTP server. The browser comes back to `port`, on the client's loopback. */
  "tools.login": z.object({
    server: z.string(),
    task: z.string().optional(),
    port: z.int().min(1).max(65535),
  }),
  /** `address` is where the browser was sent afterwards. */
  "tools.finishLogin": z.object({ address: z.string().max(20_000) }),
  "tools.logout": z.object({ server: z.string(), task: z.string().optional() }),

  /** Writes the accepted set-up and check into the config of the task's project, or else this one, and commits it. */
  "environment.commit": z.object({ task: z.string().optional() }),
  "policy.check": z.object({ commands: z.array(z.string()).max(200), approvals: ApprovalMode.optional() }),
  /** What "always" has saved, in every project, the caller's first. */
  "policy.list": z.object({}),
  /** `project` is a project's folder or name. By default it is the caller's. */
  "policy.forget": z.object({
    rule: z.string().regex(/\S/, "The rule is empty. `pitwall policy list` shows the saved ones."),
    project: z.string().optional(),
  }),
};

export interface CustomizationResults {
  "commands.list": CommandList;
  "claude-code.import": ClaudeCodeImport;
  "tools.list": ToolsReport;
  /** `port` is the client's, unless the server's entry names another. */
  "tools.login": { url: string; port: number };
  "tools.finishLogin": null;
  "tools.logout": { summary: string };
  "environment.commit": { summary: string };
  "policy.check": { command: string; decision: "allow" | "ask" | "deny"; reason: string }[];
  "policy.list": SavedRule[];
  "policy.forget": SavedRule & { notices: string[] };
}

export interface CustomCommand {
  /** Without the slash, and with a colon after each folder. */
  name: string;
  description: string;
  /** What to type after the name. */
  hint: string;
  file: string;
}

export interface Skipped {
  from: string;
  what: string;
  reason: string;
}

interface CommandList {
  commands: CustomCommand[];
  skipped: Skipped[];
}

export interface ClaudeCodeImport {
  applied: boolean;
  /** What is not in a config yet, or was not before this. */
  found: { from: string; what: string; into: string; needsTrust: boolean }[];
  /** How much is already in force, from an earlier time or because pitwall reads it where it is. */
  present: number;
  skipped: Skipped[];
}

export type ServerPlace = "sandbox" | "host" | "remote";

export interface SkillView {
  name: string;
  source: "project" | "home";
  folder: string;
  description: string | null;
  /** Why agents do not get it. */
  problem: string | null;
}

export interface ServerView {
  name: string;
  source: string;
  place: ServerPlace;
  /** The command or the address, as written. */
  target: string;
  /** An `idle` one starts when an agent needs it. */
  state: "untrusted" | "needs-login" | "idle" | "running" | "failed";
  problem: string | null;
  signedIn: boolean;
  /** Those in the task's prompt. Empty without a task. */
  tools: string[];
}

export interface ToolsReport {
  skills: SkillView[];
  servers: ServerView[];
  problems: string[];
}

export interface SavedRule {
  /** An allow rule, or a host. */
  rule: string;
  /** The project's folder. */
  project: string;
}

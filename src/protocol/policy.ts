import { z } from "zod";
import { ApprovalMode } from "./values.ts";

export const POLICY_COMMANDS = {
  "policy.check": z.object({ commands: z.array(z.string()).max(200), approvals: ApprovalMode.optional() }),
  /** What "always" has saved, in every project, the caller's first. */
  "policy.list": z.object({}),
  /** `project` is a project's folder or name. By default it is the caller's. */
  "policy.forget": z.object({
    rule: z.string().regex(/\S/, "The rule is empty. `pitwall policy list` shows the saved ones."),
    project: z.string().optional(),
  }),
};

export interface SavedRule {
  /** An allow rule, or a host. */
  rule: string;
  /** The project's folder. */
  project: string;
}

export interface PolicyResults {
  "policy.check": { command: string; decision: "allow" | "ask" | "deny"; reason: string }[];
  "policy.list": SavedRule[];
  "policy.forget": SavedRule & { notices: string[] };
}

export const NO_SAVED_RULES = 'No rule or host is saved. Answering "always" saves one.';

import { z } from "zod";
import { ApprovalMode } from "./values.ts";

export const POLICY_COMMANDS = {
  "policy.check": z.object({ commands: z.array(z.string()).max(200), approvals: ApprovalMode.optional() }),
};

export interface PolicyResults {
  "policy.check": { command: string; decision: "allow" | "ask" | "deny"; reason: string }[];
}

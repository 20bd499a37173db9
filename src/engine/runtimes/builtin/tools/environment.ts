import { z } from "zod";
import { Argument, defineTool } from "./tool.ts";

const Command = Argument.trim().min(1).max(8000);

export const environment = defineTool({
  name: "environment",
  description:
    "Propose the project's set-up or check when it is missing or broken. pitwall tries it on a clean checkout, then asks the developer. Give whole commands, run from the root, that you have tried.",
  input: z.object({
    setup: Command.optional(),
    check: Command.optional(),
    reason: z.string().trim().min(1).max(2000),
  }),
  summary: ({ reason }) => `environment: ${reason}`,
  action: ({ setup, check, reason }) => ({ kind: "environment", commands: { setup, check }, reason }),
  run: ({ setup }) =>
    Promise.resolve(
      `The developer has accepted it.${setup === undefined ? "" : " The set-up has been run in your workspace."}`,
    ),
});

import { z } from "zod";

export const DEFAULT_HOOK_SECONDS = 30;
export const MAX_HOOK_SECONDS = 600;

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

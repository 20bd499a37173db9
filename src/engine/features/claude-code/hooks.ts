import { z } from "zod";
import { type AfterEditHook, MAX_HOOK_SECONDS } from "../../../protocol/values.ts";

export const HookGroup = z.object({
  matcher: z.string().optional(),
  hooks: z.array(
    z.looseObject({
      type: z.string(),
      command: z.string().optional(),
      timeout: z.number().positive().optional(),
    }),
  ),
});
type HookGroup = z.infer<typeof HookGroup>;

const HARMLESS_KEYS = ["type", "command", "timeout", "statusMessage"];

export function translateHook(
  event: string,
  matcher: string | undefined,
  written: HookGroup["hooks"][number],
  hostFolders: string[],
): { hook: AfterEditHook } | { reason: string } {
  const { type, command, timeout } = written;
  const tools = (["edit", "write"] as const).filter((tool) =>
    fits(matcher, tool === "edit" ? "Edit" : "Write"),
  );
  if (event !== "PostToolUse" || tools.length === 0)
    return { reason: "pitwall runs hooks only after an edit." };
  if (type !== "command" || !command?.trim() || command.includes("\0"))
    return { reason: "It is not a command." };
  const extra = Object.keys(written).find((key) => !HARMLESS_KEYS.includes(key));
  if (extra) return { reason: `pitwall has nothing like its "${extra}".` };
  if (
    /(^|[\s"'=])~\/|\$\{?(HOME|CLAUDE_PLUGIN_ROOT)\b/.test(command) ||
    hostFolders.some((folder) => command.includes(`${folder}/`))
  )
    return { reason: "It names a file of this machine, which no sandbox has." };
  return {
    hook: {
      command,
      ...(tools.length === 1 && { tool: tools[0] }),
      ...(timeout !== undefined && { seconds: Math.min(timeout, MAX_HOOK_SECONDS) }),
    },
  };
}

/** A list of names, or else a regular expression. */
function fits(matcher: string | undefined, tool: string): boolean {
  if (!matcher || matcher === "*") return true;
  if (/^[\w|, -]+$/.test(matcher)) return matcher.split(/[|, ]+/).includes(tool);
  try {
    return new RegExp(matcher).test(tool);
  } catch {
    return false;
  }
}

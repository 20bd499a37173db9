// The makers' programs obey a machine's own settings above all others, and no option turns that off.
import { Failure } from "../../../protocol/failure.ts";
import { PROGRAM_TITLES, type ShippedAgent } from "../../../protocol/hosted.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";

const MACOS = "Library/Application\\ Support";

/** For each: those files, from the root, and what in them could let a call run unasked. */
const LOOSENING: Record<ShippedAgent, { files: string; pattern: string }> = {
  "claude-code": {
    files: `{etc/claude-code,${MACOS}/ClaudeCode}/managed-settings{,.d/*}.json`,
    pattern: '"PermissionRequest"|"allowManagedPermissionRulesOnly" *: *true',
  },
  codex: { files: "etc/codex/rules/*.rules", pattern: "prefix_rule" },
  opencode: { files: `{etc,${MACOS}}/opencode/opencode.json{,c}`, pattern: '"(allow|plugin)"' },
};

/** Throws a Failure if the sandbox's image has settings that outrank pitwall's order to ask. */
export async function checkSystemSettings(agent: ShippedAgent, sandbox: Sandbox, root = "/"): Promise<void> {
  const { files, pattern } = LOOSENING[agent];
  const { stdout } = await sandbox.control.run(`grep -lsE -- "$2" "$1"${files}`, { args: [root, pattern] });
  const [file] = stdout.toString().split("\n");
  if (file)
    throw new Failure(
      `${file} in the sandbox can let ${PROGRAM_TITLES[agent]} act without asking, so pitwall could not hold it to your rules. Use an image without that file, or another agent.`,
    );
}

import { lineageTools } from "../../src/engine/features/lineage/tools.ts";
import { reviewAction } from "../../src/engine/runtimes/authorize.ts";
import { Toolbox } from "../../src/engine/runtimes/builtin/tools/all.ts";
import { plan } from "../../src/engine/tasks/plans/tool.ts";
import { MAX_RESULT_LENGTH, ToolError } from "../../src/engine/runtimes/builtin/tools/tool.ts";
import type { Policy } from "../../src/engine/services/policy/judge.ts";
import { sandboxOn, type Variant, variants } from "../sandbox/harness.ts";

// The tools that are tested here need no service.
const toolbox = new Toolbox({}, { ...lineageTools({}), plan });

/** A repository in a sandbox, with the tools as the agent calls them. */
export async function workspace(preparation = "", variant: Variant = variants[0]) {
  const sandbox = await sandboxOn(variant);
  // Of the task, these tools read only its check and its after-edit hooks.
  const runtime = { task: { check: null as string | null, binding: {} }, mask: (text: string) => text };
  const context = { sandbox, runtime, room: MAX_RESULT_LENGTH, signal: new AbortController().signal };
  const sh = async (script: string, input?: Buffer) => (await sandbox.control.run(script, { input })).stdout;
  const use = (tool: string, input: unknown) => toolbox.prepare(tool, input).run(context);
  await sh(`git init -q; ${preparation}`);
  return {
    sandbox,
    context,
    sh,
    use,
    /** The text of a call that fails. */
    failure: (tool: string, input: unknown) =>
      use(tool, input).then(
        (output) => Promise.reject(new Error(`The call succeeded: ${JSON.stringify(output)}`)),
        (error: Error) => (error instanceof ToolError ? error.message : Promise.reject(error)),
      ),
    review: (tool: string, input: unknown, policy: Partial<Policy> = {}) =>
      reviewAction(toolbox.prepare(tool, input).action(context), {
        mode: "normal",
        allow: [],
        ask: [],
        deny: [],
        ...policy,
      }),
  };
}

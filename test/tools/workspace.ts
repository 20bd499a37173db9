import { ToolError } from "../../src/engine/runtimes/builtin/tools/tool.ts";
import { prepareCall } from "../../src/engine/runtimes/builtin/tools/toolbox.ts";
import type { Policy } from "../../src/engine/services/policy/judge.ts";
import { sandboxOn, type Variant, variants } from "../sandbox/harness.ts";

/** A repository in a sandbox, with the tools as the agent calls them. */
export async function workspace(preparation = "", variant: Variant = variants[0]) {
  const sandbox = await sandboxOn(variant);
  // Of the task, these tools read only its after-edit hooks.
  const job = { task: { binding: {} } };
  const context = { sandbox, job, signal: new AbortController().signal, check: null as string | null };
  const sh = async (script: string, input?: Buffer) => (await sandbox.control.run(script, { input })).stdout;
  const use = (tool: string, input: unknown) => prepareCall(tool, input).run(context);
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
      prepareCall(tool, input).review({ mode: "normal", allow: [], ask: [], deny: [], ...policy }, context),
  };
}

import type { NewEvent } from "../../../protocol/events.ts";
import { messageOf } from "../../../protocol/failure.ts";
import type { OpenCall } from "../../../protocol/state.ts";
import { isServerTool } from "../../services/mcp-servers.ts";
import { toolResult } from "../../services/model/messages.ts";
import { askAboutCall, withdrawal } from "../../workspace/approvals.ts";
import { enterFolder, underQuotas } from "../../workspace/commands.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import { agentOf } from "./loop.ts";
import { type PreparedCall, type ToolContext, ToolError, type ToolOutput } from "./tools/tool.ts";
import { prepareCall } from "./tools/toolbox.ts";

/** Takes one tool call through the policy, the person if need be, and the sandbox. */
export async function answerCall(job: TaskHandle, call: OpenCall, context: ToolContext): Promise<void> {
  const { journal } = job;
  const { shell } = context.sandbox;
  const refuse = (text: string): void => journal.append(finished(job, call, text, true));
  if (call.answer?.allowed === false) {
    return refuse(
      `${call.name === "ask" ? "The developer's answer is no." : "The developer denied this call."}${call.answer.reason ? ` Their reason: ${call.answer.reason}` : ""}`,
    );
  }

  const input = agentOf(job).transcript.inputOf(call.id);
  const marker =
    (["write", "edit"].includes(call.name) || isServerTool(call.name)) &&
    job.secrets.markerIn(JSON.stringify(input));
  if (marker)
    return refuse(
      `${marker} only stands for a value that is hidden from you, and is not the value itself. Edit around it, or leave it out.`,
    );
  const prepared = prepareCall(call.name, input);
  const review = await prepared.review(job.policy, context);
  // What even strict mode lets through only reads.
  const asStrict =
    review && (await prepared.review({ mode: "strict", allow: [], ask: [], deny: [] }, context));
  const writes = asStrict !== undefined && asStrict.decision !== "allow" && asStrict.kind !== "question";
  context.signal.throwIfAborted();
  if (writes && job.kind.readOnly) {
    const cause = asStrict.kind === "edit" ? "" : ` ${asStrict.reason}`;
    return refuse(
      `This call was refused: a question is read-only.${cause} Say in your answer what you would do.`,
    );
  }
  if (review?.decision === "deny") return refuse(`This call was refused: ${review.reason}`);
  const inNewShell = review?.kind === "command" && !review.outsideShell && job.workspace.shellLost;
  if (inNewShell && leansOnVariables(review.subject)) {
    return refuse(
      "This call was not run: it uses variables, and the shell that held them is gone. Set them again.",
    );
  }
  // A command runs in the folder that the person was shown, or else where the agent left the shell.
  const folder = call.answer?.cwd ?? (inNewShell ? job.execution.cwd : null);
  const lostFolder = folder !== null && !(await enterFolder(shell, folder, context.signal));
  if (lostFolder && !call.answer)
    return refuse(`This call was not run: the shell is new, and ${folder} is gone.`);
  if (review && lostFolder) {
    const reason = `${folder}, where this was approved to run, is gone. ${review.reason}`;
    return askAboutCall(job, call, { ...review, reason }, shell.cwd);
  }
  if (review?.decision === "ask" && !call.answer) return askAboutCall(job, call, review, shell.cwd);

  job.workspace.touched ||= writes;
  journal.append({
    type: "tool.started",
    writes,
    ...job.sessionIds,
    call: call.id,
    name: call.name,
    summary: call.summary,
  });
  const { result, limitsHit } = await underQuotas(job, context.sandbox, context.signal, (signal) =>
    attempt(prepared, { ...context, signal }),
  );
  const failed = "error" in result;
  const output = failed ? result.error + (await limitsHit()) : result.output;
  journal.append({ ...finished(job, call, output, failed), cwd: shell.cwd });
  agentOf(job).course.record({
    call: JSON.stringify([call.name, input]),
    result: JSON.stringify(output),
    failed,
  });
}

/** In a new shell, `rm -rf ./$OUT/*` means something else. A variable that the command sets itself is safe. */
function leansOnVariables(command: string): boolean {
  return [...command.matchAll(/\$\{?([A-Za-z_]\w*)/g)].some(
    ([, name = ""]) =>
      !["HOME", "PWD"].includes(name) && !new RegExp(`(^|[\\s;&|(])(${name}=|for ${name}\\b)`).test(command),
  );
}

async function attempt(
  prepared: PreparedCall,
  context: ToolContext,
): Promise<{ output: ToolOutput } | { error: string }> {
  try {
    return { output: await prepared.run(context) };
  } catch (error) {
    return {
      error:
        error instanceof ToolError
          ? error.message
          : `The call was interrupted, outcome unknown: ${messageOf(error)}`,
    };
  }
}

/** Gives every open call a result without running it, and withdraws the question about any of them. */
export function dropOpenCalls(job: TaskHandle, why: string): void {
  const { journal } = job;
  const calls = job.session?.calls ?? [];
  if (calls.length === 0) return;
  journal.append(
    ...job.approvals.filter(({ call }) => call !== null).map((approval) => withdrawal(job, approval)),
    ...calls.map((call) => finished(job, call, `This call was not run: ${why}`, true)),
  );
}

export function finished(
  job: TaskHandle,
  call: OpenCall,
  output: ToolOutput,
  failed: boolean,
): Extract<NewEvent, { type: "tool.finished" }> {
  const { journal, secrets } = job;
  const { text, image } = typeof output === "string" ? { text: output, image: undefined } : output;
  const body = journal.blobs.put(toolResult(call.id, secrets.mask(text), failed, image));
  return { type: "tool.finished", ...job.sessionIds, call: call.id, failed, body };
}

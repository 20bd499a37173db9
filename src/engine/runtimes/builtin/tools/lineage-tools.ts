import path from "node:path";
import { z } from "zod";
import { Failure } from "../../../../protocol/failure.ts";
import { traceLines, whyLines } from "../../../../protocol/present/lineage.ts";
import { trace as traceBack } from "../../../features/lineage/deploy/trace.ts";
import type { Scope } from "../../../features/lineage/scope.ts";
import { parseLocation, whyCommit, whyLine } from "../../../features/lineage/why.ts";
import type { Git } from "../../../services/git/git.ts";
import { cutMiddle } from "../../../services/prompts.ts";
import { agentOf } from "../loop.ts";
import { Argument, defineTool, type ToolContext, ToolError } from "./tool.ts";

const MAX_ANSWER_LENGTH = 12_000;

export const why = defineTool({
  name: "why",
  description: "The task, goal and reasoning behind FILE:LINE or a commit.",
  input: z.object({ target: Argument.min(1) }),
  summary: ({ target }) => `why ${target}`,
  async run({ target }, context) {
    const { workspace, store } = context.job;
    // The agent's line numbers are those of its own files, and its HEAD is the checkpoint's parent.
    const checkpoint = await workspace.checkpoint();
    const head = checkpoint === context.job.task.base.commit ? checkpoint : `${checkpoint}^`;
    return answer(context, store, async (scope) => {
      const location = parseLocation(target);
      if (!location) return whyLines(await whyCommit(scope, await ownCommit(store, head, target)));
      const found = await whyLine(scope, path.posix.normalize(location.file), location.line, checkpoint);
      const isNew =
        found.agentVersion === null &&
        found.unattributed === null &&
        !(await store.isAncestor(found.commit ?? "", context.job.task.base.commit));
      return isNew ? ["This line was written during your own task."] : whyLines(found);
    });
  },
});

export const trace = defineTool({
  name: "trace",
  description: "Commits and errors of a deployed environment, or who wrote a stack trace's lines.",
  input: z.object({ ref: Argument.min(1) }),
  summary: ({ ref }) => `trace ${ref}`,
  run: ({ ref }, context) =>
    answer(context, undefined, async (scope) => {
      const { base } = context.job.root;
      const head = base.includesUncommitted ? "HEAD" : base.commit;
      return traceLines(await traceBack(scope, ref, undefined, { head, readImage: null }));
    }),
});

/** The store also holds other agents' work, which is none of this one's business. */
async function ownCommit(store: Git, head: string, revision: string): Promise<string> {
  const commit = revision.startsWith("-")
    ? null
    : await store.resolve(`${revision.replace(/^HEAD/, head)}^{commit}`);
  if (commit && (await store.isAncestor(commit, head))) return commit;
  throw new ToolError(`${revision} is no commit in your history. Give FILE:LINE, or a commit's hash.`);
}

async function answer(
  { job }: ToolContext,
  history: Git | undefined,
  lines: (scope: Scope) => Promise<string[]>,
): Promise<string> {
  try {
    const text = (
      await agentOf(job).services.lineage.ask(job.project.root, job.environment, lines, history)
    ).join("\n");
    return cutMiddle(text, MAX_ANSWER_LENGTH, "ask about one error or commit");
  } catch (error) {
    throw error instanceof Failure ? new ToolError(error.message) : error;
  }
}

import path from "node:path";
import { z } from "zod";
import { traceLines, whyLines } from "../../../protocol/present/lineage.ts";
import { cutToFit } from "../../base/fit.ts";
import {
  Argument,
  defineTool,
  rethrowAsToolError,
  type Tool,
  type ToolContext,
  ToolError,
} from "../../runtimes/builtin/tools/tool.ts";
import type { Git } from "../../services/git/git.ts";
import type { Scope } from "./attribution/worker-pool.ts";
import { trace as traceBack } from "./deploy/trace.ts";
import type { Lineage } from "./lineage.ts";
import { parseLocation, whyCommit, whyLine } from "./why.ts";

const MAX_ANSWER_BYTES = 12_000;

/** The tools with which an agent asks about lineage. */
export function lineageTools(lineage: Lineage): Record<"why" | "trace", Tool> {
  const why = defineTool({
    name: "why",
    description: "The task, goal and reasoning behind FILE:LINE or a commit.",
    input: z.object({ target: Argument.min(1) }),
    summary: ({ target }) => `why ${target}`,
    async run({ target }, context) {
      const { workspace, store } = context.runtime;
      // The agent's line numbers are those of its own files, and its HEAD is the checkpoint's parent.
      const checkpoint = await workspace.checkpoint();
      const head = checkpoint === context.runtime.task.base.commit ? checkpoint : `${checkpoint}^`;
      return answer(lineage, context, store, async (scope) => {
        const location = parseLocation(target);
        if (!location) return whyLines(await whyCommit(scope, await ownCommit(store, head, target)));
        const found = await whyLine(scope, path.posix.normalize(location.file), location.line, checkpoint);
        const isNew =
          found.agentVersion === null &&
          found.unattributed === null &&
          !(await store.isAncestor(found.commit ?? "", context.runtime.task.base.commit));
        return isNew ? ["This line was written during your own task."] : whyLines(found);
      });
    },
  });

  const trace = defineTool({
    name: "trace",
    description: "Commits and errors of a deployed environment, or who wrote a stack trace's lines.",
    input: z.object({ ref: Argument.min(1) }),
    summary: ({ ref }) => `trace ${ref}`,
    run: ({ ref }, context) =>
      answer(lineage, context, undefined, async (scope) => {
        const { base } = context.runtime.root;
        const head = base.includesUncommitted ? "HEAD" : base.commit;
        return traceLines(await traceBack(scope, ref, undefined, { head, readImage: null }));
      }),
  });
  return { why, trace };
}

/** The store also holds other agents' work, which this one must not see. */
async function ownCommit(store: Git, head: string, revision: string): Promise<string> {
  const commit = revision.startsWith("-")
    ? null
    : await store.resolve(`${revision.replace(/^HEAD/, head)}^{commit}`);
  if (commit && (await store.isAncestor(commit, head))) return commit;
  throw new ToolError(`${revision} is no commit in your history. Give FILE:LINE, or a commit's hash.`);
}

async function answer(
  lineage: Lineage,
  { runtime: { root, project, environment }, room }: ToolContext,
  history: Git | undefined,
  explain: (scope: Scope) => Promise<string[]>,
): Promise<string> {
  // It knows of later commits, errors and deployments.
  if (root.eval) throw new ToolError("Lineage is not available in this task. `git log` and `git blame` are.");
  const lines = await lineage.ask(project.root, environment, explain, history).catch(rethrowAsToolError);
  return cutToFit(lines.join("\n"), Math.min(room, MAX_ANSWER_BYTES), "ask about one error or commit");
}

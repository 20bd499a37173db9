import type { Params } from "../../../protocol/commands.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { workspaceFolder } from "../../../sandbox/backends/folders.ts";
import { WORKSPACE_PATH } from "../../../sandbox/sandbox.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { filteredBlobs } from "../../services/git/filter-records.ts";
import { Git } from "../../services/git/git.ts";
import { filesAt, filesInCheckout, matchFiles, type SourceFiles } from "../../services/git/source-files.ts";
import { forkTask } from "../../tasks/fork.ts";
import { onTask, viewOf } from "../../tasks/handlers.ts";
import { changesOf } from "../../tasks/incoming/edits.ts";
import { rewindToTurn } from "../../tasks/rewind.ts";
import { listTurns } from "../../tasks/turns.ts";
import { hostOf } from "../../workspace/sandboxes.ts";
import type { Connection, ServerHandlers } from "../connection.ts";

// Commands that go back to a turn of a conversation, and the one that reads the code that it names.

const MAX_MATCHES = 200;

interface Version {
  files: SourceFiles;
  /** The folders that hold these files, as an absolute path would name them. */
  roots: string[];
  name: string;
}

export const TURN_HANDLERS = {
  "conversation.turns": async ({ task }, connection) => listTurns(await connection.job(task)),

  "conversation.rewind": ({ task, ...options }, connection) =>
    onTask(connection, task, (job) => rewindToTurn(job, options, connection.caller.actor)),

  async "conversation.fork"({ task, ...options }, connection) {
    const { engine, caller } = connection;
    const { job, notices } = await forkTask(await connection.job(task), engine.scheduler, options, caller);
    const [forked] = engine.journal.eventsOfType(job.task.id, "task.forked");
    return { task: viewOf(job), notices, seq: forked?.seq ?? 1 };
  },

  async "code.read"(params, connection) {
    const { files, roots, name } = await versionOf(params, connection);
    const matches = matchFiles(files, params.path, [WORKSPACE_PATH, ...roots]);
    const [path] = matches;
    if (path === undefined)
      throw new UsageError(`There is no file ${params.path} ${name}. Files that git ignores are not shown.`);
    if (matches.length > 1) return { matches: matches.slice(0, MAX_MATCHES) };
    return { path, version: name, text: connection.engine.secrets.mask(await files.read(path)) };
  },
} satisfies Partial<ServerHandlers>;

async function versionOf({ task, commit }: Params<"code.read">, connection: Connection): Promise<Version> {
  if (task !== undefined) {
    const job = await connection.job(task);
    const { store, project, folders, execution } = job;
    const { work } = await changesOf(job, () => job.workspace.latestCheckpoint());
    // Without a sandbox, the agent sees the workspace where it is on this machine.
    const onHost = workspaceFolder(
      hostOf(folders.state, job.task.binding.sandbox),
      execution.workspaceName ?? "",
    );
    const files = await filesAt(store, work, await filteredBlobs(store));
    return { files, roots: [project.root, onHost], name: `in ${job.task.alias}` };
  }
  const repo = new Git(await findRoot(connection.caller.cwd));
  const roots = [repo.folder];
  return commit === undefined
    ? { files: await filesInCheckout(repo), roots, name: "in your checkout" }
    : { files: await filesAt(repo, commit), roots, name: `at ${commit.slice(0, 10)}` };
}

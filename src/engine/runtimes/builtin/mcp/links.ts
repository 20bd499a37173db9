import { messageOf } from "../../../../protocol/failure.ts";
import type { ServerView } from "../../../../protocol/commands/customization.ts";
import type { Sandbox } from "../../../../sandbox/sandbox.ts";
import { type ToolServer, usableServers } from "../../../services/mcp-servers.ts";
import { settingsAt } from "../../../services/settings.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import type { Link } from "./connect.ts";

/** What became of the last attempt to reach a server. */
type Attempt = { declaration: string; link: Link } | { problem: string };

/** Each agent has servers of its own, by name. They end with its sandbox. */
const attempts = new WeakMap<TaskHandle, Map<string, Attempt>>();

/** Read anew each time, so that a change to `.mcp.json` ends its trust for running tasks too. */
export async function serversOf(job: TaskHandle): Promise<ToolServer[]> {
  return usableServers(await settingsAt(job, job.project.root, job.environment));
}

/** The open link to a server, or else a new one. Throws with the reason, masked. */
export async function linkTo(
  server: ToolServer,
  job: TaskHandle,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<Link> {
  const known = attempts.get(job) ?? new Map<string, Attempt>();
  attempts.set(job, known);
  const declaration = JSON.stringify(server);
  const last = known.get(server.name);
  if (last && "link" in last) {
    if (last.link.isOpen && last.declaration === declaration) return last.link;
    await last.link.close();
  }
  try {
    const { connect } = await import("./connect.ts");
    const link = await connect(server, job, sandbox, signal);
    known.set(server.name, { declaration, link });
    if (last && job.session)
      job.tell(
        `The tool server ${server.name} was started or reached anew. What it held in memory may be gone.`,
      );
    return link;
  } catch (error) {
    signal.throwIfAborted();
    const problem = job.secrets.mask(messageOf(error));
    known.set(server.name, { problem });
    throw new Error(problem, { cause: error });
  }
}

export function stateOf(job: TaskHandle, server: string): Pick<ServerView, "state" | "problem"> {
  const last = attempts.get(job)?.get(server);
  if (last && "problem" in last) return { state: "failed", problem: last.problem };
  return { state: last?.link.isOpen ? "running" : "idle", problem: null };
}

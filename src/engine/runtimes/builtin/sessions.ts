import { randomUUID } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import type { RuntimeSession } from "../../../protocol/state.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import { agentVersionOf } from "./context/agent-version.ts";
import { matchesPart } from "./context/index-parts.ts";
import { projectPart, taskPart } from "./context/opening.ts";
import { agentOf } from "./loop.ts";
import { skillsOf } from "./skills/find.ts";
import { TOOL_DEFINITIONS } from "./tools/toolbox.ts";

/** Opens a context window from the task's memory snapshot. History is never edited, only left behind. */
export async function startSession(
  job: TaskHandle,
  previous: RuntimeSession | undefined,
  serverTools: Anthropic.Tool[] = [],
): Promise<void> {
  const { journal, memory } = job;
  // Only for the list of changed files, which may be a little old if the clone is in no state to say.
  if (job.execution.workspace !== "empty") await job.workspace.checkpoint().catch(() => undefined);
  const skills = await skillsOf(job);
  const project = job.root.projectPart ?? journal.blobs.put(await projectPart(job, skills));
  const briefing = await agentOf(job).context.briefing();
  const matches = await matchesPart(job);
  let snapshot = await memory.refresh(job.task, job.store);
  // An instruction that arrived meanwhile belongs in the opening too.
  while (journal.eventsOf(job.task.id, { after: snapshot.seq, limit: 1 }).length > 0) {
    snapshot = await memory.refresh(job.task, job.store);
  }

  const version = agentVersionOf(job, [...TOOL_DEFINITIONS, ...serverTools], skills);
  journal.append({
    type: "session.started",
    ...job.ids,
    session: randomUUID(),
    cause: previous?.turns === 0 ? previous.cause : (previous?.closingCause ?? "start"),
    model: version.model,
    agentVersion: journal.blobs.put(version),
    projectPart: project,
    taskPart: journal.blobs.put([...taskPart(job, snapshot, briefing, previous !== undefined), ...matches]),
  });
}

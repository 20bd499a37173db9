import type { RuntimeSession } from "../../../../protocol/state.ts";
import { textOf } from "../../../services/model/messages.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import type { Transcript } from "../context/transcript.ts";
import { pendingContent } from "../context/window.ts";
import { agentOf } from "../loop.ts";
import { type Skill, skillsOf } from "./find.ts";

const HEADING = "Skills. When one fits your work, load it with the `skill` tool first:";
const MAX_LIST_LENGTH = 16_000;

/** A transcript is read anew for each window, and whenever its task goes back to work. */
const upToDate = new WeakSet<Transcript>();

/** For the part of the prompt that is frozen when the task starts. Empty without skills. */
export function skillsPart(job: TaskHandle, skills: Skill[]): string[] {
  return skills.length > 0 ? [listOf(job, skills)] : [];
}

export function needsSkillNews(job: TaskHandle): boolean {
  const { transcript } = agentOf(job);
  return !upToDate.has(transcript);
}

/** A skill that the frozen list lacks is appended as news. */
export async function announceNewSkills(job: TaskHandle, session: RuntimeSession): Promise<void> {
  const { transcript } = agentOf(job);
  upToDate.add(transcript);
  // The task's first window has only just been given the list.
  if (job.root.spent.turns === 0) return;
  const told = [
    ...transcript.messages.flatMap(({ role, content }) => (role === "user" ? content : [])),
    ...pendingContent(job, session),
  ];
  const lists = told.flatMap((block) =>
    block.type === "text" ? textOf([block]).split(HEADING).slice(1) : [],
  );
  const fresh = (await skillsOf(job)).filter(
    ({ name }) => !lists.some((list) => list.includes(`\n- ${name}:`)),
  );
  if (fresh.length > 0) job.tell(listOf(job, fresh));
}

/** Once the room is used up, names alone. */
function listOf({ task }: TaskHandle, skills: Skill[]): string {
  let room = Math.min(MAX_LIST_LENGTH, task.binding.model.maxContextTokens / 4);
  const lines = skills.map(
    ({ name, description }) => `- ${name}: ${(room -= description.length) >= 0 ? description : "…"}`,
  );
  return [HEADING, ...lines].join("\n");
}

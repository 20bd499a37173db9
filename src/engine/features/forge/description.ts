import { shorten } from "../../../protocol/text.ts";
import type { Job } from "../../tasks/job.ts";

const [START, END] = ["<!-- pitwall: from here on, each push rewrites this -->", "<!-- pitwall: end -->"];
/** GitHub takes 65,536 characters, and the person may have written some. */
const MAX_REPORT_LENGTH = 30_000;

/** The task's report and what made the work. The trailers come last, where a squash merge can keep them. */
export function descriptionOf({ task, journal, secrets }: Job): string {
  const reports = new Set<string>();
  const versions = new Map<string, string>();
  let lastWords = "";
  for (const event of journal.eventsOf(task.id, { after: 0, family: true })) {
    if (event.type === "session.started") versions.set(event.agentVersion, event.model);
    if (!("task" in event) || event.task !== task.id) continue;
    if (event.type === "model.replied") lastWords = event.text || lastWords;
    if (event.type === "plan.finished") lastWords = event.result;
    if (event.type === "work.accepted" && lastWords) reports.add(lastWords);
  }
  const check = task.check === null ? "" : `\n\n${task.check.replace(/^/gm, "    ")}`;
  const models = [...new Set(versions.values())].join(", ");
  const parts = [
    shorten([...reports].join("\n\n") || (task.result ?? task.title), MAX_REPORT_LENGTH),
    ...task.findings.map((finding) => `**Mind:** ${finding}`),
    "---",
    `Written by an agent${models && ` (${models})`} in pitwall. ${task.verified ? "Verified on a clean checkout" : "Not verified"}${check && (task.verified ? " by:" : ". Its check is:")}${check || "."}`,
    [`Pitwall-Task: ${task.id}`, ...[...versions.keys()].map((id) => `Pitwall-Agent-Version: ${id}`)].join(
      "\n",
    ),
  ];
  // A comment that is left open would hide all that follows it.
  return [START, secrets.mask(parts.join("\n\n")).replaceAll("<!--", "&lt;!--"), END].join("\n\n");
}

/** What people wrote around pitwall's part stays, and a description without that part is theirs alone. */
export function redescribed(body: string, description: string): string {
  const [start, end] = [body.indexOf(START), body.lastIndexOf(END)];
  return start < 0 || end < start ? body : body.slice(0, start) + description + body.slice(end + END.length);
}

import { someOf } from "../../protocol/text.ts";
import { isSourceFile } from "./checks/roles.ts";
import { fileList } from "../runtimes/builtin/context/opening.ts";
import { quoted } from "../runtimes/builtin/context/quote.ts";
import { question } from "../workspace/approvals.ts";
import { describeLeftOut, findLeftOut } from "../workspace/left-out.ts";
import type { Job } from "../workspace/task-handle.ts";

// A check can pass on work that is not whole: it reads no README, and cannot miss what was never committed.

const MARKER = "^(<{7}|>{7}) ";

/** False when `commit` goes on to its check. Each fault goes back to the agent once, and then to the person. */
export async function stopUnfinished(job: Job, commit: string): Promise<boolean> {
  const { task, engine, reminded } = job;
  // What a plan's subtasks have built has been through this.
  if (!job.session) return false;
  const [marked, leftOut] = await Promise.all([
    job.execution.waiver === "markers" ? [] : filesWithMarkers(job, commit),
    job.workspace.open().then(({ control }) => findLeftOut(job, control, commit)),
  ]);
  const ignored = leftOut.ignored.filter(isSourceFile);
  const faults = [...marked, ...leftOut.inGit, ...ignored];
  if (faults.some((fault) => !reminded.has(fault))) {
    for (const fault of faults) reminded.add(fault);
    const lists = {
      "Only the files in your clone are delivered, and they lack this work of yours:": leftOut.inGit,
      "git ignores these, so they are not delivered. `git add -f` those that belong to the work:": ignored,
    };
    const parts = Object.entries(lists).flatMap(([lead, items]) =>
      items.length > 0 ? `${lead}\n${quoted(fileList(items))}` : [],
    );
    if (marked.length > 0) parts.unshift(markersIn(marked));
    job.notify(
      `${parts.join("\n\n")}\n\nMend that, or say in your answer why it should stay so. Then finish again, with your whole report.`,
    );
    return true;
  }
  if (marked.length > 0) {
    stopOverMarkers(job, marked);
    return true;
  }
  for (const fault of reminded) if (!faults.includes(fault)) reminded.delete(fault);
  const left = describeLeftOut(leftOut).join("; ");
  const finding = `The result leaves out ${left}. That stays in the workspace: pitwall attach ${task.alias}`;
  if (left !== "") engine.journal.append(job.finding(engine.secrets.mask(finding)));
  return false;
}

const markersIn = (files: string[]): string => `Conflict markers are left in: ${someOf(files, 20)}.`;

/** They may be meant, as in a test of a merge tool. */
function stopOverMarkers(job: Job, files: string[]): void {
  const problem = markersIn(files);
  if (job.policy.mode === "auto")
    return job.stop("failed", `${problem} The work is kept: \`pitwall say ${job.task.alias} …\` goes on.`);
  job.engine.journal.append(
    question(job, {
      kind: "question",
      waives: "markers",
      subject: `${problem} Are they meant to stay?`,
      detail: job.task.result,
      reason: "The agent was told, and finished again. Denying it sends the agent back to work.",
    }),
  );
}

/** Those with more markers than any commit has that the work builds on. */
async function filesWithMarkers({ task, store, engine }: Job, commit: string): Promise<string[]> {
  const accepted = engine.journal.eventsOfType(task.id, "work.accepted").at(-1)?.commit;
  const touched = await store.list([
    "diff-tree",
    "-r",
    "-z",
    "--name-only",
    `-G${MARKER}`,
    task.base.commit,
    commit,
  ]);
  if (touched.length === 0) return [];
  const countsIn = async (tree: string): Promise<Map<string, number>> => {
    const found = (await store.ask(["grep", "-czIE", MARKER, tree])) ?? "";
    return new Map(
      Array.from(found.matchAll(/\w+:([^\0]+)\0(\d+)/g), ([, file = "", n]) => [file, Number(n)]),
    );
  };
  const sources = [task.base.commit, task.merging, accepted].filter((source) => typeof source === "string");
  const [now, before] = await Promise.all([countsIn(commit), Promise.all(sources.map(countsIn))]);
  const isCarried = (file: string): boolean =>
    before.some((counts) => (counts.get(file) ?? 0) >= (now.get(file) ?? 0));
  return touched.filter((file) => !isCarried(file));
}

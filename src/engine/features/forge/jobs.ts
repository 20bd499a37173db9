import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { plural } from "../../../protocol/text.ts";
import type { Feedback } from "./comments.ts";
import type { GitHub } from "./github.ts";

const LOG_LINES = 100;
const FAILURES = new Set(["failure", "timed_out", "startup_failure", "error"]);

const CheckRun = z.object({
  id: z.int(),
  name: z.string(),
  conclusion: z.string().nullable(),
  app: z.object({ slug: z.string().optional() }).nullable(),
  output: z.object({
    title: z.string().nullable(),
    summary: z.string().nullable(),
    text: z.string().nullable(),
  }),
});
const CheckRuns = z.object({ check_runs: z.array(CheckRun) }).transform((page) => page.check_runs);
const Status = z.object({
  id: z.int(),
  context: z.string(),
  state: z.string(),
  description: z.string().nullable(),
});
const Statuses = z.object({ statuses: z.array(Status) }).transform((page) => page.statuses);

/** What has failed on a commit. Some services report checks, and others statuses. */
export async function jobsOn(
  github: GitHub,
  commit: string,
): Promise<{ failed: Feedback[]; notices: string[] }> {
  const notices: string[] = [];
  // A token may be allowed the comments and not these.
  const goOn = (error: unknown): [] => {
    notices.push(`Failed jobs may be missing. ${messageOf(error)}`);
    return [];
  };
  const [runs, statuses] = await Promise.all([
    github.all(`/commits/${commit}/check-runs`, CheckRuns).catch(goOn),
    github.all(`/commits/${commit}/status`, Statuses).catch(goOn),
  ]);
  const jobs = [
    ...runs.map((run) => ({
      id: `check ${run.id}`,
      name: run.name,
      state: run.conclusion ?? "pending",
      read: () => logOf(github, run),
    })),
    ...statuses.map(({ id, context, state, description }) => ({
      id: `status ${id}`,
      name: context,
      state,
      read: () => description ?? "",
    })),
  ];
  const running = jobs.filter(({ state }) => state === "pending").length;
  if (running > 0) notices.push(`Still running there: ${plural(running, "job")}.`);
  return {
    failed: jobs
      .filter(({ state }) => FAILURES.has(state))
      .map(({ id, name, state, read }) => ({
        id,
        kind: "failed job",
        heading: `The job ${name} ended in ${state}`,
        read,
      })),
    notices,
  };
}

/** Only GitHub's own runner keeps its log on GitHub. There, a job has the id of its check run. */
async function logOf(github: GitHub, { id, app, output }: z.infer<typeof CheckRun>): Promise<string> {
  if (app?.slug !== "github-actions")
    return [output.title, output.summary, output.text].filter(Boolean).join("\n");
  return github
    .log(`/actions/jobs/${id}/logs`)
    .then(failureIn, (error: unknown) => `There is no log: ${messageOf(error)}`);
}

/** The lines up to the last error. After it, the runner only tidies up. */
function failureIn(log: string): string {
  const lines = log.trimEnd().split(/\r?\n/);
  const end = lines.findLastIndex((line) => line.includes("##[error]")) + 1 || lines.length;
  return lines
    .slice(Math.max(0, end - LOG_LINES), end)
    .map((line) => stripVTControlCharacters(line).replace(/^\ufeff?\d{4}-[\d-]+T[\d:.]+Z ?/, ""))
    .join("\n");
}

import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { plural } from "../../../protocol/text.ts";
import { type GitHub, MAX_PAGES, PAGE_SIZE } from "./github.ts";

// Reads a pull request's comments and failed CI jobs.

const HUNK_LINES = 6;

// Only GraphQL says whether a thread is resolved.
const THREADS = `query Threads($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: ${PAGE_SIZE}, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes {
          isResolved isOutdated path line
          opening: comments(first: 1) { nodes { id state body diffHunk author { login } } }
          latest: comments(last: 20) { nodes { id state body diffHunk author { login } } }
        }
      }
    }
  }
}`;

const LOG_LINES = 100;
const FAILURES = new Set(["failure", "timed_out", "startup_failure", "error"]);

/** Something that the pull request asks of the agent. All but `id` is text from strangers. */
export interface Feedback {
  /** Changes when the item gets a new comment. */
  id: string;
  kind: "comment" | "failed job";
  heading: string;
  read: () => Promise<string> | string;
}

/** Null for an account that was deleted. */
export const Author = z.object({ login: z.string() }).nullable();
const Comments = z.object({
  nodes: z.array(
    z.object({ id: z.string(), state: z.string(), body: z.string(), diffHunk: z.string(), author: Author }),
  ),
});
const Thread = z.object({
  isResolved: z.boolean(),
  isOutdated: z.boolean(),
  path: z.string(),
  line: z.int().nullable(),
  opening: Comments,
  latest: Comments,
});
const Threads = z.object({
  pageInfo: z.object({ hasNextPage: z.boolean(), endCursor: z.string().nullable() }),
  nodes: z.array(Thread),
});
const ThreadPage = z
  .object({ data: z.object({ repository: z.object({ pullRequest: z.object({ reviewThreads: Threads }) }) }) })
  .transform(({ data }) => data.repository.pullRequest.reviewThreads);
export const Comment = z.object({
  id: z.int(),
  body: z.string().nullish(),
  user: Author,
  state: z.string().optional(),
});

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

/** Unresolved threads on the code, then reviews' summaries and the conversation, which cannot be resolved. */
export async function commentsOn(github: GitHub, number: number): Promise<Feedback[]> {
  const [threads, reviews, conversation] = await Promise.all([
    threadsOf(github, number),
    github.all(`/pulls/${number}/reviews`, z.array(Comment)),
    github.all(`/issues/${number}/comments`, z.array(Comment)),
  ]);
  const approvedAt = new Map(
    reviews.flatMap(({ state, user }, at) => (state === "APPROVED" && user ? [[user.login, at]] : [])),
  );
  const current = reviews.filter(
    ({ state, user }, at) =>
      state === "COMMENTED" ||
      (state === "CHANGES_REQUESTED" && at > (approvedAt.get(user?.login ?? "") ?? -1)),
  );
  return [
    ...threads.filter(({ isResolved }) => !isResolved).flatMap(ofThread),
    ...current.flatMap((review) => ofComment("review", review)),
    ...conversation.flatMap((comment) => ofComment("comment", comment)),
  ];
}

/** The failed CI jobs of a commit. Some services report checks, and others statuses. */
export async function failedJobsOn(
  github: GitHub,
  commit: string,
): Promise<{ failed: Feedback[]; notices: string[] }> {
  const notices: string[] = [];
  // A token may be allowed the comments and not these.
  const noteFailure = (error: unknown): [] => {
    notices.push(`Failed jobs may be missing. ${messageOf(error)}`);
    return [];
  };
  const [runs, statuses] = await Promise.all([
    github.all(`/commits/${commit}/check-runs`, CheckRuns).catch(noteFailure),
    github.all(`/commits/${commit}/status`, Statuses).catch(noteFailure),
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
  const failed = jobs.flatMap(({ id, name, state, read }): Feedback[] =>
    FAILURES.has(state)
      ? [{ id, kind: "failed job", heading: `The job ${name} ended in ${state}`, read }]
      : [],
  );
  return { failed, notices };
}

async function threadsOf(github: GitHub, number: number): Promise<z.infer<typeof Thread>[]> {
  const threads: z.infer<typeof Thread>[] = [];
  let after: string | null = null;
  for (let page = 0; page < MAX_PAGES; page++) {
    const found: z.infer<typeof Threads> = await github.query(THREADS, { number, after }, ThreadPage);
    threads.push(...found.nodes);
    if (!found.pageInfo.hasNextPage) break;
    after = found.pageInfo.endCursor;
  }
  return threads;
}

function ofThread({ path, line, isOutdated, opening, latest }: z.infer<typeof Thread>): Feedback[] {
  const byId = new Map([...opening.nodes, ...latest.nodes].map((comment) => [comment.id, comment]));
  // A pending comment is a draft, which only its author can see.
  const comments = [...byId.values()].filter(({ state }) => state !== "PENDING");
  const [first, last] = [comments[0], comments.at(-1)];
  if (!first || !last) return [];
  const code = first.diffHunk.split("\n").slice(-HUNK_LINES).join("\n");
  const said = comments.map(({ author, body }) => `${author?.login ?? "someone"}: ${visible(body)}`);
  const heading = `On ${path}${line === null ? "" : `:${line}`}${isOutdated ? ", which has changed since" : ""}`;
  return [{ id: `thread ${last.id}`, kind: "comment", heading, read: () => [code, ...said].join("\n\n") }];
}

/** GitHub shows no HTML comment outside code, so the person would never see what it told their agent. */
export function visible(markdown: string): string {
  return markdown.replace(/(^```[^]*?^```|`[^`\n]+`)|<!--[^]*?(?:-->|(?![^]))/gm, "$1").trim();
}

function ofComment(what: string, { id, body, user }: z.infer<typeof Comment>): Feedback[] {
  const text = visible(body ?? "");
  const heading = `A ${what} by ${user?.login ?? "someone"}`;
  return text ? [{ id: `${what} ${id}`, kind: "comment", heading, read: () => text }] : [];
}

/** Only GitHub's own runner keeps its log on GitHub. There, a job has the id of its check run. */
async function logOf(github: GitHub, { id, app, output }: z.infer<typeof CheckRun>): Promise<string> {
  if (app?.slug !== "github-actions")
    return [output.title, output.summary, output.text].filter(Boolean).join("\n");
  return github
    .log(`/actions/jobs/${id}/logs`)
    .then(failureIn, (error: unknown) => `There is no log: ${messageOf(error)}`);
}

/** The lines up to the last error. After it, the runner only cleans up. */
function failureIn(log: string): string {
  const lines = log.trimEnd().split(/\r?\n/);
  const end = lines.findLastIndex((line) => line.includes("##[error]")) + 1 || lines.length;
  return lines
    .slice(Math.max(0, end - LOG_LINES), end)
    .map((line) => stripVTControlCharacters(line).replace(/^\ufeff?\d{4}-[\d-]+T[\d:.]+Z ?/, ""))
    .join("\n");
}

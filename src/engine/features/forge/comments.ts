import { z } from "zod";
import { type GitHub, MAX_PAGES, PAGE_SIZE } from "./github.ts";

/** Something that the pull request asks of the agent. All but `id` is text from strangers. */
export interface Feedback {
  /** Changes when there is something new to hear. */
  id: string;
  kind: "comment" | "failed job";
  heading: string;
  read: () => Promise<string> | string;
}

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

/** Null for an account that was deleted. */
const Author = z.object({ login: z.string() }).nullable();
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
const Remark = z.object({
  id: z.int(),
  body: z.string().nullish(),
  user: Author,
  state: z.string().optional(),
});

/** Unresolved threads on the code, then reviews' summaries and the conversation, which cannot be resolved. */
export async function commentsOn(github: GitHub, number: number): Promise<Feedback[]> {
  const [threads, reviews, conversation] = await Promise.all([
    threadsOf(github, number),
    github.all(`/pulls/${number}/reviews`, z.array(Remark)),
    github.all(`/issues/${number}/comments`, z.array(Remark)),
  ]);
  const approvedAt = new Map(
    reviews.flatMap(({ state, user }, at) => (state === "APPROVED" && user ? [[user.login, at]] : [])),
  );
  const standing = reviews.filter(
    ({ state, user }, at) =>
      state === "COMMENTED" ||
      (state === "CHANGES_REQUESTED" && at > (approvedAt.get(user?.login ?? "") ?? -1)),
  );
  return [
    ...threads.filter(({ isResolved }) => !isResolved).flatMap(ofThread),
    ...standing.flatMap((review) => ofRemark("review", review)),
    ...conversation.flatMap((comment) => ofRemark("comment", comment)),
  ];
}

async function threadsOf(github: GitHub, number: number): Promise<z.infer<typeof Thread>[]> {
  const threads: z.infer<typeof Thread>[] = [];
  let after: string | null = null;
  for (let page = 0; page < MAX_PAGES; page++) {
    const { nodes, pageInfo }: z.infer<typeof Threads> = await github.query(
      THREADS,
      { number, after },
      ThreadPage,
    );
    threads.push(...nodes);
    if (!pageInfo.hasNextPage) break;
    after = pageInfo.endCursor;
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
function visible(markdown: string): string {
  return markdown.replace(/(^```[^]*?^```|`[^`\n]+`)|<!--[^]*?(?:-->|(?![^]))/gm, "$1").trim();
}

function ofRemark(what: string, { id, body, user }: z.infer<typeof Remark>): Feedback[] {
  const text = visible(body ?? "");
  if (!text) return [];
  return [
    {
      id: `${what} ${id}`,
      kind: "comment",
      heading: `A ${what} by ${user?.login ?? "someone"}`,
      read: () => text,
    },
  ];
}

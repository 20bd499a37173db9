// Brings in the issues that a goal names.
import { z } from "zod";
import { messageOf, UsageError } from "../../../protocol/failure.ts";
import { MAX_ISSUES } from "../../../protocol/references.ts";
import { headline, plural } from "../../../protocol/text.ts";
import { bytesOf, cutToFit } from "../../base/fit.ts";
import type { Git } from "../../services/git/git.ts";
import { chooseRemotes } from "../../services/git/remotes.ts";
import { withoutCommands } from "../../services/git/subjects.ts";
import type { IssueRequest, NamedIssues } from "../../tasks/job.ts";
import { Author, Comment, visible } from "./feedback.ts";
import { addressOf, GitHub, type RepositoryAddress } from "./github.ts";

const REPOSITORY = String.raw`\w[\w-]{0,99}/(?!\.+[/#])[\w.-]{1,100}`;
const MENTION = new RegExp(
  String.raw`(?<![^\s(\[<])(?:https?://([\w.-]+)/(${REPOSITORY})/issues/|(${REPOSITORY})?#)([1-9]\d{0,8})(?![\w-]|\.\d)`,
  "g",
);
/** Without such words before it, `#123` is as likely to be a colour, a step or a frame of a stack trace. */
const ASKS_FOR_ISSUE =
  /(?:^|\b(?:issues?|bugs?|tickets?|fix(?:es|ing)?|clos(?:es?|ing)|(?:re)?solv(?:es?|ing)|implement|address|investigate|reproduce|triage|explain|summari[sz]e|see|work on|look (?:at|into)|(?:described|reported|requested|discussed) in):?)[\s([<]*$/i;
const CONTINUES_LIST = /^(,|,? and|,? &)? $/;
const ELSEWHERE = "the rest is on GitHub";

const IssueRecord = z.object({
  title: z.string(),
  body: z.string().nullish(),
  state: z.string(),
  user: Author,
  comments: z.int(),
  pull_request: z.unknown().optional(),
});

interface Mention {
  host: string | undefined;
  repository: string | undefined;
  number: string;
  /** The task is about it, and cannot do without. Any other is an address that the goal gives in passing. */
  isAskedFor: boolean;
  isInFirstLine: boolean;
}

/** The issues that a goal names, outside code and quotations. */
export function mentionsIn(goal: string): Mention[] {
  const text = goal.replace(/^```[^]*?(?:^```|(?![^]))|`[^`\n]*`|^[ \t]*>.*/gm, "…").trim();
  const mentions: Mention[] = [];
  let listEnd: number | undefined;
  for (const { 0: whole, 1: host, 2: inAddress, 3: inName, 4: number = "", index } of text.matchAll(
    MENTION,
  )) {
    const isAskedFor =
      ASKS_FOR_ISSUE.test(text.slice(Math.max(0, index - 40), index).replace(/^\s{40}$/, "…")) ||
      (listEnd !== undefined && CONTINUES_LIST.test(text.slice(listEnd, index)));
    listEnd = isAskedFor ? index + whole.length : undefined;
    if (!isAskedFor && host === undefined) continue;
    const isInFirstLine = text.lastIndexOf("\n", index) < 0;
    const site = host?.toLowerCase().replace(/^www\./, "");
    mentions.push({ host: site, repository: inAddress ?? inName, number, isAskedFor, isInFirstLine });
  }
  return mentions;
}

/** Throws if an issue that the goal asks for cannot be read. */
export async function fetchIssues(repo: Git, { goal, env, room, mask }: IssueRequest): Promise<NamedIssues> {
  const found: NamedIssues = { issues: [], notices: [] };
  const mentions = mentionsIn(goal);
  if (mentions.length === 0) return found;
  const home = await chooseRemotes(repo)
    .then(({ target }) => addressOf(repo, target))
    .catch(() => null);

  const wanted = new Map<string, Mention & { place: RepositoryAddress }>();
  for (const mention of mentions.toSorted((a, b) => Number(b.isAskedFor) - Number(a.isAskedFor))) {
    const { host = home?.host ?? "github.com", repository = home?.repository, number } = mention;
    if (repository === undefined) throw unreadable(`#${number}`, "This project has no remote on GitHub.");
    // gh would send a token for GitHub Enterprise to any host that it is given.
    if (host !== "github.com" && host !== home?.host) continue;
    const isHome = host === home?.host && repository.toLowerCase() === home.repository.toLowerCase();
    const name = `${isHome ? "" : repository}#${number}`;
    if (!wanted.has(name)) wanted.set(name, { ...mention, place: { host, repository } });
  }
  const chosen = [...wanted].slice(0, MAX_ISSUES);
  if (wanted.size > MAX_ISSUES)
    found.notices.push(`The goal names ${wanted.size} issues, and the agent gets the first ${MAX_ISSUES}.`);

  for (const [name, { place, number, isAskedFor, isInFirstLine }] of chosen) {
    try {
      const github = new GitHub(place, env);
      const issue = await github.get(`/issues/${number}`, IssueRecord);
      const comments =
        issue.comments > 0 ? await github.all(`/issues/${number}/comments`, z.array(Comment)) : [];
      // Masked before it is cut, or half a secret would get through.
      const title = headline(mask(issue.title), 200);
      const opening = `Opened by ${issue.user?.login ?? "someone"}, and now ${issue.state}:\n${visible(issue.body ?? "")}`;
      const said = comments.map(
        ({ user, body }) => `A comment by ${user?.login ?? "someone"}:\n${visible(body ?? "")}`,
      );
      const text = fitted(mask(opening), said.map(mask), Math.floor(room / chosen.length));
      found.issues.push({ name, title, text });
      if (isAskedFor && isInFirstLine) found.subject ??= { name, title: withoutCommands(title) };
      found.notices.push(
        `The agent gets ${name}, "${title}", with ${plural(said.length, "comment")}, as strangers' text.`,
      );
      if (issue.pull_request)
        found.notices.push(`${name} is a pull request. To start from its code, add --from '#${number}'.`);
      else if (issue.state === "closed") found.notices.push(`${name} is closed.`);
    } catch (error) {
      if (isAskedFor) throw unreadable(name, messageOf(error));
      found.notices.push(`The agent does not get ${name}. ${messageOf(error)}`);
    }
  }
  return found;
}

function unreadable(name: string, cause: string): UsageError {
  return new UsageError(
    `Cannot read the issue ${name}, so no task was started. ${cause} To go without it, put it in backticks, or leave out the #.`,
  );
}

/** In about `room` bytes. Of a long discussion the start and the end stay, since the end has what was agreed. */
function fitted(opening: string, comments: string[], room: number): string {
  const needed = comments.reduce((sum, comment) => sum + bytesOf(comment) + 2, 0);
  const first = cutToFit(opening, Math.max(Math.floor(room / 2), room - needed), ELSEWHERE);
  let left = room - bytesOf(first);
  const limit = needed > left ? Math.floor(room / 6) : Infinity;
  const rest = comments.map((comment) => cutToFit(comment, limit, ELSEWHERE));
  const [early, late]: [string[], string[]] = [[], []];
  for (let isLate = true; rest.length > 0; isLate = !isLate) {
    left -= bytesOf(rest.at(isLate ? -1 : 0) ?? "") + 2;
    if (left < 0) break;
    if (isLate) late.unshift(...rest.splice(-1));
    else early.push(...rest.splice(0, 1));
  }
  const gap = rest.length > 0 ? [`[${plural(rest.length, "comment")} left out: ${ELSEWHERE}]`] : [];
  return [first, ...early, ...gap, ...late].join("\n\n");
}

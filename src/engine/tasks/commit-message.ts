import type { JournalEvent } from "../../protocol/events.ts";
import { distinctReplies, wholeText } from "../../protocol/report.ts";
import type { Task } from "../../protocol/state.ts";
import { headline, printable } from "../../protocol/text.ts";
import { cutToFit } from "../base/fit.ts";
import { startOfChanges, tipOf } from "../services/git/base.ts";
import { withoutTrailers } from "../services/git/branch.ts";
import { readLog } from "../services/git/commits.ts";
import {
  inStyleOf,
  readsAsSubject,
  recentSubjects,
  splitSubject,
  standInSubject,
  withoutCommands,
} from "../services/git/subjects.ts";
import { withoutRewound } from "../services/journal/journal.ts";
import { readable } from "../services/model/messages.ts";
import { quoted } from "../services/prompts.ts";
import type { Job } from "./job.ts";

// What a commit, a squash or a pull request says, made from the agent's final replies in the journal.

const SUBJECTS_SHOWN = 6;
const MAX_BODY_BYTES = 8000;
const MAX_GOAL_LENGTH = 300;

interface Message {
  subject: string;
  body: string;
}

/** What the agent said about a stretch of work. */
interface Account {
  /** Its report, and what it said of each repair and later instruction. */
  replies: string[];
  /** The reply that speaks for all of it. Empty if none does. */
  lead: string;
}

/** For a session's opening, so that the agent can write a subject like the repository's own. */
export async function describeCommitStyle({ repo, secrets }: Job): Promise<string[]> {
  const subjects = (await recentSubjects(repo)).slice(0, SUBJECTS_SHOWN);
  if (subjects.length === 0) return [];
  return [`Recent commit subjects, as examples of the style:\n${quoted(secrets.mask(subjects.join("\n")))}`];
}

/** For a commit of `tree` on `parents`, which holds the work since the task's last commit. */
export async function commitMessage(job: Job, tree: string, parents: [string, ...string[]]): Promise<string> {
  const { task, store } = job;
  const files = await store.changedFiles(parents[0], tree);
  if (job.role === "initializer") {
    const named = `Prepare for: ${task.title}`;
    const subject = readsAsSubject(named) ? named : "Prepare for the planned work";
    return textOf(finished(job, await styled(job, subject, files), []));
  }
  const events = historyOf(job);
  const uncommitted = sinceLastCommit(events);
  const account = accountOf(job, uncommitted);
  // Work that a conflict took out of its commits is still the same change.
  const [first, ...others] = uncommitted
    .toReversed()
    .flatMap((event) => (event.type === "incoming.taken" && event.unapplied) || []);
  if (first !== undefined) {
    const [subject = "", ...body] = first.split("\n");
    return textOf(finished(job, subject, [body.join("\n"), ...others, ...distinctReplies(account.replies)]));
  }
  const request = requestOf(job, events, parents.length > 1);
  return textOf(await describe(job, account, files, (report) => standInSubject({ report, request, files })));
}

/** For the work that has yet to land, as one change. */
export async function landingMessage(job: Job): Promise<Message> {
  const { task, store } = job;
  const events = historyOf(job);
  const landed = task.landed === task.head ? null : task.landed;
  const landedAt = landed === null ? 0 : (task.landings?.at(-1)?.seq ?? 0);
  const fresh = events.filter(({ seq }) => seq > landedAt);
  const [from, head] = [landed ?? startOfChanges(task), tipOf(task)];
  const files = await store.changedFiles(from, head);
  const commits = await readLog(store, ["--max-count=2", head, "--not", from, task.base.commit]);
  const request = landed === null ? goalOf(task) : firstInstruction(job, fresh);
  return describe(job, accountOf(job, fresh), files, (report) =>
    commits.length === 1
      ? headline(commits[0]?.message ?? "", Infinity)
      : standInSubject({ report, request, files }),
  );
}

/** All that the agent has reported of the task's work. */
export function wholeReport(job: Job): string {
  const { replies } = accountOf(job, historyOf(job));
  return [...distinctReplies(replies), `Goal: ${goalOf(job.task)}`].join("\n\n");
}

/** Without the messages that the person took back. */
function historyOf({ journal, task }: Job): JournalEvent[] {
  return journal.eventsOf(task.id, { after: 0 }).filter(({ seq }) => !task.takenBack?.includes(seq));
}

function textOf({ subject, body }: Message): string {
  return `${subject}\n\n${body}`;
}

async function describe(
  job: Job,
  { replies, lead }: Account,
  files: string[],
  standIn: (report: string) => string,
): Promise<Message> {
  const written = splitSubject(lead);
  const subject = await styled(job, written?.subject ?? standIn(lead), files);
  const bodies = replies.map((reply) => {
    const own = splitSubject(reply);
    return own && own.subject === written?.subject ? own.body : reply;
  });
  return finished(job, subject, distinctReplies(bodies));
}

async function styled({ repo }: Job, subject: string, files: string[]): Promise<string> {
  return inStyleOf(await recentSubjects(repo), withoutCommands(subject), files);
}

/** The goal comes last, where git takes it for a trailer. */
function finished({ root, secrets }: Job, subject: string, parts: string[]): Message {
  const goal = `Goal: ${printable(goalOf(root))}`;
  const paragraphs = parts.map((part) => withoutTrailers(part).replace(goal, "").trim()).filter(Boolean);
  const report = cutToFit(paragraphs.join("\n\n"), MAX_BODY_BYTES, "the task's log has the rest");
  const body = [printable(report), subject.includes(goalOf(root)) ? "" : goal].filter(Boolean).join("\n\n");
  return { subject: secrets.mask(subject), body: secrets.mask(body) };
}

function accountOf({ secrets }: Job, events: JournalEvent[]): Account {
  let replies: string[] = [];
  // The first reply, and in a pairing task each answer to the person until the work is first delivered.
  let leads: string[] = [];
  let [isLead, isPairing, isDelivered] = [true, false, false];
  for (const event of withoutRewound(events)) {
    if (event.type === "task.converted") [replies, leads, isLead] = [[], [], true];
    if (event.type === "plan.finished") [replies, leads, isLead] = [[event.result], [], false];
    if (event.type === "task.moved" && event.waitsFor === "turn") isPairing = true;
    if (event.type === "work.accepted" && replies.length > 0) isDelivered = true;
    if (event.type === "task.instructed" || event.type === "task.switched")
      isLead ||= isPairing && !isDelivered;
    if (event.type !== "model.replied" || !event.final) continue;
    // Masked before it is cut, or half a secret would get through.
    const reply = secrets.mask(wholeText(event).replaceAll("\r\n", "\n"));
    replies.push(reply);
    if (isLead) leads.push(reply);
    isLead = false;
  }
  const lead = leads.length === 1 ? leads[0] : leads.findLast(splitSubject);
  return { replies, lead: lead ?? "" };
}

/** The agent's work so far is also committed when a person's edits go on top of it. */
function sinceLastCommit(events: JournalEvent[]): JournalEvent[] {
  let [start, head]: [number, string | null] = [0, null];
  for (const [index, event] of events.entries()) {
    const isEdited =
      event.type === "incoming.taken" && event.incoming.kind === "edits" && event.head !== head;
    if (isEdited || isDelivery(event)) start = index + 1;
    if (event.type === "incoming.taken") head = event.head;
    if (event.type === "work.accepted") head = event.commit;
  }
  return events.slice(start);
}

/** What set the agent to work since its last delivery. Empty for a repair of delivered work. */
function requestOf(job: Job, events: JournalEvent[], isMerge: boolean): string {
  const { task } = job;
  const since = after(events, isDelivery);
  const hasDelivered = events
    .slice(0, events.length - since.length)
    .some(({ type }) => type === "model.replied" || type === "plan.finished");
  if (!hasDelivered) return goalOf(task);
  if (task.pushWhenDone) return `Answer the review of #${task.pullRequest?.number ?? ""}`;
  return isMerge ? "Merge newer work" : firstInstruction(job, since);
}

function firstInstruction({ journal, secrets }: Job, events: JournalEvent[]): string {
  const instruction = events.find((event) => event.type === "task.instructed");
  return instruction
    ? headline(secrets.mask(readable(journal.blobs, instruction.body)), MAX_GOAL_LENGTH)
    : "";
}

/** A title is the goal's first line cut short, unless it came from an issue or from `act`. */
function goalOf({ goal, title }: Task): string {
  const line = headline(goal, MAX_GOAL_LENGTH);
  return title.endsWith("…") && line.startsWith(title.slice(0, -1)) ? line : title;
}

function after(events: JournalEvent[], isMark: (event: JournalEvent) => boolean): JournalEvent[] {
  return events.slice(events.findLastIndex(isMark) + 1);
}

function isDelivery({ type }: JournalEvent): boolean {
  return type === "work.accepted" || type === "plan.finished";
}

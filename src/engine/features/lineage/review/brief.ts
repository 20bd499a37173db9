import type { SessionFacts } from "../../../../protocol/commands/agents.ts";
import type { JournalEvent } from "../../../../protocol/events.ts";
import { narrate } from "../../../../protocol/present/narration.ts";
import { shorten } from "../../../../protocol/text.ts";
import { callsIn } from "../../../../protocol/turns.ts";
import { cutToFit } from "../../../base/fit.ts";
import type { Journal } from "../../../services/journal/journal.ts";
import { blocksIn, BYTES_PER_TOKEN, logEntryOf } from "../../../services/model/messages.ts";
import { definitionOf } from "../../../services/prompts.ts";
import { maskLog } from "../../../services/secrets/in-logs.ts";
import { findCommit, readCommits } from "../attribution/objects.ts";
import type { Scope } from "../attribution/worker-pool.ts";
import type { Row } from "../warehouse/tables.ts";
import { attributeCommit } from "../why.ts";
import { fileFor, readText } from "./proposals.ts";
import type { Reviewer, Subject } from "./rate.ts";

const MAX_TOKENS = 60_000;

const PIECE_LENGTHS = { most: 1500, least: 120 };

export interface Brief {
  text: string;
  facts: SessionFacts;
  /** Those that a criticism can cite. */
  turns: Set<number>;
}

/** All that the reviewing model is told about one session. */
export async function briefFor({ services, scope, settings }: Reviewer, subject: Subject): Promise<Brief> {
  const { session, task } = subject;
  const root = scope.git.folder;
  const room = Math.min(MAX_TOKENS, settings.maxContextTokens * 0.7) * BYTES_PER_TOKEN;
  const facts = await factsOf(scope, subject);
  const { text: transcript, turns } = transcriptOf(services.journal, session, Math.floor(room * 0.6));
  // A change is proposed to the files as they are today, and an agent may have been deleted since.
  const current = (target: "instructions" | "memory"): Promise<string> =>
    fileFor(services, { root, agent: session.agent, home: undefined }, { target })
      .then((file) => readText({ root, file }))
      .catch(() => "");
  const version = scope.records.local.get("agent_versions", session.agent_version);
  const skills = (version ? definitionOf(version).skills : []).map(({ name, description, text }) =>
    transcript.includes(`skill {"name":"${name}"}`)
      ? `${name}, which it loaded:\n${text}`
      : `${name}: ${description}`,
  );
  // An earlier release, or a teammate's, stored log entries unmasked.
  const errors = await maskLog(
    await scope.records.where("signals", "session = ? ORDER BY at DESC LIMIT 3", session.id),
  );
  const parts = {
    goal: task.goal,
    facts: [JSON.stringify(facts), ...errors.map(({ message }) => `Later, in a deployment: ${message}`)].join(
      "\n",
    ),
    instructions: await current("instructions"),
    memory: await current("memory"),
    skills: skills.join("\n\n"),
  };
  const sections = [
    ...Object.entries(parts).map(([tag, text]) => [tag, shorten(text, Math.floor(room * 0.08))] as const),
    ["turns", transcript] as const,
  ].map(([tag, text]) => `<${tag}>\n${text.replace(/<(?=\/\w+>)/g, "&lt;").trim()}\n</${tag}>`);
  return { text: services.secrets.mask(sections.join("\n\n")).toWellFormed(), facts, turns };
}

/** What was measured about a session, as opposed to a model's rating. */
async function factsOf(scope: Scope, { session, task }: Subject): Promise<SessionFacts> {
  const count = async (table: string, condition: string): Promise<number> =>
    (await scope.records.all(`SELECT id FROM ${table} WHERE session = ? AND ${condition}`, session.id))
      .length;
  return {
    ...{ outcome: task.state, verified: task.verified === 1, turns: session.turns, usd: session.usd },
    checksPassed: await count("checks", "outcome = 'passed'"),
    checksFailed: await count("checks", "outcome = 'failed'"),
    retries: await count("spans", "kind = 'model' AND error IS NOT NULL"),
    failedCalls: await count("spans", "kind = 'tool' AND error IS NOT NULL"),
    denials: await count("approvals", "answer = 'deny'"),
    reverts: await revertsOf(scope, session),
    laterErrors: await count("signals", "error IS NOT NULL"),
  };
}

/** How many commits with this session's work `git revert` has undone on the current branch. */
async function revertsOf(scope: Scope, session: Row<"sessions">): Promise<number> {
  const { git } = scope;
  const since = `--since=${session.started_at}`;
  const grep = "--grep=This reverts commit";
  const log = await git.ask(["log", "--no-show-signature", since, grep, "--format=%B"]);
  let reverts = 0;
  for (const [, name = ""] of (log ?? "").matchAll(/This reverts commit ([0-9a-f]{7,64})/g)) {
    const id = await findCommit(git, name);
    const [commit] = id ? await readCommits(git, [id]) : [];
    const shares = commit ? (await attributeCommit(scope, commit)).shares : [];
    if (shares.some((share) => share.session === session.id)) reverts++;
  }
  return reverts;
}

/** A session as text for its reviewer, with the numbers of its turns. The longer it is, the more each piece is cut. */
function transcriptOf(
  journal: Journal,
  session: Row<"sessions">,
  maxLength: number,
): { text: string; turns: Set<number> } {
  const pieces: string[] = [];
  const turns = new Set<number>();
  let [turn, isInside] = [0, false];
  for (const event of journal.eventsOf(session.task, { after: 0 })) {
    if (event.type === "session.started") isInside = event.session === session.id;
    if (event.type === "model.replied") turn++;
    if (!isInside) continue;
    if (event.type === "model.replied") turns.add(turn);
    pieces.push(...piecesOf(journal, event, turn));
  }
  const room = Math.min(PIECE_LENGTHS.most, Math.max(PIECE_LENGTHS.least, maxLength / pieces.length));
  const text = pieces.map((piece) => cutToFit(piece, room, "not shown")).join("\n");
  return { text: cutToFit(text, maxLength, "not shown"), turns };
}

function piecesOf({ blobs }: Journal, event: JournalEvent, turn: number): string[] {
  if (event.type === "tool.started") return [];
  if (event.type !== "model.replied" && event.type !== "tool.called") {
    const told = narrate(logEntryOf(blobs, event));
    return told ? [`${told.voice}: ${told.text}`] : [];
  }
  const blocks = blocksIn(blobs, event.body);
  // A pruned reply has only its calls' summaries left.
  const calls = callsIn(event).map(({ id, name, summary }) => {
    const call = blocks.find((block) => block.type === "tool_use" && block.id === id);
    return `call: ${name} ${call?.type === "tool_use" ? JSON.stringify(call.input) : summary}`;
  });
  return event.type === "tool.called" ? calls : [`\n[turn ${turn}] ${event.text}`, ...calls];
}

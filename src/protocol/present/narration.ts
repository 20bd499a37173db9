import { changedTestsLines } from "../changed-tests.ts";
import type { EventOf, LogEntry } from "../events.ts";
import { agentTitle } from "../hosted.ts";
import { isRoot } from "../kinds.ts";
import { proofInWords } from "../proof.ts";
import { headline, someOf } from "../text.ts";
import { turnName } from "../turns.ts";
import type { Actor, ApprovalRequest } from "../values.ts";
import { baselineLines, commandLines } from "./environment.ts";

export const OPEN_NETWORK = "The pod's network is open: no NetworkPolicy holds it. See `pitwall doctor`.";

export interface Narration {
  voice: "person" | "agent" | "call" | "output" | "engine" | "error";
  /** Raw text, perhaps of many lines: pass it through `printable` before it reaches a terminal. */
  text: string;
}

export const APPROVAL_VERBS: Record<ApprovalRequest["kind"], string> = {
  command: "run",
  edit: "edit",
  host: "reach",
  memory: "remember",
  plan: "start a plan of",
  question: "know",
  check: "let a check pass",
  environment: "change the environment",
};

const MAX_LABEL_LENGTH = 100;

const ANSWERS = { once: "allowed", always: "always allowed", deny: "denied" };
export const PASS_REUSED = "The check passed earlier on the same files, and was not run again.";
const CHECKS = {
  passed: "The check passed.",
  interrupted: "The check was interrupted.",
  disputed: "The check needs your judgement.",
  excused: "The check failed as it did before the work.",
};
const NEW_WINDOW = {
  "context-full": "The context window is full",
  rewound: "The task was rewound",
  asked: "Compaction was asked for",
  "model-changed": "The model changed",
  "cache-cold": "The cache has expired",
  rejected: "The service no longer accepts the transcript",
  "session-lost": "The program cannot go on with its session",
};

/** An event as a person would read it in a conversation. Null for bookkeeping. */
export function narrate(entry: LogEntry): Narration | null {
  const content = entry.content ?? "";
  switch (entry.type) {
    case "task.created":
      if (entry.isAttempt) return engineLine(true, `Attempt ${entry.subtask} begins.`);
      return { voice: isRoot(entry) ? "person" : "engine", text: entry.goal };
    case "task.instructed":
      return entry.relayed ? null : { voice: "person", text: content };
    case "image.attached":
      return entry.relayed ? null : engineLine(true, `Attached ${entry.name}.`);
    case "task.switched":
    case "task.converted":
      return engineLine(true, `The task is now ${entry.mode}.`);
    case "task.approvals_changed":
      return entry.relayed ? null : engineLine(true, `${who(entry.by)} set approvals to ${entry.mode}.`);
    case "task.bound": {
      const {
        handedOverBy: by,
        binding: { agent },
      } = entry;
      return by && agent
        ? engineLine(true, `${who(by)} handed the task to ${agentTitle(agent, false)}.`)
        : null;
    }
    case "message.withdrawn":
      return entry.relayed ? null : engineLine(true, `${who(entry.by)} took a message back, unread.`);
    case "task.forked":
      return engineLine(true, `Forked from ${entry.alias} at ${turnName(entry.turn)}.`);
    case "task.rewound":
      return entry.turn === undefined
        ? null
        : engineLine(true, `${who(entry.by)} went back to ${turnName(entry.turn)}.`);
    case "finish.requested":
      return engineLine(true, `${who(entry.by)} asked to finish.`);
    case "web.searched":
      return { voice: "call", text: `search the web: ${entry.query}` };
    case "clock.jumped":
      return engineLine(
        true,
        `The clock jumped ${Math.round(Math.abs(entry.ms) / 60_000)} min ${entry.ms < 0 ? "back" : "ahead, or the machine slept"}. No budget counts that.`,
      );
    case "task.flagged":
      return engineLine(false, entry.finding);
    case "tests.changed":
      return engineLine(false, changedTestsLines(entry).join("\n"));
    case "tests.accepted":
      return engineLine(true, `${who(entry.by)} accepted the changed tests.`);
    case "agent.stuck":
      return engineLine(
        false,
        `The agent seems stuck: ${entry.trouble}. ${["It gets a nudge.", "A fresh one takes over."][entry.times - 1] ?? ""}`.trim(),
      );
    case "attempt.picked":
      return engineLine(true, `${who(entry.by)} picked attempt ${entry.attempt}.`);
    case "tests.proved":
      return engineLine(true, proofInWords(entry.proof));
    case "plan.accepted":
      return engineLine(true, "The plan starts.");
    case "plan.extended":
      return engineLine(true, `The plan gains ${entry.subtasks.map(({ id }) => id).join(", ")}.`);
    case "workspace.reset":
      return entry.conflicts.length > 0
        ? engineLine(false, `There are conflicts in ${entry.conflicts.join(", ")}.`)
        : null;
    case "task.moved":
      if (["queued", "running", "waiting"].includes(entry.state)) return null;
      return engineLine(
        entry.state !== "failed",
        [`Task ${entry.state}.`, entry.reason ?? ""].join(" ").trim(),
      );
    case "task.held":
      return entry.reason === null ? null : engineLine(false, entry.reason);
    case "task.network_probed":
      return engineLine(!entry.open, entry.open ? OPEN_NETWORK : "The sandbox's network is closed.");
    case "task.check_changed":
      return engineLine(true, `The check is now: ${entry.check}`);
    case "check.scoped": {
      const where = entry.to === "package" ? "is inside its package again" : "goes beyond its package";
      return engineLine(true, `The work ${where}, so the check is: ${entry.check}`);
    }
    case "environment.changed":
      return engineLine(true, ["The environment has changed.", ...commandLines(entry.commands)].join("\n"));
    case "baseline.finished":
      return entry.tell ? engineLine(false, baselineLines(entry.baseline).join("\n")) : null;
    case "session.started":
      if (entry.cause === "start" || entry.cause === "handed-over") return null;
      return engineLine(true, `${NEW_WINDOW[entry.cause]}, so the agent goes on from the task's memory.`);
    case "summary.finished":
      return entry.error === null ? null : engineLine(true, `There is no summary. ${entry.error}`);
    case "model.replied":
      return entry.text ? { voice: "agent", text: content } : null;
    case "tool.started":
      return { voice: "call", text: callLine(entry) };
    case "helper.replied":
      return entry.doing.length > 0
        ? { voice: "call", text: `[${entry.topic}] ${entry.doing.join("; ")}` }
        : null;
    case "tool.finished":
      return narrateResult(entry, content);
    case "history.imported":
      return { voice: "output", text: content };
    case "approval.requested":
      return engineLine(
        true,
        `${entry.approval.alias} asks to ${APPROVAL_VERBS[entry.approval.kind]}: ${entry.approval.subject}`,
      );
    case "approval.answered":
      return engineLine(true, `${entry.alias} ${ANSWERS[entry.answer]} by ${who(entry.by)}.`);
    case "shell.attached":
      return engineLine(true, `${who(entry.by)} took the shell.`);
    case "shell.opened":
      return engineLine(true, `${who(entry.by)} opened a second shell.`);
    case "shell.detached":
      return engineLine(true, "The shell is back with the agent.");
    case "setup.started":
      return engineLine(true, `Setting up: ${entry.command}`);
    case "setup.finished":
      return entry.outcome !== "failed" ? null : engineLine(false, `The set-up failed.\n${content}`);
    case "check.started":
      return engineLine(true, `Checking a clean checkout: ${entry.command}`);
    case "check.finished":
      if (entry.outcome === "failed") return engineLine(false, `The check failed.\n${content}`);
      if (entry.reusedFrom !== undefined) return engineLine(true, PASS_REUSED);
      return entry.outcome === "surveyed" ? null : engineLine(true, CHECKS[entry.outcome]);
    case "incoming.taken": {
      const { incoming } = entry;
      if (incoming.kind === "edits") return engineLine(true, `Took in commits from the ${incoming.source}.`);
      if (incoming.kind === "drop")
        return entry.refused
          ? null
          : engineLine(true, `${incoming.restores ? "Put back" : "Dropped"} ${someOf(incoming.names)}.`);
      if (entry.refused) return engineLine(false, `Could not rebase onto ${incoming.name}.`);
      return engineLine(true, `${entry.rewritten ? "Rebased onto" : "Merging"} ${incoming.name}.`);
    }
    case "opinion.started":
      return engineLine(true, `${who(entry.by)} asked a second agent to read the changes.`);
    case "opinion.finished":
      return engineLine(
        !entry.failed,
        entry.failed ? entry.summary : `The second agent has answered. ${entry.summary}`.trim(),
      );
    case "push.finished":
      return engineLine(entry.error === null, entry.error ?? "Pushed.");
    case "pull.linked":
      return engineLine(true, `Its pull request is ${entry.pullRequest.url}`);
    case "pull.reviewed":
      return entry.items.length > 0 ? engineLine(true, "The agent gets the pull request's review.") : null;
    case "land.finished":
      return engineLine(entry.error === null, entry.error ?? "Landed.");
    case "land.noticed":
      return engineLine(true, `Landed on ${entry.into}, as of ${entry.commit.slice(0, 10)}.`);
    case "undo.finished":
      return entry.error === null ? null : engineLine(false, entry.error);
    case "land.undone":
      return engineLine(true, `The landing on ${entry.into} was taken back.`);
    case "task.archived":
      return engineLine(true, `Archived by ${who(entry.by)}.`);
    default:
      return null;
  }
}

export function callLine({ name, summary }: { name: string; summary: string }): string {
  if (name === "explore") return `explore: ${summary}`;
  return name === "bash" ? `$ ${summary}` : summary;
}

function narrateResult({ of, failed }: EventOf<"tool.finished">, content: string): Narration {
  if (!of) return { voice: "output", text: content };
  const label = headline(of.summary, MAX_LABEL_LENGTH);
  if (of.name !== "explore") return { voice: "output", text: `[${label}]\n${content}` };
  if (failed) return engineLine(false, `No answer to "${label}": ${content}`);
  return { voice: "agent", text: `A helper answers "${label}":\n\n${content}` };
}

function engineLine(isOk: boolean, text: string): Narration {
  return { voice: isOk ? "engine" : "error", text };
}

function who({ name, channel }: Actor): string {
  return `${name} (${channel})`;
}

import { changedTestsLines, otherFindings } from "../../../protocol/changed-tests.ts";
import { isViewed, opinionInWords, reviewOf } from "../../../protocol/changes.ts";
import { Failure } from "../../../protocol/failure.ts";
import { omittedNotice } from "../../../protocol/present/diff.ts";
import { proofInWords } from "../../../protocol/proof.ts";
import type { Step, Task } from "../../../protocol/state.ts";
import { plural } from "../../../protocol/text.ts";
import { showLines } from "../../actions/feedback.ts";
import type { ShownChanges } from "../../state/changes.ts";
import type { Block } from "../../state/sheet.ts";
import type { Cockpit } from "../../state/store.ts";
import { type Colour, paragraph, prefixRows, safeLine, styled, truncate } from "../../text/lines.ts";
import { toggleFilter } from "./cursor.ts";
import { countsLabel } from "./files.ts";
import { commentCounts, confirmTests, openSendForm } from "./review.ts";

// What stands above the diff: the check, changed tests, findings, the second agent, and how much there is to read.

/** A sentence of raw text. Its mark tells its kind without colour. */
interface Fact {
  mark: string;
  colour: Colour;
  text: string;
  action?: Block["action"];
  /** Cut to one row, since its action shows the rest. */
  isCut?: boolean;
}

/** `key` names the key of an action. */
export function evidenceBlocks(
  shown: ShownChanges,
  step: Step | null,
  key: (id: string) => string,
  width: number,
): Block[] {
  const { task } = shown;
  const unsent = commentCounts(task);
  const facts: [string, Fact | null][] = [
    ...testFacts(task).map((fact, index): [string, Fact] => [`tests ${index}`, fact]),
    ["check", task.changedTests ? null : checkFact(shown, step)],
    ["proof", proofFact(shown)],
    ...otherFindings(task).map((text): [string, Fact] => [text, { mark: "!", colour: "yellow", text }]),
    ["second agent", secondAgentFact(shown)],
    [
      "unsent",
      unsent === ""
        ? null
        : {
            mark: "◆",
            colour: "yellow",
            text: `${unsent} to send: ${key("changes.send")}`,
            action: { label: "send the review", run: openSendForm },
          },
    ],
    ["last look", lastLookFact(shown, key("changes.recent"))],
  ];
  const blocks = facts.flatMap(([name, fact]): Block[] => {
    if (!fact) return [];
    const { mark, colour, text, action, isCut } = fact;
    const body = isCut
      ? [styled(truncate(safeLine(text.replace(/\s+/g, " ")), width - 2), colour)]
      : paragraph(text, width - 2, colour);
    const rows = prefixRows(body, styled(`${mark} `, colour, "bold"));
    return [{ key: `fact ${name}`, rows, text, action, oneStop: true }];
  });
  return [...blocks, summaryBlock(shown, width)];
}

function testFacts(task: Task): Fact[] {
  const action = { label: "accept the tests", run: (cockpit: Cockpit) => confirmTests(cockpit, task) };
  const lines = task.changedTests ? changedTestsLines(task.changedTests) : [];
  return lines.map((text, index) => ({ mark: index === 0 ? "!" : " ", colour: "yellow", text, action }));
}

/** A pass counts only for the very commit that is shown. */
function checkFact({ task, loaded: { lastCheck, whole } }: ShownChanges, step: Step | null): Fact | null {
  const isRunning = step?.kind === "check";
  if (!isRunning && whole.files.length === 0) return null;
  const command = isRunning ? step.label : (lastCheck?.command ?? task.check ?? undefined);
  if (command === undefined)
    return { mark: "○", colour: "yellow", text: "No check: nothing has tested this work." };
  const output = isRunning ? undefined : lastCheck?.output;
  const action = {
    label: output === undefined ? "show the command" : "show its output",
    run: (cockpit: Cockpit) =>
      showLines(cockpit, "Check", `$ ${command}\n${output ?? ""}`.trimEnd().split("\n")),
  };
  const fact = (mark: string, colour: Colour, verdict: string): Fact => ({
    mark,
    colour,
    text: `${verdict}: ${command}`,
    action,
    isCut: true,
  });
  if (isRunning) return fact("●", "cyan", "Check running");
  if (task.state === "done" && task.verified && task.head === whole.sides.commit)
    return fact(
      "✓",
      "green",
      task.passReusedFrom ? "Check passed earlier on the same files" : "Check passed",
    );
  switch (lastCheck?.outcome) {
    case "failed":
      return fact("✗", "red", "Check failed at its last run");
    case "excused":
      return fact("✗", "red", "Check failed, and you let that pass");
    case "disputed":
      return fact("◆", "yellow", "Check waits for your answer");
    case "passed":
      return fact(
        "○",
        "yellow",
        task.head === whole.sides.commit ? "Not verified" : "Stale check, passed on earlier work",
      );
    default:
      return fact("○", "yellow", "Check not run yet");
  }
}

function proofFact({ task: { proof }, loaded: { whole } }: ShownChanges): Fact | null {
  if (!proof) return null;
  if (proof.commit !== whole.sides.commit)
    return { mark: "○", colour: "yellow", text: `On earlier work: ${proofInWords(proof)}` };
  const text = proofInWords(proof);
  return proof.verdict === "fail"
    ? { mark: "✓", colour: "green", text }
    : { mark: "○", colour: "yellow", text };
}

function secondAgentFact({ task, loaded: { whole } }: ShownChanges): Fact | null {
  const { secondOpinion: opinion, comments } = reviewOf(task);
  if (!opinion) return null;
  if (opinion.state === "running")
    return { mark: "●", colour: "cyan", text: "A second agent is reading the changes…" };
  if (opinion.state === "failed") return { mark: "✗", colour: "red", text: opinion.summary };
  // Open findings are counted with the comments to send, and closed ones are no news.
  const hasOpen = comments.some(({ author }) => author === "agent");
  if (opinion.findings > 0 && !(hasOpen && opinion.summary)) return null;
  const which = opinion.commit === whole.sides.commit ? "" : "On earlier work: ";
  return { mark: "·", colour: "magenta", text: which + opinionInWords(opinion) };
}

function lastLookFact({ task, loaded: { whole, recent }, diff }: ShownChanges, key: string): Fact | null {
  if (diff === whole) {
    if (!recent || recent.files.length === 0) return null;
    const text = `Since your last look: ${plural(recent.files.length, "file")}. ${key} shows only that.`;
    return { mark: "·", colour: "cyan", text, action: { label: "show only that", run: toggleFilter } };
  }
  const listed = new Set(diff.files.map(({ path }) => path));
  const hidden = whole.files.filter((file) => !listed.has(file.path) && !isViewed(reviewOf(task), file));
  const warning = hidden.length > 0 ? ` Hidden and not viewed: ${plural(hidden.length, "file")}.` : "";
  const text = `Only what changed since your last look.${warning} ${key} shows all.`;
  return { mark: "!", colour: "yellow", text, action: { label: "show all", run: toggleFilter } };
}

function summaryBlock({ task, loaded, diff }: ShownChanges, width: number): Block {
  const { files } = diff;
  const isWhole = diff === loaded.whole;
  if (files.length === 0) {
    const nothing = `${task.alias} has changed nothing${task.state === "done" ? "" : " yet"}.`;
    const text = isWhole ? nothing : "Nothing has changed since your last look.";
    return { key: "summary", rows: paragraph(text, width, "dim"), text };
  }
  const text = `${plural(files.length, "file")} changed`;
  return {
    key: "summary",
    rows: [truncate(`${styled(text, "bold")}  ${countsLabel(files)}`, width)],
    text,
    copyText: isWhole ? (cockpit) => wholePatch(cockpit, task) : undefined,
  };
}

async function wholePatch({ client }: Cockpit, task: Task): Promise<string> {
  const { patch, omitted } = await client.request("task.diff", { task: task.id });
  // A part of the patch must not be copied as if it were all.
  if (omitted) throw new Failure(omittedNotice(task.alias, omitted));
  return patch;
}

import type { Approval } from "../../protocol/state.ts";
import { memoize, memoizeByWidth } from "../state/memo.ts";
import { dim, escapeNonAscii, prefixRows, styled, unambiguousLines, wrap } from "../text/lines.ts";

/** Completes "t1 asks to". */
export const APPROVAL_LABELS: Record<Approval["kind"], string> = {
  command: "run a command",
  edit: "edit a file",
  host: "reach a host",
  memory: "remember something",
  plan: "start its plan",
  question: "know",
  check: "let a check pass",
  environment: "change the environment",
};

const LABEL_WIDTH = 8;
const REASONING_LABEL = "Planner > ";

const SUBJECT_LABELS = {
  edit: "File",
  host: "Host",
  memory: "Note",
  plan: "Plan",
  question: "Asks",
  check: "Check",
  environment: "New",
};

const SIGN_COLOURS = { "+": ["green"], "-": ["red"] } as const;

export function subjectLines({ kind, subject }: Approval): string[] {
  return unambiguousLines(subject, ["memory", "plan", "question"].includes(kind) ? "prose" : "code");
}

/** An approval in full. Every row of a command or a change has a prefix, so none can imitate the cockpit's own text. */
export const approvalRows = memoizeByWidth((approval: Approval, width): string[] => {
  const { kind, detail, reason, cwd, always, options = [] } = approval;
  const labelled = (label: string, lines: string[]): string[] =>
    prefixRows(
      lines.flatMap((line) => wrap(line, width - LABEL_WIDTH)),
      dim(label.padEnd(LABEL_WIDTH)),
    );
  return [
    ...(kind === "command"
      ? commandRows(subjectLines(approval), width)
      : labelled(SUBJECT_LABELS[kind], subjectLines(approval))),
    ...options.flatMap((option, index) =>
      labelled(`${index + 1}`.padStart(6), unambiguousLines(option, "prose")),
    ),
    ...(detail === null ? [] : detailLines(kind, detail).flatMap((line) => detailRows(line, width))),
    ...labelled("Why", unambiguousLines(reason, "prose")),
    ...(cwd === null ? [] : labelled("Folder", unambiguousLines(cwd, "code"))),
    ...(["command", "host"].includes(kind)
      ? labelled("Always", unambiguousLines(describeRules(always), "code"))
      : []),
    ...(approval.reasoning ? reasoningRows(approval.reasoning, width) : []),
  ];
});

/** For an ASCII display, which would otherwise draw `café` as `cafe`, and `日本` as `????`. */
export const escapeApproval = memoize(
  ({ subject, detail, reason, cwd, always, reasoning, ...rest }: Approval): Approval => ({
    ...rest,
    subject: escapeNonAscii(subject),
    detail: detail && escapeNonAscii(detail),
    reason: escapeNonAscii(reason),
    cwd: cwd && escapeNonAscii(cwd),
    always: always.map(escapeNonAscii),
    options: rest.options?.map(escapeNonAscii),
    reasoning: reasoning && escapeNonAscii(reasoning),
  }),
);

/** It comes last, so that it pushes none of the plan away, and every row is labelled, so that none passes for the plan. */
function reasoningRows(reasoning: string, width: number): string[] {
  return unambiguousLines(reasoning, "prose")
    .flatMap((line) => wrap(line, width - REASONING_LABEL.length))
    .map((row) => dim(REASONING_LABEL) + styled(row, "italic"));
}

function commandRows(lines: string[], width: number): string[] {
  return lines.flatMap((line, index) =>
    prefixRows(
      wrap(line, width - 2).map((row) => styled(row, "bold")),
      styled(index === 0 ? "$ " : "> ", "yellow"),
      dim("↳ "),
    ),
  );
}

/** A plan is prose around the commands that it will run, and a file may be in any language. */
function detailLines(kind: Approval["kind"], detail: string): string[] {
  const isCode = (line: string): boolean =>
    kind === "plan" ? /^\s*(check|Set-up|Hosts)\b/.test(line) : kind !== "edit";
  return detail.split("\n").flatMap((line) => unambiguousLines(line, isCode(line) ? "code" : "prose"));
}

function detailRows(line: string, width: number): string[] {
  const sign = line.charAt(0);
  const colours = sign === "+" || sign === "-" ? SIGN_COLOURS[sign] : [];
  return prefixRows(
    wrap(line, width - 2).map((row) => styled(row, ...colours)),
    dim("│ "),
    dim("↳ "),
  );
}

function describeRules(rules: string[]): string {
  if (rules.length === 0) return "saves no rule: this can only be allowed once";
  return `allows ${rules.map((rule) => `"${rule}"`).join(", ")} in this project`;
}

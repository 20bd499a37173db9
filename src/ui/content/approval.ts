import type { Approval } from "../../protocol/state.ts";
import { exactLines, speltInAscii } from "../text/exact.ts";
import { hang, wrap } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";
import { perObject, remembered } from "./memo.ts";

export const WISHES: Record<Approval["kind"], string> = {
  command: "run a command",
  edit: "edit a file",
  host: "reach a host",
  memory: "remember something",
  plan: "start its plan",
  question: "know",
  check: "let a check pass",
};

const LABEL_WIDTH = 8;
const SUBJECTS = {
  edit: "File",
  host: "Host",
  memory: "Note",
  plan: "Plan",
  question: "Asks",
  check: "Check",
};
const SIGN_COLOURS = { "+": ["green"], "-": ["red"] } as const;

export function subjectLines({ kind, subject }: Approval): string[] {
  return exactLines(subject, ["memory", "plan", "question"].includes(kind) ? "prose" : "code");
}

/** A request in full. Every row of a command or a change has a mark before it, so none can pass for the cockpit's own. */
export const approvalRows = remembered((approval: Approval, width): string[] => {
  const { kind, detail, reason, cwd, always } = approval;
  const fact = (label: string, lines: string[]): string[] =>
    hang(
      lines.flatMap((line) => wrap(line, width - LABEL_WIDTH)),
      dim(label.padEnd(LABEL_WIDTH)),
    );
  return [
    ...(kind === "command"
      ? commandRows(subjectLines(approval), width)
      : fact(SUBJECTS[kind], subjectLines(approval))),
    ...(detail === null ? [] : detailLines(kind, detail).flatMap((line) => detailRows(line, width))),
    ...fact("Why", exactLines(reason, "prose")),
    ...(cwd === null ? [] : fact("Folder", exactLines(cwd, "code"))),
    ...(["command", "edit", "host"].includes(kind)
      ? fact("Always", exactLines(alwaysMeans(always), "code"))
      : []),
  ];
});

/** For a display that would draw `café` as `cafe`, and `日本` as `????`. */
export const inAsciiExactly = perObject(
  ({ subject, detail, reason, cwd, always, ...rest }: Approval): Approval => ({
    ...rest,
    subject: speltInAscii(subject),
    detail: detail && speltInAscii(detail),
    reason: speltInAscii(reason),
    cwd: cwd && speltInAscii(cwd),
    always: always.map(speltInAscii),
  }),
);

function commandRows(lines: string[], width: number): string[] {
  return lines.flatMap((line, index) =>
    hang(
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
  return detail.split("\n").flatMap((line) => exactLines(line, isCode(line) ? "code" : "prose"));
}

function detailRows(line: string, width: number): string[] {
  const sign = line.charAt(0);
  const colours = sign === "+" || sign === "-" ? SIGN_COLOURS[sign] : [];
  return hang(
    wrap(line, width - 2).map((row) => styled(row, ...colours)),
    dim("│ "),
    dim("↳ "),
  );
}

function alwaysMeans(rules: string[]): string {
  if (rules.length === 0) return "saves no rule: this can only be allowed once";
  return `allows ${rules.map((rule) => `"${rule}"`).join(", ")} in this project`;
}

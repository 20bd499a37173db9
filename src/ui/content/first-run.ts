import { keyOf } from "../input/key-names.ts";
import type { CockpitState } from "../store.ts";
import { hang, paragraph } from "../text/lines.ts";
import { dim, styled } from "../text/style.ts";

type Step = "key" | "sandbox" | "check" | "task";

const PROMISE =
  "Each task gets an agent, a sandbox and a branch of its own. Your checkout stays as it is until you land the work, and agents carry on when you quit.";
const INVITATIONS: Record<Step, string> = {
  key: "to give pitwall a key",
  sandbox: "to look for a sandbox again",
  check: "to choose the check",
  task: "and say what you want done",
};
const LABEL_WIDTH = 11;

/** Null until the machine has been looked at. */
export function nextStep({ engine, firstRun: { findings, checkChosen } }: CockpitState): Step | null {
  if (engine.counts.tasks > 0) return "task";
  if (!findings) return null;
  return !findings.key.ok ? "key" : !findings.sandbox.ok ? "sandbox" : checkChosen ? "task" : "check";
}

/** What a person with no tasks sees: the three things that a first task needs, and the next thing to do. */
export function welcomeRows(state: CockpitState, width: number): string[] {
  const { project, noProject, firstRun } = state;
  const key = (id: string): string => styled(keyOf(state, id), "bold", "cyan");
  if (state.engine.counts.tasks > 0) {
    const offers = `Press ${key("task.new")} to start one, or ${key("tidy.archived")} for the archive.`;
    return [styled("No open tasks", "bold"), "", offers];
  }
  const title = styled("No tasks yet", "bold");
  if (!project) return [title, "", ...paragraph(noProject ?? "", width).map((row) => styled(row, "yellow"))];

  const step = nextStep(state);
  const row = (name: string, ok: boolean | undefined, detail = "looking…"): string[] => {
    const mark = ok ? styled("✓", "green") : ok === false ? styled("✗", "red") : dim("○");
    return hang(
      paragraph(detail, width - LABEL_WIDTH),
      `${mark} ${styled(name.padEnd(LABEL_WIDTH - 2), "bold")}`,
    );
  };
  return [
    ...[title, ""],
    ...row("Key", firstRun.findings?.key.ok, firstRun.findings?.key.detail),
    ...row("Sandbox", firstRun.findings?.sandbox.ok, firstRun.findings?.sandbox.detail),
    ...row("Check", firstRun.checkChosen || undefined, project.check ?? "none, so no work is verified"),
    "",
    ...(step ? [`Press ${key("welcome.next")} ${INVITATIONS[step]}.`] : []),
    ...(step === "task" ? [] : [`Press ${key("task.new")} to start a task straight away.`]),
    ...["", ...paragraph(PROMISE, width).map(dim)],
  ];
}

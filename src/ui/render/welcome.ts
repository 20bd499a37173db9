import { keyOf } from "../state/keymap.ts";
import type { CockpitState } from "../state/store.ts";
import { dim, paragraph, prefixRows, styled } from "../text/lines.ts";

const INTRODUCTION =
  "Each task gets an agent, a sandbox and a branch of its own. Your checkout stays as it is until you land the work, and agents carry on when you quit.";

const STEP_PROMPTS: Record<Step, string> = {
  key: "to give pitwall a key",
  sandbox: "to look for a sandbox again",
  check: "to choose the check",
  task: "and say what you want done",
};

const LABEL_WIDTH = 11;

type Step = "key" | "sandbox" | "check" | "task";

/** The next step of the first run. Null until the machine has been examined. */
export function nextStep({ engine, firstRun: { diagnosis, checkChosen } }: CockpitState): Step | null {
  if (engine.counts.tasks > 0) return "task";
  if (!diagnosis) return null;
  return !diagnosis.key.ok ? "key" : !diagnosis.sandbox.ok ? "sandbox" : checkChosen ? "task" : "check";
}

/** The screen without tasks: what a first task needs, and the next step. */
export function welcomeRows(state: CockpitState, width: number): string[] {
  const { project, noProject, firstRun } = state;
  const key = (id: string): string => styled(keyOf(state, id), "bold", "cyan");
  if (state.engine.counts.tasks > 0) {
    const offers = `Press ${key("task.new")} to start one, or ${key("tidy.archived")} for the archive.`;
    return [styled("No open tasks", "bold"), "", offers];
  }
  const title = styled("No tasks yet", "bold");
  if (!project) return [title, "", ...paragraph(noProject ?? "", width, "yellow")];

  const step = nextStep(state);
  const row = (name: string, ok: boolean | undefined, detail = "looking…"): string[] => {
    const mark = ok ? styled("✓", "green") : ok === false ? styled("✗", "red") : dim("○");
    return prefixRows(
      paragraph(detail, width - LABEL_WIDTH),
      `${mark} ${styled(name.padEnd(LABEL_WIDTH - 2), "bold")}`,
    );
  };
  return [
    title,
    "",
    ...row("Key", firstRun.diagnosis?.key.ok, firstRun.diagnosis?.key.detail),
    ...row("Sandbox", firstRun.diagnosis?.sandbox.ok, firstRun.diagnosis?.sandbox.detail),
    ...row("Check", firstRun.checkChosen || undefined, project.check ?? "none, so no work is verified"),
    "",
    ...(step ? [`Press ${key("welcome.next")} ${STEP_PROMPTS[step]}.`] : []),
    ...(project.check === null
      ? [`Press ${key("environment.initializer")} to have an agent work out the check.`]
      : []),
    ...(step === "task" ? [] : [`Press ${key("task.new")} to start a task straight away.`]),
    "",
    ...paragraph(INTRODUCTION, width, "dim"),
  ];
}

import { PROGRAM_TITLES, PROGRAMS, type ShippedAgent } from "../../protocol/hosted.ts";
import { keyOf } from "../state/keymap.ts";
import type { CockpitState } from "../state/store.ts";
import { dim, paragraph, prefixRows, styled } from "../text/lines.ts";

const INTRODUCTION =
  "Each task gets an agent, a sandbox and a branch of its own. Your checkout stays as it is until you land the work, and agents carry on when you quit.";

const STEP_PROMPTS: Record<Step, string> = {
  key: "to choose a provider, and give it a key",
  sandbox: "to look for a sandbox again",
  check: "to choose the check",
  task: "and say what you want done",
};

const LABEL_WIDTH = 11;

type Step = "key" | "sandbox" | "check" | "task";

/** The next step of the first run. Null until the machine has been examined. */
export function nextStep(state: CockpitState): Step | null {
  const { diagnosis, checkChosen } = state.firstRun;
  if (state.engine.counts.tasks > 0) return "task";
  if (!diagnosis) return null;
  if (!diagnosis.key.ok || openChoice(state)) return "key";
  return !diagnosis.sandbox.ok ? "sandbox" : checkChosen ? "task" : "check";
}

/** Says which providers have keys, while there is a choice among them that the person has not made. */
function openChoice({ project, firstRun }: CockpitState): string | null {
  if (!project || project.providerIsConfigured || firstRun.providerChosen) return null;
  const { provider, providersWithKeys } = project;
  if (providersWithKeys.every((name) => name === provider)) return null;
  return `found for ${providersWithKeys.join(", ")}; you choose where code is sent`;
}

/** An installed agent, for someone whom pitwall's own cannot serve for want of a key. One that has its key comes first. */
export function agentWithoutKey({
  project,
  firstRun,
}: CockpitState): { agent: ShippedAgent; terminal: boolean } | null {
  if (!project || project.hasKey || firstRun.diagnosis?.key.ok) return null;
  const offers = (firstRun.diagnosis?.agents ?? []).map((agent) => ({
    agent,
    terminal: !project.providersWithKeys.some((provider) => provider === PROGRAMS[agent].ownProvider),
  }));
  return offers.find(({ terminal }) => !terminal) ?? offers[0] ?? null;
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
  const choice = openChoice(state);
  const installed = (firstRun.diagnosis?.agents ?? []).map((agent) => PROGRAM_TITLES[agent]);
  const keyless = agentWithoutKey(state);
  const start = keyless
    ? `to start with ${PROGRAM_TITLES[keyless.agent]}${keyless.terminal ? ", on its own sign-in and no key" : ""}`
    : "to start a task straight away";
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
    ...(choice
      ? row("Key", undefined, choice)
      : row("Key", firstRun.diagnosis?.key.ok, firstRun.diagnosis?.key.detail)),
    ...(installed.length > 0
      ? row("Agents", true, `${installed.join(", ")}: installed; choose for each task`)
      : []),
    ...row("Sandbox", firstRun.diagnosis?.sandbox.ok, firstRun.diagnosis?.sandbox.detail),
    ...row("Check", firstRun.checkChosen || undefined, project.check ?? "none, so no work is verified"),
    "",
    ...(step ? [`Press ${key("welcome.next")} ${STEP_PROMPTS[step]}.`] : []),
    ...(project.check === null
      ? [`Press ${key("environment.initializer")} to have an agent work out the check.`]
      : []),
    ...(step === "task" ? [] : [`Press ${key("task.new")} ${start}.`]),
    "",
    ...paragraph(INTRODUCTION, width, "dim"),
  ];
}

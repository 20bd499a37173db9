import type { Baseline, ProjectCommands } from "../values.ts";
import type { ProjectView } from "../views.ts";

// A project's set-up and check, and how they fare before the work, in the words that every channel uses.

export const INITIALIZER_GOAL = "Work out how this project is set up and checked";

export const COMMIT_OFFER = {
  question: "Commit it to agent.config.json, so that your team gets it too?",
  notice: "To commit it to agent.config.json, so that your team gets it too: pitwall init --commit",
};

export function commandLines({ setup, check }: ProjectCommands): string[] {
  return [
    ...(setup === undefined ? [] : [`Set-up: ${setup}`]),
    ...(check === undefined ? [] : [`Check: ${check}`]),
  ];
}

export function baselineLines({ failed, failures }: Baseline): string[] {
  if (failed === null) return ["The check passes on the starting commit."];
  const lead = `The ${failed === "setup" ? "set-up" : "check"} already fails on the starting commit`;
  return [`${lead}${failures.length > 0 ? ":" : "."}`, ...failures.map((line) => `  ${line}`)];
}

/** Why an initializer is worth offering, or null. */
export function environmentProblem({
  check,
  failing,
}: Pick<ProjectView, "check" | "failing">): string | null {
  if (failing !== null)
    return `The ${failing === "setup" ? "set-up" : "check"} failed before the last task's work.`;
  return check === null ? "No check was found, so no work can be verified." : null;
}

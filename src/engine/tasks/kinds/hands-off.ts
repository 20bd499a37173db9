import { describeCommitStyle } from "../commit-message.ts";
import { deliver } from "../delivery.ts";
import type { TaskKind } from "../job.ts";

/** The agent works alone, and its final reply commits and checks the work. The other kinds say how they differ. */
export const HANDS_OFF: TaskKind = {
  readOnly: false,
  whileWaiting: "yield-later",
  destination: "branch",
  role: () => "coder",
  setup: ({ setup, binding }) => setup ?? binding.setup,
  check: ({ task }) => task.check,
  briefing: describeCommitStyle,
  hasFinished: ({ session, task }) => session?.final === true && task.messages.length === 0,
  onFinish: deliver,
  refusals: {
    act: ({ task: { alias } }) =>
      `${alias} can already change code. Instruct it with \`pitwall say ${alias}\`.`,
    finish: ({ task: { alias, state } }) =>
      state === "done" ? null : `${alias} is hands-off, so it finishes by itself. It is ${state}.`,
  },
};

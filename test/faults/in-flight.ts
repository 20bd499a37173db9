// What an engine was doing when it was killed, and the count of that over a run.
import path from "node:path";
import { TEMPLATE_PREFIX } from "../../src/engine/workspace/template.ts";
import { childCommandsOf, namesIn } from "./leaks.ts";
import { PROVIDERS } from "./workload.ts";

/** What the journal does not tell. */
export function lookAround({ home }, engine, person) {
  const workspaces = path.join(home, "sandboxes", "workspaces");
  const copies = namesIn(workspaces).filter((name) => name.startsWith(TEMPLATE_PREFIX));
  return {
    awaited: new Set(person.awaited),
    isCopying: childCommandsOf(engine.pid).includes("cp"),
    hasCopies: copies.length > 0,
    // By name alone. An install during which somebody opens .git/HEAD is taken to depend on git's history.
    branchesOfCopies: copies.flatMap((name) =>
      namesIn(path.join(workspaces, name, ".git/refs/heads/pitwall")),
    ),
  };
}

const someTask =
  (holds) =>
  ({ state }) =>
    Object.values(state.tasks).some((task) => holds(task, state.executions[task.execution] ?? {}, state));

const isHosted = ({ binding }) => Boolean(binding.agent?.program);
const inStep = (kind, holds = () => true) =>
  someTask((task, { step, session }, { sessions }) => step?.kind === kind && holds(task, sessions[session]));
const hasHelper = (session) => session.calls.some(({ helper }) => helper);

/** Each is asked of the state and of `lookAround`. Several hold at most kills. */
const KINDS = {
  ...Object.fromEntries(
    PROVIDERS.map((provider) => [
      `a reply from ${provider}`,
      inStep("model", (task) => !isHosted(task) && (task.binding.model.provider ?? "anthropic") === provider),
    ]),
  ),
  "a command": inStep("tool", (task, session) => !isHosted(task) && !hasHelper(session)),
  "a helper": inStep("tool", (_task, session) => hasHelper(session)),
  "a hosted agent's request": someTask((_task, { requests }) => requests?.length > 0),
  "a hosted agent's call": inStep("tool", isHosted),
  "an approval": ({ state }) => Object.keys(state.approvals).length > 0,
  "a check": inStep("check"),
  "a subtask": someTask(({ parent, isAttempt, state }) => parent && !isAttempt && state === "running"),
  "an attempt": someTask(({ isAttempt, state }) => isAttempt && state === "running"),
  "a comparison of attempts": someTask(
    ({ race, state }, _execution, { tasks }) =>
      state === "running" &&
      race?.evidence === null &&
      race.attempts.every((id) => tasks[id].state === "done"),
  ),
  "a pick": ({ awaited }) => awaited.has("pick"),
  "the move of a task's branch": someTask(({ intent }) => intent?.kind === "export"),
  "the move of the checkout": someTask(({ intent }) => intent?.kind === "land"),
  "a queue, past its first landing": ({ awaited }) => awaited.has("queue"),
};
const SET_UPS = { "a set-up": inStep("setup") };
const COPIES = {
  "a template or a prepared copy": ({ hasCopies }) => hasCopies,
  "a check on a prepared copy": (scene) =>
    inStep("check", ({ branch }) => scene.branchesOfCopies.includes(path.basename(branch)))(scene),
  "the copying of a set-up": ({ isCopying }) => isCopying,
};
export const START_UP = "start-up";

/** Those that a world has. Volumes are not copied. */
export function kindsIn({ installs, workspaces }) {
  return { ...KINDS, ...(installs && SET_UPS), ...(installs && workspaces !== "volume" && COPIES) };
}

/** A table of runs' counts, with a column for each backend. */
export function summary(runs) {
  const columns = [...new Set(runs.map(({ backend }) => backend))].sort();
  const rows = [...new Set(runs.flatMap(({ counts }) => Object.keys(counts)))].map((name) => {
    const cells = columns.map((column) =>
      runs.reduce((sum, { backend, counts }) => sum + (backend === column ? (counts[name] ?? 0) : 0), 0),
    );
    return [name, ...cells, cells.reduce((sum, cell) => sum + cell)];
  });
  const line = ([name, ...cells]) => name.padEnd(42) + cells.map((cell) => `${cell}`.padStart(12)).join("");
  return [
    ...[["", ...columns, "all"], ...rows].map(line),
    ...runs.map(({ seed, passed }) => `${passed ? "passed" : "FAILED"}  ${seed}`),
  ].join("\n");
}

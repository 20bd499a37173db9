import { budgetInWords } from "../../protocol/budget.ts";
import { isRacing } from "../../protocol/kinds.ts";
import { actionsOf, raisedBudget } from "../../protocol/present/actions.ts";
import { offeredSuccessors } from "../../protocol/present/handover.ts";
import { approvalsOf, canMove, isActive, isFinished, type State, type Task } from "../../protocol/state.ts";
import { confirmReview, openComparisonForm, showAgents, showRatings } from "../actions/agents.ts";
import { openEditor, openOrReviewPullRequest, syncTask } from "../actions/branch.ts";
import { openMessageForm } from "../actions/chat.ts";
import { confirmFreeSpace, confirmRemoval, showOrHideArchive, toggleArchived } from "../actions/cleanup.ts";
import {
  openCodeSearchForm,
  openGraphForm,
  openTraceForm,
  openWhyForm,
  showDeployments,
  showIndex,
  showJournal,
} from "../actions/code.ts";
import { offerCommitOfAccepted, offerInitializer } from "../actions/environment.ts";
import { showEvals } from "../actions/evals.ts";
import { openModelForm } from "../actions/models.ts";
import { openQuestionForm, openTaskForm } from "../actions/new-task.ts";
import {
  offerClaudeCodeImport,
  openExportForm,
  openImportForm,
  pairPhone,
  showDevices,
} from "../actions/sharing.ts";
import { openSecondShell, takeShell } from "../actions/shell.ts";
import {
  confirmCancel,
  openBudgetForm,
  openDevServer,
  openForwardForm,
  raiseAndResume,
  switchMode,
  taskCommand,
} from "../actions/task.ts";
import { showTools } from "../actions/tools.ts";
import { queuedMessages } from "../render/status.ts";
import { MAIN_CONTEXTS, NON_DIALOG_CONTEXTS, TASK_CONTEXTS } from "../state/keymap.ts";
import { selectedTask } from "../state/selection.ts";
import { activeViewState } from "../state/sheet.ts";
import type { CockpitState } from "../state/store.ts";
import { openNoteForm } from "../views/memory.ts";
import { LAND_KEY } from "./landing-keys.ts";
import { onTask, section } from "./section.ts";

// The keys that act on tasks, and those that open reports.

const interruptForMessage = onTask(
  taskCommand("task.interrupt"),
  (task) => task.state === "running" && queuedMessages(task) > 0,
);

export const TASKS = section("Tasks", "task", TASK_CONTEXTS, {
  // Not a letter, so that no word typed at the wrong place spends money.
  raise: {
    keys: [">"],
    label(state) {
      const task = selectedTask(state);
      const higher = task && raisedBudget(task, state.engine);
      return higher ? `raise budget to ${budgetInWords(higher)}` : "";
    },
    help: "Raise a used-up budget",
    keyOnly: true,
    enabled(state) {
      const task = selectedTask(state);
      return task && raisedBudget(task, state.engine) ? true : "This task is not paused for its budget.";
    },
    run(cockpit, key) {
      const task = selectedTask(cockpit.store.getState());
      return task && raiseAndResume(cockpit, task, key);
    },
  },
  resume: { keys: ["r"], label: "resume", help: "Resume", ...onTask(taskCommand("task.resume"), resumable) },
  land: LAND_KEY,
  new: {
    keys: ["c"],
    label: ({ zoom }) => (zoom ? "" : "new"),
    help: "Start a task",
    contexts: MAIN_CONTEXTS,
    run: openTaskForm,
  },
  message: { keys: ["m"], label: "message", help: "Send a message", ...onTask(openMessageForm) },
  hurry: {
    keys: ["escape"],
    label: "interrupt",
    help: "Interrupt for a queued message",
    ...interruptForMessage,
    keyOnly: true,
    // Esc first dismisses a toast or ends a search.
    enabled: (state) =>
      !state.toast &&
      !state.deferred &&
      !activeViewState(state)?.search &&
      !activeViewState(state)?.mark &&
      interruptForMessage.enabled?.(state) === true,
  },
  shell: { keys: ["t"], label: "shell", help: "Take the shell, until Ctrl-]", ...onTask(takeShell) },
  secondShell: { keys: ["!"], help: "Open a second shell", ...onTask(openSecondShell) },
  interrupt: {
    keys: ["i"],
    help: "Interrupt the step in flight",
    ...onTask(taskCommand("task.interrupt"), ({ state }) => state === "running"),
  },
  pause: {
    keys: ["p"],
    help: "Pause after this step",
    ...onTask(taskCommand("task.pause"), ({ state }) => canMove(state, "paused")),
  },
  cancel: { keys: ["x"], help: "Cancel the task", ...onTask(confirmCancel, (task) => !isOver(task)) },
  forward: { keys: ["f"], help: "Forward a port to here", ...onTask(openForwardForm) },
  budget: { keys: ["B"], label: inView("Cost", "budget"), help: "Set budgets", ...onTask(openBudgetForm) },
  model: {
    keys: ["R"],
    label(state) {
      const task = selectedTask(state);
      if (task && offeredSuccessors(state.engine, task).length > 0) return "hand over";
      return inView("Cost", "model")(state);
    },
    help: "Change model or agent",
    ...onTask(openModelForm),
  },
  compact: {
    keys: ["C"],
    label: inView("Cost", "compact"),
    help: "Compact the context",
    ...onTask(taskCommand("task.compact")),
  },
  note: {
    keys: ["+"],
    label: inView("Memory", "add a note"),
    help: "Add a note to the memory",
    ...onTask(openNoteForm),
  },
});

export const BRANCH = section("The task's branch", "branch", TASK_CONTEXTS, {
  edit: { keys: ["O"], help: "Open it in your editor", ...onTask(openEditor, hasBranch) },
  sync: { keys: ["S"], help: "Rebase and check again", ...onTask(syncTask, hasBranch) },
  pull: {
    keys: ["P"],
    help: "Pull request: open, answer",
    ...onTask(
      openOrReviewPullRequest,
      (task) =>
        task.pullRequest !== undefined ||
        (task.state === "done" && actionsOf(task).hasBranch) ||
        `${task.alias} has no finished work to push.`,
    ),
  },
});

export const PAIRING = section("Pairing", "pair", TASK_CONTEXTS, {
  finish: {
    keys: ["D"],
    label: labelFor((task) => task.waitsFor === "turn" && "finish"),
    help: "Finish: commit and check",
    ...onTask(taskCommand("task.finish"), (task) =>
      actionsOf(task).takesTurns
        ? task.state !== "done"
        : `${task.alias} is not pairing, so it finishes by itself.`,
    ),
  },
  switch: {
    keys: ["H"],
    label: labelFor((task) =>
      actionsOf(task).answers ? "change code" : task.waitsFor === "turn" && "hand off",
    ),
    help: "Switch pairing, hands-off",
    ...onTask(switchMode, (task) => {
      const { answers, switchesTo } = actionsOf(task);
      if (answers) return !isActive(task.state) || `${task.alias} has not answered yet.`;
      return (
        switchesTo !== null ||
        `${task.race || task.isAttempt ? "An attempt" : "A planned task"} is always hands-off.`
      );
    }),
  },
  ask: { keys: ["A"], help: "Ask a question", contexts: MAIN_CONTEXTS, run: openQuestionForm },
  browse: { keys: ["v"], help: "Open the dev server", ...onTask(openDevServer) },
});

export const ENVIRONMENT = section("Environment", "environment", MAIN_CONTEXTS, {
  initializer: { keys: ["E"], help: "Work out set-up and check", run: offerInitializer },
  commit: { keys: [], help: "Commit the accepted set-up and check", run: offerCommitOfAccepted },
});

export const CODE = section("Code and lineage", "code", NON_DIALOG_CONTEXTS, {
  search: { keys: ["F"], help: "Search the code", run: openCodeSearchForm },
  graph: { keys: [], help: "Show callers, callees or a chain", run: openGraphForm },
  index: { keys: [], help: "Show the state of the index", run: showIndex },
  why: { keys: ["W"], help: "Ask why a line is there", run: openWhyForm },
  trace: { keys: ["T"], help: "Trace a deployment or error", run: openTraceForm },
  deployments: { keys: [], help: "List deployments", run: showDeployments },
  journal: { keys: [], help: "Read what sessions learnt", run: showJournal },
  agents: { keys: [], help: "List agents and versions", run: showAgents },
  compare: { keys: [], help: "Compare agent versions", run: openComparisonForm },
  evals: { keys: [], help: "List and start eval runs", run: showEvals },
  review: { keys: [], help: "Have sessions rated", run: confirmReview },
  ratings: { keys: [], help: "List ratings and proposals", run: showRatings },
});

export const SHARING = section("Phones, teammates and tools", "share", NON_DIALOG_CONTEXTS, {
  phone: { keys: [], help: "Pair a phone", run: pairPhone },
  devices: { keys: [], help: "List and revoke devices", run: (cockpit) => showDevices(cockpit) },
  export: { keys: [], help: "Export the task", ...onTask(openExportForm) },
  import: { keys: [], help: "Import a task", run: openImportForm },
  tools: { keys: ["U"], help: "List skills and tool servers", run: showTools },
  claude: { keys: [], help: "Take over from Claude Code", run: offerClaudeCodeImport },
});

export const CLEANUP = section("Cleanup", "tidy", TASK_CONTEXTS, {
  archive: { keys: ["z"], help: "Archive, or bring back", ...onTask(toggleArchived, isOver) },
  archived: { keys: ["Z"], help: "Show or hide the archive", run: showOrHideArchive },
  remove: { keys: ["X"], help: "Remove the task", ...onTask(confirmRemoval, isOver) },
  gc: { keys: [], help: "Free disk space", contexts: MAIN_CONTEXTS, run: confirmFreeSpace },
});

/** A task that waits for an approval is resumed by the answer, and one on the person's turn by a message. */
function resumable(task: Task, engine: State): boolean {
  if (task.state === "waiting")
    return approvalsOf(engine, task).length === 0 && task.waitsFor !== "turn" && task.waitsFor !== "pick";
  return !isActive(task.state) && task.state !== "done";
}

/** The footer is short, so these keys show there only when they are the likely next step. */
function labelFor(word: (task: Task) => string | false): (state: CockpitState) => string {
  return (state) => {
    const task = selectedTask(state);
    return (task && word(task)) || "";
  };
}

function isOver({ state }: Task): boolean {
  return isFinished(state);
}

function hasBranch(task: Task): true | string {
  if (task.isAttempt || isRacing(task)) return `${task.alias} has no branch until an attempt is picked.`;
  return actionsOf(task).hasBranch || `${task.alias} is a subtask. Choose its task.`;
}

function inView(name: string, label: string): (state: CockpitState) => string {
  return ({ zoom }) => (zoom?.view.name === name ? label : "");
}

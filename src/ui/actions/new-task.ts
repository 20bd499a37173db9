import { limitsOf } from "../../protocol/budget.ts";
import type { Params } from "../../protocol/commands.ts";
import { DEFAULT_AGENT } from "../../protocol/lineage/agents.ts";
import { dollars, plural } from "../../protocol/text.ts";
import { ApprovalMode } from "../../protocol/values.ts";
import { refreshProject } from "../connection/link.ts";
import type { Field } from "../dialogs.ts";
import { draftOf } from "../input/draft.ts";
import { unsentWords, withLatest } from "../input/history.ts";
import { selecting } from "../roster.ts";
import type { Cockpit, CockpitState } from "../store.ts";
import { amountIn } from "./budget.ts";
import { enclosuresOf, noteUntyped } from "./enclosures.ts";
import { openForm } from "./forms.ts";
import { stillHere } from "./late.ts";
import { WAYS } from "./pairing.ts";
import { acknowledge, tell } from "./report.ts";

const MODES: Record<ApprovalMode, string> = {
  strict: "Asks before every edit, and every command that may write.",
  normal: "Asks before destroying or publishing anything.",
  auto: "Never asks, and refuses to publish.",
};

const PLAN_FIRST = { value: "plan first", meaning: "One agent plans, and several build at once." };

const NEW_TASK_FORM = "new task";

export function composeTask(cockpit: Cockpit): void {
  compose(cockpit, (project) => ({
    id: NEW_TASK_FORM,
    title: `New task in ${project}`,
    fields,
    submit: (values) => start(cockpit, wishFrom(cockpit, values)),
  }));
}

export function composeQuestion(cockpit: Cockpit): void {
  const placeholder = "A question, or what to review; @ names a file";
  compose(cockpit, (project) => ({
    id: "new question",
    title: `Ask about ${project}, with your uncommitted changes`,
    fields: () => [
      { name: "goal", label: "Ask", initial: "", placeholder, kind: "words", takesImages: true },
    ],
    submit: ({ goal = "" }) => start(cockpit, { goal, mode: "question" }),
  }));
}

function compose(cockpit: Cockpit, formFor: (project: string) => Parameters<typeof openForm>[1]): void {
  const { project, noProject } = cockpit.store.getState();
  // The checkout and the config may have changed since they were last read.
  void refreshProject(cockpit);
  void refreshAgents(cockpit);
  // While the person writes, so that the task opens with the repository's map. It starts without one too.
  cockpit.client.request("index.status", { action: "start" }).catch(() => undefined);
  if (!project) return tell(cockpit, "error", noProject ?? "There is no project in this folder.");
  openForm(cockpit, formFor(project.name));
}

/** With a goal filled in. One that the person had begun goes into the history. */
export function composeTaskFor(cockpit: Cockpit, goal: string): void {
  noteUntyped(cockpit, goal);
  cockpit.store.setState(({ drafts, history }) => {
    const begun = drafts[NEW_TASK_FORM] ?? {};
    return {
      history: withLatest(history, unsentWords(begun)),
      drafts: { ...drafts, [NEW_TASK_FORM]: { ...begun, goal: { ...draftOf(goal), kind: "words" } } },
    };
  });
  composeTask(cockpit);
}

async function refreshAgents({ client, store }: Cockpit): Promise<void> {
  // Without the list, the task gets the default agent.
  const { agents } = await client.request("agents.list", {}).catch(() => ({ agents: [] }));
  store.setState({ agents: agents.map(({ name }) => name) });
}

function fields({ project, agents }: CockpitState): Field[] {
  if (!project) return [];
  const modes = ApprovalMode.options.map((value) => ({ value, meaning: MODES[value] }));
  const models = [...new Set([project.model, ...project.models])];
  const limit = limitsOf({ budget: {}, binding: project }).usd;
  const changes = `uncommitted changes in ${plural(project.uncommitted, "file")}`;
  const starts = [
    { value: "HEAD", meaning: `Starts from HEAD, without your ${changes}.` },
    { value: "include my changes", meaning: `Starts from HEAD plus a copy of your ${changes}.` },
  ];
  return [
    {
      name: "goal",
      label: "Goal",
      initial: "",
      placeholder: "What should the agent do? @ names a file",
      kind: "words",
      takesImages: true,
    },
    {
      name: "check",
      label: "Check",
      initial: project.check ?? "",
      placeholder: "None: the work is not verified",
    },
    { name: "approvals", label: "Approvals", initial: project.approvals, options: modes },
    {
      name: "model",
      label: "Model",
      initial: project.model,
      options: models.map((value) => ({ value, meaning: "" })),
    },
    {
      name: "budget",
      label: "Budget",
      initial: "",
      placeholder: `In dollars; by default ${limit ? dollars(limit) : "no limit"}`,
    },
    { name: "way", label: "Way", initial: "pairing", options: [...WAYS, PLAN_FIRST] },
    ...(agents.length > 1
      ? [
          {
            name: "agent",
            label: "Agent",
            initial: DEFAULT_AGENT,
            options: agents.map((value) => ({ value, meaning: "" })),
          },
        ]
      : []),
    ...(project.uncommitted > 0 ? [{ name: "base", label: "Start", initial: "HEAD", options: starts }] : []),
    { name: "from", label: "From", initial: "", placeholder: "HEAD; or a branch, #12 or a task" },
  ];
}

function wishFrom(cockpit: Cockpit, values: Record<string, string>): Params<"task.start"> {
  const { goal = "", check = "", approvals, model, base = "HEAD" } = values;
  const usd = amountIn(values.budget);
  const { project } = cockpit.store.getState();
  // What the person left alone is left to the config.
  return {
    goal,
    check: check === (project?.check ?? "") ? undefined : check.trim() || null,
    approvals: approvals === project?.approvals ? undefined : ApprovalMode.parse(approvals),
    model: model === project?.model ? undefined : model,
    budget: usd === null ? undefined : { usd },
    agent: values.agent === DEFAULT_AGENT ? undefined : values.agent,
    plan: values.way === PLAN_FIRST.value || undefined,
    mode: values.way === "pairing" ? "pairing" : undefined,
    from: values.from?.trim() || undefined,
    includeUncommitted: base !== "HEAD",
  };
}

async function start(cockpit: Cockpit, wish: Params<"task.start">): Promise<void> {
  const stayed = stillHere(cockpit);
  const outcome = await cockpit.client.request("task.start", {
    ...wish,
    ...enclosuresOf(cockpit, wish.goal),
  });
  if (stayed()) cockpit.store.setState((state) => ({ ...selecting(state, outcome.task.uid), inbox: false }));
  acknowledge(cockpit, outcome, `Started ${outcome.task.id}.`);
}

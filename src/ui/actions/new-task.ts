import { limitsOf } from "../../protocol/budget.ts";
import type { Params } from "../../protocol/commands.ts";
import { DEFAULT_AGENT } from "../../protocol/commands/agents.ts";
import { modelLabel } from "../../protocol/present/status.ts";
import { dollars, plural } from "../../protocol/text.ts";
import { ApprovalMode, isLooser } from "../../protocol/values.ts";
import type { ProjectView } from "../../protocol/views.ts";
import { refreshProject } from "../connection/engine.ts";
import { agentWithoutKey, nextStep } from "../render/welcome.ts";
import { activeForm, type Field, messageField } from "../state/dialogs.ts";
import { draftOf, textOf } from "../state/draft.ts";
import { type TaskChoices, unsentMessages, withLatest } from "../state/history.ts";
import { keyOf } from "../state/keymap.ts";
import { isOffPage } from "../state/places.ts";
import { withSelection } from "../state/selection.ts";
import type { Cockpit, CockpitState } from "../state/store.ts";
import { styled } from "../text/lines.ts";
import { type AgentChoice, agentFields, agentIn, providersFor, refreshAgents } from "./agent-fields.ts";
import { APPROVAL_MODE_OPTIONS } from "./approval-mode.ts";
import { attachmentsOf, chooseNext, markAsGenerated } from "./composer.ts";
import { type FormOptions, openForm } from "./dialogs.ts";
import { acknowledge, hint, showToast, trackScreen } from "./feedback.ts";
import { modelChange, modelFields, openKeyForm } from "./models.ts";
import { MODE_OPTIONS, parseAmount } from "./task.ts";
import { afterFirstUseNotice } from "./terminal.ts";

// The forms that start a task, and the first run's steps that lead up to them.

const PLAN_FIRST = { value: "plan first", meaning: "One agent plans, and several build at once." };
const TASK_MODE_OPTIONS = [...MODE_OPTIONS, PLAN_FIRST];
const ATTEMPTS_FIELD = {
  name: "attempts",
  label: "Attempts",
  placeholder: "1; or how many compete, or the names of rival agents",
};
const NEW_TASK_FORM = "new task";

export function openTaskForm(cockpit: Cockpit): void {
  openStartForm(cockpit, (project) => ({
    id: NEW_TASK_FORM,
    title: `New task in ${project}`,
    fields: taskFields,
    caption: (state) => ["", `${styled(keyOf(state, "dialog.mode"), "bold", "cyan")} ${nextTaskMode(state)}`],
    async submit(values) {
      const params = startParams(cockpit, values);
      await start(cockpit, params);
      rememberChoices(cockpit, params);
    },
  }));
}

export function isTaskForm(state: CockpitState): boolean {
  return activeForm(state)?.id === NEW_TASK_FORM;
}

/** The form always opens on pairing, so that one press always means hands-off. */
export function cycleTaskMode(cockpit: Cockpit): void {
  chooseNext(cockpit, "mode");
}

export function openQuestionForm(cockpit: Cockpit): void {
  openStartForm(cockpit, (project) => ({
    id: "new question",
    title: `Ask about ${project}, with your uncommitted changes`,
    fields: [messageField("goal", "Ask", "A question, or what to review; @ names a file")],
    submit: ({ goal = "" }) => start(cockpit, { goal, mode: "question" }),
  }));
}

/** Opens the form with a goal filled in. A goal that the person had begun moves into the history. */
export function openTaskFormWithGoal(cockpit: Cockpit, goal: string): void {
  markAsGenerated(cockpit, goal);
  cockpit.store.setState(({ drafts, history }) => {
    const begun = drafts[NEW_TASK_FORM] ?? {};
    return {
      history: withLatest(history, unsentMessages(begun)),
      drafts: { ...drafts, [NEW_TASK_FORM]: { ...begun, goal: { ...draftOf(goal), kind: "message" } } },
    };
  });
  openTaskForm(cockpit);
}

export async function examine(cockpit: Cockpit): Promise<void> {
  const [diagnosis] = await Promise.all([cockpit.host.onboarding.examine(), refreshProject(cockpit)]);
  cockpit.store.setState(({ firstRun }) => ({ firstRun: { ...firstRun, diagnosis } }));
}

export async function takeNextStep(cockpit: Cockpit): Promise<void> {
  const step = nextStep(cockpit.store.getState());
  if (step === "key") return openApiKeyForm(cockpit);
  if (step === "check") return openCheckForm(cockpit);
  if (step === "task") return openTaskForm(cockpit);
  await examine(cockpit);
  if (nextStep(cockpit.store.getState()) === "sandbox") hint(cockpit, "There is still no sandbox.");
}

export function openApiKeyForm(cockpit: Cockpit): void {
  openKeyForm(cockpit, () => examine(cockpit));
}

function openStartForm(cockpit: Cockpit, formFor: (project: string) => FormOptions): void {
  const { project, noProject } = cockpit.store.getState();
  // The checkout and the config may have changed since they were last read.
  void refreshProject(cockpit);
  void refreshAgents(cockpit);
  // Index while the person types, so that the task gets the repository's map. It can also start without one.
  cockpit.client.request("index.status", { action: "start" }).catch(() => undefined);
  if (!project) return showToast(cockpit, "error", noProject ?? "There is no project in this folder.");
  openForm(cockpit, formFor(project.name));
}

function taskFields(state: CockpitState): Field[] {
  const { project } = state;
  if (!project) return [];
  const limit = limitsOf({ budget: {}, binding: project }).usd;
  const chosen = carriedOver(state, project, limit);
  const initial = initialAgent(state);
  const { agent, entry, terminal } = agentIn(state, NEW_TASK_FORM, initial);
  const usual = entry?.on ?? project;
  // The last task's model was chosen for its agent.
  const last: TaskChoices = agent === initial.agent ? chosen : {};
  const model = { provider: last.provider ?? usual.provider, model: last.model ?? usual.model };
  const providers = providersFor(entry, [usual.provider, ...project.providersWithKeys]);
  const changes = `uncommitted changes in ${plural(project.uncommitted, "file")}`;
  const starts = [
    { value: "HEAD", meaning: `Starts from HEAD, without your ${changes}.` },
    { value: "include my changes", meaning: `Starts from HEAD plus a copy of your ${changes}.` },
  ];
  return [
    messageField("goal", "Goal", "What should the agent do? @ names a file"),
    {
      name: "check",
      label: "Check",
      initial: project.check ?? "",
      placeholder: "None: the work is not verified",
    },
    ...agentFields(state, NEW_TASK_FORM, initial),
    // In its own interface, an agent chooses these itself.
    ...(terminal
      ? []
      : [
          {
            name: "approvals",
            label: "Approvals",
            initial: chosen.approvals,
            options: APPROVAL_MODE_OPTIONS,
          },
          ...modelFields(state, NEW_TASK_FORM, model, providers),
          {
            name: "budget",
            label: "Budget",
            initial: String(chosen.usd ?? ""),
            placeholder: `In dollars; by default ${limit ? dollars(limit) : "no limit"}`,
          },
        ]),
    ...(terminal ? [] : [{ name: "mode", label: "Mode", initial: "pairing", options: TASK_MODE_OPTIONS }]),
    ...(project.uncommitted > 0 ? [{ name: "base", label: "Start", initial: "HEAD", options: starts }] : []),
    {
      name: "from",
      label: "From",
      placeholder: "HEAD; or a branch, #12 or a task. Also read: +branch +../repo",
    },
    ...(chosenMode(state) === "hands-off" && !terminal ? [ATTEMPTS_FIELD] : []),
  ];
}

function chosenMode({ drafts }: CockpitState): string {
  const draft = drafts[NEW_TASK_FORM]?.mode;
  return draft ? textOf(draft) : "pairing";
}

function nextTaskMode(state: CockpitState): string {
  const at = TASK_MODE_OPTIONS.findIndex(({ value }) => value === chosenMode(state));
  return TASK_MODE_OPTIONS[(at + 1) % TASK_MODE_OPTIONS.length]?.value ?? "";
}

/** A check and a place to start belong to one goal, so they are not among these. */
function rememberChoices({ store }: Cockpit, params: Params<"task.start">): void {
  const { approvals, provider, model, budget, agent } = params;
  const { project, taskChoices } = store.getState();
  if (!project) return;
  const chosen = { approvals, provider, model, configured: modelLabel(project), usd: budget?.usd, agent };
  store.setState({ taskChoices: { ...taskChoices, [project.root]: chosen } });
}

/** The last task's choices, but none that asks less or spends more than the config, or that no longer applies. */
function carriedOver({ taskChoices }: CockpitState, project: ProjectView, limit = Infinity): TaskChoices {
  const last = taskChoices[project.root] ?? {};
  const { approvals = project.approvals, provider, model, usd } = last;
  const hasKey = !provider || provider === project.provider || project.providersWithKeys.includes(provider);
  return {
    approvals: isLooser(approvals, project.approvals) ? project.approvals : approvals,
    ...(hasKey && last.configured === modelLabel(project) && { provider, model }),
    usd: usd !== undefined && usd <= limit ? usd : undefined,
  };
}

/** The last task's. Its own interface goes without approvals and budgets, so that is chosen each time. */
function initialAgent(state: CockpitState): AgentChoice {
  const { taskChoices, project, agents } = state;
  const keyless = agentWithoutKey(state);
  if (keyless) return keyless;
  const last = taskChoices[project?.root ?? ""]?.agent;
  return { agent: agents.find(({ name }) => name === last)?.name ?? DEFAULT_AGENT, terminal: false };
}

function startParams(cockpit: Cockpit, values: Record<string, string>): Params<"task.start"> {
  const { goal = "", check = "", approvals, mode = "pairing", base = "HEAD" } = values;
  const usd = parseAmount(values.budget);
  const state = cockpit.store.getState();
  const { project } = state;
  const { agent: name, entry, terminal, signIn } = agentIn(state, NEW_TASK_FORM, initialAgent(state));
  const agent = name === DEFAULT_AGENT ? undefined : name;
  const usual = entry?.on ?? project;
  const change = usual && !terminal ? modelChange(values, usual) : {};
  // A named agent may have a provider of its own, and the model was chosen among this one's.
  if (agent && change.model) change.provider ??= usual?.provider;
  // Unchanged fields are not sent, so that the config decides them.
  return {
    goal,
    check: check === (project?.check ?? "") ? undefined : check.trim() || null,
    approvals: terminal || approvals === project?.approvals ? undefined : ApprovalMode.parse(approvals),
    ...change,
    budget: usd === null ? undefined : { usd },
    agent,
    terminal: terminal || undefined,
    signIn: signIn || undefined,
    plan: mode === PLAN_FIRST.value || undefined,
    mode: mode === "pairing" ? mode : undefined,
    ...(mode === "hands-off" && rivalsIn(values.attempts ?? "", name)),
    ...sourcesIn(values.from ?? ""),
    includeUncommitted: base !== "HEAD",
  };
}

/** The Attempts field: a number, agents that compete with `agent`, or both. */
function rivalsIn(field: string, agent: string): Pick<Params<"task.start">, "attempts" | "agents"> {
  const words = field.split(/[\s,]+/).filter(Boolean);
  const count = words.find((word) => /^-?\d/.test(word));
  const rivals = words.filter((word) => word !== count);
  return {
    ...(count && { attempts: Number(count) }),
    ...(rivals.length > 0 && { agents: [agent, ...rivals] }),
  };
}

/** The From field: a place to start, and after each `+` a branch or a repository's folder to read. */
export function sourcesIn(
  field: string,
): Pick<Params<"task.start">, "from" | "readBranches" | "readRepositories"> {
  const [from, ...more] = field.split(/(?:^|\s)\+/).map((part) => part.trim());
  // No branch's name can start like this.
  const folders = more.filter((part) => /^[./~]/.test(part));
  const branches = more.filter((part) => !folders.includes(part));
  return {
    from: from || undefined,
    ...(branches.length > 0 && { readBranches: branches }),
    ...(folders.length > 0 && { readRepositories: folders }),
  };
}

async function start(cockpit: Cockpit, params: Params<"task.start">): Promise<void> {
  const stayed = trackScreen(cockpit);
  const attachments = attachmentsOf(cockpit, params.goal);
  const outcome = await afterFirstUseNotice(cockpit, params, () =>
    cockpit.client.request("task.start", { ...params, ...attachments }),
  );
  const { id, uid } = outcome.task;
  // Turning to its page would hide the tasks that are at work.
  const isElsewhere = isOffPage(cockpit.store.getState(), uid);
  if (stayed() && !isElsewhere)
    cockpit.store.setState((state) => ({ ...withSelection(state, uid), inbox: false }));
  acknowledge(cockpit, outcome, `Started ${id}${isElsewhere ? ", on another page" : ""}.`);
}

function openCheckForm(cockpit: Cockpit): void {
  const { project } = cockpit.store.getState();
  if (!project) return;
  const shown = { check: project.check ?? "", day: String(project.budgets.day.usd ?? "") };
  openForm(cockpit, {
    id: "check",
    title: "What passes when work is done? A change is saved in agent.config.json",
    fields: [
      { name: "check", label: "Check", initial: shown.check, placeholder: "A command such as: make test" },
      { name: "day", label: "Dollars a day", initial: shown.day, placeholder: "No limit" },
    ],
    async submit({ check = "", day }) {
      if (day !== shown.day)
        await cockpit.client.request("budget.day", { change: { usd: parseAmount(day) } });
      if (check !== shown.check) cockpit.host.onboarding.saveCheck(project.root, check.trim() || null);
      await refreshProject(cockpit);
      cockpit.store.setState(({ firstRun }) => ({ firstRun: { ...firstRun, checkChosen: true } }));
    },
  });
}

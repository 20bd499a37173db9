import type { BoundModel } from "../../protocol/models.ts";
import { usableServers } from "../services/mcp/servers.ts";
import { type Access, accessTo } from "../services/model/access.ts";
import { recallHeaders, wishesOf } from "../services/model/bind.ts";
import { keptPrograms } from "../services/programs/kept.ts";
import { settingsAt } from "../services/settings.ts";
import { proposeNote, question, withdrawals } from "../workspace/approvals.ts";
import { budgetProblem } from "../workspace/budgets.ts";
import { decideHost, decideKnownHost } from "../workspace/network.ts";
import { forgetNote, notesOf, writeNote } from "../workspace/notes.ts";
import { keysOf } from "../workspace/sandbox-inputs.ts";
import { underQuotas } from "../workspace/shell-commands.ts";
import type { TaskHandle } from "../workspace/task-handle.ts";
import { authorize, type ProposeEnvironment } from "./authorize.ts";
import { pauseAtLimit } from "./limits.ts";
import type { RuntimeContext } from "./runtime.ts";

/** The one place where a task's handle is narrowed to what its agent may use. */
export function createRuntimeContext(
  handle: TaskHandle,
  briefing: () => Promise<string[]>,
  propose: ProposeEnvironment,
  wake: () => void,
): RuntimeContext {
  return {
    get task() {
      return handle.task;
    },
    get root() {
      return handle.root;
    },
    get project() {
      return handle.project;
    },
    get execution() {
      return handle.execution;
    },
    get session() {
      return handle.session;
    },
    get role() {
      return handle.role;
    },
    get setup() {
      return handle.setup;
    },
    get policy() {
      return handle.policy;
    },
    get environment() {
      return handle.environment;
    },
    get ids() {
      return handle.ids;
    },
    get sessionIds() {
      return handle.sessionIds;
    },
    store: handle.store,
    workspace: handle.workspace,
    retries: handle.retries,
    notes: {
      list: () => notesOf(handle),
      write: (note) => writeNote(handle, note),
      forget: (id) => forgetNote(handle, id),
      propose: (scope, note) => proposeNote(handle, scope, note),
    },
    briefing,
    toolServers: async () =>
      handle.task.eval
        ? []
        : usableServers(await settingsAt(handle, handle.project.root, handle.environment)),
    authorize: (request, signal) => authorize(handle, request, propose, signal),
    authorizeHost: ({ host, port }, network, signal, cause) =>
      decideHost(handle, network, host, port, signal, cause),
    authorizeKnownHost: ({ host, port }, network) => decideKnownHost(handle, network, host, port),
    underQuotas: (sandbox, signal, run) => underQuotas(handle, sandbox, signal, run),
    budgetProblem: () => budgetProblem(handle),
    accessTo: (model) => accessOf(handle, model),
    modelKeys: () => keysOf(handle),
    mask: (text) => handle.secrets.mask(text),
    record: (...events) => handle.journal.append(...events),
    message: (text) => handle.message(text),
    finding: (text) => handle.finding(text),
    question: (subject, reason) => question(handle, { kind: "question", subject, detail: null, reason }),
    withdrawals: () =>
      withdrawals(
        handle,
        handle.approvals.filter(({ call }) => call !== null),
      ),
    closingSession: (cause) => handle.closingSession(cause),
    pauseFor: (problem) => handle.pauseFor(problem),
    pauseAtLimit: (problem) => pauseAtLimit(handle, problem),
    hold: (reason) => handle.hold(reason),
    wake,
    progress: (line) => handle.sandboxes.live.progress(handle.task.id, line),
    programs: keptPrograms(handle.folders.state),
  };
}

function accessOf(handle: TaskHandle, model: BoundModel): Promise<Access> {
  const { environment: env, project, task } = handle;
  return accessTo(handle, model, env, async () => {
    const { model: settings } = await settingsAt(handle, project.root, env);
    recallHeaders(
      handle,
      { env, settings, agent: task.binding.agent, ...wishesOf(task.binding.model) },
      model,
    );
  });
}

import { addressesIn } from "../../../protocol/attachments.ts";
import { BUDGET_UNITS } from "../../../protocol/budget.ts";
import { type CommandName, COMMANDS } from "../../../protocol/commands.ts";
import { clientEnv, hostEnv } from "../../../protocol/environment.ts";
import { Failure, UsageError } from "../../../protocol/failure.ts";
import { modelsOf } from "../../../protocol/models.ts";
import { raisedBudget } from "../../../protocol/present/actions.ts";
import { offeredSuccessors } from "../../../protocol/present/handover.ts";
import {
  PROVIDER_NAMES,
  type ProviderName,
  PROVIDERS,
  providersWithKeys,
} from "../../../protocol/providers.ts";
import type { TaskOutcome } from "../../../protocol/views.ts";
import { holderOf, isSameAddress, withoutLogin } from "../../services/model/access.ts";
import { fingerprintOf, type Keyring, MissingKey, withOpenAiKey } from "../../services/model/keyring.ts";
import { pick } from "../../tasks/pick.ts";
import { steer, viewOf } from "../../tasks/handlers.ts";
import { createTask } from "../../tasks/create.ts";
import type { Caller, Job } from "../../tasks/job.ts";
import { finish } from "../../tasks/modes.ts";
import { resume, say } from "../../tasks/steering.ts";
import { type Access, checked, type Connection, type ServerHandlers } from "../connection.ts";
import { CLIENT_HANDLERS } from "../handlers/client.ts";
import { DIFF_HANDLERS } from "../handlers/diff.ts";
import { INSPECTION_HANDLERS } from "../handlers/inspection.ts";
import { SPENDING_HANDLERS } from "../handlers/spending.ts";
import { TASK_HANDLERS } from "../handlers/tasks.ts";
import type { StoredShell } from "./devices.ts";

// What a paired device may do. It brings no environment variables, so it acts with those of the shell that
// turned the page on, or of the task that it names.

/** The commands that a phone may use just as any other client does. */
const UNRESTRICTED = new Set<CommandName>([
  "subscribe",
  "panes.watch",
  "task.show",
  "task.memory",
  "task.diff",
  "diff.files",
  "diff.patches",
  "task.drift",
  "task.overlaps",
  "task.interrupt",
  "task.pause",
  "task.cancel",
  "task.accept",
  "approval.answer",
]);

type Variables = Record<string, string>;

/** Gives the commands that a phone may use. A new command is refused until it is listed in this file. */
export function phoneAccess(device: string, environment: () => Variables, mayAskNow: () => boolean): Access {
  const { "remote.start": start, "remote.say": sendMessage } = deviceHandlers(environment);
  const core: Partial<ServerHandlers> = {
    ...CLIENT_HANDLERS,
    ...TASK_HANDLERS,
    ...INSPECTION_HANDLERS,
    ...DIFF_HANDLERS,
  };
  const restricted: Partial<ServerHandlers> = {
    // The page's own folder, variables and channel are ignored.
    hello: ({ protocol }, connection) =>
      CLIENT_HANDLERS.hello(
        { protocol, channel: `phone ${device}`, cwd: "/", env: hostEnv(environment()) },
        connection,
      ),
    "task.log": (params, connection) =>
      INSPECTION_HANDLERS["task.log"]({ ...params, wait: false }, connection),
    "remote.start": start,
    "task.say": sendMessage,
    // One step, and only once the last is spent: a stolen phone gets no more than by starting another task.
    async "budget.task"({ task, change }, connection) {
      const job = await connection.job(task);
      const step = raisedBudget(job.task, job.journal.state) ?? {};
      if (BUDGET_UNITS.some((unit) => change[unit] !== undefined && change[unit] !== step[unit]))
        throw new UsageError(
          "A phone may only raise a budget that is used up, by one step. Set another at the desk.",
        );
      return SPENDING_HANDLERS["budget.task"]({ task: job.task.id, change }, connection);
    },
    async "task.pick"({ task, attempt }, connection) {
      const job = await connection.job((await connection.job(task)).root.id);
      const caller = { ...connection.caller, cwd: job.project.root, env: job.environment };
      return {
        ...(await pick(job, attempt, connection.engine.scheduler, caller)),
        task: connection.view(job),
      };
    },
    "task.finish": ({ task }, connection) => steerAsBound(connection, task, finish),
    async "task.resume"({ task, check, model, provider, agent, terminal, approvals }, connection) {
      if (check !== undefined) throw new UsageError("A phone may not change a check. Do that at the desk.");
      const { task: named, journal } = await connection.job(task);
      const offer = offeredSuccessors(journal.state, named).find(
        (one) => one.agent === agent && one.provider === provider,
      );
      if (model !== undefined || (provider !== undefined && !offer))
        throw new UsageError("A phone may not change the model. Do that at the desk.");
      if ((agent !== undefined && !offer) || terminal || approvals)
        throw new UsageError(
          "A phone may hand a task over only as offered at a usage limit. Do that at the desk.",
        );
      return steerAsBound(connection, task, (job, caller) => resume(job, { ...offer }, caller));
    },
  };
  return (command) => {
    if (!mayAskNow()) throw new Failure("Too many requests. Try again in a moment.");
    const handler = (UNRESTRICTED.has(command) ? core : restricted)[command];
    if (!handler) throw new UsageError(`A phone may not use "${command}". Do that at the desk.`);
    return handler;
  };
}

export function deviceHandlers(
  environment: () => Variables,
): Pick<ServerHandlers, "remote.start" | "remote.say"> {
  return {
    async "remote.start"({ project, goal, plan }, { engine, caller: { actor } }) {
      const cwd = Object.values(engine.journal.state.projects).find(({ id }) => id === project)?.root;
      if (cwd === undefined)
        throw new UsageError("There is no such project. Run `pitwall remote` in its checkout.");
      const params = checked(COMMANDS["task.start"], { goal, plan, addresses: addressesIn(goal) });
      const env = environment();
      const { job, notices } = await createTask(engine, engine.scheduler, { actor, cwd, env }, params).catch(
        explainNoKey("remote"),
      );
      return { task: viewOf(job), notices };
    },

    "remote.say"(params, connection) {
      const { task, text } = checked(COMMANDS["task.say"], params);
      return steerAsBound(connection, task, (job, caller) =>
        say(job, text, caller, { addresses: addressesIn(text) }),
      );
    },
  };
}

/** Continues a task with the same key, model address, backend and variables. */
function steerAsBound(
  connection: Connection,
  task: string,
  act: (job: Job, caller: Caller) => Promise<string[]>,
): Promise<TaskOutcome> {
  const { actor } = connection.caller;
  return steer(connection, task, (job) =>
    act(job, { actor, cwd: job.project.root, env: environmentOf(job) }),
  ).catch(explainNoKey("status"));
}

/** The usual advice, to set a variable, is of no use away from a shell. */
function explainNoKey(command: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof MissingKey)) throw error;
    throw new Failure(
      `The engine does not hold the API key. At the desk, run \`pitwall ${command}\` in a shell that has it, or set model.keyCommand.`,
    );
  };
}

export function environmentOf({ environment, root: { binding }, keyring }: Job): Variables {
  const models = modelsOf(binding.model);
  // Without the task's own credentials, a cloud's library would use the default account's.
  if (
    models.some(
      (model) =>
        PROVIDERS[model.provider].keyless && !model.keyCommand && !holderOf(keyring, model, environment),
    )
  )
    throw new MissingKey("The engine has restarted.");
  const addresses = models
    .filter(({ ownAddress }) => !ownAddress)
    .map(({ provider, baseUrl }) => [PROVIDERS[provider].address, baseUrl ?? ""] as const);
  return clientEnv({
    ...withoutHost(environment),
    ...binding.sandbox.hostEnv,
    ...withLogins(Object.fromEntries(addresses), environment),
    PITWALL_SANDBOX: binding.sandbox.backend,
    PITWALL_IMAGE: environment.PITWALL_IMAGE === binding.sandbox.image ? binding.sandbox.image : "",
  });
}

const ADDRESSES = PROVIDER_NAMES.map((provider) => PROVIDERS[provider].address);

/** The shell is known by its credentials for `provider`, the configured one, and never by a stray key. */
export function storableShell(env: Variables, provider: ProviderName): StoredShell {
  const { variables } = PROVIDERS[provider];
  const keyed = withOpenAiKey(env);
  const names = ["PITWALL_SANDBOX", "PITWALL_IMAGE", ...ADDRESSES, ...variables];
  return {
    variables: {
      ...hostEnv(env),
      ...Object.fromEntries(names.map((name) => [name, withoutLogin(env[name] ?? "")])),
    },
    keyFingerprint: providersWithKeys(keyed).includes(provider) ? fingerprintOf(provider, keyed) : null,
  };
}

/** After a restart, any shell with the same key supplies the variables, except those that decide where work runs. */
export function restoredEnvironment({ variables, keyFingerprint }: StoredShell, keyring: Keyring): Variables {
  const holder = keyring.environmentWith(keyFingerprint ?? "") ?? {};
  return clientEnv({ ...withoutHost(holder), ...withLogins(variables, holder) });
}

/** A stored address has no login. The shell's has, if it is the same address. */
function withLogins(stored: Variables, shell: Variables): Variables {
  const same = ADDRESSES.filter((name) => stored[name] && isSameAddress(stored[name], shell[name] ?? null));
  return { ...stored, ...Object.fromEntries(same.map((name) => [name, shell[name] ?? ""])) };
}

function withoutHost(env: Variables): Variables {
  const host = hostEnv(env);
  return Object.fromEntries(Object.entries(env).filter(([name]) => !(name in host)));
}

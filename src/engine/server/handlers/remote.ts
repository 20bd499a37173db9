import { addressesIn } from "../../../protocol/attachments.ts";
import { COMMANDS } from "../../../protocol/commands.ts";
import { Failure } from "../../../protocol/failure.ts";
import { sendTestNotification } from "../../features/notify/notifier.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { createTask } from "../../tasks/create.ts";
import { registerProject } from "../../tasks/projects.ts";
import { say } from "../../tasks/steering.ts";
import { checked, type Handlers } from "../connection.ts";
import { callerFor, explainNoKey } from "../phone/environment.ts";
import { steer, viewOf } from "./on-task.ts";

export const REMOTE_HANDLERS = {
  async "remote.on"({ address, name = null }, { engine, remote, caller }) {
    const pairing = await remote.turnOn(address, name, caller.env);
    // So that a phone can start this project's first task.
    const root = await findRoot(caller.cwd).catch(() => null);
    if (root !== null) registerProject(engine.journal, root);
    return pairing;
  },

  async "remote.off"(_params, { remote }) {
    await remote.turnOff();
    return remote.status;
  },

  "remote.status": (_params, { remote }) => remote.status,

  "remote.revoke"({ device }, { remote }) {
    remote.revoke(device);
    return remote.status;
  },

  async "remote.start"({ project, goal, plan }, { engine, remote, caller: { actor } }) {
    const cwd = Object.values(engine.journal.state.projects).find(({ id }) => id === project)?.root;
    if (cwd === undefined)
      throw new Failure("usage", "There is no such project. Run `pitwall remote` in its checkout.");
    const params = checked(COMMANDS["task.start"], { goal, plan, addresses: addressesIn(goal) });
    const env = remote.environment;
    const { job, notices } = await createTask(engine, engine.scheduler, { actor, cwd, env }, params).catch(
      explainNoKey("remote"),
    );
    return { task: viewOf(job), notices };
  },

  "remote.say"(params, connection) {
    const { task, text } = checked(COMMANDS["task.say"], params);
    return steer(connection, task, (job) =>
      say(job, text, callerFor(job, connection.caller.actor), { addresses: addressesIn(text) }).catch(
        explainNoKey("status"),
      ),
    );
  },

  "notify.test": (_params, { engine, remote }) => sendTestNotification(engine, remote),
} satisfies Partial<Handlers>;

import { Failure } from "../../../protocol/failure.ts";
import { attachShell } from "../../tasks/attach.ts";
import type { Handlers } from "../connection.ts";
import { viewOf } from "./on-task.ts";

export const SHELL_HANDLERS = {
  async "shell.attach"({ task, ...size }, connection) {
    if (connection.shell) throw new Failure("usage", "This connection already holds a shell.");
    const found = connection.job(task);
    // Set at once, so that keys which arrive early wait for the shell, and a client that leaves hands it back.
    const shell = found.then((job) =>
      attachShell(job, size, connection.caller.actor, (text) => connection.push("terminal", text)),
    );
    connection.shell = shell;
    const { lost } = await shell.catch((error: unknown) => {
      connection.shell = undefined;
      throw error;
    });
    lost
      .then(async () => {
        if (connection.shell !== shell) return;
        connection.push("detached", "The sandbox stopped.");
        await connection.handBack();
      })
      .catch((error: unknown) => console.error("Could not hand a shell back:", error));
    return viewOf(await found);
  },

  async "shell.input"({ keys }, { shell }) {
    (await shell)?.write(keys);
    return null;
  },

  async "shell.resize"(size, { shell }) {
    (await shell)?.resize(size);
    return null;
  },

  async "shell.detach"(_params, connection) {
    await connection.handBack();
    return null;
  },
} satisfies Partial<Handlers>;

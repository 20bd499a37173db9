import { agentNameOf } from "../../../protocol/hosted.ts";
import { firstUseNotice, terminalOf } from "../../../protocol/terminal.ts";
import { chooseAgent } from "../../services/agents.ts";
import { settingsAt } from "../../services/settings.ts";
import { rootFor } from "../../tasks/handlers.ts";
import { signOut } from "../../tasks/terminal.ts";
import type { ServerHandlers } from "../connection.ts";

// Commands about agents that show their own interface.

export const TERMINAL_HANDLERS = {
  async "terminal.notice"({ agent: named, task }, connection) {
    const { engine, caller } = connection;
    const root = await rootFor(connection, task);
    const own = task === undefined ? undefined : agentNameOf((await connection.job(task)).root.binding);
    const { agentTrust } = await settingsAt(engine, root, caller.env);
    const terminal = terminalOf({
      agent: chooseAgent(engine, root, { agent: named ?? own, terminal: true }, agentTrust),
    });
    return terminal && firstUseNotice(engine.journal.state, terminal.name);
  },

  "terminal.signOut": ({ agent }, { engine, caller }) => signOut(engine, agent, caller),
} satisfies Partial<ServerHandlers>;

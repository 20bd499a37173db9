import { homeOf } from "../../base/config/file.ts";
import { findCommands } from "../../services/custom-commands.ts";
import { findRoot } from "../../services/git/checkout.ts";
import type { Handlers } from "../connection.ts";
import { rootFor } from "./on-task.ts";

export const HABIT_HANDLERS = {
  async "commands.list"({ task }, connection) {
    const { engine, caller } = connection;
    const root = await rootFor(connection, task);
    const { commands, skipped } = await findCommands(engine.folders.config, root, homeOf(caller.env));
    return {
      commands: commands.map(({ name, description, hint, file }) => ({ name, description, hint, file })),
      skipped,
    };
  },

  async "claude-code.import"({ apply }, { engine, caller }) {
    const { planTakeover } = await import("../../features/claude-code/take-over.ts");
    const plan = await planTakeover(engine.folders.config, await findRoot(caller.cwd), caller.env);
    return apply ? plan.apply() : plan.offered;
  },
} satisfies Partial<Handlers>;

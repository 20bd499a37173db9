import type { Folders } from "../../base/folders.ts";
import { findRoot } from "../../services/git/checkout.ts";
import type { Handlers } from "../../tasks/commands.ts";

export function claudeCodeHandlers(folders: Folders): Pick<Handlers, "claude-code.import"> {
  return {
    async "claude-code.import"({ apply }, { caller }) {
      const { planImport } = await import("./import.ts");
      const plan = await planImport(folders.config, await findRoot(caller.cwd), caller.env);
      return apply ? plan.apply() : plan.offered;
    },
  };
}

import type { Command } from "commander";
import type { DisplayFlags } from "../actions/cockpit.ts";
import { examples, JSON_OPTION, type JsonOption } from "../shared/output.ts";
import { withDisplayFlags } from "./cockpit.ts";

export function demo(program: Command): void {
  withDisplayFlags(program.command("demo"))
    .description("see agents fix three bugs and build a planned feature, on a scripted model")
    .addHelpText(...examples("pitwall demo"))
    .option(...JSON_OPTION)
    .action(async (options: JsonOption & DisplayFlags) => {
      const { runDemo } = await import("../actions/demo.ts");
      await runDemo(options);
    });
}

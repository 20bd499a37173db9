import type { Command } from "commander";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption } from "../output.ts";
import type { DisplayFlags } from "../cockpit/open.ts";
import { withDisplayFlags } from "./cockpit.ts";

export function demo(program: Command): void {
  withDisplayFlags(program.command("demo"))
    .description("see agents fix three bugs and build a planned feature, on a scripted model")
    .addHelpText(...examples("pitwall demo"))
    .option(...JSON_OPTION)
    .action(async (options: JsonOption & DisplayFlags) => {
      const { runDemo } = await import("../demo/run-demo.ts");
      await runDemo(options);
    });
}

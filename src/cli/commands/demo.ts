import type { DisplayFlags } from "../actions/cockpit.ts";
import { defineCommand } from "../shared/command.ts";
import { DISPLAY_OPTIONS } from "./cockpit.ts";

export const demo = defineCommand<DisplayFlags>({
  description: "see agents fix three bugs and build a planned feature, on a scripted model",
  examples: ["pitwall demo"],
  options: DISPLAY_OPTIONS,
  async run(options) {
    const { runDemo } = await import("../actions/demo.ts");
    await runDemo(options);
  },
});

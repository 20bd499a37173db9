import type { DoctorOptions } from "../actions/doctor.ts";
import { MODEL_OPTIONS } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { EXIT, print, styled } from "../shared/output.ts";

const MARKS = { ok: ["ok  ", "green"], note: ["note", "yellow"], problem: ["FAIL", "red"] } as const;

export const doctor = defineCommand<DoctorOptions & { report?: boolean }>({
  description: "check git, the config, the keys and the sandbox",
  examples: ["pitwall doctor", "pitwall doctor --live", "pitwall doctor --report"],
  options: {
    "--live": "have each configured model call a tool, in one small paid request",
    ...MODEL_OPTIONS,
    "--report": "for a bug report: add versions, stores and engine errors; hide secrets and your home",
  },
  async run(options) {
    const { diagnose } = await import("../actions/doctor.ts");
    let checks = await diagnose(process.cwd(), process.env, "trial", options);
    if (options.report)
      checks = await (await import("../actions/bug-report.ts")).bugReport(checks, process.env);
    const ok = checks.every(({ status }) => status !== "problem");
    print(options, { ok, checks }, () =>
      checks.map(({ name, status, detail }) => {
        const [mark, style] = MARKS[status];
        return `${styled(mark, style)}  ${name.padEnd(11)} ${styled(detail.replaceAll("\n", `\n${" ".repeat(18)}`))}`;
      }),
    );
    process.exitCode = ok ? EXIT.ok : EXIT.failed;
  },
});

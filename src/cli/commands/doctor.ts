import type { Command } from "commander";
import { examples, EXIT, JSON_OPTION, type JsonOption, print, styled } from "../shared/output.ts";

const MARKS = { ok: ["ok  ", "green"], note: ["note", "yellow"], problem: ["FAIL", "red"] } as const;

export function doctor(program: Command): void {
  program
    .command("doctor")
    .description("check git, the config, the key and the sandbox")
    .addHelpText(...examples("pitwall doctor", "pitwall doctor --report"))
    .option(
      "--report",
      "for a bug report: add versions, stores and engine errors; hide secrets and your home",
    )
    .option(...JSON_OPTION)
    .action(async (options: JsonOption & { report?: boolean }) => {
      const { diagnose } = await import("../actions/doctor.ts");
      let checks = await diagnose(process.cwd(), process.env, "trial");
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
    });
}

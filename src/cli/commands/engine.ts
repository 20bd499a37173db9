import type { Command } from "commander";
import { connectIfRunning } from "../connect.ts";
import { JSON_OPTION, type JsonOption, print } from "../output.ts";

export function engine(program: Command): void {
  const command = program.command("engine").description("see or stop the background engine");

  command
    .command("status")
    .description("say whether the engine runs, without starting it")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      const session = await connectIfRunning();
      session?.client.close();
      const pid = session?.engine.pid ?? null;
      print(options, { running: pid !== null, pid }, () => [
        pid === null ? "The engine is not running." : `The engine is running, as process ${pid}.`,
      ]);
    });

  command
    .command("stdio")
    .description("speak the engine's protocol on standard input and output; --host runs this over SSH")
    .option("--no-start", "only if the engine is running")
    .action(async ({ start }: { start: boolean }) => (await import("../server/bridge.ts")).bridge(start));

  command
    .command("stop")
    .description("pause what runs, stop every sandbox, and exit")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      const session = await connectIfRunning();
      await session?.client.request("engine.stop", {});
      await session?.client.closed;
      print(options, { running: false, pid: null }, () => [
        session ? "The engine has stopped." : "The engine was not running.",
      ]);
    });
}

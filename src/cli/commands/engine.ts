import { locateFolders } from "../../engine/base/folders.ts";
import { defineCommand } from "../shared/command.ts";
import { connect, connectIfRunning } from "../shared/connect.ts";
import { print, printReport } from "../shared/output.ts";

export const engine = defineCommand({
  description: "see or stop the background engine, or repair its store",
  examples: [
    "pitwall engine status",
    "pitwall engine stop",
    "pitwall engine repair",
    "pitwall engine stdio --no-start",
  ],
  subcommands: {
    status: defineCommand({
      description: "say whether the engine runs, without starting it",
      async run(options) {
        const running = await connectIfRunning();
        running?.client.close();
        const pid = running?.engine.pid ?? null;
        print(options, { running: pid !== null, pid }, () => [
          pid === null ? "The engine is not running." : `The engine is running, as process ${pid}.`,
        ]);
      },
    }),

    stdio: defineCommand<{ start: boolean }>({
      description: "speak the engine's protocol on standard input and output; --host runs this over SSH",
      options: { "--no-start": "only if the engine is running" },
      json: false,
      async run({ start }) {
        const { bridge } = await import("../ssh/bridge.ts");
        await bridge(start ? await connect() : (await connectIfRunning())?.client);
      },
    }),

    stop: defineCommand({
      description: "pause what runs, stop every sandbox, and exit",
      async run(options) {
        const wasRunning = await stopEngine();
        print(options, { running: false, pid: null }, () => [
          wasRunning ? "The engine has stopped." : "The engine was not running.",
        ]);
      },
    }),

    repair: defineCommand({
      description: "stop the engine, set damaged databases aside, and keep all that can be read of them",
      async run(options) {
        await stopEngine();
        const { repairStore } = await import("../../engine/features/repair/repair.ts");
        const { Warehouse } = await import("../../engine/features/lineage/warehouse/warehouse.ts");
        const { TABLE_NAMES } = await import("../../engine/features/lineage/warehouse/tables.ts");
        const warehouse = { tables: TABLE_NAMES, create: (file: string) => new Warehouse(file) };
        printReport(options, repairStore(locateFolders(process.env).state, warehouse), (repairs) =>
          repairs.length === 0
            ? ["Nothing is damaged."]
            : repairs.map(
                ({ file, keptAs, outcome }) => `${file} was damaged, and is kept as ${keptAs}.\n${outcome}`,
              ),
        );
      },
    }),
  },
});

/** False when none was running. */
async function stopEngine(): Promise<boolean> {
  const running = await connectIfRunning();
  await running?.client.request("engine.stop", {});
  await running?.client.closed;
  return running !== null;
}

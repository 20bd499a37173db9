import { Failure } from "../../../protocol/failure.ts";
import { sync } from "../../features/lineage/warehouse/sync.ts";
import { serverOf, teamUrl } from "../../features/lineage/warehouse/team.ts";
import type { Handlers } from "../connection.ts";

export const WAREHOUSE_HANDLERS = {
  "warehouse.refresh": async (_params, { engine }) => ({ file: (await engine.lineage.current()).file }),

  async "warehouse.sync"(_params, { engine, caller: { env } }) {
    const url = teamUrl(engine.folders, env);
    if (url === null) {
      throw new Failure(
        "usage",
        `There is no team warehouse. Set PITWALL_WAREHOUSE, or warehouse.url in ${engine.folders.config}, to a postgres:// address.`,
      );
    }
    return { server: serverOf(url), rows: await sync(await engine.lineage.current(), url, env) };
  },

  "warehouse.prune"(params, { engine: { lineage, folders } }) {
    const days = params.days ?? lineage.retentionDays;
    if (days !== null) return lineage.prune(days);
    throw new Failure(
      "usage",
      `Say what to keep: give --days, or set warehouse.retentionDays in ${folders.config}.`,
    );
  },

  async "warehouse.export"(params, { engine, caller }) {
    const { exportSpans } = await import("../../features/lineage/warehouse/export.ts");
    return exportSpans(await engine.lineage.current(), params, caller.env);
  },
} satisfies Partial<Handlers>;

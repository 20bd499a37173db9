import { z } from "zod";

export const PostgresUrl = z.string().regex(/^postgres(ql)?:\/\/\S*$/, "Expected a postgres:// address");

/** Read from the person's own config only, since it decides where their history goes and how long it lasts. */
export const WarehouseConfig = z
  .strictObject({
    url: PostgresUrl.nullable().describe("The team's PostgreSQL. PITWALL_WAREHOUSE outranks it."),
    retentionDays: z
      .number()
      .min(1)
      .nullable()
      .describe("Transcripts and runtime logs older than this are pruned. Lineage is kept."),
  })
  .partial();

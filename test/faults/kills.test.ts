import { test } from "vitest";
import { killAgainAndAgain, SEED } from "./kills.ts";

const KILLS = Number(process.env.PITWALL_FAULT_KILLS ?? 20);

test(
  `${KILLS} kills of a busy engine lose nothing, repeat nothing and leak nothing`,
  { timeout: 30_000 * KILLS },
  () => killAgainAndAgain(SEED, KILLS),
);

import { test } from "vitest";
import { killAgainAndAgain, longRun } from "../faults/kills.ts";

// Half of the 500 kills. A file each, so that two workers share them.
test.each(longRun("b"))("a busy engine keeps its promises with seed %s, through %i kills", killAgainAndAgain);

import { killHalf } from "../faults/kills.ts";

// Half of the 1,000 kills. A file each, so that two workers share them.
await killHalf("a");

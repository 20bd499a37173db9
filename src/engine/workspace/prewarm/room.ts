import { FREE_SPACE_FLOOR } from "../../../sandbox/quotas/disk-watch.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";

/** The seed, the next workspace, and the clean checkout of this task's check. */
const TREES = 3;

/** Whether saving the next task some time leaves this one clear of the alarm for a full disk. */
export async function hasRoomAhead(setUp: Sandbox): Promise<boolean> {
  const disk = await setUp.diskUse();
  return disk === null || disk.free - TREES * disk.workspace >= 2 * FREE_SPACE_FLOOR;
}

import { messageOf } from "../../../protocol/failure.ts";
import type { Control } from "../../../sandbox/sandbox.ts";
import { CACHE_PATH } from "../../../sandbox/spec.ts";
import type { Job } from "../../tasks/job.ts";
import { workOutside } from "../../workspace/clone.ts";
import { VERSION_FILE } from "../../workspace/package-cache.ts";

const MEASURING_MS = 5 * 60_000;
/** With the private package cache, where there is one, since that goes too. */
const MEASURE = `[[ -f ${VERSION_FILE} ]] && set -- ${CACHE_PATH}; du -skxc . "$@" | tail -n 1`;

export interface Survey {
  bytes: number | null;
  /** Why the workspace may hold work that is on no ref. */
  risk: string | null;
}

/** Takes a checkpoint, and says what deleting the workspace would then free and lose. */
export async function surveyWorkspace(job: Job): Promise<Survey> {
  try {
    const { sandbox, leave } = await job.workspace.visit();
    try {
      const risk = await workOutside(job, sandbox.control, await job.workspace.checkpoint()).catch(messageOf);
      return { risk, bytes: await sizeInside(sandbox.control) };
    } finally {
      await leave();
    }
  } catch (error) {
    return { bytes: null, risk: `it cannot be opened (${messageOf(error)})` };
  }
}

/** Measured from within, which is the same for a folder, a volume and a pod. */
export async function sizeInside(control: Control): Promise<number | null> {
  const measured = await control.run(MEASURE, { timeoutMs: MEASURING_MS }).catch(() => null);
  const kilobytes = parseInt(measured?.stdout.toString() ?? "");
  return Number.isNaN(kilobytes) ? null : kilobytes * 1024;
}

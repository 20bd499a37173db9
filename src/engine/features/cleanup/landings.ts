import { readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import { isRoot } from "../../../protocol/kinds.ts";
import type { Project, Task } from "../../../protocol/state.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { Git } from "../../services/git/git.ts";
import { withOverlay } from "../../services/git/overlay.ts";
import { Store } from "../../services/git/store.ts";
import type { Services } from "../../services/services.ts";
import { lookAtBranches } from "../../tasks/incoming/edits.ts";
import type { Jobs } from "../../tasks/job.ts";
import { removeBranch } from "../../tasks/task-branch.ts";
import { findLanded, type Work } from "./find-landed.ts";

const DEFAULT_BRANCHES = ["main", "master"];

/** The branches' tips at the last scan, and the task commits that it searched for. Losing it costs one longer scan. */
const LastScan = z.object({
  tips: z.record(z.string(), z.string()),
  heads: z.array(z.string()),
  failed: z.boolean(),
});
type LastScan = z.infer<typeof LastScan>;

interface Tip {
  ref: string;
  /** Without its remote. */
  name: string;
  commit: string;
  isDefault: boolean;
}

export interface TaskParts extends Pick<Services, "folders" | "journal"> {
  scheduler: Jobs;
}

/** Archives the tasks whose work has reached the person's repository by another way than `land`. */
export class LandingScanner {
  /** By project. */
  private readonly locks = new KeyedMutex();

  constructor(private readonly parts: TaskParts) {}

  /** Scans one project, or all. */
  async scan(project?: string): Promise<void> {
    const { tasks, projects } = this.parts.journal.state;
    const open = new Set(Object.values(tasks).flatMap((task) => (mayLand(task) ? task.project : [])));
    const wanted = Object.values(projects).filter(({ id }) => open.has(id) && id === (project ?? id));
    await Promise.all(wanted.map((each) => this.locks.run(each.id, () => scanProject(this.parts, each))));
  }
}

/** While no branch has moved and no task has finished, this costs one git process. */
async function scanProject(parts: TaskParts, { id, root }: Project): Promise<void> {
  const { journal, folders } = parts;
  const [repo, store] = [new Git(root), new Store(folders.state, id)];
  const file = path.join(path.dirname(store.folder), "last-look.json");
  const tasks = Object.values(journal.state.tasks).filter((task) => task.project === id && mayLand(task));
  const names = new Set([...DEFAULT_BRANCHES, ...tasks.flatMap(({ base }) => base.branch ?? [])]);
  const [tips, last] = await Promise.all([tipsOf(repo, [...names]), readLastScan(file)]);
  const scanned = new Set(last.heads);
  const works = tasks.flatMap((task): Work[] =>
    task.head === null ? [] : [{ task, head: task.head, wasScanned: scanned.has(task.head) }],
  );
  const hasChanged = ({ ref, commit }: Tip, { wasScanned }: Work): boolean =>
    !wasScanned || last.tips[ref] !== commit;
  if (!tips.some((tip) => works.some((work) => hasChanged(tip, work)))) return;

  // A failed scan is not retried every few seconds, but is repeated in full at the next change.
  if (last.failed) for (const work of works) work.wasScanned = false;
  const scan: LastScan = {
    tips: Object.fromEntries(tips.map(({ ref, commit }) => [ref, commit])),
    heads: works.map(({ head }) => head),
    failed: false,
  };
  await withOverlay(store, repo, async (overlay) => {
    for (const tip of tips) {
      const isCurrent = (task: Task): boolean => {
        const now = journal.state.tasks[task.id];
        return now?.head === task.head && mayLand(now);
      };
      const due = works.filter(
        (work) =>
          (tip.isDefault || tip.name === work.task.base.branch) &&
          hasChanged(tip, work) &&
          isCurrent(work.task),
      );
      if (due.length === 0) continue;
      const landed = await findLanded(repo, overlay, due, { tip: tip.commit, seen: last.tips[tip.ref] });
      // A task whose branch has further commits has not landed.
      await lookAtBranches(parts, [...landed.keys()]);
      // A landing may have been taken back while the branch was searched.
      if (landed.size === 0 || !(await repo.isAncestor(tip.commit, tip.ref))) continue;
      const into = tip.ref.replace(/^refs\/(heads|remotes)\//, "");
      const noticed = [...landed].filter(([task]) => isCurrent(task));
      journal.append(
        ...noticed.map(([task, commit]) => ({ type: "land.noticed" as const, task: task.id, into, commit })),
      );
      for (const [task] of noticed) await removeBranch(parts.scheduler.jobOf(task.id));
    }
  }).catch((error: unknown) => {
    console.error(`Could not look for landed tasks in ${root}:`, error);
    scan.failed = true;
  });
  await writeFile(file, JSON.stringify(scan));
}

function mayLand(task: Task): boolean {
  const { state, head, landed, base, removal, intent } = task;
  return (
    isRoot(task) && state === "done" && !removal && !intent && ![null, landed, base.commit].includes(head)
  );
}

/** The local and remote branches of these names, and each remote's default branch. None if the repository is gone. */
async function tipsOf(repo: Git, names: string[]): Promise<Tip[]> {
  const patterns = names.flatMap((name) => [`refs/heads/${name}`, `refs/remotes/*/${name}`]);
  const format = "--format=%(refname) %(objectname) %(symref)";
  const listing = (await repo.ask(["for-each-ref", format, "refs/remotes/*/HEAD", ...patterns])) ?? "";
  const rows = listing.split("\n").flatMap((line) => (line ? [line.split(" ")] : []));
  const nameOf = (ref: string): string => ref.replace(/^refs\/(heads|remotes\/[^/]+)\//, "");
  const declared = rows.flatMap(([, , target]) => (target ? nameOf(target) : []));
  const defaults = declared.length > 0 ? declared : DEFAULT_BRANCHES;
  const commits = new Map(rows.map(([ref = "", commit = "", target]) => [target || ref, commit]));
  return [...commits].map(([ref, commit]) => ({
    ref,
    commit,
    name: nameOf(ref),
    isDefault: defaults.includes(nameOf(ref)),
  }));
}

function readLastScan(file: string): Promise<LastScan> {
  return readFile(file, "utf8")
    .then((text) => LastScan.parse(JSON.parse(text)))
    .catch(() => ({ tips: {}, heads: [], failed: false }));
}

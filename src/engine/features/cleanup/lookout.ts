import { readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { z } from "zod";
import type { Project, Task } from "../../../protocol/state.ts";
import { KeyedMutex } from "../../base/locks.ts";
import type { Engine } from "../../server/engine.ts";
import { Git } from "../../services/git/git.ts";
import { Store } from "../../services/git/store.ts";
import { lookAtBranches } from "../../tasks/incoming/edits.ts";
import { findLanded, type Work } from "./find-landed.ts";
import { withOverlay } from "./overlay.ts";

/** By project. */
const looks = new KeyedMutex();

/** The branches' tips at the last look, and the tasks' commits that it sought. Losing it costs one longer look. */
const LastLook = z.object({
  tips: z.record(z.string(), z.string()),
  heads: z.array(z.string()),
  failed: z.boolean(),
});
type LastLook = z.infer<typeof LastLook>;

const USUAL_TRUNKS = ["main", "master"];

interface Tip {
  ref: string;
  /** Without its remote. */
  name: string;
  commit: string;
  isDefault: boolean;
}

function mayLand({ parent, state, head, landed, base, removal, intent }: Task): boolean {
  return (
    parent === null && state === "done" && !removal && !intent && ![null, landed, base.commit].includes(head)
  );
}

/** Archives the tasks whose work has reached the person's repository by another way than `land`. */
export async function lookForLanded(engine: Engine, project?: string): Promise<void> {
  const { tasks, projects } = engine.journal.state;
  const open = new Set(Object.values(tasks).flatMap((task) => (mayLand(task) ? task.project : [])));
  const wanted = Object.values(projects).filter(({ id }) => open.has(id) && id === (project ?? id));
  await Promise.all(wanted.map((each) => looks.run(each.id, () => lookAt(engine, each))));
}

/** While no branch has moved and no task has finished, this costs one git process. */
async function lookAt(engine: Engine, { id, root }: Project): Promise<void> {
  const { journal, folders } = engine;
  const [repo, store] = [new Git(root), new Store(folders.state, id)];
  const file = path.join(path.dirname(store.folder), "last-look.json");
  const tasks = Object.values(journal.state.tasks).filter((task) => task.project === id && mayLand(task));
  const names = new Set([...USUAL_TRUNKS, ...tasks.flatMap(({ base }) => base.branch ?? [])]);
  const [tips, last] = await Promise.all([tipsOf(repo, [...names]), readLastLook(file)]);
  const sought = new Set(last.heads);
  const works = tasks.flatMap((task): Work[] =>
    task.head === null ? [] : [{ task, head: task.head, wasSought: sought.has(task.head) }],
  );
  const hasNews = ({ ref, commit }: Tip, { wasSought }: Work): boolean =>
    !wasSought || last.tips[ref] !== commit;
  if (!tips.some((tip) => works.some((work) => hasNews(tip, work)))) return;

  // A look that failed is not repeated every few seconds, but made good at the next news.
  if (last.failed) for (const work of works) work.wasSought = false;
  const look: LastLook = {
    tips: Object.fromEntries(tips.map(({ ref, commit }) => [ref, commit])),
    heads: works.map(({ head }) => head),
    failed: false,
  };
  await withOverlay(store, repo, async (both) => {
    for (const tip of tips) {
      const isCurrent = (task: Task): boolean => {
        const now = journal.state.tasks[task.id];
        return now?.head === task.head && mayLand(now);
      };
      const due = works.filter(
        (work) =>
          (tip.isDefault || tip.name === work.task.base.branch) && hasNews(tip, work) && isCurrent(work.task),
      );
      if (due.length === 0) continue;
      const landed = await findLanded(repo, both, due, { tip: tip.commit, seen: last.tips[tip.ref] });
      // A task whose branch has further commits has not landed.
      await lookAtBranches(engine, [...landed.keys()]);
      const into = tip.ref.replace(/^refs\/(heads|remotes)\//, "");
      journal.append(
        ...[...landed]
          .filter(([task]) => isCurrent(task))
          .map(([task, commit]) => ({ type: "land.noticed" as const, task: task.id, into, commit })),
      );
    }
  }).catch((error: unknown) => {
    console.error(`Could not look for landed tasks in ${root}:`, error);
    look.failed = true;
  });
  await writeFile(file, JSON.stringify(look));
}

/** The local and remote branches of these names, and each remote's default branch. None if the repository is gone. */
async function tipsOf(repo: Git, names: string[]): Promise<Tip[]> {
  const patterns = names.flatMap((name) => [`refs/heads/${name}`, `refs/remotes/*/${name}`]);
  const format = "--format=%(refname) %(objectname) %(symref)";
  const listing = (await repo.ask(["for-each-ref", format, "refs/remotes/*/HEAD", ...patterns])) ?? "";
  const rows = listing.split("\n").flatMap((line) => (line ? [line.split(" ")] : []));
  const nameOf = (ref: string): string => ref.replace(/^refs\/(heads|remotes\/[^/]+)\//, "");
  const declared = rows.flatMap(([, , target]) => (target ? nameOf(target) : []));
  const defaults = declared.length > 0 ? declared : USUAL_TRUNKS;
  const commits = new Map(rows.map(([ref = "", commit = "", target]) => [target || ref, commit]));
  return [...commits].map(([ref, commit]) => ({
    ref,
    commit,
    name: nameOf(ref),
    isDefault: defaults.includes(nameOf(ref)),
  }));
}

function readLastLook(file: string): Promise<LastLook> {
  return readFile(file, "utf8")
    .then((text) => LastLook.parse(JSON.parse(text)))
    .catch(() => ({ tips: {}, heads: [], failed: false }));
}

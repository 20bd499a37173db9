import type { Identity } from "./git.ts";
import type { Store } from "./store.ts";

export interface Work {
  /** The newest commit that the task's branch holds, or its base. The result always descends from it. */
  tip: string;
  /** The workspace's files, as a commit on top of the agent's HEAD. */
  checkpoint: string;
  message: string;
  author: Identity;
  trailers: { task: string; subtask: string | null; session: string; agentVersion: string };
}

/**
 * The commits that go on the branch: the agent's own, then one for what it left uncommitted.
 * They are made here, outside the sandbox, so that no agent can leave out or forge a trailer.
 */
export async function commitResult(store: Store, work: Work): Promise<string> {
  const agentHead = await store.run(["rev-parse", `${work.checkpoint}^`]);
  // An agent that rewrote earlier history gets one commit with its files.
  const kept = (await store.isAncestor(work.tip, agentHead))
    ? await restamp(store, agentHead, work)
    : work.tip;
  const [tree = "", keptTree] = (
    await store.run(["rev-parse", `${work.checkpoint}^{tree}`, `${kept}^{tree}`])
  ).split("\n");
  return tree === keptTree
    ? kept
    : store.commit(tree, [kept], await stamp(store, work.message, work), work.author);
}

async function restamp(store: Store, head: string, work: Work): Promise<string> {
  const format = ["--no-show-signature", "--date=raw", "--format=%H%n%T%n%P%n%ad%n%B"];
  const commits = await store.list([
    "log",
    "-z",
    "--reverse",
    "--topo-order",
    ...format,
    `${work.tip}..${head}`,
  ]);
  const stamped = new Map<string, string>();
  for (const commit of commits) {
    const [id = "", tree = "", parentList = "", date, ...message] = commit.split("\n");
    const parents = parentList
      .split(" ")
      .filter(Boolean)
      .map((parent) => stamped.get(parent) ?? parent);
    stamped.set(
      id,
      await store.commit(tree, parents, await stamp(store, message.join("\n"), work), {
        ...work.author,
        date,
      }),
    );
  }
  return stamped.get(head) ?? head;
}

export function stamp(store: Store, message: string, { trailers }: Pick<Work, "trailers">): Promise<string> {
  const [subject = "", ...body] = message.trim().split("\n");
  const input = `${[subject || "Work on the task", ...body.filter((line) => !/^Pitwall-[\w-]+\s*:/i.test(line))].join("\n").trim()}\n`;
  const lines = [
    `Pitwall-Task: ${trailers.task}`,
    ...(trailers.subtask === null ? [] : [`Pitwall-Subtask: ${trailers.subtask}`]),
    `Pitwall-Session: ${trailers.session}`,
    `Pitwall-Agent-Version: ${trailers.agentVersion}`,
  ];
  return store.run(["interpret-trailers", "--no-divider", ...lines.map((line) => `--trailer=${line}`)], {
    input,
  });
}

import { connect } from "../../src/cli/shared/connect.ts";

/** Speaks to a world's engine over its socket. A command's own process costs far more, so it is for what a test is about. */
export function direct(world) {
  async function request(command, params = {}) {
    const client = await connect({ cwd: world.repo, env: world.env });
    return client.request(command, params).finally(() => client.close());
  }
  const wait = (task = "t1") => request("task.wait", { task });
  const start = async (goal, params) => (await request("task.start", { goal, ...params })).task.id;
  return {
    ...{ request, start, wait },
    files: async (task = "t1") => (await request("task.diff", { task })).files,
    approve: (approval) => request("approval.answer", { approval, answer: "once" }),
    /** These three resolve when the task has come to rest again. */
    run: (goal, params) => start(goal, params).then(wait),
    resume: (task = "t1") => request("task.resume", { task }).then(() => wait(task)),
    say: (text, task = "t1") => request("task.say", { task, text }).then(() => wait(task)),
  };
}

import { KeyedMutex } from "../../base/locks.ts";
import { type Handlers, onTask } from "../../tasks/commands.ts";
import { publishPullRequest } from "./pull-request.ts";
import { sendReviewToAgent } from "./review.ts";

export function forgeHandlers(): Pick<Handlers, "pull.open" | "pull.review"> {
  // By task, so that two commands never push to one branch at once.
  const locks = new KeyedMutex();
  return {
    "pull.open": ({ task, ...options }, context) =>
      onTask(context, task, (job) =>
        locks.run(job.task.id, () => publishPullRequest(job, options, context.caller, context.gone)),
      ),
    "pull.review": ({ task, again = false }, context) =>
      onTask(context, task, (job) =>
        locks.run(job.task.id, () => sendReviewToAgent(job, again, context.caller)),
      ),
  };
}

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import path from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export const TOKEN = "ghp_madeUpForThisTest0123456789";
const SITE = "http://github.localhost/acme/shop";

/**
 * Gives a world a remote and a stand-in for GitHub's API on loopback, for the real `gh`. That speaks plain HTTP to
 * `github.localhost`, and this server is its proxy. Call it before the world's engine starts.
 */
export async function addGitHub(world) {
  const bare = path.join(world.folder, "remote.git");
  const forked = path.join(world.folder, "fork.git");
  const theirs = path.join(world.folder, "theirs");
  const gitIn =
    (cwd) =>
    (...args) =>
      execFileSync("git", args, { cwd, env: world.env, encoding: "utf8", stdio: "pipe" }).trimEnd();
  world.git("clone", "--quiet", "--bare", ".", bare);
  world.git("config", `url.${bare}.insteadOf`, `${SITE}.git`);
  world.git("remote", "add", "origin", `${SITE}.git`);
  world.git("push", "--quiet", "--set-upstream", "origin", "main");
  world.git("clone", "--quiet", "--config=user.name=Colleague", bare, theirs);

  const hub = {
    ...{
      pulls: [],
      /** By their number. */
      issues: {},
      threads: [],
      reviews: [],
      comments: [],
      checks: [],
      statuses: [],
      logs: {},
      requests: [],
      /** The next request that matches `when` gets this `status` and `answer`. */
      refusal: null,
    },
    git: gitIn(bare),
    /** Someone else pushes a commit. */
    push(branch, command, subject = "Theirs") {
      const script = `git fetch -q; git checkout -qB $0 origin/$0 2> /dev/null || git checkout -qB $0 origin/main
        ${command}; git add -A; git commit -qm "$1"; git push -qf origin $0`;
      execFileSync("sh", ["-ec", script, branch, subject], { cwd: theirs, env: world.env });
      return hub.git("rev-parse", branch);
    },
    /** Makes a fork in the same organisation, and gives its address. */
    fork() {
      world.git("clone", "--quiet", "--bare", bare, forked);
      world.git("config", `url.${forked}.insteadOf`, `${SITE}-fork.git`);
      return `${SITE}-fork.git`;
    },
    open({ head, base, head_repo: home = "acme/shop", ...rest }) {
      const number = hub.pulls.length + 1;
      const branch = head.replace(/^acme:/, "");
      hub.git("symbolic-ref", `refs/pull/${number}/head`, `refs/heads/${branch}`);
      hub.pulls.push({
        number,
        branch,
        home,
        into: base,
        state: "open",
        merged_at: null,
        body: null,
        ...rest,
      });
      return hub.pulls.at(-1);
    },
  };
  const shown = ({ branch, home, into, ...pull }) => ({
    ...pull,
    html_url: `${SITE}/pull/${pull.number}`,
    head: {
      ref: branch,
      sha: gitIn(home === "acme/shop-fork" ? forked : bare)("rev-parse", branch),
      repo: { full_name: home },
    },
    base: { ref: into, repo: { full_name: "acme/shop" } },
  });

  function graphql({ query, variables = {} }) {
    const pull = hub.pulls[(variables.number ?? variables.pr_number ?? variables.input?.pullRequestId) - 1];
    if (query.includes("mergePullRequest")) {
      hub.push(pull.into, `git merge -q --squash origin/${pull.branch}`, `${pull.title} (#${pull.number})`);
      Object.assign(pull, { state: "closed", merged_at: new Date().toISOString() });
      return { mergePullRequest: { clientMutationId: "" } };
    }
    if (query.includes("PullRequestByNumber")) {
      const { number, title, branch: headRefName, into: baseRefName } = pull;
      const standing = { state: "OPEN", mergeStateStatus: "CLEAN" };
      return {
        repository: {
          pullRequest: { id: `${number}`, number, title, headRefName, baseRefName, ...standing },
        },
      };
    }
    if (!query.includes("reviewThreads")) return {};
    const from = Number(variables.after ?? 0);
    const to = from + Math.min(100, Number(/reviewThreads\(first: (\d+)/.exec(query)[1]));
    const nodes = hub.threads.slice(from, to).map(({ said, ...thread }, at) => {
      const comments = said.map((body, index) => ({
        ...{ id: `C_${from + at}_${index}`, body, author: { login: "reviewer" } },
        ...{ state: "SUBMITTED", diffHunk: "@@ -1 +1 @@\n+the line" },
      }));
      const usual = { isResolved: false, isOutdated: false, path: "a.txt", line: 1 };
      return {
        ...usual,
        ...thread,
        opening: { nodes: comments.slice(0, 1) },
        latest: { nodes: comments.slice(-20) },
      };
    });
    const pageInfo = { hasNextPage: to < hub.threads.length, endCursor: `${to}` };
    return { repository: { pullRequest: { reviewThreads: { nodes, pageInfo } } } };
  }

  function rest(method, { pathname, searchParams }, body) {
    const size = Math.min(100, Number(searchParams.get("per_page") ?? 30));
    const page = (items) => items.slice((Number(searchParams.get("page") ?? 1) - 1) * size).slice(0, size);
    const pull = hub.pulls[Number(/pulls\/(\d+)/.exec(pathname)?.[1]) - 1];
    const routes = {
      "GET ": () => ({ full_name: "acme/shop", default_branch: "main" }),
      "GET -fork": () => ({ full_name: "acme/shop-fork", default_branch: "main" }),
      "GET /pulls": () =>
        hub.pulls
          .filter(({ state, branch }) => state === "open" && `acme:${branch}` === searchParams.get("head"))
          .map(shown),
      "POST /pulls": () => shown(hub.open(body)),
      "GET /pulls/N": () => pull && shown(pull),
      "PATCH /pulls/N": () => shown(Object.assign(pull, body)),
      "GET /pulls/N/reviews": () => page(hub.reviews),
      "GET /issues/N": () => {
        const issue = hub.issues[pathname.split("/").at(-1)];
        const usual = {
          state: "open",
          body: null,
          user: { login: "reporter" },
          comments: hub.comments.length,
        };
        return issue && { ...usual, ...issue };
      },
      "GET /issues/N/comments": () => page(hub.comments),
      "GET /commits/N/check-runs": () => ({ total_count: hub.checks.length, check_runs: page(hub.checks) }),
      "GET /commits/N/status": () => ({ statuses: page(hub.statuses) }),
    };
    return routes[
      `${method} ${pathname.replace("/repos/acme/shop", "").replace(/\/(\d+|[0-9a-f]{40})\b/, "/N")}`
    ]?.();
  }

  const server = createServer(async (request, response) => {
    const url = new URL(request.url);
    const body = JSON.parse((await text(request)) || "null");
    hub.requests.push({ method: request.method, url: url.pathname + url.search, body });
    const answer = (status, value) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
    const job = /\/actions\/jobs\/(\d+)\/logs$/.exec(url.pathname)?.[1];
    if (url.host === "logs.localhost") return response.end(hub.logs[url.pathname.slice(1)]);
    if (request.headers.authorization !== `token ${TOKEN}`)
      return answer(401, { message: "Bad credentials" });
    if (hub.refusal?.when.test(`${request.method} ${url.pathname}`)) {
      const { status, answer: value } = hub.refusal;
      hub.refusal = null;
      return answer(status, value);
    }
    if (job && hub.logs[job])
      return response.writeHead(302, { location: `http://logs.localhost/${job}` }).end();
    const found = url.pathname === "/graphql" ? { data: graphql(body) } : rest(request.method, url, body);
    return found ? answer(200, found) : answer(404, { message: "Not Found" });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  Object.assign(world.env, {
    GH_CONFIG_DIR: path.join(world.env.HOME, ".config", "gh"),
    GH_HOST: "github.localhost",
    GH_REPO: "github.localhost/acme/shop",
    GH_TOKEN: TOKEN,
    GH_NO_UPDATE_NOTIFIER: "1",
    HTTP_PROXY: `http://127.0.0.1:${server.address().port}`,
    HTTPS_PROXY: `http://127.0.0.1:${server.address().port}`,
    NO_PROXY: "127.0.0.1",
  });
  return hub;
}

export function checkRun(id, name, conclusion, slug = "github-actions", summary = null) {
  return { id, name, conclusion, app: { slug }, output: { title: null, summary, text: null } };
}

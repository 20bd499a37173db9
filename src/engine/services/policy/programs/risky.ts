import { byProgram, list, phrases } from "./table.ts";

// Each phrase is matched like a deny rule that ends in `*`.

export const DESTROYS_GIT_STATE = phrases(
  "git reset --hard",
  "git clean -f",
  "git stash drop|clear",
  "git checkout|switch -f",
  "git switch --discard-changes",
  "git branch -D",
  "git branch -d -f",
  "git worktree remove -f",
  "git update-ref -d",
  "git reflog expire|delete",
  "git gc --prune",
  "git prune|filter-branch|filter-repo",
);

/** These overwrite the files they are given, which matters when that is the whole tree. */
export const GIT_REVERTS = list("checkout restore");

export const DELETERS = list("rm rimraf shred");

/** Parts of `find` that leave its selection as wide as the folder it starts in. */
export const FIND_NON_FILTERS = list(
  "-delete -depth -mindepth -maxdepth -type -xdev -print -exec -execdir -rf -r -f",
);

export const WRITES_REMOTELY = phrases(
  "git push|send-pack|send-email|http-push|imap-send",
  "git lfs|subtree push",
  "git svn dcommit",
  "hg|jj|dvc push",
  "jj git push",
  "svn commit|ci|import",
  "npm|pnpm|yarn|bun publish|unpublish|deprecate",
  "npm|pnpm dist-tag|owner add|rm",
  "npm access set|grant|revoke",
  "yarn npm publish",
  "yarn workspace * publish",
  "lerna|changeset|jsr|deno|vsce|ovsx publish",
  "semantic-release|release-it|np|gh-pages",
  "cargo publish|yank|owner",
  "twine upload",
  "uv|poetry|hatch|flit|pdm|maturin publish",
  "gem push|yank",
  "dotnet nuget push|delete",
  "nuget push",
  "mvn|mvnw * deploy|release:perform",
  "gradle|gradlew * publish",
  "dart|flutter pub publish",
  "mix hex.publish",
  "goreleaser release",
  "docker|podman|buildah|nerdctl|docker-compose|oras|crane push",
  "docker|podman image|manifest|compose push",
  "docker|podman build|buildx --push",
  "skopeo copy|delete|sync",
  "hf|huggingface-cli upload",
  "terraform|tofu|terragrunt apply|destroy|import",
  "pulumi up|destroy",
  "cdk|sam|serverless|sls|firebase|netlify|fly|flyctl|wrangler deploy|destroy|publish|delete|remove",
  "wrangler pages deploy",
  "supabase db push",
  "rclone copy|copyto|sync|move|delete|purge",
  "ssh|scp|sftp|mosh|ftp|lftp|ssh-copy-id|ansible|ansible-playbook|sendmail|mail",
);

/** Clients of a remote service. Any use counts as a write, unless its operands start with one of these. */
export const SERVICE_READS = byProgram<RegExp[]>({
  "gh glab": [
    /^\S+ (view|list|ls|status|diff|checks|checkout|clone|download|watch|get|trace)\b/,
    /^(search|status|browse|config|completion|alias)\b/,
  ],
  aws: [
    /^\S+ (describe|list|get|head|batch-get)-/,
    /^\S+ (ls|wait|scan|query|tail|help)\b/,
    /^configure\b/,
    /^s3 (cp|sync) s3:\S+ (?!s3:|\uE000)/,
  ],
  "gcloud az doctl": [
    /^((?!deploy |create |delete |update )[a-z-]+ ){0,4}(list|describe|show|get|read|ls|cat|info)( |$)/,
    /^config\b/,
  ],
  gsutil: [/^(ls|cat|stat|du)\b/, /^(cp|rsync) gs:\S+ [^:\uE000]+$/],
  "kubectl oc": [
    /^(get|describe|logs|top|explain|diff|config|wait|kustomize|api-\w+|cluster-info)\b/,
    /^(rollout (status|history)|auth can-i)\b/,
  ],
  helm: [/^(list|ls|status|get|show|history|search|template|lint|repo|dep|dependency|pull|package|create)\b/],
  "heroku vercel": [/^(logs|ls|list|inspect|whoami|dev|build|pull)\b/],
});

/** Service clients that deploy when given no subcommand. */
export const DEPLOYS_BY_DEFAULT = list("vercel");

/** How an HTTP client is told to write. */
export interface HttpClient {
  method: string[];
  body: string[];
  /** Options that send the request somewhere other than its URL says. */
  reroute?: string[];
  /** Its other options that take a value, so that the value is not taken for a URL. */
  valued: string[];
}

export const HTTP_CLIENTS = byProgram<HttpClient>({
  curl: {
    method: list("-X --request"),
    body: list(
      "-d -F -T --data --data-ascii --data-binary --data-raw --data-urlencode --json --form --form-string --upload-file",
    ),
    reroute: list("-x --proxy --connect-to --resolve"),
    valued:
      list(`-H -o -u -A -b -c -e -m -w -D -r -C -E --header --output --user --user-agent --cookie --cookie-jar
      --referer --max-time --connect-timeout --write-out --dump-header --retry --retry-delay --cacert --noproxy`),
  },
  wget: {
    method: ["--method"],
    body: list("--post-data --post-file --body-data --body-file"),
    valued: list("-O -o -P -T -t -U --header --output-document --timeout --tries"),
  },
});

/** `gh api` and `glab api`. */
export const API_SUBCOMMAND: HttpClient = {
  method: list("-X --method"),
  body: list("-f -F --field --raw-field --input"),
  valued: list("-H -q -t -p --header --jq --template --preview --hostname --cache"),
};

/** Clients that take the method and the fields as operands: `http POST example.com name=value`. */
export const HTTPIE = list("http https xh");

export const RAW_SOCKETS = list("nc ncat netcat telnet");

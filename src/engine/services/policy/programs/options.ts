import { byProgram, list } from "./table.ts";

/** Options that take a value and may come before the subcommand. Any other option is tried both ways. */
export const VALUED_OPTIONS = byProgram({
  git: list("-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix"),
  gh: list("-R --repo --hostname"),
  glab: list("-R --repo"),
  npm: list("--prefix -w --workspace --registry --loglevel"),
  pnpm: list("-C --dir -F --filter"),
  yarn: list("--cwd"),
  "docker podman": list("-H --host --context --config"),
  "kubectl oc helm": list("-n --namespace --context --kube-context --kubeconfig --cluster -o --output"),
  aws: list("--profile --region --endpoint-url --output --query --exclude --include --acl"),
  "gcloud gsutil az": list("--project --account --subscription"),
});

/** Programs whose entry above is complete: no other option takes the next word. */
export const FULLY_LISTED = new Set(["git"]);

/** Other spellings of an option, and the one that rules are compared in. */
export const OPTION_SYNONYMS = byProgram<Partial<Record<string, string>>>({
  rm: { "--force": "-f", "--recursive": "-r", "-R": "-r" },
  git: { "--force": "-f", "--force-with-lease": "-f", "--delete": "-d" },
  curl: { "--request": "-X", "--data": "-d" },
  npm: { "--global": "-g" },
});

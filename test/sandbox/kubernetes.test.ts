import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import * as client from "@kubernetes/client-node";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { assetPath } from "../../src/assets.ts";
import { narrow } from "../../src/engine/base/config/repository-limits.ts";
import { networkDiagnostic, RIGHTS } from "../../src/sandbox/backends/kubernetes/backend.ts";
import { locate, pinsOf } from "../../src/sandbox/backends/kubernetes/cluster.ts";
import { SANDBOX_LABEL } from "../../src/sandbox/backends/kubernetes/pod-spec.ts";
import { podFor } from "../../src/sandbox/backends/kubernetes/pod-spec.ts";
import { podPhase } from "../../src/sandbox/backends/kubernetes/pod-status.ts";
import { settingsFrom } from "../../src/sandbox/backends/kubernetes/settings.ts";
import { scratchFolder } from "../support/world.ts";
import { specFor } from "./spec.ts";

// What needs no cluster. test/kubernetes has the rest.

const manifest = (name: string) => parse(readFileSync(assetPath("manifests", `${name}.yaml`), "utf8"));

test("a pod has the quotas and the settings, and neither a token nor a variable", () => {
  const tolerations = [{ key: "agents", operator: "Exists" }];
  const settings = settingsFrom({
    runtimeClass: "kata",
    nodeSelector: { pool: "a" },
    tolerations,
    pullSecrets: ["login"],
    serviceUsers: { db: 70 },
  });
  const db = {
    name: "db",
    image: "db:1",
    env: { A: "$(B)" },
    command: ["run"],
    ports: [],
    healthcheck: null,
  };
  const spec = specFor({ cpus: 1.5, memoryBytes: 2 ** 32, env: { TOKEN: "hush" }, services: [db] });
  const pod = podFor(spec, settings, {
    name: "p",
    image: "i:1",
    labels: {},
    claims: { workspace: "w", cache: null, sharedCache: null },
  });
  const resources = {
    requests: { cpu: "375m", memory: "1024Mi" },
    limits: { cpu: "1500m", memory: "4096Mi" },
  };
  expect(pod.spec).toMatchObject({
    automountServiceAccountToken: false,
    ...{
      runtimeClassName: "kata",
      nodeSelector: { pool: "a" },
      tolerations,
      imagePullSecrets: [{ name: "login" }],
    },
    containers: [{ image: "i:1", resources, securityContext: { runAsUser: 1000 } }],
    initContainers: [
      {
        resources,
        restartPolicy: "Always",
        args: ["run"],
        env: [{ name: "A", value: "$$(B)" }],
        securityContext: { runAsUser: 70 },
      },
    ],
  });
  expect(JSON.stringify(pod)).not.toContain("hush");
});

test("the manifests grant what doctor checks, and select the pods", () => {
  const { rules } = manifest("role");
  expect(
    Object.fromEntries(rules.flatMap(({ resources, verbs }) => resources.map((each) => [each, verbs]))),
  ).toEqual(RIGHTS);
  expect(manifest("network-policy").spec).toEqual({
    podSelector: { matchLabels: SANDBOX_LABEL },
    policyTypes: ["Ingress", "Egress"],
  });
});

test("the policy counts as enforced only when a pod outside it gets through", () => {
  expect(networkDiagnostic({ sandbox: false, other: true }).status).toBe("ok");
  expect(networkDiagnostic({ sandbox: false, other: false }).status).toBe("note");
  expect(networkDiagnostic({ sandbox: true, other: true }).detail).toMatch(/^open/);
});

test("a repository cannot choose the cluster or the runtime until it is trusted", () => {
  const { narrowed, widenings } = narrow(
    { sandbox: { kubernetes: { runtimeClass: null } } },
    { sandbox: { kubernetes: { runtimeClass: "gvisor" } } },
  );
  expect([narrowed.sandbox.kubernetes, widenings]).toEqual([
    undefined,
    ['sandbox.kubernetes: {"runtimeClass":null}'],
  ]);
});

const inState = (state) => ({ containerStatuses: [{ image: "i:1", state }] });
const unplaced = (message) => ({ conditions: [{ type: "PodScheduled", status: "False", message }] });

test.each([
  [
    unplaced("0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available."),
    "crowded",
    /3 Insufficient cpu\.$/,
  ],
  [unplaced("pod has unbound immediate PersistentVolumeClaims."), "pending", /storageClass/],
  [
    inState({ waiting: { reason: "ErrImagePull", message: "pull access denied" } }),
    "failed",
    /cannot pull i:1: pull access denied/,
  ],
  [inState({ waiting: { reason: "ErrImagePull", message: "pull QPS exceeded" } }), "pull", /QPS/],
  [
    { phase: "Failed", reason: "Evicted", message: "The node was low on resource: memory. " },
    "removed",
    /evicted: The node was low on resource: memory\.$/,
  ],
  [inState({ terminated: { exitCode: 137, reason: "OOMKilled" } }), "failed", /ran out of memory/],
  [inState({ terminated: { exitCode: 0 } }), "removed", /ended by itself/],
  [
    inState({ terminated: { exitCode: 128, message: 'exec: "bash": executable file not found in $PATH' } }),
    "failed",
    /has no bash/,
  ],
  [
    inState({ terminated: { exitCode: 1, message: "\x1b]0;x\x07\x1b[31mone\r\ntwo\x9b" } }),
    "failed",
    /code 1: one two\.$/,
  ],
])("a pod's status is put into words: %j", (status, kind, reason) => {
  expect(podPhase({ status }, [])).toEqual({ kind, reason: expect.stringMatching(reason) });
});

test("kubeconfigs merge as for kubectl, and a task stays where it started", () => {
  const folder = scratchFolder();
  const write = (name, context, server) => {
    const config = {
      "current-context": context,
      contexts: [{ name: context, context: { cluster: "same", user: "me", namespace: `in-${context}` } }],
      clusters: [{ name: "same", cluster: { server } }],
      users: [{ name: "me", user: { exec: { command: "login" } } }],
    };
    writeFileSync(path.join(folder, name), JSON.stringify(config));
    return path.join(folder, name);
  };
  const [a, b] = [write("a", "one", "https://a.invalid"), write("b", "two", "https://b.invalid")];
  const find = (env, settings = {}) => locate(client, { env }, settingsFrom(settings));

  const first = find({ KUBECONFIG: `${folder}/missing:${a}:${b}`, PATH: "/mine" });
  expect([first.context, first.namespace, first.config.getCurrentCluster().server]).toEqual([
    "one",
    "in-one",
    "https://a.invalid",
  ]);
  expect(first.config.getCurrentUser().exec.env).toEqual([{ name: "PATH", value: "/mine" }]);
  const switched = { KUBECONFIG: `${b}:${a}`, ...pinsOf(first) };
  expect(find(switched)).toMatchObject({ context: "one", namespace: "in-one" });
  expect(find(switched, { context: "two" })).toMatchObject({ context: "two", namespace: "in-two" });

  expect(find({ KUBECONFIG: a }, { context: "other" }).fix).toContain("The kubeconfig has: one.");
  expect(find({ HOME: folder }).detail).toBe(`there is no kubeconfig at ${folder}/.kube/config`);
  writeFileSync(a, "users:\n- token: hush\n  [broken");
  expect(find({ KUBECONFIG: a }).detail).toMatch(/^(?![^]*hush).* is not a kubeconfig/);
});

test.for([
  [undefined, true],
  ["other", false],
])("a pod that fills the shared cache from %s mounts it read-only: %s", ([fillsCacheFrom, readOnly]) => {
  const claims = { workspace: null, cache: "own", sharedCache: "ours" };
  const plan = { name: "p", image: "i:1", labels: {}, claims };
  const { spec } = podFor(specFor({ cache: "project", fillsCacheFrom }), settingsFrom({}), plan);
  expect(spec.containers[0].volumeMounts.filter(({ name }) => name.includes("cache"))).toEqual([
    { name: "cache", mountPath: "/cache", subPath: "files" },
    { name: "shared-cache", mountPath: "/shared-cache", subPath: "files", readOnly },
  ]);
  expect(spec.volumes.filter(({ name }) => name.includes("cache"))).toEqual([
    { name: "cache", persistentVolumeClaim: { claimName: "own" } },
    { name: "shared-cache", persistentVolumeClaim: { claimName: "ours" } },
  ]);
});

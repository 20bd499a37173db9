import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import path from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { scratchFolder } from "../support/world.ts";

// The cluster of scripts/with-kubernetes.sh, as its administrator sees it.

const inCluster = (file: string) => path.join(process.env.PITWALL_TEST_CLUSTER, file);

export async function kubectl(args: string[], input?: object) {
  const given = ["--kubeconfig", inCluster("admin"), "--cache-dir", inCluster("kubectl"), ...args];
  const running = promisify(execFile)("kubectl", given);
  running.child.stdin.on("error", () => undefined).end(JSON.stringify(input));
  return (await running).stdout;
}

export const podsIn = async (namespace: string) =>
  JSON.parse(await kubectl(["get", "pods", "-n", namespace, "-o", "json"])).items;

/** Set up as docs/kubernetes.md says, unless the person is to have only some `rights`. */
export async function newNamespace(rights?: string[]) {
  const name = `test-${Math.random().toString(36).slice(2, 10)}`;
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await kubectl(["create", "-f", "-"], { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
  const role = rights ? ["create", "role", "pitwall", ...rights] : ["apply", "-f", assetPath("manifests")];
  await kubectl([...role, "-n", name]);
  await kubectl(["create", "rolebinding", "pitwall", "--role=pitwall", "--user=developer", "-n", name]);
  return name;
}

/** Kills the API server, and returns the function that lets it start again. */
export function killApiServer() {
  const release = () => rmSync(inCluster("hold"), { force: true });
  onTestFinished(release);
  writeFileSync(inCluster("hold"), "");
  process.kill(Number(readFileSync(inCluster("kube-apiserver.pid"), "utf8")), "SIGKILL");
  return release;
}

/** A way to the API server whose connections the test can cut. */
export async function fragileLine() {
  const text = readFileSync(process.env.KUBECONFIG, "utf8");
  const server = /https:\/\/[\d.]+/.exec(text)[0];
  const sockets = new Set();
  const proxy = createServer((near) => {
    const far = connect(443, new URL(server).hostname);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("error", () => undefined).on("close", () => (sockets.delete(from), to.destroy()));
      from.pipe(to);
    }
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  proxy.unref();
  const kubeconfig = path.join(scratchFolder("line"), "kubeconfig");
  writeFileSync(kubeconfig, text.replace(server, `https://127.0.0.1:${proxy.address().port}`));
  return {
    kubeconfig,
    /** Returns how many connections it cut. */
    cut() {
      const { size } = sockets;
      for (const socket of sockets) socket.destroy();
      return size / 2;
    },
  };
}

// Where a hosted agent's own sign-in is kept. Sandboxes mount it, and the engine never opens a file in it.
import { mkdir } from "node:fs/promises";
import path from "node:path";
import { type Host, type SandboxSpec, SIGN_IN_PATH } from "../backend.ts";
import { type FolderMount, removeAtomically } from "./folders.ts";

const signInFolder = (host: Pick<Host, "folder">, name: string): string =>
  path.resolve(host.folder, "sign-ins", name);

export async function makeSignInMounts(host: Host, { signIn }: SandboxSpec): Promise<FolderMount[]> {
  if (signIn === undefined) return [];
  const outside = signInFolder(host, signIn);
  await mkdir(outside, { recursive: true, mode: 0o700 });
  return [{ outside, inside: SIGN_IN_PATH, readOnly: false }];
}

export function removeSignInFolder(host: Pick<Host, "folder">, name: string): Promise<void> {
  return removeAtomically(host, signInFolder(host, name));
}

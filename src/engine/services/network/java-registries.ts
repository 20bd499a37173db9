// No command of Maven or Gradle prints its default registries without a download, so they are read from its jars.
import { readdir, readFile, realpath } from "node:fs/promises";
import path from "node:path";
import { type FetchPage, findProgram, homePath } from "./package-managers.ts";

type Variables = Record<string, string>;

/** Where a tool keeps an address: in which jars, in which of their entries, and in what form. */
interface Place {
  jar: RegExp;
  entry: RegExp;
  url: RegExp;
}

const SUPER_POM: Place = {
  jar: /^maven-(model-builder|impl)\b.*\.jar$/,
  entry: /^org\/apache\/maven\/model\/pom-[\d.]+\.xml$/,
  url: /(?<=<url>)https?:\/\/[^\s<]+/g,
};

/** The path tells Central from Google's repository, a general download host that the same class names. */
const GRADLE_CENTRAL: Place = {
  jar: /^gradle-core(-api)?-\d.*\.jar$/,
  entry: /\/ArtifactRepositoryContainer\.class$/,
  url: /https?:\/\/[\w.:-]+\/maven2\b/g,
};

const PLUGIN_PORTAL: Place = {
  jar: /^gradle-dependency-management-\d.*\.jar$/,
  entry: /\/(Default)?BaseRepositoryFactory\.class$/,
  url: /https?:\/\/[\w.:-]+\/m2\b/g,
};

/** Any plugin's jar shows where the portal keeps files. This one is Gradle's own. */
const PORTAL_PROBE = "com/gradle/publish/plugin-publish-plugin/0.9.10/plugin-publish-plugin-0.9.10.jar";

export async function mavenDefaults(env: Variables): Promise<string[]> {
  return addressesIn(await installations(env, "mvn", ".m2"), [SUPER_POM]);
}

export async function gradleDefaults(env: Variables): Promise<string[]> {
  return addressesIn(await installations(env, "gradle", ".gradle"), [GRADLE_CENTRAL, PLUGIN_PORTAL]);
}

export async function pluginDownloadHosts(registry: string, fetchPage: FetchPage): Promise<string[]> {
  return registry.endsWith("/m2") ? [(await fetchPage(`${registry}/${PORTAL_PROBE}`)).url] : [];
}

/** Folders that may hold the tool: the one on the person's PATH, and those that their own wrappers downloaded. */
async function installations(env: Variables, name: string, userFolder: string): Promise<string[]> {
  const program = findProgram(env, name);
  const root = program && path.resolve(await realpath(program), "../..");
  // Homebrew's program is a script, which starts the one in libexec.
  const onPath = root ? [root, path.join(root, "libexec")] : [];
  // A wrapper unpacks to dists/VERSION/HASH, or to a folder in that.
  const downloads = await entriesOf(await entriesOf([homePath(env, `${userFolder}/wrapper/dists`)]));
  return [...onPath, ...downloads, ...(await entriesOf(downloads))];
}

async function addressesIn(roots: string[], places: Place[]): Promise<string[]> {
  const files = await entriesOf(roots.flatMap((root) => [`${root}/lib`, `${root}/lib/plugins`]));
  const urls: string[] = [];
  for (const place of places) {
    for (const file of files.filter((each) => place.jar.test(path.basename(each)))) {
      // A download that broke off must not hide the other installations.
      urls.push(...(await addressesInJar(file, place).catch(() => [])));
    }
  }
  return [...new Set(urls)];
}

async function addressesInJar(file: string, { entry, url }: Place): Promise<string[]> {
  const { default: JSZip } = await import("jszip");
  const jar = await JSZip.loadAsync(await readFile(file));
  const contents = await Promise.all(jar.file(entry).map((each) => each.async("nodebuffer")));
  return contents.flatMap((content) => content.toString("latin1").match(url) ?? []);
}

/** A relative path could lead into a repository, so it is not followed. */
async function entriesOf(folders: string[]): Promise<string[]> {
  const lists = folders
    .filter((folder) => path.isAbsolute(folder))
    .map(async (folder) => (await readdir(folder).catch(() => [])).map((name) => path.join(folder, name)));
  return (await Promise.all(lists)).flat();
}

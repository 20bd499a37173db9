// A build file both describes the product and says how its tests run. This tells the two parts apart.

const NATIVE_SOURCE = /[ \t\n]+(?!\S*test)[\w./-]+\.(c|cc|cpp|cxx|h|hpp|o)(?=[\s)]|$)/gi;
const CMAKE_PRODUCT =
  /^[ \t]*(project|add_library|add_executable|target_(sources|link_libraries|include_directories)|find_package|install)\s*\([^()]*\)/gim;
/** These may be added, and steer only when they go or change. */
const CMAKE_ADDITION = /^[ \t]*(add_test|add_subdirectory|\w+_discover_tests)\s*\([^()]*\)/gim;
const GRADLE_PRODUCT =
  /^[ \t]*((\w*(api|implementation|compileOnly|runtimeOnly|annotationProcessor)|include)[ (]+(?:(?:project|platform)\()?(["'][\w:.$@+-]+["']|libs\.[\w.]+)\)*|(version|group|description) *= *["'][^"'$]*["'])[ \t]*$/gim;
const MAVEN_BLOCK = /<!--[^]*?-->|<(profiles|build)>[^]*?<\/\1>/g;
const MAVEN_PROPERTY =
  /<(?![\w.-]*version>)([\w.-]*(?:skip|test|surefire|failsafe|argLine|groups)[\w.-]*)>[^<]*<\/\1>/gi;
/** The project's own, once the blocks are gone. */
const MAVEN_PROPERTIES = /(?<=<properties>)[^]*?(?=<\/properties>)/;

/** Gives a version of the file without what only describes the product. `before` is the start's version. */
type SteeringReader = (text: string, before: string) => string;

export function steeringReaderOf(file: string, isAdded: boolean): SteeringReader | undefined {
  const tidy = (text: string): string => text.replace(/\s+/g, " ").trim();
  if (/(^|\/)(GNUm|[mM])akefile$|\.mk$/.test(file) && !isAdded) {
    return (text) =>
      text
        .replaceAll("\\\n", " ")
        .replace(/[ \t]+(?!\S*test)[\w./-]+\.(c|cc|cpp|cxx|h|hpp|o)(?=\s|$)/gi, "")
        .replace(/ +/g, " ");
  }
  if (/(^|\/)CMakeLists\.txt$/.test(file)) {
    return (text, before) =>
      tidy(
        text
          .replace(CMAKE_ADDITION, (command) => (before.includes(command) ? command : ""))
          .replace(CMAKE_PRODUCT, "")
          .replace(NATIVE_SOURCE, ""),
      );
  }
  if (!/\.gradle(\.kts)?$/.test(file) || isAdded) return undefined;
  return (text) => tidy(text.replace(GRADLE_PRODUCT, "").replace(/\bdependencies\s*\{\s*\}/g, ""));
}

/** The new `pom.xml`, with its plugins, profiles and test properties as they were. */
export function withOldMavenSettings(before: string, after: string): string {
  const [old, now] = [mavenParts(before), mavenParts(after)];
  if (old.blocks === now.blocks && old.properties === now.properties) return after;
  const hasProperties = MAVEN_PROPERTIES.test(now.rest);
  const added = hasProperties || !old.properties ? "" : `<properties>${old.properties}</properties>\n`;
  return now.rest
    .replace(MAVEN_PROPERTIES, (kept) => kept + old.properties)
    .replace(/(?=<\/project>\s*$)/, () => `${added}${old.blocks}\n`);
}

function mavenParts(pom: string): { blocks: string; properties: string; rest: string } {
  const isComment = (block: string): boolean => block.startsWith("<!--");
  const blocks = (pom.match(MAVEN_BLOCK) ?? []).filter((block) => !isComment(block));
  // Comments go too, since one may hold a tag. The first is the licence, which a plugin may look for.
  const outside = pom.replace(MAVEN_BLOCK, (block, _, at: number) =>
    at < pom.indexOf("<project") ? block : "",
  );
  return {
    blocks: blocks.join("\n"),
    properties: MAVEN_PROPERTIES.exec(outside)?.[0].match(MAVEN_PROPERTY)?.join("\n") ?? "",
    rest: outside.replace(MAVEN_PROPERTIES, (all) => all.replace(MAVEN_PROPERTY, "")),
  };
}

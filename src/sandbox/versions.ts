/** Compares the first two numbers in each text. One without numbers is not older. */
export function isOlder(version: string, than: string): boolean {
  const [[major, minor], [leastMajor, leastMinor]] = [numbersOf(version), numbersOf(than)];
  return major < leastMajor || (major === leastMajor && minor < leastMinor);
}

/** The major and minor version in a text such as "git version 2.34.1". */
export function numbersOf(version: string): [number, number] {
  const [, major, minor] = /(\d+)\.(\d+)/.exec(version) ?? [];
  return [Number(major), Number(minor)];
}

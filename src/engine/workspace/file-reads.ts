import { randomUUID } from "node:crypto";
import path from "node:path";
import type { Control } from "../../sandbox/sandbox.ts";

// Finds out which files a command opens, whatever program it is.

/** Sets the access times back. A file system that keeps none fails the last step. */
const RESET_ACCESS_TIMES = `
  echo > .git/pitwall-probe
  xargs -0 touch -c -a -t 200001010000 .git/pitwall-probe
  cat .git/pitwall-probe
  [[ $(find .git/pitwall-probe -atime -2) ]]`;
const LIST_READ = `xargs -0 sh -c 'find "$@" -prune -type f -atime -2 -print0' sh`;
/** Where none are kept, inotify notes each file's first opening, and a process holds that until its pipe is read. */
const WATCH_OPENS = String.raw`
  case $(uname -sm) in "Linux x86_64") calls="294 254" ;; "Linux aarch64") calls="26 27" ;; *) exit 1 ;; esac
  mkfifo "$1" && perl -MPOSIX -0 -e '
    my ($pipe, $init, $add, %files) = @ARGV;
    (my $fd = syscall($init, O_NONBLOCK)) >= 0 or exit 1;
    while (my $file = <STDIN>) {
      my $watch = syscall($add, $fd, $file, 0x80000020);
      $watch >= 0 ? ($files{$watch} = $file) : $! == ENOENT || exit 1;
    }
    exit if fork;
    setsid; close STDIN; close STDOUT; close STDERR;
    open my $out, ">", $pipe;
    while (POSIX::read($fd, my $event, 16) > 0) {
      my ($watch, $mask) = unpack "iI", $event;
      print $out $files{$watch} if $mask & 0x20;
    }' "$1" $calls`;
const LIST_OPENED = `timeout 30 cat "$1" && rm "$1"`;

/** Git opens it at every start. */
export const GIT_HEAD = ".git/HEAD";

/** Call it once. The list is not whole if a file has gone, or the watcher has been killed. */
export type ListReads = () => Promise<{ files: string[]; isWhole: boolean }>;

/** Starts to note which of `files` are opened. Null where neither access times nor inotify can tell. */
export async function watchReads(control: Control, files: string[]): Promise<ListReads | null> {
  const input = Buffer.from(files.map((file) => `./${file}\0`).join(""));
  const options = { input, args: [`.git/pitwall-opened-${randomUUID()}`] };
  const succeeds = async (script: string): Promise<boolean> =>
    (await control.run(script, options)).exitCode === 0;
  const list = (await succeeds(RESET_ACCESS_TIMES))
    ? LIST_READ
    : (await succeeds(WATCH_OPENS)) && LIST_OPENED;
  if (!list) return null;
  return async () => {
    const { stdout, exitCode } = await control.run(list, options);
    return { files: pathsIn(stdout), isWhole: exitCode === 0 };
  };
}

/** Each is ended by NUL. */
export function pathsIn(printed: Buffer): string[] {
  return printed
    .toString()
    .split("\0")
    .flatMap((file) => (file ? path.posix.normalize(file) : []));
}

/** Bounded loads that go a little past a small quota. */

export const MIB = 2 ** 20;

export const takeMemory = (mebibytes: number) =>
  `perl -e '$x = "x"; $x x= ${mebibytes * MIB}; print "got it\\n"'`;

/** Leaves up to this many processes asleep, and fails as soon as one cannot start. */
export const takeProcesses = (count: number) =>
  `perl -e 'for (1..${count}) { defined($child = fork) or die "refused\\n"; $child or exec "sleep", 1000 }'`;

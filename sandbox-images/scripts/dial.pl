# Joins standard input and output to keeper.pl's socket, and ends when either side does.
use strict;
use Socket;

my ($address) = @ARGV;
$0 = 'pitwall-stream';

socket my $keeper, AF_UNIX, SOCK_STREAM, 0 or exit 1;
connect $keeper, pack_sockaddr_un($address =~ s/^@/\0/r) or exit 1;

# Writes may block, since both the keeper and the engine always read.
sub pass_on {
  my ($from, $to) = @_;
  sysread $from, my $data, 1 << 18 or exit;
  substr $data, 0, syswrite($to, $data) // exit, '' while length $data;
}

binmode $_ for \*STDIN, \*STDOUT, $keeper;
while (1) {
  my $readable = '';
  vec($readable, fileno $_, 1) = 1 for \*STDIN, $keeper;
  select($readable, undef, undef, undef) > 0 or next;
  pass_on(\*STDIN, $keeper) if vec $readable, fileno STDIN, 1;
  pass_on($keeper, \*STDOUT) if vec $readable, fileno $keeper, 1;
}

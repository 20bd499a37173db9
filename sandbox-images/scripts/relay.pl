# Carries TCP connections between the sandbox's loopback and the engine, over standard input and output.
# src/sandbox/tunnel.ts describes the frames.
use strict;

# Linux's numbers. The modules that define them would triple this process's memory, in every sandbox.
my ($EINTR, $EAGAIN, $EINPROGRESS, $F_SETFL, $O_NONBLOCK) = (4, 11, 115, 4, 2048);
my ($AF_INET, $AF_INET6, $SOCK_STREAM, $SOMAXCONN, $SHUT_WR) = (2, 10, 1, 4096, 1);
my ($SOL_SOCKET, $SO_REUSEADDR, $SO_ERROR, $IPPROTO_TCP, $TCP_NODELAY) = (1, 2, 4, 6, 1);

my ($max_payload, $window, $max_accepted) = @ARGV;
my ($input, $output, $last_id) = ('', '', 0);
my (@listeners, %connections);

$0 = 'pitwall-relay';
# TERM too, so that an agent's `pkill perl` does not cut its own network.
$SIG{$_} = 'IGNORE' for qw(PIPE TERM);

sub emit { $output .= pack 'a N N/a*', $_[0], $_[1], $_[2] // '' }
sub try_later { $! == $EAGAIN || $! == $EINTR }
sub nonblocking { binmode $_[0]; fcntl $_[0], $F_SETFL, $O_NONBLOCK }

sub loopback {
  my ($port) = @_;
  # 127.0.0.1 as a sockaddr_in, and ::1 as a sockaddr_in6.
  return pack('S n C4 x8', $AF_INET, $port, 127, 0, 0, 1), pack('S n x4 x15 C x4', $AF_INET6, $port, 1);
}

sub socket_for {
  socket(my $socket, unpack('S', $_[0]), $SOCK_STREAM, 0) or return;
  nonblocking($socket);
  return $socket;
}

sub add {
  my ($id, $socket, %more) = @_;
  setsockopt $socket, $IPPROTO_TCP, $TCP_NODELAY, 1;
  $connections{$id} = { socket => $socket, unsent => [], credit => $window, %more };
}

sub drop {
  my ($id) = @_;
  emit('X', $id, "$!");
  delete $connections{$id};
}

sub listen_at {
  my ($address, $id) = @_;
  my $socket = socket_for($address) or return;
  setsockopt $socket, $SOL_SOCKET, $SO_REUSEADDR, 1;
  bind($socket, $address) && listen($socket, $SOMAXCONN) or return;
  push @listeners, { socket => $socket, id => $id };
}

sub start_listening {
  my ($id, $v4, $v6) = @_;
  listen_at($v4, $id) or return drop($id);
  listen_at($v6, $id);    # Not every sandbox has IPv6.
  emit('K', $id);
}

sub accept_from {
  my ($listener) = @_;
  accept(my $socket, $listener->{socket}) or return;
  nonblocking($socket);
  add($last_id += 2, $socket);
  emit('A', $last_id, pack 'N', $listener->{id});
}

sub dial {
  my ($id, @addresses) = @_;
  while (my $address = shift @addresses) {
    my $socket = socket_for($address) or next;
    return add($id, $socket, untried => \@addresses) if connect($socket, $address) || $! == $EINPROGRESS;
  }
  drop($id);
}

sub finish_dialling {
  my ($id, $connection) = @_;
  my $untried = delete $connection->{untried};
  $! = unpack 'i', getsockopt($connection->{socket}, $SOL_SOCKET, $SO_ERROR);
  $! ? dial($id, @$untried) : emit('K', $id);
}

sub read_from {
  my ($id, $connection) = @_;
  my $count = sysread $connection->{socket}, my $data, $max_payload;
  return try_later() || drop($id) unless defined $count;
  $count ? $connection->{credit}-- : ($connection->{ended} = 1);
  emit($count ? 'D' : 'E', $id, $data);
}

sub write_to {
  my ($id, $connection) = @_;
  my $unsent = $connection->{unsent};
  while (@$unsent) {
    my $count = syswrite $connection->{socket}, $unsent->[0];
    return try_later() || drop($id) unless defined $count;
    return substr($unsent->[0], 0, $count, '') if $count < length $unsent->[0];
    shift @$unsent;
    emit('W', $id, pack 'N', 1);
  }
}

sub obey {
  my ($type, $id, $payload) = @_;
  return start_listening($id, loopback(unpack 'N', $payload)) if $type eq 'L';
  return dial($id, loopback(unpack 'N', $payload)) if $type eq 'C';
  my $connection = $connections{$id} or return;
  if    ($type eq 'D') { push @{ $connection->{unsent} }, $payload }
  elsif ($type eq 'W') { $connection->{credit} += unpack 'N', $payload }
  elsif ($type eq 'E') { shutdown $connection->{socket}, $SHUT_WR }
  elsif ($type eq 'X') { delete $connections{$id} }
}

sub read_engine {
  my $count = sysread STDIN, $input, 4 * $max_payload, length $input;
  exit if defined $count ? $count == 0 : !try_later();
  while (length $input >= 9) {
    my ($type, $id, $length) = unpack 'a N N', $input;
    last if length $input < 9 + $length;
    obey($type, $id, substr(substr($input, 0, 9 + $length, ''), 9));
  }
}

sub write_engine {
  my $count = syswrite STDOUT, $output;
  defined $count ? substr($output, 0, $count, '') : try_later() || exit;
}

# At the bound, new connections wait in the listeners' backlogs.
sub has_room { $max_accepted > grep { $_ % 2 == 0 } keys %connections }
sub is_in { vec $_[0], fileno $_[1], 1 }

nonblocking($_) for \*STDIN, \*STDOUT;
emit('K', 0);
while (1) {
  my ($readable, $writable) = ('', '');
  vec($readable, fileno STDIN, 1) = 1;
  vec($writable, fileno STDOUT, 1) = 1 if length $output;
  vec($readable, fileno $_->{socket}, 1) = 1 for has_room() ? @listeners : ();
  for (values %connections) {
    vec($readable, fileno $_->{socket}, 1) = 1 if $_->{credit} && !$_->{ended} && !$_->{untried};
    vec($writable, fileno $_->{socket}, 1) = 1 if $_->{untried} || @{ $_->{unsent} };
  }
  select($readable, $writable, undef, undef) > 0 or next;

  for my $id (keys %connections) {
    my $connection = $connections{$id};
    my $socket = $connection->{socket};
    if (is_in($writable, $socket)) {
      $connection->{untried} ? finish_dialling($id, $connection) : write_to($id, $connection);
    }
    read_from($id, $connection) if $connections{$id} && is_in($readable, $socket);
  }
  is_in($readable, $_->{socket}) && has_room() && accept_from($_) for @listeners;
  read_engine() if is_in($readable, \*STDIN);
  write_engine() if length $output;
}

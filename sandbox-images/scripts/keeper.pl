# Holds a sandbox's terminal and pipes, so that they outlive the stream that carries them to the engine.
# src/sandbox/resuming/ describes the frames. For Linux, and only modules of perl-base may be used.
use strict;
use Errno qw(EAGAIN EINTR);
use Fcntl qw(F_SETFL O_NOCTTY O_NONBLOCK O_RDWR);
use POSIX ();
use Socket;

use constant { TIOCSWINSZ => 0x5414, TIOCGPTN => 0x80045430, TIOCSPTLCK => 0x40045431, PR_SET_DUMPABLE => 4 };

my ($address, $patience, $max_payload, $window, $ack_every) = @ARGV;
my ($token, $engine, %callers, %channels, %variables, @unconfirmed);
my ($confirmed, $received, $last_heard) = (0, 0, time);

$0 = 'pitwall-keeper';
$SIG{$_} = 'IGNORE' for qw(PIPE CHLD);
# The agent has the same user id, and should not get at these descriptors through /proc.
my $prctl = { x86_64 => 157, aarch64 => 167 }->{ (POSIX::uname)[4] };
syscall $prctl, PR_SET_DUMPABLE, 0 if $prctl;

sub frame { pack 'a N N/a*', $_[0], $_[1], $_[2] // '' }
sub try_later { $! == EAGAIN || $! == EINTR }
sub nonblocking { binmode $_[0]; fcntl $_[0], F_SETFL, O_NONBLOCK }
sub is_in { vec $_[0], fileno $_[1], 1 }

sub emit {
  push @unconfirmed, frame(@_);
  $engine->{output} .= $unconfirmed[-1] if $engine;
}

sub open_terminal {
  my ($unlocked, $number) = (pack('i', 0)) x 2;
  sysopen my $master, '/dev/ptmx', O_RDWR | O_NOCTTY or die "no terminal: $!\n";
  ioctl($master, TIOCSPTLCK, $unlocked) && ioctl($master, TIOCGPTN, $number) or die "no terminal: $!\n";
  my $name = '/dev/pts/' . unpack 'i', $number;
  sysopen my $slave, $name, O_RDWR | O_NOCTTY or die "no terminal: $!\n";
  return $master, $slave, $name;
}

sub open_pipe {
  socketpair my $ours, my $theirs, AF_UNIX, SOCK_STREAM, 0 or die "no pipe: $!\n";
  return $ours, $theirs;
}

sub spawn {
  my ($id, $kind, @command) = @_;
  my ($ours, $theirs, $terminal) = $kind eq 'terminal' ? open_terminal() : open_pipe();
  my $child = fork // return emit('E', $id);
  if ($child == 0) {
    $SIG{$_} = 'DEFAULT' for qw(PIPE CHLD);
    POSIX::setsid();
    # A session's leader takes the first terminal that it opens as its own.
    sysopen my $errors, $terminal // '/dev/null', O_RDWR;
    POSIX::dup2(fileno $theirs, $_) for 0, 1;
    POSIX::dup2(fileno $errors, 2);
    @ENV{ keys %variables } = values %variables;
    exec { $command[0] } @command or POSIX::_exit(127);
  }
  nonblocking($ours);
  $channels{$id} = { handle => $ours, unsent => [], credit => $window };
}

sub read_channel {
  my ($id, $channel) = @_;
  my $count = sysread $channel->{handle}, my $data, $max_payload;
  return if !defined $count && try_later();
  $count ? $channel->{credit}-- : delete $channels{$id};
  emit($count ? 'D' : 'E', $id, $data);
}

sub write_channel {
  my ($id, $channel) = @_;
  my $unsent = $channel->{unsent};
  while (@$unsent) {
    # What a process that has ended cannot take is dropped. Reading finds the end.
    my $count = syswrite($channel->{handle}, $unsent->[0]) // (try_later() ? 0 : length $unsent->[0]);
    return substr($unsent->[0], 0, $count, '') if $count < length $unsent->[0];
    shift @$unsent;
    emit('W', $id, pack 'N', 1);
  }
}

sub obey {
  my ($type, $id, $payload) = @_;
  POSIX::_exit(0) if $type eq 'Q';
  return spawn($id, split /\0/, $payload) if $type eq 'S';
  return $variables{$1} = $2 if $type eq 'V' && $payload =~ /^([^=]+)=(.*)/s;
  my $channel = $channels{$id} or return;
  if    ($type eq 'D') { push @{ $channel->{unsent} }, $payload }
  elsif ($type eq 'W') { $channel->{credit} += unpack 'N', $payload }
  elsif ($type eq 'Z') { ioctl $channel->{handle}, TIOCSWINSZ, my $size = pack 'S4', unpack('n2', $payload), 0, 0 }
  elsif ($type eq 'E') { shutdown $channel->{handle}, SHUT_WR }
  elsif ($type eq 'X') { delete $channels{$id} }
}

sub hang_up {
  my ($caller) = @_;
  delete $callers{$caller};
  undef $engine if $caller == $engine;
}

sub confirm {
  my ($count) = @_;
  splice @unconfirmed, 0, $count - $confirmed;
  $confirmed = $count;
}

# The first caller's token is the only one from then on. A greeting that a later one has overtaken is refused.
sub greet {
  my ($caller, $type, $count, $offered) = @_;
  return if $type ne 'H' || $offered ne ($token //= $offered) || $count < $confirmed;
  hang_up($engine) if $engine;
  confirm($count);
  $caller->{output} = join '', frame('H', $received), @unconfirmed;
  $engine = $caller;
}

sub read_caller {
  my ($caller) = @_;
  my $count = sysread $caller->{socket}, $caller->{input}, 4 * $max_payload, length $caller->{input};
  return if !defined $count && try_later();
  return hang_up($caller) unless $count;
  while (length $caller->{input} >= 9) {
    my ($type, $id, $length) = unpack 'a N N', $caller->{input};
    return hang_up($caller) if $length > $max_payload;
    last if length $caller->{input} < 9 + $length;
    my $payload = substr substr($caller->{input}, 0, 9 + $length, ''), 9;
    if    ($caller != $engine) { greet($caller, $type, $id, $payload) or return hang_up($caller) }
    elsif ($type eq 'R')       { confirm($id) }
    elsif ($type eq 'P')       { confirm($id); $caller->{output} .= frame('R', $received) }
    else {
      $caller->{output} .= frame('R', $received) if ++$received % $ack_every == 0;
      obey($type, $id, $payload);
    }
    $last_heard = time;
  }
}

sub write_engine {
  my $count = syswrite $engine->{socket}, $engine->{output};
  defined $count ? substr($engine->{output}, 0, $count, '') : try_later() || hang_up($engine);
}

socket my $listener, AF_UNIX, SOCK_STREAM, 0 or die "no socket: $!\n";
bind($listener, pack_sockaddr_un($address =~ s/^@/\0/r)) && listen($listener, 8) or die "cannot listen: $!\n";
nonblocking($listener);

while (time - $last_heard <= $patience) {
  my ($readable, $writable) = ('', '');
  vec($readable, fileno $_, 1) = 1 for $listener, map { $_->{socket} } values %callers;
  vec($writable, fileno $engine->{socket}, 1) = 1 if $engine && length $engine->{output};
  for (values %channels) {
    vec($readable, fileno $_->{handle}, 1) = 1 if $_->{credit};
    vec($writable, fileno $_->{handle}, 1) = 1 if @{ $_->{unsent} };
  }
  select($readable, $writable, undef, 2) > 0 or next;

  for my $id (keys %channels) {
    my $channel = $channels{$id};
    write_channel($id, $channel) if is_in($writable, $channel->{handle});
    read_channel($id, $channel) if is_in($readable, $channel->{handle});
  }
  for my $name (keys %callers) {
    read_caller($callers{$name}) if $callers{$name} && is_in($readable, $callers{$name}{socket});
  }
  if (is_in($readable, $listener) && accept my $socket, $listener) {
    nonblocking($socket);
    my $caller = { socket => $socket, input => '' };
    $callers{$caller} = $caller;
  }
  write_engine() if $engine && length $engine->{output};
}
